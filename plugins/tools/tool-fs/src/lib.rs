//! The tools that read and change single files.

mod change;
mod read;
mod replace;
mod seen;
mod text;

use tenon_sdk::{Registration, Result};

tenon_sdk::export_tools!(read::Read, change::Write, change::Edit; also = guidance);

fn guidance(_config: &str) -> Result<Vec<Registration>> {
    let text = "Look at files with `read`, and change them with `edit` or `write`, rather than through the shell. \
                Prefer `edit` for a file that exists.";
    Ok(vec![Registration::section("tool-fs", 100, text)])
}
