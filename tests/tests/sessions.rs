//! `tenon session`, and the model's tools for searching sessions.

use tenon_tests::{Gate, Model, Puppet, Reply, Role, Tenon, Value, json};

/// Echoes, and runs a command that leaves a mark when asked to work.
fn machine() -> (Model, Tenon) {
    let model = Model::with(|request| match request.messages.last().unwrap() {
        last if last.role == Role::Tool => Reply::text("Worked"),
        last if last.text.contains("work") => Reply::call(
            "bash",
            json!({"command": "echo x >> marks; echo 数据库连接 parseHeader", "description": "Mark"}),
        ),
        last => Reply::text(&format!("Heard {}", last.text)),
    });
    let tenon = Tenon::with_model(&model);
    (model, tenon)
}

#[track_caller]
fn session(tenon: &Tenon, words: &[&str]) -> String {
    tenon.run(&[&["session"], words].concat()).success().stdout
}

#[track_caller]
fn session_json(tenon: &Tenon, words: &[&str]) -> Value {
    serde_json::from_str(&session(tenon, &[words, &["--json"]].concat())).unwrap()
}

#[test]
fn sessions_are_listed_shown_searched_forked_and_deleted_in_both_stores() {
    tenon_tests::needs!(Sandbox);
    for store in ["sqlite", "jsonl"] {
        let (model, tenon) = machine();
        tenon.patch(&format!("- store: {store}"));
        assert_eq!(session_json(&tenon, &["list"]), json!([]));
        tenon.run(&["run", "--session", "a", "first \u{1b}]0;title\u{7}question"]).success();
        tenon.run(&["run", "--continue", "now work"]).success();
        assert_eq!(tenon.home().join("sessions/a/session.jsonl").exists(), store == "jsonl");

        let listed = &session_json(&tenon, &["list", "--here"])[0];
        assert_eq!((&listed["id"], &listed["title"]), (&json!("a"), &json!("first question")));
        assert!(session(&tenon, &["list"]).lines().nth(1).unwrap().starts_with("a "));
        let shown = session(&tenon, &["show", "a"]);
        assert!(
            shown.contains("  Heard first question\n") && shown.contains("  | 数据库连接 parseHeader\n"),
            "{shown}"
        );
        for text in ["连接", "HEADER", "x >> marks;"] {
            assert_eq!(session_json(&tenon, &["search", text])[0]["session"]["id"], "a", "{text}");
        }
        assert_eq!(session_json(&tenon, &["search", "\"unbalanced OR ("]), json!([]));

        let events = session_json(&tenon, &["show", "a"])["events"].take();
        let first_end = events.as_array().unwrap().iter().find(|event| event["type"] == "turn/end").unwrap()["seq"]
            .as_u64()
            .unwrap();
        tenon.run(&["session", "fork", "a", "--at", &(first_end - 1).to_string()]).exits(1).says("lies in the turn");
        assert_eq!(session(&tenon, &["fork", "a", "--at", &first_end.to_string(), "--id", "b"]), "b\n");
        tenon.run(&["session", "delete", "none", "a"]).exits(1).says("there is no session \"none\"");
        assert_eq!(session_json(&tenon, &["search", "连接"]), json!([]));
        tenon.run(&["run", "--session", "b", "again"]).success();
        assert!(model.last_request().mentions("Heard first") && !model.last_request().mentions("now work"));
        assert_eq!(session_json(&tenon, &["verify"])[0]["requests"], 2);
    }
}

