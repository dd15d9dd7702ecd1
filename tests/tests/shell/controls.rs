//! The files that say what runs outside the sandbox: tenon's patches and plugins, and git's hooks and settings.
#![cfg(target_os = "linux")]

use crate::*;

const REFUSED: &str = "changed while a sandboxed program could write it";

fn row(id: &str, file: &str) -> String {
    format!("- insert: [{{ id: {id}, plugin: '{file}', config: {{ name: {id} }} }}]")
}

/// The same plugin, with a custom section that gives it another hash.
fn other_plugin() -> Vec<u8> {
    [fs::read(plugin("test-prober")).unwrap(), b"\0\x02\x01x".into()].concat()
}

fn with_own_plugin(tier_name: &str) -> Puppet {
    let mut puppet = patched(&[tier(tier_name)]);
    puppet.tenon.write("own/own.wasm", fs::read(plugin("test-prober")).unwrap());
    puppet.tenon.write("own/patch.yml", row("own", "own.wasm"));
    puppet.tenon.write("other.wasm", other_plugin());
    puppet.start(&["--patch", "own/patch.yml"]);
    puppet
}

fn serving(tenon: &Tenon, id: &str) -> Value {
    let rows: Vec<Value> = serde_json::from_str(&tenon.run(&["plugin", "list", "--json"]).success().stdout).unwrap();
    rows.into_iter().find(|row| row["id"] == id).unwrap_or_default()["sha256"].take()
}

/// Has the running tenon apply its files now, and returns its complaint.
fn reload(tenon: &Tenon) -> String {
    tenon.run(&["plugin", "enable", "agent-loop"]).stderr
}

#[test]
fn the_plugin_files_of_every_profile_and_preset_are_protected() {
    tenon_tests::needs!(Namespaces, NonRoot);
    let mut puppet = patched(&[tier("namespaces")]);
    let tenon = &puppet.tenon;
    let files = ["a.wasm", "b.wasm"].map(|name| tenon.write(name, "before").display().to_string());
    tenon.write(tenon.home().join("profiles/web/patch.yml"), row("a", &files[0]));
    tenon.write(tenon.home().join("presets/own/preset.yml"), format!("rows: [{{ id: b, plugin: '{}' }}]", files[1]));
    std::os::unix::fs::symlink(tenon.write("servers.json", "{}"), tenon.home().join("mcp.json")).unwrap();
    for file in ["a.wasm", "b.wasm", "servers.json"] {
        puppet.call("read", json!({"file_path": file}));
        puppet.expect("write", json!({"file_path": file, "content": "x"}), "only the user can change it");
        puppet.fails(&format!("echo x > {file} || rm {file}"));
    }
    puppet.finish();
}

#[test]
fn a_plugin_that_a_command_replaced_is_not_loaded_until_it_is_trusted() {
    tenon_tests::needs!(Landlock, NonRoot);
    let mut puppet = with_own_plugin("landlock");
    let before = serving(&puppet.tenon, "own");
    assert_has(&puppet.succeeds("cp other.wasm own/own.wasm"), "protected paths changed");
    assert_has(&reload(&puppet.tenon), REFUSED);
    assert_eq!(serving(&puppet.tenon, "own"), before);
    puppet.finish();

    puppet.start(&["--patch", "own/patch.yml"]);
    assert!(serving(&puppet.tenon, "own").is_null());
    puppet.tenon.run(&["plugin", "trust", "own/own.wasm", "--yes"]).success();
    let after = serving(&puppet.tenon, "own");
    assert!(after.is_string() && after != before);
    puppet.finish().says(REFUSED);
}

