//! `write` and `edit`.

use rand::prelude::*;

use crate::*;

in_every_world!(
    files_as_people_save_them_keep_their_form,
    modes_and_links_stay,
    an_edit_needs_one_match_and_logs_its_diff,
    a_file_is_changed_only_as_it_was_read_also_after_a_resume,
);

fn files_as_people_save_them_keep_their_form(agent: &mut Agent) {
    assert_eq!(edited(agent, b"# caf\xe9\nx = 1\n", "x = 1", "x = 2"), b"# caf\xe9\nx = 2\n");
    let windows = edited(agent, b"\xef\xbb\xbfa\r\nb\r\nc\r\n", "a\nb", "A\nnew\nB");
    assert_eq!(windows, b"\xef\xbb\xbfA\r\nnew\r\nB\r\nc\r\n");
    assert_eq!(edited(agent, b"\xff\xfea\0\r\0\n\0", "a", "b\nc"), b"\xff\xfeb\0\r\0\n\0c\0\r\0\n\0");
    assert_eq!(edited(agent, b"a", "a", "$0 \\1"), b"$0 \\1");
}

/// The bytes around a match are arbitrary, or text in UTF-16, and the match's own lines end either way.
#[test]
fn an_edit_changes_nothing_outside_its_match() {
    const PIECES: &[&str] = &["\n", "\r\n", "\r", "a", " ", "é", "語", "😀", "\u{feff}", "\u{fffd}"];
    let (agent, random) = (&mut Agent::local(), &mut StdRng::seed_from_u64(5));
    for case in 0..150 {
        let utf16 = (case % 5 == 0).then(|| if random.random() { u16::to_le_bytes } else { u16::to_be_bytes });
        let encode = |text: &str| utf16.map_or(text.into(), |pair| text.encode_utf16().flat_map(pair).collect());
        let mut noise = || -> Vec<u8> {
            let piece = |_| match random.random_range(1..=255) {
                byte if utf16.is_none() && byte != b'<' && random.random() => vec![byte],
                _ => encode(PIECES.choose(random).unwrap()),
            };
            (0..case % 40).flat_map(piece).collect()
        };
        let mark = if utf16.is_some() || case % 3 == 0 { "\u{feff}" } else { "" };
        let (head, tail) = ([encode(mark), noise()].concat(), noise());
        let mut lines = || (0..random.random_range(0..6)).map(|_| *["a", "é", "\n"].choose(random).unwrap()).collect();
        let (old, new): (String, String) = (lines(), lines());
        let (old, new) = (format!("<{old}\n>"), format!("{}{new}!\n>", ["<", ""][case % 2]));
        let ending = if random.random() { "\r\n" } else { "\n" };
        let whole = |text: &str| [&head[..], &encode(&text.replace('\n', ending)), &tail].concat();
        assert_eq!(edited(agent, &whole(&old), &old, &new), whole(&new), "case {case}: {old:?} to {new:?}");
    }
}

fn modes_and_links_stay(agent: &mut Agent) {
    let (script, workspace) = (agent.machine().write("real/run.sh", "echo 1\n"), agent.machine().workspace());
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    symlink("real/run.sh", workspace.join("link")).unwrap();
    agent.call("read", file("real/run.sh"));
    agent.expect("edit", edit("link", "1", "2"), "Edited");
    agent.expect("write", write("link", "echo 3\n"), "Replaced");
    assert!(workspace.join("link").is_symlink());
    assert_eq!(
        (agent.machine().read(&script).as_str(), script.metadata().unwrap().mode() & 0o777),
        ("echo 3\n", 0o755)
    );
    assert_eq!(fs::read_dir(workspace.join("real")).unwrap().count(), 1, "a staged file was left");

    fs::hard_link(&script, workspace.join("twin")).unwrap();
    agent.call("read", file("twin"));
    agent.expect("edit", edit("twin", "3", "longer"), "Edited");
    agent.expect("edit", edit("twin", "echo ", ""), "Edited");
    assert_eq!(agent.machine().read(&script), "longer\n");

    symlink("new/deep/target", workspace.join("dangling")).unwrap();
    agent.expect("write", write("dangling", "x"), "Created");
    let mode = |path: &str| workspace.join(path).metadata().unwrap().mode();
    agent.machine().write("ordinary", "");
    assert_eq!(mode("new/deep/target"), mode("ordinary"), "the umask decides");
}

