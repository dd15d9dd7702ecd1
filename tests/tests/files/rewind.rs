//! `tenon session rewind`.

use tenon_tests::Output;

use crate::*;

in_every_world!(files_go_back_to_the_end_of_a_turn);

/// The first turn takes `a` from 0 to 1. The second takes it to 3, makes `new` and has a command make `built`.
fn two_turns(agent: &mut Agent) {
    let path = agent.machine().write("a", b"\xe9 0\r\n");
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    agent.start(&["--session", "s"]).call("read", file("a"));
    agent.expect("edit", edit("a", "0", "1"), "Edited");
    agent.finish();
    agent.start(&["--session", "s"]).expect("edit", edit("a", "1", "2"), "Edited");
    agent.expect("edit", edit("a", "2", "3"), "Edited");
    agent.expect("write", write("new", "made\n"), "Created");
    agent.expect("bash", bash("touch built"), "[exit code: 0]");
    agent.finish();
}

fn rewind(agent: &Agent, options: &[&str]) -> Output {
    agent.tenon.run(&[&["session", "rewind", "s", "--to"], options].concat())
}

fn content(agent: &Agent, name: &str) -> Option<Vec<u8>> {
    fs::read(agent.machine().workspace().join(name)).ok()
}

fn files_go_back_to_the_end_of_a_turn(agent: &mut Agent) {
    tenon_tests::needs!(Sandbox);
    two_turns(agent);
    rewind(agent, &["3"]).exits(1).says("no turn 3; choose from 0, its start, to 2");
    let shown = rewind(agent, &["1", "--dry-run"]).success().says("What commands did is not undone").stdout;
    assert!(
        shown.contains("-\u{fffd} 3\n+\u{fffd} 1\n") && shown.contains("+++ /dev/null\n@@ -1,1 +0,0 @@\n-made\n"),
        "{shown}"
    );
    assert_eq!((content(agent, "a").unwrap(), agent.tenon.sessions().len()), (b"\xe9 3\r\n".into(), 1));

    let done = rewind(agent, &["1"]).success().says("Put back 2 files").stdout;
    let fork = done.strip_prefix(&shown).unwrap().trim();
    assert_eq!(
        ["a", "new", "built"].map(|name| content(agent, name)),
        [Some(b"\xe9 1\r\n".into()), None, Some(vec![])]
    );
    assert_eq!(agent.machine().workspace().join("a").metadata().unwrap().mode() & 0o777, 0o755);
    assert_eq!([fork, "s"].map(|id| agent.tenon.stored(id).all("turn/end").len()), [1, 2]);
    agent.start(&["--session", fork]);
    agent.finish();
    assert_eq!(agent.model.last_request().results().last(), Some(&"Edited a"));
    assert_eq!(agent.model.last_request().results().len(), 2);

    rewind(agent, &["0"]).success();
    assert_eq!(content(agent, "a").unwrap(), b"\xe9 0\r\n");
}

#[test]
fn someone_elses_change_is_not_overwritten_unasked() {
    tenon_tests::needs!(Sandbox);
    let agent = &mut Agent::local();
    two_turns(agent);
    agent.tenon.write("a", "mine");
    rewind(agent, &["1", "--yes"]).exits(1).says("/a was also changed").says("nothing was changed");
    assert!(content(agent, "new").is_some());
    rewind(agent, &["1", "--conflicts", "keep"]).success();
    assert_eq!((agent.tenon.read("a").as_str(), content(agent, "new")), ("mine", None));

    // The agent's own last word does not make the change before it the agent's.
    agent.start(&["--session", "s"]).call("read", file("a"));
    agent.expect("edit", edit("a", "mine", "mine, edited"), "Edited");
    agent.finish();
    rewind(agent, &["1"]).exits(1).says("/a was also changed");
    rewind(agent, &["2"]).success();
    assert_eq!(agent.tenon.read("a"), "mine");
    rewind(agent, &["1", "--conflicts", "overwrite"]).success();
    assert_eq!(content(agent, "a").unwrap(), b"\xe9 1\r\n");
}

#[test]
fn an_imported_log_changes_no_file() {
    tenon_tests::needs!(Sandbox);
    let agent = &mut Agent::local();
    two_turns(agent);
    agent.tenon.write("../log.jsonl", agent.tenon.run(&["session", "export", "s"]).success().stdout);
    agent.tenon.run(&["session", "delete", "s"]).success();
    agent.tenon.run(&["session", "import", "../log.jsonl"]).success();
    rewind(agent, &["0"]).success().says("Put back 0 files");
    assert!(content(agent, "new").is_some());
}
