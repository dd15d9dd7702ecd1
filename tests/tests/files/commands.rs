//! Commands, jobs and terminals behave alike in every world.

use crate::*;

in_every_world!(
    commands_and_file_tools_share_the_workspace,
    results_have_both_streams_and_the_end,
    what_a_command_starts_lives_until_the_session_ends,
    a_timeout_and_a_kill_end_the_whole_tree,
    a_terminal_drives_a_repl_and_interrupts_it,
);

/// Leaves its group, ignores the request to end, and holds a lock on `held` for as long as it lives.
pub const DAEMON: &str = "rm -f up; (trap '' TERM HUP; setsid flock held sh -c 'touch up; exec sleep 200' &); \
    until [ -e up ]; do sleep 0.01; done";

fn daemon_lives(agent: &Agent) -> bool {
    fs::File::open(agent.machine().workspace().join("held")).unwrap().try_lock().is_err()
}

#[track_caller]
pub fn wait_for_daemon_to_end(agent: &Agent) {
    wait_until("the daemon to end", || (!daemon_lives(agent)).then_some(()));
}

fn commands_and_file_tools_share_the_workspace(agent: &mut Agent) {
    tenon_tests::needs!(Sandbox);
    agent.expect("write", write("it's a/語 $x.txt", "from a tool\n"), "Created");
    let copy = json!({"command": "cat *.txt; echo from a command > ../b", "workdir": "it's a"});
    agent.expect("bash", copy, "from a tool");
    agent.expect("read", file("b"), "1: from a command");
    let workspace = agent.machine().workspace().display().to_string();
    agent.expect("bash", bash("pwd"), &workspace);
    assert!(agent.model.request(0).system().contains(&workspace));
    assert_eq!(agent.tenon.workspace().join("b").exists(), agent.far.is_none());
    let environment = agent.expect("bash", bash("env"), "TENON_SHELL=1");
    assert!(![API_KEY, worlds::E2B_KEY, "FAR_TOKEN"].iter().any(|secret| environment.contains(secret)));
    agent.finish();
}

fn results_have_both_streams_and_the_end(agent: &mut Agent) {
    tenon_tests::needs!(Sandbox);
    assert_eq!(agent.call("bash", bash("echo out; echo err >&2; cat; exit 7")), "out\n[stderr]\nerr\n[exit code: 7]");
    agent.expect("bash", bash("kill -USR1 $$"), "[killed by signal: SIGUSR1]");
    agent.expect("bash", json!({"command": "true", "workdir": "nowhere"}), "Error: ");
    let long = agent.expect("bash", bash("seq 300000"), "299999\n300000\n");
    assert!(long.starts_with("1\n2\n") && long.len() < 60_000);
    let saved = long.split_whitespace().find(|word| word.contains("/output-")).unwrap().trim_end_matches([']', '.']);
    agent.expect("read", json!({"file_path": saved, "offset": 300_000}), "300000: 300000\n[End");
}

fn what_a_command_starts_lives_until_the_session_ends(agent: &mut Agent) {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    agent.expect("bash", bash(&format!("{DAEMON}; (while echo chat; do sleep 0.01; done) & echo ready")), "ready");
    agent.expect("bash", bash("sleep 0.2; flock -n held true || echo still there"), "still there");
    agent.finish();
    wait_for_daemon_to_end(agent);
}

fn a_timeout_and_a_kill_end_the_whole_tree(agent: &mut Agent) {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    let endless = format!("{DAEMON}; echo begun; sleep 200");
    agent.expect("bash", json!({"command": endless, "run_in_background": true}), "bash-1");
    wait_until("the job", || agent.machine().workspace().join("up").exists().then_some(()));
    agent.call("job_kill", json!({"job_id": "bash-1"}));
    wait_for_daemon_to_end(agent);
    agent.expect("bash", json!({"command": "sleep 200", "timeoutMs": 200}), "timed out");
}

fn a_terminal_drives_a_repl_and_interrupts_it(agent: &mut Agent) {
    tenon_tests::needs!("python3", "setsid", "flock", Sandbox);
    agent.patch(json!({"id": "tool-terminal", "disabled": false}));
    let typed = |text: &str| json!({"sessionId": "terminal-1", "text": text});
    agent.expect("terminal_open", json!({"type": "shell"}), "terminal-1");
    agent.expect("terminal_send", typed("stty size"), "40 160");
    // A send also returns when a slow program has been silent for a while.
    let screen = json!({"sessionId": "terminal-1"});
    agent.call("terminal_send", typed("python3 -qic 'import time; print(6 * 7); time.sleep(200)'"));
    agent.expect_soon("terminal_read", screen.clone(), "42");
    agent.call("terminal_signal", json!({"sessionId": "terminal-1", "signal": "SIGINT"}));
    agent.expect_soon("terminal_read", screen, "KeyboardInterrupt\n>>>");
    agent.expect("terminal_send", typed("exit(3 + 4)"), "$ ");
    agent.expect("terminal_send", typed(&format!("echo code $?; {DAEMON}")), "code 7");
    agent.call("terminal_close", json!({"sessionId": "terminal-1"}));
    wait_for_daemon_to_end(agent);
}
