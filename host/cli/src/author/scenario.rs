//! Runs a project's tests. Each is a patch file, under which `tenon run` must complete a task.
//!
//! A test has a scratch home and workspace, and none of the user's keys, so it cannot spend their money.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tenon_compose::Home;

use super::{PATCH, Project, files_under};
use crate::diagnostics::scrub;

const DEFAULT_TASK: &str = "Run the test";
const TIME_LIMIT: &str = "300s";
const INHERITED: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];

pub fn run_all(program: &Path, project: &Project, home: &Home) -> Result<u8> {
    let folder = project.root.join("tests");
    let is_test = |path: &Path| path.iter().count() == 1 && path.extension().is_some_and(|kind| kind == "yml");
    let mut tests: Vec<_> = files_under(&folder).filter(|path| is_test(path)).collect();
    ensure!(!tests.is_empty(), "there is no test in {}; add a patch file there, as NAME.yml", folder.display());
    tests.sort();
    let mut failed = false;
    for test in tests {
        let line = match run(program, project, home, &folder.join(&test)) {
            Ok(()) => format!("ok      {}", test.display()),
            Err(error) => {
                failed = true;
                format!("FAILED  {}\n{error:#}", test.display())
            }
        };
        writeln!(std::io::stdout(), "{}", scrub(&line))?;
    }
    Ok(failed.into())
}

fn run(program: &Path, project: &Project, home: &Home, test: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [own_home, workspace] = ["home", "workspace"].map(|name| scratch.path().join(name));
    copy(&test.with_file_name("home"), &own_home)?;
    copy(&test.with_file_name("workspace"), &workspace)?;
    let task = text(&test.with_extension("in"))?.unwrap_or_else(|| DEFAULT_TASK.into());

    let mut tenon = Command::new(program);
    tenon.args(["run", "--timeout", TIME_LIMIT, "--patch"]).arg(project.root.join(PATCH)).arg("--patch").arg(test);
    tenon.args(["--", &task]).current_dir(workspace).stdin(Stdio::null());
    tenon.env_clear().envs(std::env::vars_os().filter(|(name, _)| INHERITED.iter().any(|known| name == known)));
    let output =
        tenon.env("TENON_HOME", own_home).env("TENON_CACHE", home.cache()).env("TENON_LOG", "info").output()?;

    let (answer, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{}", log.trim_end());
    if let Some(expected) = text(&test.with_extension("out"))? {
        ensure!(answer.trim() == expected, "{log}the answer is {:?}, not {expected:?}", answer.trim());
    }
    Ok(())
}

/// None if there is no such file.
fn text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => {
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Some(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")))
        }
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for path in files_under(from) {
        fs::create_dir_all(to.join(&path).with_file_name(""))?;
        fs::copy(from.join(&path), to.join(&path)).with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(())
}
