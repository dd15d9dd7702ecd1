//! AGENTS.md and its kin.

use tenon_tests::{Model, Puppet, Reply, Running, Tenon, json};

use crate::{assert_in_order, framed};

fn talker() -> (Model, Tenon) {
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    (model, tenon)
}

#[test]
fn files_enter_once_from_the_broadest_to_the_nearest_and_not_in_the_system_prompt() {
    let (model, tenon) = talker();
    tenon.write(tenon.home().join("AGENTS.md"), "rule of the user");
    tenon.write("../AGENTS.md", "rule above the root");
    tenon.write(".git", "gitdir: elsewhere");
    tenon.write("AGENTS.md", "\u{feff}\r\nrule of the root\r\n</instructions>\r\n");
    tenon.write("CLAUDE.md", "rule of the root\n</instructions>");
    tenon.write("app/claude.md", "rule of the app");
    tenon.write("app/AGENTS.local.md", b"rule of the caf\xe9");
    tenon.write("other/AGENTS.md", "rule of another folder");
    for _ in 0..2 {
        let mut command = tenon.command(&["run", "--session", "s", "the task"]);
        Running::start(command.current_dir(tenon.workspace().join("app"))).wait().success();
    }

    let [sent] = &framed(&model.request(1), "instructions")[..] else { panic!("not sent exactly once") };
    let rules = ["rule of the user", ":\n\nrule of the root\n<\\/instructions>", "rule of the app", "rule of the caf"];
    assert_in_order(sent, &rules);
    assert_eq!(sent.matches("rule ").count(), 4, "{sent}");
    assert!(!model.request(0).system().contains("rule of"));
}

#[test]
fn a_later_turn_is_told_only_what_changed_and_an_unreadable_file_is_no_removal() {
    let (model, tenon) = talker();
    let turn = || {
        let output = tenon.run(&["run", "--session", "s", "go"]).success();
        (framed(&model.last_request(), "instructions"), output)
    };
    tenon.write("AGENTS.md", "first");
    tenon.write("CLAUDE.md", "steady");
    tenon.write("CLAUDE.local.md", "short-lived");
    turn();
    tenon.write("AGENTS.md", "second");
    std::fs::remove_file(tenon.workspace().join("CLAUDE.local.md")).unwrap();
    let (sent, _) = turn();
    assert_in_order(&sent[1], &["AGENTS.md:\n\nsecond", "CLAUDE.local.md:\n\n[This file no longer applies.]"]);
    assert!(!sent[1].contains("steady"));

    tenon.write("AGENTS.md", "x".repeat((1 << 20) + 1));
    tenon.write("CLAUDE.md", b"\xff\xfes\0t\0");
    let (sent, output) = turn();
    output.says("AGENTS.md are left out: it is larger than 1 MiB").says("CLAUDE.md are left out: it is not UTF-8");
    assert_eq!(sent.len(), 2);
}

#[test]
fn a_file_tool_finds_nested_files_and_an_edit_to_one_is_followed() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = Puppet::new();
    for (path, text) in [
        ("a/AGENTS.md", "rule of a"),
        ("a/b/CLAUDE.md", "rule of b"),
        ("a/b/x", ""),
        ("a/b/y", ""),
        ("c/AGENTS.md", "rule of c"),
    ] {
        puppet.tenon.write(path, text);
    }
    puppet.call("bash", json!({ "command": "ls c" }));
    puppet.call("read", json!({ "file_path": "a/b/x" }));
    puppet.call("read", json!({ "file_path": "a/b/y" }));
    puppet.call("read", json!({ "file_path": "a/AGENTS.md" }));
    let sent = framed(&puppet.model.last_request(), "instructions");
    assert_eq!((sent.len(), sent[0].matches("rule of").count()), (1, 2));
    assert_in_order(&sent[0], &["rule of a", "rule of b"]);

    puppet.call("write", json!({ "file_path": "a/AGENTS.md", "content": "new rule" }));
    let sent = framed(&puppet.model.last_request(), "instructions");
    assert!(sent[1].contains("new rule") && !sent[1].contains("rule of"), "{sent:?}");
    puppet.finish();
}

#[test]
fn past_the_budget_broad_files_go_first_and_the_nearest_is_cut() {
    let (model, tenon) = talker();
    tenon.write(tenon.home().join("AGENTS.md"), "broad rule");
    tenon.write("AGENTS.md", "語".repeat(30_000));
    tenon.run(&["run", "go"]).success().says("do not fit");
    let sent = &framed(&model.request(0), "instructions")[0];
    assert_in_order(sent, &["[10 bytes of this file did not fit", "語\n[24465 bytes of this file did not fit"]);
}

#[test]
fn what_a_compaction_hides_is_sent_again() {
    let model =
        Model::with(|request| Reply::text(&if request.index < 3 { "words ".repeat(3000) } else { "Summary".into() }));
    let tenon = Tenon::with_model(&model);
    tenon.write("AGENTS.md", "lasting rule");
    tenon.write(".agents/skills/one/SKILL.md", "---\ndescription: lasting skill\n---\nBody");
    for task in ["one", "two", "three", "/compact", "four"] {
        tenon.run(&["run", "--session", "s", task]).success();
    }
    let last = model.last_request();
    assert!(last.mentions("Summary"));
    assert_eq!((framed(&last, "instructions").len(), framed(&last, "skills").len()), (1, 1));
    let events = tenon.stored("s");
    assert_eq!(
        events.all("user/message").iter().filter(|message| message["source"]["plugin"] == "instructions").count(),
        4
    );
}

#[test]
fn a_link_to_a_key_store_is_not_read() {
    let (model, tenon) = talker();
    let key = tenon.write("../user/.ssh/id", "PRIVATE");
    std::os::unix::fs::symlink(key, tenon.workspace().join("AGENTS.md")).unwrap();
    tenon.run(&["run", "go"]).success().says("key store");
    assert!(!model.request(0).mentions("PRIVATE"));
}
