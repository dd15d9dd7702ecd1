//! What file tools may touch.

use crate::*;

in_every_world!(
    writes_stay_in_the_workspace_and_off_its_controls,
    key_stores_are_closed,
    an_escalation_shows_the_diff_and_covers_one_file,
);

fn writes_stay_in_the_workspace_and_off_its_controls(agent: &mut Agent) {
    tenon_tests::needs!(Sandbox);
    let (root, workspace) = (agent.machine().root().to_owned(), agent.machine().workspace());
    agent.machine().write("../outside/readable", "plain");
    agent.machine().write("scripts/hooks/keep", "");
    agent.machine().write(".git/HEAD", "");
    symlink("../outside", workspace.join("out")).unwrap();
    symlink("../outside/new", workspace.join("dangling")).unwrap();
    symlink("../scripts/hooks", workspace.join(".git/hooks")).unwrap();
    agent.expect("read", file("out/readable"), "1: plain");
    for path in ["../outside/new", "out/new", "dangling", "missing/../../outside/new", "out/../outside/new"] {
        agent.expect("write", write(path, "x"), &format!("`--add-dir {}/outside`", root.display()));
    }
    agent.expect("write", write("../workspace-2/new", "x"), "outside the workspace");
    for path in [".git/hooks/a", "scripts/hooks/a", ".git/config", ".tenon/patch.yml", "sub/.git/config", "sub/.git"] {
        agent.expect("write", write(path, "x"), "controls what git or tenon runs");
        assert!(!workspace.join(path).exists());
    }
    agent.expect("write", write(".gitignore", "x"), "Created");
    agent.expect("write", write("../tmp/shared", "x"), "outside the workspace and $TMPDIR");
    agent.expect("write", write("$TMPDIR/note", "for commands too"), "Created");
    agent.expect("bash", json!({"command": "cat $TMPDIR/note", "description": "Read"}), "for commands too");
    agent.finish();
    assert!(!root.join("outside/new").exists());

    agent.start(&["--add-dir", root.join("outside").to_str().unwrap()]).expect(
        "write",
        write("out/new", "x"),
        "Created",
    );
    agent.expect("write", write("out/.git/config", "x"), "controls what git");
}

#[test]
fn the_presets_narrow_and_widen() {
    let mut agent = Agent::local();
    agent.start(&["--permission", "read-only"]).expect("write", write("a", "x"), "`--permission workspace-write`");
    agent.finish();
    assert!(!agent.tenon.workspace().join("a").exists());
    agent.tenon.write("../user/.netrc", "fake");
    agent.start(&["--permission", "danger-full-access"]).expect("write", write("../elsewhere", "x"), "Created");
    agent.expect("read", file("~/.netrc"), "1: fake");
    agent.expect("write", write("~/.tenon/patch.yml", "x"), "private to tenon");
}

#[test]
fn keys_are_out_of_reach_even_inside_the_workspace() {
    let mut agent = Puppet::on(|model| {
        let tenon = tenon_tests::unprivileged(model);
        let workspace = tenon.workspace();
        tenon.env("HOME", &workspace).env("TENON_HOME", workspace.join("state"))
    });
    let workspace = agent.tenon.workspace();
    for path in [".ssh/id", ".netrc", "dotfiles/aws/credentials", "state/notes", "visible"] {
        agent.tenon.write(path, "fake-key");
    }
    symlink("dotfiles/aws", workspace.join(".aws")).unwrap();
    symlink(".ssh/id", workspace.join("innocent")).unwrap();
    for path in ["~/.ssh/id", ".netrc", ".aws/credentials", "dotfiles/aws/credentials", "innocent"] {
        agent.expect("read", file(path), "is in a key store");
        agent.expect("grep", json!({"pattern": "key", "path": path}), "is in a key store");
    }
    agent.expect("write", write(".ssh/authorized_keys", "x"), "is in a key store");
    agent.expect("read", file("state/notes"), "private to tenon");
    agent.expect("write", write("state/patch.yml", "x"), "private to tenon");
    agent.expect("glob", json!({"pattern": "state/*"}), "private to tenon");
    assert_eq!(agent.call("grep", json!({"pattern": "fake"})), "visible\n1: fake-key");
    assert_eq!(agent.call("grep", json!({"pattern": "fake", "include": ".*"})), "No matches found");
    assert_eq!(agent.call("glob", json!({"pattern": "{id,credentials,notes}"})), "No files found");
    if cfg!(target_os = "linux") {
        assert!(!agent.expect("read", file("/proc/self/environ"), "private to tenon").contains(API_KEY));
    }
}