#[test]
fn an_export_imports_elsewhere_and_continues() {
    tenon_tests::needs!(Sandbox);
    let (model, tenon) = machine();
    tenon.run(&["run", "--session", "a", "work"]).success();
    let (export, elsewhere) = (session(&tenon, &["export", "a"]), Tenon::with_model(&model));
    assert!(export.starts_with(r#"{"type":"session","version":1,"id":"a""#));
    elsewhere.write("logs/deep/session.v1.jsonl", &export);
    elsewhere.write("logs/deep/session.jsonl", "An earlier form of the same session, which is passed over");
    assert_eq!(session(&elsewhere, &["import", "logs", "--cwd", "."]), "a\n");
    elsewhere.run(&["session", "import", "logs"]).exits(1).says("--id");
    elsewhere.run(&["run", "--continue", "more"]).success();
    assert!(model.last_request().mentions("parseHeader") && model.refusals().is_empty());
    assert!(session(&elsewhere, &["verify", "a"]).contains("3 requests rebuilt"));

    let mut piped = elsewhere.spawn(&["session", "import", "-", "--id", "edited"]);
    piped.send(export.replace("连接", "断开"));
    piped.close_stdin();
    piped.wait().success();
    elsewhere.run(&["session", "verify"]).exits(1).says("differs from the one that was sent");
    elsewhere.write("notes.txt", "hello");
    elsewhere.run(&["session", "import", "notes.txt"]).exits(1).says("notes.txt: this is not a whole session log");
}

#[test]
fn delete_removes_a_spilled_result() {
    tenon_tests::needs!(Sandbox);
    let command =
        json!({"command": "for n in $(seq 9000); do echo qzq$((1+1))marker $n; done", "description": "Print"});
    let model = Model::script([Reply::call("bash", command), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    tenon.patch("- store: jsonl");
    tenon.run(&["run", "--session", "a", "go"]).success();
    assert!(!model.request(1).mentions("qzq2marker 4500\n"), "the middle is not in the log");
    let holders = || {
        std::process::Command::new("grep").args(["-rl", "qzq2marker 4500"]).arg(tenon.root()).output().unwrap().stdout
    };
    assert!(!holders().is_empty());
    session(&tenon, &["delete", "a"]);
    assert_eq!(String::from_utf8(holders()).unwrap(), "");
}

#[test]
fn a_session_in_use_is_refused_until_its_process_dies() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("never").hold(&gate), Reply::text("Back")]);
    let tenon = Tenon::with_model(&model);
    let first = tenon.spawn(&["run", "--session", "a", "one"]);
    gate.wait_for(1);
    tenon.run(&["run", "--session", "a", "two"]).exits(1).says("in use by another tenon");
    tenon.run(&["session", "delete", "a"]).exits(1).says("in use");
    assert!(session(&tenon, &["show", "a"]).contains("  one\n"));
    first.signal(tenon_tests::Signal::KILL);
    first.wait();
    assert_eq!(tenon.run(&["run", "--session", "a", "three"]).success().stdout, "Back\n");
    assert!(!model.last_request().texts(Role::User).contains(&"two"));
    tenon.stored("a").assert_well_formed();
}

#[test]
fn replay_has_no_effects_and_shows_the_first_difference() {
    tenon_tests::needs!(Sandbox);
    let (model, tenon) = machine();
    for task in ["hello", "work", "work more"] {
        tenon.run(&["run", "--session", "a", task]).success();
    }
    let (tenon, requests) = (tenon.without_env("DEEPSEEK_API_KEY"), model.requests().len());
    let before = tenon.stored("a");
    assert!(session(&tenon, &["replay", "a"]).starts_with("No difference in 3 turns"));

    tenon.write("no-bash.yml", "- {id: tool-bash, disabled: true}");
    let differing =
        tenon.run(&["session", "replay", "a", "--patch", "no-bash.yml", "--ignore", "prompt"]).exits(1).stdout;
    assert!(differing.contains("in turn 1 (tools)") && differing.contains("\n-bash\n"), "{differing}");
    let words =
        ["session", "replay", "a", "--patch", "no-bash.yml", "--ignore", "prompt", "--ignore", "tools", "--json"];
    let differing: Value = serde_json::from_str(&tenon.run(&words).exits(1).stdout).unwrap();
    assert_eq!((&differing["recorded"]["kind"], &differing["recorded"]["turn"]), (&json!("tool result"), &json!(2)));
    assert!(differing["replayed"]["text"].as_str().unwrap().starts_with("[error]"));

    assert_eq!((model.requests().len(), &*tenon.read("marks")), (requests, "x\nx\n"));
    assert_eq!((tenon.sessions(), tenon.stored("a")), (vec!["a".to_owned()], before));
}

#[test]
fn replay_follows_failures_interruptions_reminders_and_compaction() {
    let (gate, read) = (Gate::new(), || Reply::call("read", json!({"file_path": "big.txt"})));
    let model = Model::script([
        Reply::error(400, "no such model"),
        Reply::text("never").hold(&gate),
        read(),
        read(),
        read(),
        Reply::error(400, "This model's maximum context length is 8192 tokens"),
        Reply::text("Notes so far"),
        Reply::text("Cut").finish("length"),
        Reply::call("write", json!({"file_path": "/outside.txt", "content": ""})),
        Reply::text("Done"),
    ]);
    let tenon = Tenon::with_model(&model);
    tenon.write("big.txt", "some words on a line\n".repeat(100));
    tenon.run(&["run", "--session", "a", "fail"]).exits(1);
    let stopped = tenon.spawn(&["run", "--session", "a", "stop"]);
    gate.wait_for(1);
    stopped.interrupt();
    stopped.wait().exits(130);
    tenon.run(&["run", "--session", "a", "go round"]).exits(1);
    tenon.run(&["run", "--session", "a", "--permission", "read-only", "finish"]).success();
    assert_eq!(tenon.stored("a").all("compaction/summary").len(), 1);
    assert!(session(&tenon, &["replay", "a"]).starts_with("No difference in 4 turns"));

    tenon.write("off.yml", "- {id: compaction, disabled: true}");
    assert!(tenon.run(&["session", "replay", "a", "--patch", "off.yml"]).exits(1).stdout.contains("Notes so far"));
}

#[test]
fn a_removed_plugins_events_are_kept() {
    let (_model, tenon) = machine();
    tenon.run(&["run", "--session", "a", "work"]).success();
    tenon.patch("- {id: title, disabled: true}");
    tenon.run(&["run", "--session", "a", "more"]).success();
    assert_eq!(tenon.stored("a").assert_well_formed().all("session/title").len(), 1);
}

#[test]
fn the_model_searches_only_the_sessions_of_its_folder() {
    let mut puppet = Puppet::on(|model| {
        let tenon = Tenon::with_model(model);
        tenon.patch("- {id: tool-sessions, disabled: false}");
        let (_recorder, earlier) = machine();
        earlier.run(&["run", "--session", "near", "the codeword is heron"]).success();
        tenon.write("log.jsonl", session(&earlier, &["export", "near"]));
        session(&tenon, &["import", "log.jsonl", "--cwd", "."]);
        session(&tenon, &["import", "log.jsonl", "--id", "far"]);
        session(&tenon, &["fork", "near", "--id", "child"]);
        tenon
    });
    let found = puppet.call(
        "session_search",
        json!({"query": "CODEWORD", "include_root_sessions": true, "event_types": ["user/message"]}),
    );
    let found: Value = serde_json::from_str(&found).expect("one session");
    assert_eq!((&found["session_id"], &found["match"]["snippet"]), (&json!("near"), &json!("the codeword is heron")));
    let seq = &found["match"]["seq"];
    puppet.expect(
        "session_search",
        json!({"query": "heron", "created_at_to": "2001-01-01T00:00:00+02:00"}),
        "no such sessions",
    );
    puppet.expect("session_search", json!({"query": "heron", "event_surfaces": ["shadowed"]}), "No session matches");
    puppet.expect("session_search", json!({"query": "heron", "event_time_from": "yesterday"}), "is no time");
    puppet.expect("session_event_search", json!({"query": "heron", "session_id": "near"}), r#""surface":"current""#);
    puppet.expect("session_event_search", json!({"query": "only in this call"}), "No event matches");
    puppet.expect("session_event_read", json!({"session_id": "near", "seq": seq, "after": 1}), "Heard the codeword");
    puppet.expect("session_event_read", json!({"session_id": "far", "seq": seq}), "no session \"far\" in this folder");
    puppet.expect("session_event_read", json!({"seq": 99999}), "there is no event 99999");
    puppet.expect("session_event_trace", json!({"session_id": "near", "seq": seq}), r#""replaced_by":[]"#);
    puppet.expect("session_trace", json!({"session_id": "near"}), r#""relation":"descendant","parent":"near""#);
}

#[test]
fn the_start_of_a_generated_id_stands_for_it() {
    let (_model, tenon) = machine();
    tenon.run(&["run", "hello"]).success();
    let id = tenon.sessions().remove(0);
    tenon.run(&["run", "--session", &id[..8], "hello"]).success();
    assert!(session(&tenon, &["show", &id[..8]]).contains("2 turns"));
    tenon.run(&["session", "delete", &id[..7]]).exits(1).says("there is no session");
    session(&tenon, &["delete", &id[..8]]);
    assert!(tenon.sessions().is_empty());
}

#[test]
fn json_output_holds_nothing_that_a_terminal_acts_on() {
    let (_model, tenon) = machine();
    tenon.run(&["run", "--session", "a\u{202e}", "hello \u{9b}2J"]).success();
    for words in [&["show", "a\u{202e}", "--json"][..], &["list", "--json"]] {
        let printed = session(&tenon, words);
        assert!(!printed.contains(['\u{9b}', '\u{202e}']), "{printed}");
        assert!(serde_json::from_str::<Value>(&printed).unwrap().to_string().contains("a\u{202e}"));
    }
}
