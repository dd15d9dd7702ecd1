//! The main job and the kernel's promises, seen from outside: every part can be switched off, replaced
//! or intercepted by configuration, and a failure stays with the call that caused it.

use std::process::Command;

use tenon_tests::{
    API_KEY, Events, Gate, Model, Output, Reply, Role, Running, Tenon, binary, json, plugin, refusing_url, repository,
    wait_until,
};

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "description": "Run a command"}))
}

/// Runs a task that must complete, and returns its log.
#[track_caller]
fn complete(tenon: &Tenon, task: &str) -> Events {
    let events = tenon.run(&["run", "--json", task]).success().events();
    assert_eq!(events.assert_well_formed().last_of("turn/end")["reason"]["kind"], "completed");
    events
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    for part in wanted {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

mod main_job {
    use super::*;

    #[test]
    fn mends_a_failing_check_over_http() {
        tenon_tests::needs!(Sandbox);
        let model = Model::script([
            bash("sh check.sh"),
            Reply::reasoning("The answer is off by one.").and_call("read", json!({"file_path": "answer.txt"})),
            Reply::call("edit", json!({"file_path": "answer.txt", "old_string": "41", "new_string": "42"})),
            bash("sh check.sh"),
            Reply::text("The check passes now."),
        ]);
        let tenon = Tenon::with_model(&model);
        tenon.write("check.sh", "grep -qx 42 answer.txt && echo PASS || { echo FAIL; exit 1; }\n");
        tenon.write("answer.txt", "41\n");

        let output = tenon.run(&["run", "--session", "job", "Fix the check"]).success();

        assert_eq!(output.stdout, "The check passes now.\n");
        assert_eq!(tenon.read("answer.txt"), "42\n");
        let request = model.last_request();
        for (result, wanted) in request.results().iter().zip(["FAIL", "41", "answer.txt", "PASS"]) {
            assert_has(result, &[wanted]);
        }
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {API_KEY}")));
        assert_eq!(tenon.stored("job").assert_well_formed().all("tool/result").len(), 4);
    }

    #[test]
    fn the_events_printed_are_those_stored() {
        let model = Model::script([bash("echo 語"), Reply::text("It printed 語.")]);
        let tenon = Tenon::with_model(&model);
        let printed = tenon.run(&["run", "--json", "--session", "job", "Print"]).success().events();
        let stored = tenon.stored("job");
        assert_eq!(printed.last_of("turn/end"), stored.last_of("turn/end"));
        for (printed, stored) in printed.iter().zip(stored.iter()) {
            assert_eq!((&printed["type"], &printed["data"]), (&stored["type"], &stored["data"]));
        }
    }

    #[test]
    fn the_demo_needs_no_key() {
        tenon_tests::needs!(Sandbox);
        let mut demo = Command::new(repository().join("tests/demo/run.sh"));
        demo.arg(binary("tenon")).env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
        let output = Running::start(&mut demo).wait().success();
        assert_has(&output.stdout, &["is scripted", "FAIL: 2000", "+if", "$ sh check.sh\nAll 4 checks pass"]);
        assert_has(&output.stdout, &["29 days before the swap and 28 after it"]);
    }
}

mod configuration {
    use super::*;

    #[test]
    fn disabling_a_row_removes_its_tool_and_no_other() {
        let model = Model::script([Reply::text("Hello"), bash("touch made"), Reply::text("No shell")]);
        let tenon = Tenon::with_model(&model);
        complete(&tenon, "Hello");
        tenon.patch("- {id: tool-bash, disabled: true}");
        let events = complete(&tenon, "Use the shell");

        let (before, after) = (model.request(0), model.request(1));
        assert!(before.tools().contains(&"bash") && !after.tools().contains(&"bash"));
        assert!(["read", "write", "edit", "glob", "grep"].iter().all(|tool| after.tools().contains(tool)));
        assert_eq!(events.last_of("tool/result")["error"]["code"], "UNKNOWN_TOOL");
        assert!(!tenon.workspace().join("made").exists());
    }

    #[test]
    fn disabling_the_loop_is_an_error_that_names_it() {
        let model = Model::script([]);
        Tenon::with_model(&model)
            .patch("- {id: agent-loop, disabled: true}")
            .run(&["run", "Hi"])
            .exits(1)
            .says("agent-loop");
        assert!(model.requests().is_empty());
    }

    #[test]
    fn another_loop_takes_the_row() {
        let model = Model::script([Reply::text("A draft"), Reply::text("A revision")]);
        let tenon = Tenon::with_model(&model);
        tenon.patch(&format!("- {{id: agent-loop, plugin: '{}'}}", plugin("test-loop")));

        let output = tenon.run(&["run", "--session", "job", "Write"]).success();

        assert_eq!(output.stdout, "A revision\n");
        let request = model.request(1);
        let conversation: Vec<_> = request.messages.iter().map(|message| message.text.as_str()).collect();
        assert_eq!(conversation, ["Draft, then revise.", "Write", "A draft", "Revise your draft."]);
        assert!(request.tools().is_empty());
        assert_eq!(tenon.stored("job").assert_well_formed().all("step/end").len(), 2);
    }
}

mod waterfalls {
    use super::*;

    /// With an interceptor for each tag, the first outermost.
    fn intercepted(model: &Model, tags: &[&str]) -> Tenon {
        let listen = "agent/pre-step, agent/request, agent/request-error, prompt/assemble, llm/stream, \
                      tools/pre-execute, tools/execute, tools/post-execute";
        let file = plugin("test-interceptor");
        let row = |tag| {
            format!(
                "- insert: [{{id: {tag}, plugin: '{file}', config: {{tag: {tag}}}, grant: {{listen: [{listen}]}}}}]\n"
            )
        };
        let tenon = Tenon::with_model(model);
        tenon.patch(&tags.iter().map(row).collect::<String>());
        tenon
    }

    #[test]
    fn listeners_change_the_request_and_the_reply_in_row_order() {
        tenon_tests::needs!(Sandbox);
        let model = Model::script([bash("echo ran"), Reply::text("Done! Truly.")]);
        let output = intercepted(&model, &["outer", "inner"]).run(&["run", "Go"]).success();

        let request = model.request(1);
        assert!(request.texts(Role::User).ends_with(&["Go", "<pre-step outer>", "<pre-step inner>"]));
        assert_has(&request.system(), &["<assemble outer>", "<assemble inner>"]);
        assert_eq!(request.json["stop"], json!(["<request inner>"]));
        let result = request.last_result().replace('\n', "");
        assert!(result.starts_with("ran") && result.ends_with("<post-execute inner><post-execute outer>"), "{result}");
        assert_eq!(output.stdout, "Done!<stream outer><stream inner> Truly.\n");
    }

    #[test]
    fn pre_step_can_block_a_turn() {
        let model = Model::script([]);
        let events = intercepted(&model, &["one"]).run(&["run", "--json", "reject me"]).exits(1).events();
        assert_eq!(events.assert_well_formed().last_of("turn/end")["reason"]["kind"], "blocked");
        assert!(model.requests().is_empty());
    }

    #[test]
    fn request_error_can_repeat_a_request_within_its_step() {
        let model = Model::script([Reply::error(400, "retry me"), Reply::text("Done")]);
        assert_eq!(complete(&intercepted(&model, &["one"]), "Go").all("step/start").len(), 1);
        assert_eq!(model.request(0).body, model.request(1).body);
    }

    #[test]
    fn a_listener_can_keep_a_tool_from_running() {
        let reasons = [("deny me", "<pre-execute one>"), ("answer me", "<execute one>"), ("trap on me", "one")];
        let calls = reasons.map(|(request, _)| bash(&format!("touch made # {request}")));
        let model = Model::script(calls.into_iter().chain([Reply::text("Done")]));
        let tenon = intercepted(&model, &["one"]);
        let events = complete(&tenon, "Go");

        for (result, (_, reason)) in model.request(3).results().iter().zip(reasons) {
            assert_has(&result.replace("<post-execute one>", ""), &[reason]);
        }
        let failed: Vec<_> = events.all("tool/result").iter().map(|result| result["error"].is_object()).collect();
        assert_eq!(failed, [true, false, true]);
        assert!(!tenon.workspace().join("made").exists());
    }

    #[test]
    fn each_use_of_next_runs_the_whole_rest() {
        tenon_tests::needs!(Sandbox);
        let model = Model::script([bash("printf x >> count # repeat me"), Reply::text("Done")]);
        let tenon = intercepted(&model, &["outer", "inner"]);
        complete(&tenon, "Go");
        assert_eq!(tenon.read("count"), "xxxx");
    }
}

mod isolation {
    use super::*;

    /// Has one call misbehave while 100 others of the same plugin are in flight, and then calls the
    /// plugin again. Only that one call may fail, and its error must hold the `signs`.
    #[track_caller]
    fn fails_alone(act: &str, signs: &[&str]) {
        let neighbour = json!({"act": "behave", "meet": 101, "sleep": 1500});
        let culprit = Reply::call("unruly", json!({"act": act, "meet": 101}));
        let crowd = (0..100).fold(culprit, |reply, _| reply.and_call("unruly", neighbour.clone()));
        let model = Model::script([crowd, Reply::call("unruly", json!({"act": "behave"})), Reply::text("Done")]);
        let tenon = Tenon::with_model(&model);
        tenon.patch(&format!(
            "
- id: tools
  config: {{maxParallelToolCalls: 101}}
- insert:
    - id: troublemaker
      plugin: '{}'
      grant: {{call: [tools/runtime]}}
      limits: {{memoryMiB: 64, cpuMs: {}}}
",
            plugin("test-unruly"),
            if act == "spin" { 1000 } else { 600_000 },
        ));
        let events = complete(&tenon, "Go");

        let request = model.request(2);
        let results = request.results();
        assert_has(results[0], &["troublemaker"]);
        assert_has(results[0], signs);
        assert!(results[0].len() < 4000, "the error is too long to read:\n{}", results[0]);
        let expected = (1..=100).map(|call| format!("call_0_{call} behaved")).chain(["call_1_0 behaved".into()]);
        assert_eq!(results[1..], expected.collect::<Vec<_>>());
        assert_eq!(events.all("tool/result").iter().filter(|result| result["error"].is_object()).count(), 1);
    }

    #[test]
    fn a_trap() {
        fails_alone("trap", &["this panic is deliberate", "test_unruly::trap_on_purpose"]);
    }

    #[test]
    fn a_spin() {
        fails_alone("spin", &["CPU", "test_unruly::spin_for_ever"]);
    }

    #[test]
    fn a_memory_bomb() {
        fails_alone("hoard", &["64 MiB", "test_unruly::hoard_memory"]);
    }

    #[test]
    fn recursion_on_the_stack() {
        fails_alone("recurse", &["stack", "test_unruly::recurse_for_ever"]);
    }

    #[test]
    fn recursion_through_routed_calls() {
        fails_alone("call-itself", &["deep"]);
    }
}

mod interruption {
    use super::*;

    /// Presses Ctrl-C on a task that would never end by itself, and returns the stored log, after
    /// showing that the session goes on.
    #[track_caller]
    fn interrupt(tenon: &Tenon, model: &Model, is_underway: impl Fn(&Running) -> bool) -> Events {
        let running = tenon.spawn(&["run", "--json", "--session", "job", "Go"]);
        running.wait_until("the work to be underway", |running| is_underway(running).then_some(()));
        running.interrupt();
        running.wait().exits(130).events().assert_well_formed();

        let events = tenon.stored("job");
        assert_eq!(events.assert_well_formed().last_of("turn/end")["reason"]["kind"], "aborted");
        assert_eq!(tenon.run(&["run", "--session", "job", "Go on"]).success().stdout, "Back\n");
        assert_eq!(model.requests().len(), 2);
        events
    }

    #[test]
    fn while_waiting_for_the_model() {
        let model = Model::script([Reply::text("Never").hold(&Gate::new()), Reply::text("Back")]);
        let events = interrupt(&Tenon::with_model(&model), &model, |_| !model.requests().is_empty());
        assert!(events.all("assistant/message").is_empty());
    }

    #[test]
    fn in_a_stream() {
        let stalled = Reply::deltas(["Begun", "Never"]).stall_after(2, &Gate::new());
        let model = Model::script([stalled, Reply::text("Back")]);
        let events = interrupt(&Tenon::with_model(&model), &model, |running| running.stdout().contains("Begun"));
        assert_eq!(events.all("assistant/chunk")[0]["chunk"]["text"], "Begun");
        assert!(events.all("assistant/message").is_empty());
    }

    #[test]
    fn in_a_command() {
        tenon_tests::needs!("python3", Sandbox);
        // The command and its child ignore polite signals, and hold a lock for as long as they live.
        let holder = "import fcntl, time; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX); open('begun', 'w'); time.sleep(600)";
        let model =
            Model::script([bash(&format!("trap '' INT TERM; python3 -c \"{holder}\"; true")), Reply::text("Back")]);
        let tenon = Tenon::with_model(&model);
        let events = interrupt(&tenon, &model, |_| tenon.workspace().join("begun").exists());

        assert!(events.last_of("tool/result")["error"].is_object());
        let lock = std::fs::File::open(tenon.workspace().join("lock")).unwrap();
        wait_until("the command to die", || lock.try_lock().ok());
    }

    #[test]
    fn in_a_guest_that_never_looks_up() {
        let model = Model::script([Reply::call("unruly", json!({"act": "spin"})), Reply::text("Back")]);
        let tenon = Tenon::with_model(&model);
        let row = "id: unruly, grant: {call: [tools/runtime]}, limits: {cpuMs: 600000}";
        tenon.patch(&format!("- insert: [{{{row}, plugin: '{}'}}]", plugin("test-unruly")));
        let events = interrupt(&tenon, &model, |running| running.stdout().contains(r#""tool/call""#));
        assert!(events.last_of("tool/result")["error"].is_object());
    }
}

mod messages {
    use super::*;

    /// Asserts a failure with nothing on stdout, and one short message that holds the `signs`.
    #[track_caller]
    fn fails_clearly(tenon: &Tenon, signs: &[&str]) {
        let Output { stdout, stderr, .. } = tenon.run(&["run", "Hi"]).exits(1);
        assert_eq!(stdout, "");
        assert_has(&stderr, signs);
        assert_eq!(stderr.lines().filter(|line| line.starts_with("error:")).count(), 1, "{stderr}");
        assert!(stderr.lines().count() <= 8 && !stderr.contains("panicked"), "{stderr}");
    }

    #[test]
    fn a_missing_key() {
        fails_clearly(&Tenon::new(), &["DEEPSEEK_API_KEY"]);
    }

    #[test]
    fn an_unreachable_server() {
        let tenon = Tenon::new().env("DEEPSEEK_API_KEY", API_KEY);
        fails_clearly(&tenon, &[refusing_url().trim_start_matches("http://"), "refused"]);
    }

    #[test]
    fn bad_yaml() {
        let model = Model::script([]);
        let broken = "# A comment\n- id: tool-bash\n  disabled: true: false\n";
        fails_clearly(Tenon::with_model(&model).patch(broken), &["patch.yml:3"]);
        fails_clearly(Tenon::with_model(&model).settings("# A comment\nmodel: a: b\n"), &["settings.yaml:2"]);
        assert!(model.requests().is_empty());
    }

    #[test]
    fn a_misspelt_setting() {
        let model = Model::script([Reply::text("Hello")]);
        for (typed, meant) in
            [("permissions", "permission"), ("Model", "model"), ("reasoning_effort", "reasoningEffort")]
        {
            let settings = format!("# A comment\n{typed}: x\n");
            fails_clearly(Tenon::with_model(&model).settings(&settings), &["settings.yaml:2", &format!("`{meant}`?")]);
        }
        assert!(model.requests().is_empty());
        Tenon::with_model(&model).settings("forAnotherProfile: x\n").run(&["run", "Hi"]).success();
    }

    #[test]
    fn a_file_that_is_no_component() {
        let model = Model::script([]);
        let whole = std::fs::read(plugin("test-loop")).unwrap();
        let core_module = b"\0asm\x01\0\0\0";
        for content in [b"plain text", &b""[..], core_module, &whole[..whole.len() / 2]] {
            let tenon = Tenon::with_model(&model);
            let file = tenon.write("impostor.wasm", content);
            tenon.patch(&format!("- {{id: agent-loop, plugin: '{}'}}", file.display()));
            fails_clearly(&tenon, &["agent-loop", "impostor.wasm", "component"]);
        }
    }
}