fn an_edit_needs_one_match_and_logs_its_diff(agent: &mut Agent) {
    agent.machine().write("a", "x\ny\nx\n");
    agent.call("read", file("a"));
    agent.expect("edit", edit("a", "x", "z"), "more than once, first on lines [1, 3]");
    agent.expect("edit", edit("a", "q", "z"), "the old text is not in it");
    agent.expect("edit", edit("a", "", "z"), "must not be empty");
    assert_eq!(agent.machine().read("a"), "x\ny\nx\n");
    let all = json!({"file_path": "a", "old_string": "x", "new_string": "z", "replace_all": true});
    agent.expect("edit", all, "Edited a in 2 places");
    let events = agent.finish().events();
    let meta = &events.last_of("tool/result")["meta"];
    assert_eq!(meta["diff"], "--- a\n+++ a\n@@ -1,3 +1,3 @@\n-x\n+z\n y\n-x\n+z\n");
    assert_eq!(
        (&meta["diffs"][0]["oldText"], &meta["diffs"][0]["newText"]),
        (&json!("x\ny\nx\n"), &json!("z\ny\nz\n"))
    );
}

fn a_file_is_changed_only_as_it_was_read_also_after_a_resume(agent: &mut Agent) {
    for name in ["kept", "changed", "removed", "unread"] {
        agent.machine().write(name, "old");
    }
    agent.start(&["--session", "s"]);
    agent.expect("write", write("kept", "new"), "read kept before you change it");
    agent.expect("grep", json!({"pattern": "old"}), "unread");
    for name in ["kept", "changed", "removed"] {
        agent.call("read", file(name));
    }
    agent.finish();
    agent.machine().write("changed", "odd");
    fs::remove_file(agent.machine().workspace().join("removed")).unwrap();

    agent.start(&["--session", "s"]);
    agent.expect("edit", edit("kept", "old", "new"), "Edited");
    agent.expect("edit", edit("unread", "old", "new"), "read unread before");
    agent.expect("write", write("changed", "new"), "has changed since you read it");
    agent.expect("write", write("removed", "new"), "has been removed since");
    agent.expect("read", file("removed"), "No such file");
    agent.expect("write", write("removed", "new"), "Created");
    assert_eq!(["kept", "changed", "unread"].map(|name| agent.machine().read(name)), ["new", "odd", "old"]);
}

#[test]
fn the_single_editor_tool_does_the_same() {
    let mut agent = Agent::local();
    agent.patch(json!({"id": "tool-fs", "config": {"strReplaceEditor": true}}));
    let path = agent.tenon.write("folder/a", "\u{feff}one\r\ntwo");
    for (call, said) in [
        (json!({"command": "view", "path": "."}), "folder/\n[1 of 1 entries]"),
        (json!({"command": "create", "path": path, "file_text": ""}), "exists already"),
        (json!({"command": "create", "path": "b", "file_text": ""}), "Created"),
        (json!({"command": "view", "path": path, "view_range": [2, -1]}), "2: two"),
        (json!({"command": "insert", "path": path, "insert_line": 3, "new_str": "x"}), "only 2 lines"),
        (json!({"command": "insert", "path": path, "insert_line": 2, "new_str": "last"}), "Edited"),
        (json!({"command": "insert", "path": path, "insert_line": 0, "new_str": "a\nb\n"}), "Edited"),
        (json!({"command": "str_replace", "path": path, "old_str": "one\n"}), "Edited"),
    ] {
        agent.expect("str_replace_editor", call, said);
    }
    assert_eq!(agent.tenon.read(path), "\u{feff}a\r\nb\r\ntwo\r\nlast");
    assert!(!agent.model.request(0).tools().contains(&"edit"));
}

#[test]
fn the_largest_file_is_edited_and_a_larger_one_refused() {
    let mut agent = Agent::local();
    let filler = "a short line\r\n".repeat((32 << 20) / 14 - 1);
    for (extra, said) in [("", "Edited"), ("one line too many", "over 32 MiB")] {
        agent.tenon.write("big", format!("first\r\n{filler}last{extra}"));
        agent.call("read", json!({"file_path": "big", "limit": 1}));
        let all = json!({"file_path": "big", "old_string": "st", "new_string": "ST", "replace_all": true});
        agent.expect("edit", all, said);
    }
}

/// What a file with `before` in it holds after a read and an edit.
#[track_caller]
fn edited(agent: &mut Agent, before: &[u8], old: &str, new: &str) -> Vec<u8> {
    let path = agent.machine().write("subject", before);
    agent.expect("read", file("subject"), "[End of file");
    agent.expect("edit", edit("subject", old, new), "Edited subject");
    fs::read(path).unwrap()
}
