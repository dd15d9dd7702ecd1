//! `tenon run` as a script or a person at a terminal meets it.

use tenon_tests::{Gate, Model, Reply, Role, Tenon, json};

#[test]
fn a_task_reads_edits_and_runs_and_stdout_is_only_the_answer() {
    tenon_tests::needs!(Sandbox);
    let model = Model::script([
        Reply::text("Let me look").and_call("read", json!({"file_path": "a.txt"})),
        Reply::call("edit", json!({"file_path": "a.txt", "old_string": "broken", "new_string": "mended"})),
        Reply::call("bash", json!({"command": "cat a.txt", "description": "check"})),
        Reply::text("It is \x1b[1mmended\n"),
    ]);
    let tenon = Tenon::with_model(&model);
    tenon.write("a.txt", "broken\n");
    let output = tenon.run(&["run", "mend", "a.txt"]).success();
    assert_eq!((&*output.stdout, &*output.stderr), ("It is \x1b[1mmended\n", ""));
    assert_eq!(model.request(0).texts(Role::User).last(), Some(&"mend a.txt"));
    assert!(model.request(1).last_result().contains("broken") && model.request(3).last_result().contains("mended"));
}

#[test]
fn a_dash_reads_the_task_from_stdin() {
    let model = Model::with(|request| Reply::text(&format!("{:?}", request.texts(Role::User).last().unwrap())));
    let tenon = Tenon::with_model(&model);
    let run = |input: &[u8]| {
        let mut running = tenon.spawn(&["run", "-"]);
        running.send(input);
        running.wait()
    };
    assert_eq!(run("\u{feff}\r\n  語\nb\r\n\r\n".as_bytes()).success().stdout, "\"  語\\nb\"\n");
    run(b" \n").exits(2).says("the task is empty");
    run(b"caf\xe9").exits(2).says("not UTF-8");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_failed_turn_is_one_scrubbed_line() {
    let model = Model::script([Reply::error(400, "no \x1b[2Jsuch luck"), Reply::text("half").finish("length")]);
    let tenon = Tenon::with_model(&model);
    let output = tenon.run(&["run", "go"]).exits(1).says("such luck").says("INVALID_REQUEST");
    assert!(
        output.stderr.lines().count() == 1 && !output.stderr.contains('\x1b') && output.stdout.is_empty(),
        "{output}"
    );
    assert_eq!(tenon.run(&["run", "go"]).exits(1).says("output limit").stdout, "half\n");
}

#[test]
fn a_session_goes_on_with_its_model_but_not_its_rights() {
    let model = Model::with(|request| Reply::text(&format!("answer {}", request.index)));
    let tenon = Tenon::with_model(&model);
    let first =
        ["run", "--session", "s", "--model", "deepseek/deepseek-v4-pro", "--permission", "danger-full-access", "one"];
    tenon.run(&first).success();
    tenon.run(&["run", "--continue", "--model", "mistyped/model", "lost"]).exits(1).says("mistyped");
    assert_eq!(tenon.run(&["run", "--continue", "two"]).success().stdout, "answer 1\n");
    let request = model.request(1);
    assert_eq!((request.texts(Role::Assistant), &request.json["model"]), (vec!["answer 0"], &json!("deepseek-v4-pro")));
    let context = request.texts(Role::User).into_iter().rfind(|text| text.starts_with("<runtime-context>")).unwrap();
    assert!(!context.contains("danger-full-access") && context != request.texts(Role::User)[0], "{context}");

    // An earlier run's answer is not this one's.
    let tenon = tenon.without_env("DEEPSEEK_API_KEY");
    assert_eq!(tenon.run(&["run", "--session", "s", "three"]).exits(1).stdout, "");
}

#[test]
fn json_shows_events_as_they_happen_and_ctrl_c_ends_the_log_well() {
    let model = Model::script([Reply::text("one two three").stall_after(2, &Gate::new())]);
    let tenon = Tenon::with_model(&model);
    let mut running = tenon.spawn(&["run", "--json", "--session", "s", "go"]);
    assert!(running.next_line().starts_with(r#"{"type":"session","id":"s","#));
    running.wait_for("text-delta");
    running.interrupt();
    let events = running.wait().exits(130).events();
    assert_eq!(events.assert_well_formed().last_of("turn/end")["reason"]["reason"]["kind"], "user");
    model.request(0).wait_closed();
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_progress_but_no_control_sequence_from_the_model_or_a_tool() {
    tenon_tests::needs!("script");
    let hostile = "\x1b]0;title\x07\x1b[2J\u{9b}5m\u{202e}\x08";
    let replies = [
        Reply::text(&format!("Let me{hostile} look"))
            .and_call("read", json!({"file_path": format!("absent{hostile}")})),
        Reply::text(&format!("Not{hostile} there")),
    ];
    let model = Model::script([replies.clone(), replies].concat());
    let tenon = Tenon::with_model(&model).env("TERM", "xterm").env("NO_COLOR", "1");
    // This compiles the plugins, whose progress would be on the screen too.
    tenon.run(&["run", "go"]).success();
    let screen = tenon.spawn_on_terminal("run go").wait().success().stdout;

    let ours = ["\x1b[K", "\x1b[?7l", "\x1b[?7h"];
    let screen = &screen[screen.find("Let me").unwrap()..];
    let text = ours.iter().fold(screen.to_owned(), |text, sequence| text.replace(sequence, ""));
    assert!(!text.contains(['\x1b', '\x07', '\x08', '\u{9b}', '\u{202e}']), "{text:?}");
    for line in ["Let me5m look\r\n", "• read absent5m\r\n", "Not5m there\r\n"] {
        assert!(text.contains(line), "{text:?}");
    }
}

#[test]
fn timings_count_each_plugins_calls_on_stderr() {
    let read = |path: &str| Reply::call("read", json!({ "file_path": path }));
    let model = Model::script([read("a.txt"), read("b.txt"), Reply::text("Done")]);
    let output = Tenon::with_model(&model).run(&["run", "--timings", "read"]).success();
    assert_eq!(output.stdout, "Done\n");
    let calls = |row: &str| {
        let mut lines = output.stderr.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        lines.find(|cells| cells[0] == row).map(|cells| cells[1])
    };
    assert_eq!((calls("tool-fs"), calls("agent-loop"), calls("tool-bash")), (Some("2"), Some("3"), None));
}
