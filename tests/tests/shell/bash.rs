use tenon_tests::{Reply, Signal};

use crate::*;

#[test]
fn a_result_has_both_streams_and_the_status() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = Puppet::new();
    assert_eq!(puppet.bash("echo out; echo 語 >&2; exit 3"), "out\n[stderr]\n語\n[exit code: 3]");
    assert_eq!(puppet.bash("true"), "[exit code: 0]");
    assert_eq!(puppet.bash("kill -SEGV $$"), "[killed by signal: SIGSEGV]");
    assert_eq!(puppet.bash(r"printf 'a\351b' > /dev/stdout"), "a\u{fffd}b\n[exit code: 0]");
    assert_eq!(puppet.bash("yes | head -1"), "y\n[exit code: 0]");
    puppet.succeeds("mkdir sub; cd sub; export KEPT=1");
    assert_eq!(puppet.bash("echo ${PWD##*/}$KEPT"), "workspace\n[exit code: 0]");
    puppet.expect("bash", json!({"command": "pwd", "workdir": "sub"}), "workspace/sub\n");
    puppet.expect("bash", json!({"command": "pwd", "workdir": "absent"}), "cannot work in the directory");
    puppet.expect("bash", json!({"command": " "}), "`command` is empty");
    puppet.expect("bash", json!({"command": "echo \0"}), "cannot start");
    puppet.expect("bash", json!({"command": format!("echo {}", "x".repeat(3 << 20))}), "too long");
    puppet.succeeds("true");
    puppet.finish();
}

#[test]
fn nothing_waits_for_a_person() {
    tenon_tests::needs!("git", Sandbox);
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("EDITOR", "vi").env("PAGER", "less"));
    puppet.succeeds("git init -q; touch a; git add a");
    assert_has(&puppet.fails("git -c user.name=n -c user.email=n@example.com commit"), "empty commit message");
    puppet.fails("read answer");
    puppet.fails("read answer < /dev/tty");
    puppet.finish();
}

#[test]
fn a_command_that_runs_out_of_time_ends_with_all_that_it_started() {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    let mut puppet = Puppet::new();
    puppet.succeeds("true");
    let command = format!("rm -f started; {DAEMON}; echo so far; sleep 200");
    let result = wait_until("the command to get that far in time", || {
        let result = puppet.expect("bash", json!({"command": command, "timeoutMs": 1000}), "[timed out after 1000 ms");
        Some(result).filter(|result| result.starts_with("so far\n"))
    });
    assert!(result.ends_with("[killed by signal: SIGTERM]"), "{result}");
    assert!(!daemon_lives(&puppet.tenon));
    puppet.finish();
}

#[test]
fn a_chatty_server_does_not_hold_the_call_and_ends_with_tenon() {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    let mut puppet = Puppet::new();
    let result =
        puppet.succeeds(&format!("{DAEMON}; (while echo chat; do sleep 0.01; touch alive; done) & echo ready"));
    assert_has(&result, "ready");
    puppet.succeeds("rm -f alive; until [ -e alive ]; do sleep 0.01; done");
    assert!(daemon_lives(&puppet.tenon));
    puppet.finish();
    assert!(!daemon_lives(&puppet.tenon));
}

#[test]
fn long_output_keeps_both_ends_and_is_saved_whole() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = Puppet::new();
    let result = puppet.succeeds("echo first; yes 語語語語 | head -n 20000; echo last");
    assert!(result.starts_with("first\n語") && result.len() < 49_000 && !result.contains('\u{fffd}'));
    let (head, rest) = result.split_once("\n[... ").unwrap();
    let (omitted, rest) = rest.split_once(" bytes left out ...]\n").unwrap();
    let (tail, rest) = rest.split_once("[all of it is in ").unwrap();
    let whole = format!("first\n{}last\n", "語語語語\n".repeat(20_000));
    assert_eq!(head.len() + omitted.parse::<usize>().unwrap() + tail.len(), whole.len());
    assert!(whole.ends_with(tail));
    let file = rest.split_once(']').unwrap().0;
    assert_eq!(puppet.tenon.read(file), whole);
    puppet.expect("read", json!({"file_path": file, "limit": 1}), "first");
    puppet.finish();
}

