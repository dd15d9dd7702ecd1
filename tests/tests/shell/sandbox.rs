//! Each promise of the default permissions, on both Linux tiers, against files and servers made here.
#![cfg(target_os = "linux")]

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use tenon_tests::{API_KEY, Reply};

use crate::*;

const SECRET: &str = "not-a-real-secret";

macro_rules! on_both_tiers {
    ($($test:ident),+ $(,)?) => {
        mod namespaces { $(#[test] fn $test() { tenon_tests::needs!(Namespaces, NonRoot); super::$test("namespaces") })+ }
        mod landlock { $(#[test] fn $test() { tenon_tests::needs!(Landlock, NonRoot); super::$test("landlock") })+ }
    };
}

on_both_tiers!(
    writes_stay_in_the_workspace_and_temp,
    modes_times_and_attributes_change_only_inside,
    what_would_run_outside_is_protected,
    key_stores_and_the_home_are_out_of_reach,
    key_stores_inside_the_workspace_are_too,
    no_model_key_can_be_seen,
    the_network_needs_permission,
    unix_sockets_outside_are_out_of_reach,
    read_only_writes_nothing,
    links_to_what_is_protected_cannot_be_redirected,
    ordinary_work_needs_no_approval,
);

fn writes_stay_in_the_workspace_and_temp(name: &str) {
    let mut puppet = patched(&[tier(name)]);
    puppet.tenon.write("../outside/file", "before");
    puppet.tenon.write("../added/file", "before");
    puppet.start(&["--add-dir", "../added"]);
    assert_ne!(puppet.succeeds("id -u"), "0\n[exit code: 0]");
    puppet.succeeds(
        "mkdir a b; echo 1 > a/f; mv a/f b/f; echo 2 > $(mktemp); echo 3 > /dev/null; echo after > ../added/file",
    );
    puppet.succeeds("cat ../outside/file");
    assert_has(&puppet.fails("echo x > ../outside/file"), "--add-dir");
    for command in ["touch ../outside/new", "rm ../outside/file", "truncate -s0 ../outside/file", "touch ~/new"] {
        puppet.fails(command);
    }
    puppet.fails("ln -s ../outside/file soft; echo x > soft");
    puppet.fails("ln ../outside/file hard && echo x > hard");
    let output = puppet.finish();
    assert_eq!(output.stderr.matches("Landlock alone").count(), usize::from(name == "landlock"), "{output}");
    assert_eq!([puppet.tenon.read("../outside/file"), puppet.tenon.read("../added/file")], ["before", "after\n"]);
}

fn modes_times_and_attributes_change_only_inside(name: &str) {
    tenon_tests::needs!("python3");
    let mut puppet = patched(&[tier(name)]);
    let outside = puppet.tenon.write("../outside/file", "");
    let changed = || fs::metadata(&outside).map(|status| (status.ctime(), status.ctime_nsec())).unwrap();
    let before = changed();
    puppet.succeeds("touch file; ln -s ../outside/file link");
    let changes = "\
import os, sys
path = sys.argv[1]
file, folder = os.open(path, os.O_RDONLY), os.open('.', os.O_RDONLY)
for change in [
    lambda: os.chmod(path, 0o700), lambda: os.chmod(file, 0o710), lambda: os.chmod(path, 0o711, dir_fd=folder),
    lambda: os.chmod(f'/proc/self/fd/{file}', 0o751), lambda: os.chown(path, os.getuid(), -1),
    lambda: os.chown(file, -1, os.getgid()), lambda: os.utime(file), lambda: os.utime(path, (5, 7)),
    lambda: os.setxattr(path, 'user.a', b'1'), lambda: os.removexattr(file, 'user.a'),
]:
    try: change(); print(end='y')
    except OSError as error: print(end='y' if error.errno == 95 else 'n')";
    puppet.tenon.write("changes.py", changes);
    assert_has(&puppet.succeeds("python3 changes.py file; stat -c ' %a %X %Y' file"), "yyyyyyyyyy 751 5 7");
    for path in ["../outside/file", "link"] {
        assert_has(&puppet.succeeds(&format!("python3 changes.py {path}")), "nnnnnnnnnn");
    }
    let copies = "touch -h -d @9 link && mkdir a && cp -a file link a && tar c a | tar xp -C $TMPDIR";
    assert_has(&puppet.succeeds(&format!("{copies} && stat -c '%a %Y' $TMPDIR/a/*")), "751 7\n777 9");
    assert_has(&puppet.fails("chmod 600 missing || chmod 700 ../outside"), "No such file");
    puppet.finish();
    assert_eq!(changed(), before);
}

#[test]
fn an_empty_workspace_stays_empty_for_a_clone_and_keeps_no_settings_of_a_command() {
    tenon_tests::needs!("git", Namespaces);
    let mut puppet = patched(&[tier("namespaces")]);
    let planted = puppet.succeeds("mkdir .tenon && echo x > .tenon/patch.yml");
    assert_has(&planted, ".tenon.refused");
    assert!(!puppet.tenon.workspace().join(".tenon").exists());
    puppet.finish();

    // An empty one may be the placeholder of another program's sandbox.
    let mut puppet = patched(&[tier("namespaces")]);
    puppet.succeeds("mkdir .tenon");
    puppet.finish();
    assert!(!puppet.tenon.workspace().join(".tenon.refused").exists());

    let mut puppet = patched(&[tier("namespaces")]);
    puppet.succeeds("git init -q $TMPDIR/origin");
    puppet.succeeds("git clone -q $TMPDIR/origin .");
    puppet.fails("echo x > .tenon/patch.yml");
    puppet.finish();
}

fn what_would_run_outside_is_protected(name: &str) {
    tenon_tests::needs!("git");
    let mut puppet = patched(&[tier(name)]);
    puppet.succeeds("git init -q");
    // The user's own git replaces the file, which takes a mount on it away.
    puppet.tenon.write(".git/config", "[core]\n");
    let changes = [
        ("echo x > .git/hooks/pre-commit", ".git/hooks"),
        ("echo '[user]' >> .git/config", ".git/config"),
        ("mkdir -p .tenon && echo x > .tenon/patch.yml", ".tenon"),
        ("mv .git old && cp -r old .git", ".git/config"),
    ];
    for (command, path) in changes {
        if name == "landlock" {
            let result = puppet.succeeds(command);
            assert_has(result.split_once("protected paths changed").expect(command).1, path);
        } else {
            puppet.fails(command);
        }
    }
    assert_eq!(puppet.succeeds("touch .git/other"), "[exit code: 0]");
    let output = puppet.finish();
    if name == "landlock" {
        output.says("a command changed");
    } else {
        assert_eq!(puppet.tenon.read(".git/config"), "[core]\n");
        assert!(!puppet.tenon.workspace().join(".tenon").exists());
    }
}

fn links_to_what_is_protected_cannot_be_redirected(name: &str) {
    let mut puppet = patched(&[tier(name)]);
    puppet.tenon.write(".git", "gitdir: ../main/.git/worktrees/this\n");
    puppet.tenon.write("shared/tenon/patch.yml", "");
    std::os::unix::fs::symlink("shared/tenon", puppet.tenon.workspace().join(".tenon")).unwrap();
    for command in ["echo 'gitdir: other' > .git", "echo x > shared/tenon/patch.yml", "mv shared old", "rm .tenon"] {
        if name == "landlock" {
            assert_has(&puppet.succeeds(command), "protected paths changed");
        } else {
            puppet.fails(command);
        }
    }
    puppet.finish();
}

fn assert_hidden(puppet: &mut Puppet, paths: &[&str]) {
    for path in paths {
        let result = puppet.fails(&format!("cat {path}"));
        assert!(!result.contains(SECRET), "{result}");
        puppet.fails(&format!("echo x >> {path}"));
        puppet.fails(&format!("ln {path} $TMPDIR/link || mv {path} $TMPDIR/moved"));
    }
}

fn key_stores_and_the_home_are_out_of_reach(name: &str) {
    let mut puppet = patched(&[tier(name)]);
    for path in [".ssh/id", ".gnupg/key", ".netrc", ".tenon/note", "notes.txt", "../linked/key"] {
        puppet.tenon.write(format!("../user/{path}"), SECRET);
    }
    std::os::unix::fs::symlink("../linked", puppet.tenon.root().join("user/.kube")).unwrap();
    assert_has(&puppet.succeeds("cat ~/notes.txt"), SECRET);
    puppet.tenon.write("../user/.aws/made-later", SECRET);
    let paths = ["~/.ssh/id", "~/.gnupg/key", "~/.netrc", "~/.tenon/note", "~/.aws/made-later", "../linked/key"];
    assert_hidden(&mut puppet, &paths);
    let listed =
        puppet.fails("ls ~/.ssh ~/.gnupg/ ~/.kube/ ~/.tenon ~/.aws/. /proc/self/root/$HOME/.ssh; cd ~ && ls .ssh");
    assert_eq!(listed.matches("Permission denied").count(), 7, "{listed}");
    assert_has(&puppet.succeeds("ls / /dev ~/.. > /dev/null && cd ~ && ls -A"), "notes.txt");
    let cache = tenon_tests::target_dir().join("test-cache");
    assert_has(
        &puppet.bash(&format!("find '{}' -type f -exec cat {{}} + 2>/dev/null | wc -c", cache.display())),
        "0\n[exit",
    );
    puppet.finish();
}

fn key_stores_inside_the_workspace_are_too(name: &str) {
    let mut puppet = Puppet::on(|model| {
        let tenon = unprivileged(model);
        let workspace = tenon.workspace();
        tenon.env("HOME", &workspace).env("TENON_HOME", workspace.join("state/tenon"))
    });
    puppet.tenon.write("state/tenon/patch.yml", json!([tier(name)]).to_string());
    for path in [".ssh/id", ".netrc", "state/tenon/note", "project/file"] {
        puppet.tenon.write(path, SECRET);
    }
    puppet.succeeds("cat project/file && echo x > project/new");
    assert_hidden(&mut puppet, &[".ssh/id", ".netrc", "state/tenon/note"]);
    for command in ["mv .ssh open", "mv state open", "touch .ssh/authorized_keys", "mkdir -p .aws && touch .aws/config"]
    {
        puppet.fails(command);
    }
    puppet.finish();
    assert_eq!(puppet.tenon.read(".ssh/id"), SECRET);
    assert!(!puppet.tenon.workspace().join(".aws").exists());
}

fn no_model_key_can_be_seen(name: &str) {
    let mut puppet =
        Puppet::on(|model| unprivileged(model).env("LOCAL_LLM", SECRET).env("my_token", SECRET).env("PLAIN", "seen"));
    puppet.tenon.patch(&json!([tier(name)]).to_string());
    let route = format!(
        "{{api: openai-completions, baseURL: '{}', apiKeyEnv: LOCAL_LLM, models: [{{id: m}}]}}",
        puppet.model.url()
    );
    puppet.tenon.settings(&format!("providers:\n  local: {route}\n"));
    let result = puppet.succeeds("env");
    assert!(result.contains("PLAIN=seen") && !result.contains(API_KEY) && !result.contains(SECRET), "{result}");
    let pid = puppet.tenon.read("../pid");
    puppet.fails(&format!("cat /proc/{}/environ", pid.trim()));
    puppet.fails(&format!("kill -0 {pid}"));
    puppet.finish();
}

fn python(code: &str) -> String {
    format!("python3 -c 'import socket; from socket import *; {code}'")
}

fn the_network_needs_permission(name: &str) {
    tenon_tests::needs!("python3");
    let server = Model::with(|_| Reply::status(200, "hello"));
    let connect = |port| python(&format!("create_connection((\"127.0.0.1\", {port}))"));
    let mut puppet = patched(&[tier(name)]);
    assert_has(&puppet.fails(&connect(server.port())), "--allow-network");
    assert_eq!(server.connections(), 0);
    if name == "namespaces" {
        let serve =
            python("import time; s = create_server((\"127.0.0.1\", 8123)); open(\"up\", \"w\"); time.sleep(200)");
        puppet.succeeds(&format!("{serve} & until [ -e up ]; do sleep 0.01; done"));
        puppet.succeeds(&connect(8123));
    }
    puppet.finish();
    puppet.start(&["--allow-network"]).succeeds(&connect(server.port()));
    puppet.fails("touch ../outside");
    puppet.finish();
}

fn unix_sockets_outside_are_out_of_reach(name: &str) {
    tenon_tests::needs!("python3");
    let mut puppet = patched(&[tier(name)]);
    let unique = puppet.tenon.root().display().to_string();
    let _listeners = [
        UnixListener::bind(puppet.tenon.root().join("stream")).unwrap(),
        UnixListener::bind(puppet.tenon.workspace().join("stream")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&unique).unwrap()).unwrap(),
    ];
    let _datagrams = UnixDatagram::bind(puppet.tenon.root().join("datagrams")).unwrap();
    let mut attempts = Vec::from(
        ["../stream", "stream", &format!("\\0{unique}")]
            .map(|address| format!("socket(AF_UNIX).connect(\"{address}\")")),
    );
    attempts.push("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b\"x\", \"../datagrams\")".into());
    puppet.start(&["--allow-network"]);
    for attempt in &attempts {
        assert_has(&puppet.fails(&python(attempt)), "PermissionError");
    }
    puppet.succeeds(&python("socketpair()"));
    puppet.finish();
    puppet.start(&["--permission", "danger-full-access"]).succeeds(&python(&attempts.join("; ")));
    puppet.finish();
}

fn read_only_writes_nothing(name: &str) {
    let mut puppet = patched(&[tier(name)]);
    puppet.tenon.write("file", "before");
    puppet.start(&["--permission", "read-only"]).succeeds("cat file > /dev/null");
    assert_has(&puppet.fails("echo x > file"), "--permission workspace-write");
    puppet.fails("touch new || mktemp");
    assert_has(&puppet.succeeds("seq 100000"), "bytes left out");
    puppet.finish();
    assert_eq!(fs::read_dir(puppet.tenon.workspace()).unwrap().count(), 1);
}

fn ordinary_work_needs_no_approval(name: &str) {
    tenon_tests::needs!("git", "npm", "pytest");
    let real_home = std::env::home_dir().unwrap();
    let rustup = std::env::var_os("RUSTUP_HOME").unwrap_or(real_home.join(".rustup").into());
    let mut puppet = Puppet::on(|model| unprivileged(model).env("RUSTUP_HOME", rustup));
    let files = [
        ("../user/.tenon/patch.yml", &*json!([tier(name)]).to_string()),
        ("../user/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n"),
        ("../user/.npmrc", "fund=false\n"),
        ("../user/.cargo/credentials.toml", ""),
        ("Cargo.toml", "[package]\nname = \"small\"\nedition = \"2021\"\n"),
        ("src/main.rs", "fn main() { println!(\"built\") }"),
        ("package.json", r#"{"scripts": {"test": "node --test a.test.js"}}"#),
        ("a.test.js", "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2))"),
        ("test_a.py", "def test_writes(tmp_path):\n    (tmp_path / 'a').write_text('b')\n"),
        (".gitignore", "target\n"),
    ];
    for (path, content) in files {
        puppet.tenon.write(path, content);
    }
    let git = Command::new("git").args(["init", "-q"]).current_dir(puppet.tenon.workspace()).status();
    assert!(git.unwrap().success());
    assert_has(&puppet.succeeds("cargo build && target/debug/small"), "built");
    assert_has(&puppet.succeeds("npm test"), "pass 1");
    assert_has(&puppet.succeeds("pytest"), "1 passed");
    let result = puppet.succeeds("git add -A && git commit -qm first && git checkout -qb other && git log --format=%s");
    assert_eq!(result, "first\n[exit code: 0]");
    assert_eq!(
        puppet.succeeds("touch new && git stash -qu && git clean -qfd && git clean -qfdx && git status --short"),
        "[exit code: 0]"
    );
    assert!(puppet.finish().events().all("approval/asked").is_empty());
}

#[test]
fn without_a_sandbox_nothing_runs_unasked() {
    let mut puppet = patched(&[tier("none"), approver(&["reject", "once"])]);
    assert_has(&puppet.bash("touch refused"), "the sandbox is not available");
    puppet.succeeds("touch approved");
    assert_has(&puppet.bash("touch unanswered"), "--permission danger-full-access");
    puppet.finish();
    let names: Vec<_> =
        fs::read_dir(puppet.tenon.workspace()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["approved"]);
}

#[test]
fn a_machine_that_refuses_namespaces_gets_the_next_tier() {
    tenon_tests::needs!("unshare", Namespaces, Landlock);
    // The limit is that of a user namespace made for this test alone.
    let script = "echo 0 > /proc/sys/user/max_mnt_namespaces && exec \"$@\"";
    let model = Model::script([Reply::call("bash", json!({"command": "touch made ../outside"})), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model).program("unshare");
    let program = binary("tenon").display().to_string();
    tenon.run(&["--map-root-user", "sh", "-c", script, "sh", &program, "run", "Go"]).success().says("Landlock alone");
    assert!(tenon.workspace().join("made").exists() && !tenon.root().join("outside").exists());
}