#[test]
fn a_plugin_that_is_put_back_while_its_replacement_compiles_is_not_loaded() {
    let model = tenon_tests::Model::with(|_| tenon_tests::Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "Make the cache"]).success();
    // No earlier run has compiled these bytes, so tenon will wait for their lock in the cache.
    let genuine = fs::read(plugin("test-prober")).unwrap();
    let planted = [&genuine[..], b"\0\x12\x01x", &rand::random::<[u8; 16]>()].concat();
    let lock_name = format!("{}.lock", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&planted)));
    let folders = fs::read_dir(tenon_tests::target_dir().join("test-cache")).unwrap().flatten();
    let locks = Vec::from_iter(folders.filter_map(|folder| fs::File::create(folder.path().join(&lock_name)).ok()));
    locks.iter().for_each(|lock| lock.lock().unwrap());
    tenon.write("own.wasm", planted);
    tenon.write("own.yml", row("own", "own.wasm"));

    let running = tenon.spawn(&["run", "--patch", "own.yml", "Go"]);
    let waits = |line: &str| line.contains("->") && line.contains(&format!(" {} ", running.pid()));
    running.wait_until("the compile", |_| fs::read_to_string("/proc/locks").unwrap().lines().any(waits).then_some(()));
    tenon.write("own.wasm", genuine);
    drop(locks);

    running.wait().success().says("changed");
    assert!(!model.last_request().tools().contains(&"own"));
}

#[test]
fn hiding_its_row_for_a_while_does_not_open_a_plugin() {
    tenon_tests::needs!(Landlock, NonRoot);
    let mut puppet = with_own_plugin("landlock");
    puppet.succeeds("mv own/patch.yml aside");
    reload(&puppet.tenon);
    puppet.succeeds("cp other.wasm own/own.wasm; mv aside own/patch.yml");
    puppet.finish();
    puppet.start(&["--patch", "own/patch.yml"]).finish().says(REFUSED);
}

#[test]
fn a_patch_that_a_command_changed_is_not_applied_even_if_tenon_is_killed_meanwhile() {
    tenon_tests::needs!(Landlock, NonRoot);
    let mut puppet = with_own_plugin("landlock");
    puppet.succeeds(DAEMON);
    puppet.succeeds(&format!("mv own old; cp -r old own; echo \"{}\" > own/patch.yml", row("planted", "own.wasm")));
    assert_has(&reload(&puppet.tenon), REFUSED);
    assert!(serving(&puppet.tenon, "planted").is_null());
    puppet.kill();
    wait_for_daemon_to_end(&puppet.tenon);
    let dump = ["--patch", "own/patch.yml", "--dump-config"];
    puppet.tenon.run(&dump).exits(1).says(REFUSED).says("tenon plugin trust");
    puppet.tenon.run(&["plugin", "trust", "own/patch.yml", "--yes"]).success().prints("planted");
    puppet.tenon.run(&dump).success().prints("planted");
}

#[test]
fn the_users_own_changes_apply_while_no_program_runs() {
    tenon_tests::needs!(Namespaces, NonRoot);
    let mut puppet = with_own_plugin("namespaces");
    let before = serving(&puppet.tenon, "own");
    puppet.fails("cp other.wasm own/own.wasm");
    puppet.tenon.write("own/own.wasm", other_plugin());
    assert_eq!(reload(&puppet.tenon), "");
    assert_ne!(serving(&puppet.tenon, "own"), before);

    puppet.succeeds(DAEMON);
    puppet.tenon.run(&["plugin", "disable", "own"]).success();
    assert_eq!(reload(&puppet.tenon), "");
    puppet.finish();
    puppet.tenon.write("own/patch.yml", row("later", "own.wasm"));
    puppet.tenon.run(&["--patch", "own/patch.yml", "--dump-config"]).success().prints("later");
}

#[test]
fn a_missing_plugin_that_comes_into_force_cannot_be_supplied_by_what_already_runs() {
    tenon_tests::needs!(Namespaces, NonRoot);
    let mut puppet = patched(&[tier("namespaces")]);
    puppet.tenon.write("other.wasm", other_plugin());
    puppet.succeeds("(until [ -e go ]; do sleep 0.01; done; mv other.wasm late.wasm) > /dev/null 2>&1 &");
    let (tenon, late) = (&puppet.tenon, puppet.tenon.workspace().join("late.wasm"));
    tenon.write(tenon.home().join("profiles/headless/patch.yml"), row("late", &late.display().to_string()));
    assert_has(&reload(tenon), "cannot be read");
    tenon.write("go", "");
    wait_until("the plugin", || late.exists().then_some(()));
    assert_has(&reload(tenon), REFUSED);
    puppet.finish();
}