#[cfg(target_os = "linux")]
#[test]
fn a_gigabyte_of_output_leaves_memory_flat() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[]);
    puppet.succeeds("head -c 1000000 /dev/zero | tr '\\0' x");
    let status = format!("/proc/{}/status", puppet.tenon.read("../pid").trim());
    let peak_kb = || {
        let status = fs::read_to_string(&status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
    };
    // Forgets the peak so far, which compiling plugins may have set.
    fs::write(status.replace("status", "clear_refs"), "5").unwrap();
    let before = peak_kb();
    let command = "echo first; yes | head -c 1000000000; echo last; exit 4";
    let result = puppet.expect("bash", json!({"command": command, "timeoutMs": 170_000}), "999952011 bytes left out");
    assert!(result.starts_with("first\n") && result.ends_with("last\n[exit code: 4]"));
    assert!(peak_kb() < before + 16_000, "from {before} kB to {} kB", peak_kb());
    puppet.finish();
}

fn running_daemon(tier_name: &str, options: &[&str]) -> (Model, Tenon, Running) {
    let command = format!("trap '' TERM; echo so far; {DAEMON}; touch waiting; sleep 200");
    let model = Model::script([Reply::call("bash", json!({"command": command}))]);
    let tenon = unprivileged(&model);
    tenon.patch(&json!([tier(tier_name)]).to_string());
    let running = tenon.spawn(&[&["run", "--json"], options, &["Go"]].concat());
    running.wait_until("the command", |_| tenon.workspace().join("waiting").exists().then_some(()));
    assert!(daemon_lives(&tenon));
    (model, tenon, running)
}

#[test]
fn ctrl_c_ends_a_stubborn_command_and_keeps_its_output() {
    tenon_tests::needs!("setsid", "flock", Sandbox);
    let (_model, tenon, running) = running_daemon("namespaces", &[]);
    running.interrupt();
    let events = running.wait().exits(130).events();
    assert_has(&events.assert_well_formed().last_of("tool/result").to_string(), r"so far\n[interrupted]");
    assert!(!daemon_lives(&tenon));
}

#[cfg(target_os = "linux")]
#[test]
fn killing_tenon_leaves_no_orphan() {
    tenon_tests::needs!("setsid", "flock", Landlock);
    for (tier, options) in
        [("namespaces", &[][..]), ("landlock", &[]), ("none", &["--permission", "danger-full-access"])]
    {
        let (_model, tenon, running) = running_daemon(tier, options);
        running.signal(Signal::KILL);
        running.wait();
        wait_for_daemon_to_end(&tenon);
        wait_until("the placeholder to go", || (!tenon.workspace().join(".tenon").exists()).then_some(()));
    }
}

#[test]
fn a_command_that_kills_its_parent_costs_only_itself() {
    tenon_tests::needs!(Landlock);
    for name in ["namespaces", "landlock"] {
        let mut puppet = patched(&[tier(name)]);
        assert_has(&puppet.bash("kill -KILL $PPID"), "[killed by signal: SIGKILL]");
        puppet.succeeds("true");
        puppet.finish();
    }
}

#[test]
fn the_persistent_bash_keeps_its_state_until_its_shell_ends() {
    tenon_tests::needs!(Sandbox);
    let persistent = |config: Value| {
        let row = json!({"id": "tool-bash-persistent", "disabled": false, "config": config});
        patched(&[json!({"id": "tool-bash", "disabled": true}), row])
    };
    let mut puppet = persistent(json!({}));
    let mut bash = |command: &str| puppet.call("bash", json!({"command": command}));
    assert_eq!(bash("mkdir a; cd a; X='it'\\''s'; cat"), "[exit code: 0]");
    assert_eq!(bash("printf %s \"${PWD##*/} $X\"; (exit 7)"), "a it's\n[exit code: 7]");
    assert_has(&bash("echo \"unclosed"), "[exit code: 2]");
    assert_has(&bash("seq 300000"), "300000\n[exit code: 0]");
    assert_has(&bash("echo $X; exit 5"), "it's\n[the shell ended");
    assert_eq!(bash("echo ${PWD##*/}$X"), "workspace\n[exit code: 0]");
    puppet.finish();

    // On a slow machine, the time may also run out before a command has printed.
    let mut puppet = persistent(json!({"timeoutMs": 1000}));
    puppet.expect_soon("bash", json!({"command": "X=new; echo so far; sleep 200"}), "so far\n[timed out");
    let result = wait_until("an answer", || Some(puppet.bash("echo \"[$X]\"")).filter(|it| !it.contains("timed out")));
    assert_eq!(result, "[]\n[exit code: 0]");
    puppet.finish();
}
