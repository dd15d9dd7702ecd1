//! Commands: their results and limits, the sandbox, approval, jobs and terminals.

mod approval;
mod bash;
mod controls;
mod jobs;
mod programs;
mod sandbox;
mod terminals;

use std::fs::{self, File};
use std::process::Command;

use tenon_tests::{
    Model, Puppet, Running, Tenon, Value, approver, binary, driver, json, plugin, unprivileged, wait_until,
};

fn tier(name: &str) -> Value {
    json!({"id": "subprocess-local", "config": {"tier": name}})
}

fn patched(entries: &[Value]) -> Puppet {
    let puppet = Puppet::on(unprivileged);
    puppet.tenon.patch(&json!(entries).to_string());
    puppet
}

trait Shell {
    fn bash(&mut self, command: &str) -> String;

    #[track_caller]
    fn succeeds(&mut self, command: &str) -> String {
        let result = self.bash(command);
        assert!(result.ends_with("[exit code: 0]"), "`{command}` should succeed:\n{result}");
        result
    }

    #[track_caller]
    fn fails(&mut self, command: &str) -> String {
        let result = self.bash(command);
        let ran = result.contains("[exit code: ") && !result.ends_with("[exit code: 127]");
        assert!(ran && !result.ends_with("[exit code: 0]"), "`{command}` should fail:\n{result}");
        result
    }
}

impl Shell for Puppet {
    fn bash(&mut self, command: &str) -> String {
        self.call("bash", json!({"command": command, "description": "Test"}))
    }
}

/// Leaves its group and its parent, ignores the request to end, and holds a lock on `held` for as long as it lives.
const DAEMON: &str = "(trap '' TERM HUP; setsid flock held sh -c 'touch started; exec sleep 200' &) >/dev/null 2>&1; \
    until [ -e started ]; do sleep 0.01; done";

fn daemon_lives(tenon: &Tenon) -> bool {
    File::open(tenon.workspace().join("held")).unwrap().try_lock().is_err()
}

#[track_caller]
fn wait_for_daemon_to_end(tenon: &Tenon) {
    wait_until("the daemon to end", || (!daemon_lives(tenon)).then_some(()));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Tenon with a front end that takes orders from the test, and stays between turns.
fn driven(tenon: &Tenon, entries: &[Value]) -> Running {
    tenon.patch(&json!([&[driver(json!({}))], entries].concat()).to_string());
    tenon.spawn(&["run", "unused"])
}

fn order(running: &mut Running, name: &str, argument: &str) -> String {
    running.order(name, argument).to_string()
}