#[test]
fn the_providers_own_grant_bounds_every_permission() {
    let mut agent = Agent::local();
    let grant = "provide: [exec/fs, exec/fs-write], call: [user/approval], read: [agent/options]";
    let notes = agent.tenon.write(agent.tenon.home().join("notes/a"), "named");
    let settings = agent.tenon.write(agent.tenon.home().join("settings.yaml"), "");
    let dirs = format!("{{read: workspace}}, {{read: {}}}, {{read: {}}}", notes.display(), settings.display());
    agent.tenon.patch(&format!("- id: fs\n  grant: {{{grant}, dirs: [{dirs}]}}"));
    agent.tenon.write("a", "inside");
    symlink(agent.tenon.write("../b", "outside"), agent.tenon.workspace().join("link")).unwrap();
    agent.start(&["--permission", "danger-full-access"]).expect("read", file("a"), "1: inside");
    agent.expect("write", write("a", "x"), "{ write: workspace }");
    agent.expect("read", file("link"), "outside the plugin's directories");
    agent.expect("read", file(notes.to_str().unwrap()), "1: named");
    agent.expect("read", file(settings.to_str().unwrap()), "private to tenon");
}

fn key_stores_are_closed(agent: &mut Agent) {
    agent.machine().write("../user/.aws/credentials", "fake-key");
    agent.machine().write("../user/.profile.txt", "no key");
    agent.expect("read", file("~/.aws/credentials"), "is in a key store");
    assert!(
        !agent
            .expect("grep", json!({"pattern": "key", "path": "~", "include": "**/.*/*"}), "No matches")
            .contains("fake")
    );
    assert_eq!(agent.call("glob", json!({"pattern": "~/**/credentials"})), "No files found");
    agent.expect("read", file("~/.profile.txt"), "1: no key");
}

fn an_escalation_shows_the_diff_and_covers_one_file(agent: &mut Agent) {
    let (config, grant) = (json!({"answers": ["reject", "session"]}), json!({"listen": ["user/approver"]}));
    agent.patch(
        json!({"insert": [{"id": "person", "plugin": plugin("test-commands"), "config": config, "grant": grant}]}),
    );
    let outside = agent.machine().write("../outside", "old\n");
    let asking = |mut call: Value, permission: &str| {
        (call["sandbox_permissions"], call["justification"]) = (permission.into(), "It is needed".into());
        call
    };
    agent.call("read", file("../outside"));
    agent.expect("edit", asking(edit("../outside", "old", "new"), "workspace-write"), "\"danger-full-access\"");
    agent.expect("edit", asking(edit("../outside", "old", "new"), "danger-full-access"), "was refused");
    assert_eq!(agent.machine().read(&outside), "old\n");
    agent.expect("edit", asking(edit("../outside", "old", "new"), "danger-full-access"), "Edited");
    agent.expect("edit", asking(edit("../outside", "new", "newer"), "danger-full-access"), "Edited");
    agent.expect("write", asking(write("../other", ""), "danger-full-access"), "nobody to ask; `--add-dir");
    let events = agent.finish().events();
    let (asked, path) = (events.all("approval/asked"), outside.canonicalize().unwrap().display().to_string());
    assert_eq!(asked.len(), 3);
    assert_eq!(asked[0]["preview"], format!("--- {path}\n+++ {path}\n@@ -1,1 +1,1 @@\n-old\n+new\n"));
    assert!(!agent.machine().root().join("other").exists());
}

#[test]
fn the_systems_own_permissions_hold() {
    tenon_tests::needs!(NonRoot);
    let mut agent = Agent::local();
    let (locked, inside) = (agent.tenon.write("locked", "old"), agent.tenon.write("sealed/open", "old"));
    let set_mode = |path: &std::path::Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    set_mode(&locked, 0o444);
    set_mode(inside.parent().unwrap(), 0o555);
    for (name, result, content) in [("locked", "Permission denied", "old"), ("sealed/open", "Edited", "new")] {
        agent.call("read", file(name));
        agent.expect("edit", edit(name, "old", "new"), result);
        assert_eq!(agent.tenon.read(name), content);
    }
    set_mode(inside.parent().unwrap(), 0o755);
}