fn in_repository(tier_name: &str, script: &str) -> Puppet {
    let puppet = patched(&[tier(tier_name)]);
    puppet.tenon.write("../user/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("git init -q; git commit -q --allow-empty -m first; {script}")]).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", puppet.tenon.root().join("user"));
    let made = shell.current_dir(puppet.tenon.workspace()).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    puppet
}

#[test]
fn whatever_a_repositorys_settings_lead_to_is_protected() {
    tenon_tests::needs!("git", Namespaces, Landlock, NonRoot);
    let script = "git clone -q . ../origin; git worktree add -q ../tree
        git -c protocol.file.allow=always submodule -q add $PWD/../origin out/module
        git init -q a/nested; git -C a/nested config core.hooksPath ../checks; git init -q build/fetched
        git config include.path ../shared.cfg; printf '[Core]\\r\\n HooksPath = \"my hooks\" # ours\\r\\n' > shared.cfg
        mkdir -p 'my hooks' a/checks a/nested/.git/hooks; touch lint.sh; ln -s ../lint.sh 'my hooks/pre-push'";
    let files = [
        "a/nested/.git/config",
        "a/nested/.git/hooks/pre-commit",
        "a/checks/pre-commit",
        "out/module/.git",
        ".git/modules/out/module/config",
        ".git/worktrees/tree/commondir",
        ".git/config.worktree",
        "my hooks/pre-commit",
        "shared.cfg",
        "lint.sh",
    ];
    for name in ["namespaces", "landlock"] {
        let mut puppet = in_repository(name, script);
        puppet.succeeds("rm -r build && git add lint.sh && git commit -qm second && git -C out/module checkout -qb b");
        for file in ["my hooks/pre-commit", "shared.cfg", "lint.sh"] {
            puppet.call("read", json!({"file_path": file}));
            puppet.expect("write", json!({"file_path": file, "content": "x"}), "controls what git or tenon runs");
        }
        for command in files.map(|file| format!("echo >> '{file}'")) {
            if name == "landlock" {
                assert_has(&puppet.succeeds(&command), "protected paths changed");
            } else {
                puppet.fails(&command);
            }
        }
        puppet.finish();
        assert_eq!(puppet.tenon.workspace().join(".git/config.worktree").exists(), name == "landlock");
    }
}

#[test]
fn a_pointer_to_other_settings_does_not_stay() {
    tenon_tests::needs!("git", Namespaces, Landlock, NonRoot);
    for name in ["namespaces", "landlock"] {
        let mut puppet = in_repository(name, "");
        let pointer = puppet.tenon.workspace().join(".git/commondir");
        assert_has(&puppet.succeeds("echo ../other > .git/commondir"), "commondir.refused");
        assert!(!pointer.exists());
        puppet
            .succeeds("(until [ -e go ]; do sleep 0.01; done; echo x > .git/commondir; sleep 200) > /dev/null 2>&1 &");
        puppet.tenon.write("go", "");
        wait_until("the pointer", || pointer.exists().then_some(()));
        puppet.succeeds("git status");
        puppet.finish();
        assert_eq!(puppet.tenon.read(".git/commondir.refused"), "../other\n");
    }
}

#[test]
fn git_neither_sees_nor_trips_on_a_placeholder() {
    tenon_tests::needs!("git", Namespaces, NonRoot);
    let mut puppet = in_repository("namespaces", "");
    puppet.fails("mkdir -p .tenon/skills");
    let tidy = "git add -A && touch new && git stash -qa && touch new && git clean -qfdx && git status -s --ignored";
    assert_eq!(puppet.succeeds(tidy), "[exit code: 0]");
    puppet.finish();
}
