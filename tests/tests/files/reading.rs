//! `read`.

use crate::*;

in_every_world!(
    lines_are_numbered_and_come_in_windows,
    huge_lines_are_cut_and_the_rest_can_be_reached,
    what_is_not_text_is_a_plain_error,
);

fn lines_are_numbered_and_come_in_windows(agent: &mut Agent) {
    agent.machine().write("a", "\u{feff}one\r\ntwo\n\nfour");
    assert_eq!(agent.call("read", file("a")), "1: one\n2: two\n3: \n4: four\n[End of file: 4 lines]");
    let window = agent.call("read", json!({"file_path": "a", "offset": 2, "limit": 1}));
    assert_eq!(window, "2: two\n[More follows. Go on with offset=3]");
    agent.expect("read", json!({"file_path": "a", "offset": 5}), "past the end of a, which has 4 lines");
    agent.expect("read", json!({"file_path": "a", "offset": 1e30}), "past the end");
    agent.expect("read", json!({"file_path": "a", "limit": -1}), "limit must be a whole number");
    agent.machine().write("empty", "");
    assert_eq!(agent.call("read", file("empty")), "[End of file: 0 lines]");

    agent.machine().write("long", (1..=1_000_000).map(|number| format!("line {number}\r\n")).collect::<String>());
    assert!(agent.call("read", file("long")).ends_with("2000: line 2000\n[More follows. Go on with offset=2001]"));
    let end = agent.call("read", json!({"file_path": "long", "offset": 1_000_000}));
    assert_eq!(end, "1000000: line 1000000\n[End of file: 1000000 lines]");
}

fn huge_lines_are_cut_and_the_rest_can_be_reached(agent: &mut Agent) {
    agent.machine().write("a", format!("{}END\n", "語".repeat(230_000)).repeat(3));
    let result = agent.expect("read", file("a"), "690003 bytes in all. Go on with offset=2 limit=1 column=6001]");
    assert!(result.len() < 20_000 && !result.contains('\u{fffd}'));
    agent.expect("read", json!({"file_path": "a", "offset": 2, "limit": 1, "column": 689_998}), "2: 語END\n");
    agent.machine().write("b", format!("{}\n", "x".repeat(1500)).repeat(1000));
    assert!(agent.expect("read", file("b"), "Go on with offset=35]").len() < 51_300);
}

fn what_is_not_text_is_a_plain_error(agent: &mut Agent) {
    let workspace = agent.machine().workspace();
    agent.machine().write("folder/binary", b"a\0b");
    symlink("loop", workspace.join("loop")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(workspace.join("pipe")).status().unwrap().success());
    for (path, cause) in [
        ("folder/binary", "not a text file"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
        ("missing", "No such file"),
        ("folder/binary/x", "Not a directory"),
        ("loop", "symbolic links"),
        ("", "cannot be empty"),
        ("a\0b", "NUL"),
        (&"a/".repeat(5000), "too long"),
    ] {
        assert!(agent.expect("read", file(path), cause).starts_with("Error: "));
    }
    agent.finish();
}
