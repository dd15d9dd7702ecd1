//! `grep` and `glob` over a large tree, as whole steps, against `rg`.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tenon_tests::{Reply, Tenon, json};

use super::{step, timed, typical};
use crate::table::{Figure, Target};

const FILES: usize = 100_000;
const LINES: usize = 40;

pub fn searches(machine: &Tenon) -> Result<Vec<Figure>> {
    plant(machine, FILES)?;
    // Or the first search would share the machine with the writing back.
    rustix::fs::sync();
    let cases = [
        ("`grep` of 100,000 files, 100 matches (times `rg`)", "grep", "needle", "99000.md".into()),
        ("`grep` with 4 million matches (times `rg`)", "grep", "value", format!("of {} ", FILES * LINES)),
        ("`glob` with 10,000 matches (times `rg`)", "glob", "*.md", format!("of {} ", FILES / 10)),
        ("`glob` with 90,000 matches (times `rg`)", "glob", "*.rs", format!("of {} ", FILES / 10 * 9)),
    ];
    let ratio = |(label, tool, pattern, marker): (_, _, _, String)| {
        let (ours, theirs) = (search(machine, tool, pattern, &marker)?, ripgrep(machine, tool, pattern)?);
        eprintln!("{tool} {pattern}: {ours:.0} ms, and rg {theirs:.0} ms");
        Ok((label, Target::Under(1.3), ours / theirs))
    };
    cases.into_iter().map(ratio).collect()
}

pub fn search(machine: &Tenon, tool: &str, pattern: &str, marker: &str) -> Result<f64> {
    step(machine, &[], Reply::call(tool, json!({ "pattern": pattern })), marker)
}

/// Files of 2 kB, fifty to a folder. One in ten is Markdown, and one in a thousand has a needle.
pub fn plant(machine: &Tenon, files: usize) -> Result<()> {
    let body: String =
        (0..LINES).map(|line| format!("fn item_{line}(value: u32) -> u32 {{ value + {line} }}\n")).collect();
    for number in 0..files {
        let folder = machine.workspace().join(format!("{}/{}", number / 2500, number / 50));
        if number % 50 == 0 {
            fs::create_dir_all(&folder)?;
        }
        let (kind, end) =
            (if number % 10 == 0 { "md" } else { "rs" }, if number % 1000 == 0 { "needle\n" } else { "" });
        fs::write(folder.join(format!("{number}.{kind}")), [&body, end].concat())?;
    }
    Ok(())
}

/// It lists files in any order, where `glob` gives the newest first.
fn ripgrep(machine: &Tenon, tool: &str, pattern: &str) -> Result<f64> {
    let flags: &[&str] = if tool == "grep" { &["--line-number"] } else { &["--files", "--hidden", "--glob"] };
    let mut command = Command::new("rg");
    command.arg("--no-config").args(flags).args([pattern, "."]).current_dir(machine.workspace()).stdout(Stdio::null());
    typical(|| {
        let (millis, status) = timed(|| command.status());
        ensure!(status.context("rg is missing: install ripgrep")?.success(), "rg found nothing");
        Ok(millis)
    })
}
