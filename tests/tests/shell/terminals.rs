use tenon_tests::Reply;

use crate::*;

fn enabled() -> Value {
    json!({"id": "tool-terminal", "disabled": false})
}

fn typed(text: &str) -> Value {
    json!({"sessionId": "terminal-1", "text": text})
}

fn opened(tier_name: &str) -> Puppet {
    let mut puppet = patched(&[enabled(), tier(tier_name)]);
    puppet.expect("terminal_open", json!({"type": "shell", "name": "main"}), "terminal-1");
    puppet
}

#[test]
fn a_python_repl_is_driven_and_interrupted() {
    tenon_tests::needs!("python3", Landlock);
    for tier in ["namespaces", "landlock"] {
        let mut puppet = opened(tier);
        puppet.call("terminal_send", typed("python3 -q"));
        puppet.expect_soon("terminal_read", json!({"sessionId": "terminal-1"}), ">>>");
        puppet.expect(
            "terminal_send",
            typed("import os, time; print(6 * 7, os.isatty(0), '語')"),
            "42 True 語\n>>> \n[stdin_read]",
        );
        puppet.expect("terminal_send", typed("time.sleep(200)"), "[inferred_idle]");
        let interrupt = json!({"sessionId": "terminal-1", "signal": "SIGINT"});
        puppet.expect("terminal_signal", interrupt, "KeyboardInterrupt\n>>> ");
        puppet.expect("terminal_send", typed("open('../outside', 'w')"), "Errno");
        puppet.expect("terminal_send", typed("exit()"), "$ \n[stdin_read]");
        puppet.expect("terminal_send", typed("stty size > /dev/stderr"), "40 160");
        puppet.finish();
    }
}

#[test]
fn a_terminal_keeps_its_state_and_scrollback() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = opened("namespaces");
    assert_eq!(puppet.call("terminal_send", typed("X=5")), "X=5\n$ \n[stdin_read]");
    puppet.expect("terminal_send", typed("true\nsleep 0.3; seq $X"), "4\n5\n$ \n[stdin_read]");
    let lines = json!({"sessionId": "terminal-1", "offset": 1, "count": 2});
    assert!(puppet.call("terminal_read", lines).starts_with("4\n5\n["));
    puppet.expect("terminal_send", typed("read -p 'Name? ' name; echo \"Hi $name\""), "Name? \n[stdin_read]");
    puppet.expect("terminal_send", typed("you"), "Hi you");
    puppet.expect("terminal_send", typed(&"x".repeat(5000)), "put it in a file");
    puppet.expect("terminal_signal", json!({"sessionId": "terminal-1", "signal": "SIGKILL"}), "use terminal_close");
    puppet.expect("terminal_open", json!({"type": "shell", "name": "main"}), "has that name already");
    puppet.expect("terminal_send", typed("exit 3"), "[session_exit]\n[exit code: 3]");
    assert_eq!(puppet.call("terminal_list", json!({})), "terminal-1 [exit code: 3] main");
    puppet.finish();
}

#[test]
fn a_background_send_is_a_job_and_closing_ends_everything() {
    tenon_tests::needs!("setsid", "flock", Landlock);
    let mut puppet = opened("landlock");
    puppet.call("terminal_send", typed(DAEMON));
    let mut send = typed("until [ -e go ]; do printf .; sleep 0.1; done; echo $((1 + 1))");
    send["run_in_background"] = true.into();
    puppet.expect("terminal_send", send, "Started job terminal-1");
    puppet.expect("terminal_send", typed("true"), "still waiting");
    puppet.tenon.write("go", "");
    puppet.expect("job_output", json!({"job_id": "terminal-1", "wait": true}), "2\n$ \n[stdin_read]\n[exit code: 0]");
    assert!(daemon_lives(&puppet.tenon));
    puppet.call("terminal_close", json!({"sessionId": "terminal-1"}));
    assert!(!daemon_lives(&puppet.tenon));
    puppet.expect("terminal_send", typed("true"), "there is no terminal");
    puppet.finish();
}

#[test]
fn a_terminal_does_not_outlive_the_rights_that_it_was_opened_with() {
    tenon_tests::needs!(Sandbox);
    let open = Reply::call("terminal_open", json!({"type": "shell"}));
    let model = Model::script([
        open,
        Reply::text("Open"),
        Reply::call("terminal_send", typed("touch file")),
        Reply::text("No"),
    ]);
    let tenon = Tenon::with_model(&model);
    let mut running = driven(&tenon, &[enabled()]);
    for command in ["/permission", "/permission read-only"] {
        order(&mut running, "command", command);
        order(&mut running, "followup", "Go");
        order(&mut running, "idle", "");
    }
    assert_has(model.request(3).last_result(), "the permissions changed");
    assert!(!tenon.workspace().join("file").exists());
}
