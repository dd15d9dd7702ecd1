//! Measures a program from a fresh, small process. A child's peak memory starts at its parent's, so
//! the benchmark, which holds whole conversations, cannot be that parent.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tenon_tests::Running;

const FLAG: &str = "--launch";
const LIMIT: Duration = Duration::from_secs(900);

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub started: SystemTime,
    pub ended: SystemTime,
    /// Of the largest process among the program and its children.
    pub peak_mib: f64,
}

/// Runs `command` to a successful end, and returns its usage and stdout.
pub fn run(command: &Command) -> Result<(Usage, String)> {
    let report = tempfile::NamedTempFile::new()?;
    let mut launcher = Command::new(std::env::current_exe()?);
    launcher.arg(FLAG).arg(report.path()).arg(command.get_program()).args(command.get_args());
    launcher.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    launcher.current_dir(command.get_current_dir().unwrap_or(Path::new(".")));
    let output = Running::start(&mut launcher).wait_within(LIMIT);
    ensure!(output.code == Some(0), "{output}");
    Ok((serde_json::from_reader(report)?, output.stdout))
}

/// If this process is a launcher, does that work and exits.
pub fn serve_if_asked() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (report, program, arguments) = match arguments.as_slice() {
        [flag, report, program, arguments @ ..] if flag == FLAG => (report, program, arguments),
        _ => return Ok(()),
    };
    let started = SystemTime::now();
    let status = Command::new(program).args(arguments).stdin(Stdio::null()).status()?;
    let usage = Usage { started, ended: SystemTime::now(), peak_mib: peak_of_children() };
    std::fs::write(report, serde_json::to_vec(&usage)?)?;
    std::process::exit(status.code().unwrap_or(1))
}

fn peak_of_children() -> f64 {
    // SAFETY: `rusage` is plain numbers, and the call writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    usage.ru_maxrss as f64 * unit / (1024.0 * 1024.0)
}
