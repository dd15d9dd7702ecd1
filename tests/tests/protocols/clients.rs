//! Real clients, in their own languages. Their checks are in tests/clients/ and python/tests/.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tenon_tests::{Model, Output, Reply, Running, Tenon, binary, installed, json, repository};

use crate::{assert_all_logs_whole, obedient_model};

/// Runs a program where tenon would run, with `tenon` on its PATH.
#[track_caller]
fn run_beside(tenon: &Tenon, program: &Path, arguments: &[&dyn AsRef<OsStr>]) -> Output {
    let mut command = tenon.other_command(program, &[]);
    let path = format!("{}:{}", binary("").display(), std::env::var("PATH").unwrap());
    Running::start(command.args(arguments).env("PATH", path).env("PYTHONDONTWRITEBYTECODE", "1")).wait().success()
}

fn check_client(interpreter: &str, script: &str) {
    let Some(interpreter) = installed(interpreter) else { return };
    let model = obedient_model();
    let tenon = Tenon::with_model(&model);
    run_beside(&tenon, &interpreter, &[&repository().join("tests/clients").join(script)]).prints("All checks passed");
    assert_eq!(model.refusals(), [""; 0]);
    assert_all_logs_whole(&tenon);
}

#[test]
fn the_official_acp_sdk_drives_whole_sessions_and_every_message_fits_the_schema() {
    tenon_tests::needs!(Sandbox);
    check_client("acp-node", "acp.cjs");
}

#[test]
fn the_published_python_sdk_runs_resumes_and_follows_a_subagent() {
    check_client("dsh-python-0.2", "dsh_sdk.py");
}

#[test]
fn its_earlier_release_works_through_launch_args_override() {
    check_client("dsh-python-0.1", "dsh_sdk.py");
}

/// Builds the wheel, and returns the Python of a new environment that has only that.
fn install_wheel(tenon: &Tenon, pip: &Path) -> PathBuf {
    let (wheels, environment) = (tenon.root().join("wheels"), tenon.root().join("venv"));
    let python = environment.join("bin/python");
    run_beside(tenon, pip, &[&"wheel", &"--no-deps", &"--wheel-dir", &wheels, &repository().join("python")]);
    let wheel = wheels.read_dir().unwrap().next().unwrap().unwrap().path();
    run_beside(tenon, Path::new("python3"), &[&"-m", &"venv", &"--without-pip", &environment]);
    run_beside(tenon, pip, &[&"--python", &python, &"install", &"--no-compile", &wheel]);
    python
}

#[test]
fn our_wheel_runs_its_readme_example_and_passes_its_tests() {
    let Some(pip) = installed("client-pip") else { return };
    let model = Model::with(|request| match request.results()[..] {
        [] => Reply::call("stock", json!({"part": "hinge"})),
        [hinges] if !request.mentions("And dowels?") => Reply::text(&format!("There are {hinges} hinges.")),
        [_] => Reply::call("stock", json!({"part": "dowel"})),
        [.., dowels] => Reply::deltas(["And ", dowels, " dowels."]),
    });
    let tenon = Tenon::with_model(&model);
    let python = install_wheel(&tenon, &pip);
    let readme = std::fs::read_to_string(repository().join("python/README.md")).unwrap();
    let example = readme.split("```").find_map(|block| block.strip_prefix("python\n")).unwrap();
    let output = run_beside(&tenon, &python, &[&"-W", &"error", &"-c", &example]);
    assert_eq!((&*output.stdout, &*output.stderr), ("There are 12 hinges.\nAnd 340 dowels.\n", ""));

    let model = obedient_model();
    let machine = Tenon::with_model(&model);
    run_beside(&machine, &python, &[&repository().join("python/tests/test_client.py")]).says("\nOK");
    assert_eq!(model.refusals(), [""; 0]);
}
