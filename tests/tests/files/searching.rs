//! `glob` and `grep`.

use std::time::{Duration, SystemTime};

use crate::*;

in_every_world!(
    glob_lists_the_newest_first_and_obeys_ignore_files,
    grep_groups_matches_by_file,
    long_results_are_cut_the_same_way_each_time,
);

fn project(agent: &Agent) {
    let files = ["a.rs", "src/b.rs", "src/deep/c.rs", ".hidden/d.rs", "target/e.rs", ".git/f.rs", "src/g.txt"];
    for (age, path) in files.into_iter().enumerate() {
        let file = fs::File::open(agent.machine().write(path, "before\r\nneedle\r\nafter\r\n")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60 * age as u64)).unwrap();
    }
    agent.machine().write(".gitignore", "target/\n");
    agent.machine().write("binary", b"\0needle\n");
}

fn glob_lists_the_newest_first_and_obeys_ignore_files(agent: &mut Agent) {
    project(agent);
    let absolute = format!("{}/src/*.rs", agent.machine().workspace().display());
    for (pattern, found) in [
        ("*.rs", "a.rs\nsrc/b.rs\nsrc/deep/c.rs\n.hidden/d.rs"),
        ("./*.rs", "a.rs"),
        ("src/*.{rs,txt}", "src/b.rs\nsrc/g.txt"),
        ("src/**/*.rs", "src/b.rs\nsrc/deep/c.rs"),
        ("**/deep/*", "src/deep/c.rs"),
        ("target/*", "target/e.rs"),
        (&absolute, "src/b.rs"),
        ("nowhere/*", "No files found"),
    ] {
        assert_eq!(agent.call("glob", json!({ "pattern": pattern })), found, "{pattern}");
    }
    agent.expect("glob", json!({"pattern": "[a"}), "unclosed character class");
    agent.expect("glob", json!({"pattern": "*", "path": "nowhere"}), "No such file");
}

fn grep_groups_matches_by_file(agent: &mut Agent) {
    project(agent);
    let found = agent.call("grep", json!({"pattern": "^needle$", "include": "*.rs"}));
    assert_eq!(found, "a.rs\n2: needle\n\nsrc/b.rs\n2: needle\n\nsrc/deep/c.rs\n2: needle");
    let found = agent.call("grep", json!({"pattern": "NEED", "path": "target", "context": 1, "ignore_case": true}));
    assert_eq!(found, "target/e.rs\n1- before\n2: needle\n3- after");
    assert_eq!(agent.call("grep", json!({"pattern": "needle", "include": ".hidden/*"})), ".hidden/d.rs\n2: needle");
    assert_eq!(agent.call("grep", json!({"pattern": "needle", "include": "binary"})), "No matches found");
    agent.expect("grep", json!({"pattern": "("}), "Error: ");
}

fn long_results_are_cut_the_same_way_each_time(agent: &mut Agent) {
    for number in 0..300 {
        agent.machine().write(format!("{number:03}"), "hit\nhit\nhit\n");
    }
    let found = agent.expect("grep", json!({"pattern": "hit"}), "\n083\n1: hit\n[250 of 900 matches are shown");
    assert!(found.starts_with("000\n1: hit\n"));
    assert_eq!(agent.expect("glob", json!({"pattern": "*"}), "[100 of 300 files").lines().count(), 101);
    agent.machine().write("wide", format!("{}\n", "語".repeat(5000)).repeat(100));
    assert!(agent.expect("grep", json!({"pattern": "語"}), "語 [cut]\n").len() < 51_300);
}
