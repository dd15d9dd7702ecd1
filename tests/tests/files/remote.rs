//! What only remote worlds have: connections, keys and sandboxes.

use std::process::Command;

use tenon_tests::{Running, installed, repository};

use crate::commands::{DAEMON, wait_for_daemon_to_end};
use crate::worlds::E2B_KEY;
use crate::*;

#[test]
fn a_dropped_connection_is_a_tool_error_and_the_next_call_reconnects() {
    tenon_tests::needs!("setsid", "flock");
    for mut agent in [Agent::ssh(), Agent::e2b()].into_iter().flatten() {
        agent.expect("write", write("a", "one"), "Created");
        let (up, connections) =
            (agent.machine().workspace().join("up"), agent.far.as_ref().unwrap().relay.connections.clone());
        std::thread::spawn(move || {
            wait_until("the command", || up.exists().then_some(()));
            connections.lock().iter().for_each(|connection| drop(connection.shutdown(std::net::Shutdown::Both)));
        });
        let result =
            agent.expect("bash", bash(&format!("{DAEMON}; sleep 200")), "connection to the remote machine was lost");
        assert!(result.starts_with("Error: "));
        wait_for_daemon_to_end(&agent);
        agent.expect("edit", edit("a", "one", "two"), "Edited");
        agent.expect("bash", bash("cat a"), "two");
        agent.finish();
    }
}

#[test]
fn over_ssh_each_command_needs_approval_and_all_share_one_connection() {
    let Some(mut agent) = Agent::ssh() else { return };
    agent.configure("isolated", false.into());
    agent.expect("bash", bash("touch a"), "on far without a sandbox needs approval");
    agent.expect("write", write("b", ""), "Created");
    agent.finish();
    assert!(!agent.machine().workspace().join("a").exists());
    agent.start(&["--permission", "danger-full-access"]);
    for name in ["a", "c", "d"] {
        agent.expect("bash", bash(&format!("touch {name}")), "[exit code: 0]");
    }
    assert_eq!(agent.far.as_ref().unwrap().relay.connections.lock().len(), 2, "one for each run");
    agent.finish();
    let temp = fs::read_dir(agent.tenon.root().join("tmp")).unwrap().next().unwrap().unwrap().path();
    wait_until("the connection's socket to go", || fs::read_dir(&temp).unwrap().next().is_none().then_some(()));
}

#[test]
fn an_unknown_host_key_and_a_missing_workspace_are_named() {
    let Some(mut agent) = Agent::ssh() else { return };
    agent.configure("cwd", "~/project".into());
    let known = agent.machine().read("../known");
    agent.machine().write("../known", "");
    agent.expect("read", file("a"), "cannot reach far: Host key verification failed; `ssh far` has to work");
    agent.machine().write("../known", known);
    agent.expect("read", file("b"), "user/project is no directory there");
    agent.machine().write("../user/project/c", "found");
    agent.expect("read", file("c"), "1: found");
}

#[test]
fn a_sandbox_is_made_once_kept_alive_replaced_when_gone_and_deleted_at_the_end() {
    let Some(mut agent) = Agent::e2b() else { return };
    let told = |agent: &Agent, text: &str| agent.far.as_ref().unwrap().server.wait_for(text);
    agent.configure("timeoutMs", 8000.into());
    agent.expect("write", write("a", "x"), "Created");
    agent.expect("bash", bash("cat a"), "x");
    told(&agent, "created 1 internet=False\nrenewed 1");
    agent.machine().write("../expire", "");
    told(&agent, "deleted 1");
    // The first call may still be on the old connection, and learn only that it is lost.
    assert!((0..2).any(|_| agent.call("read", file("a")).contains("sandbox is gone")));
    agent.expect("bash", bash("echo again"), "again");
    agent.finish();
    told(&agent, "deleted 2");

    agent.start(&["--permission", "read-only", "--allow-network"]).expect("bash", bash("touch b"), "needs approval");
    told(&agent, "created 3 internet=True");
}

#[test]
fn the_official_sdk_works_against_the_stand_in() {
    let Some(agent) = Agent::e2b() else { return };
    let (mut check, url) = (Command::new(installed("e2b-python").unwrap()), agent.far.as_ref().unwrap().relay.url());
    check.arg(repository().join("tests/e2b/sdk_check.py")).env_clear().env("E2B_API_KEY", E2B_KEY);
    Running::start(check.env("E2B_API_URL", &url).env("E2B_SANDBOX_URL", &url)).wait().success();
}

#[test]
fn nothing_is_left_running_over_ssh_when_tenon_is_killed() {
    tenon_tests::needs!("setsid", "flock");
    let Some(mut agent) = Agent::ssh() else { return };
    agent.expect("bash", bash(DAEMON), "[exit code: 0]");
    agent.kill();
    wait_for_daemon_to_end(&agent);
}
