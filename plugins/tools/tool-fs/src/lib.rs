//! The tools that read and change single files.

mod change;
mod editor;
mod read;
mod replace;
mod seen;
mod text;

use change::{Edit, Write};
use editor::Editor;
use read::Read;
use tenon_sdk::{Call, Entry, Outcome, Registration, Result, Tool, lifecycle, tools};

const GUIDANCE: &str = "Look at files with `read`, and change them with `edit` or `write`, rather than through the \
                        shell. Prefer `edit` for a file that exists.";

pub struct Plugin;
tenon_sdk::export!(Plugin: lifecycle, tools::tool);

impl lifecycle::Guest for Plugin {
    fn activate(config: String) -> Result<Vec<Registration>> {
        if tenon_sdk::parse_config::<serde_json::Value>(&config)?["strReplaceEditor"] == true {
            return Ok(vec![Editor::registration()]);
        }
        let guidance = Registration::section("tool-fs", 100, GUIDANCE);
        Ok(vec![Read::registration(), Write::registration(), Edit::registration(), guidance])
    }
}

impl tools::tool::Guest for Plugin {
    fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
        match tool.name().as_str() {
            Read::NAME => Read::invoke(call),
            Write::NAME => Write::invoke(call),
            Edit::NAME => Edit::invoke(call),
            _ => Editor::invoke(call),
        }
    }
}
