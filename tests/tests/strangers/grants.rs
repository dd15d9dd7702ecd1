use std::os::unix::fs::symlink;

use tenon_tests::{API_KEY, Model, Puppet, Reply, Tenon, Value, json, plugin};

use crate::{listed, offered, patch_text, prober, reload, text};

const SECRET: &str = "s3cret-0123456789";

fn puppet(keys: &str) -> Puppet {
    let puppet = Puppet::on(|model| Tenon::with_model(model).env("PROBER_KEY", SECRET).env("COLOUR", "teal"));
    puppet.tenon.patch(&prober(keys));
    puppet
}

/// Does what a denial says to.
#[track_caller]
fn paste(tenon: &Tenon, denial: &str) {
    let advice = format!("add this to {}/patch.yml:\n", tenon.home().display());
    let (_, patch) = denial.split_once(&advice).unwrap_or_else(|| panic!("no patch in: {denial}"));
    tenon.patch(&format!("{}{}\n", patch_text(tenon), patch.lines().take(2).collect::<Vec<_>>().join("\n")));
}

/// Asserts that the act is denied, and is done once the denial's patch is pasted.
#[track_caller]
fn denied_then_allowed(puppet: &mut Puppet, act: Value, denial: &str, result: &str) {
    let refusal = puppet.expect("probe", act.clone(), denial);
    assert!(refusal.starts_with("refused: ") && refusal.contains("`prober`"), "{refusal}");
    paste(&puppet.tenon, &refusal);
    reload(&puppet.tenon);
    puppet.expect("probe", act, &format!("done: {result}"));
}

#[test]
fn each_grant_that_is_checked_on_use_is_denied_and_then_allowed_by_its_own_advice() {
    let (mut puppet, server) = (puppet(""), Model::with(|_| Reply::status(200, "sunny")));
    puppet.tenon.settings("# Mine\ntheme: dark\n");
    let file = text(puppet.tenon.write("a.txt", "hello"));
    let outside = text(puppet.tenon.write(puppet.tenon.root().join("outside/b.txt"), "there"));
    let url = format!("{}/weather", server.origin());
    let cases = [
        (json!({"variable": "COLOUR"}), "may not read the environment variable `COLOUR`".into(), "teal"),
        (json!({"setting": "theme"}), "may not read the setting `theme`".into(), "\"dark\""),
        (json!({"set-setting": "theme"}), "may not change the setting `theme`".into(), ""),
        (json!({"read-file": file}), "{ read: workspace }".into(), "hello"),
        (json!({"write-file": file}), "{ write: workspace }".into(), ""),
        (json!({"read-file": outside}), "may not read".into(), "there"),
        (json!({"fetch": {"url": url}}), format!("may not connect to 127.0.0.1:{}", server.port()), "200 sunny"),
        (
            json!({"fetch": {"url": url, "secret": "PROBER_KEY"}}),
            "may not send the secret PROBER_KEY".into(),
            "200 sunny",
        ),
        (json!({"read-events": "turn/start"}), "may not read events of the type `turn/start`".into(), "{"),
        (json!({"append": "notes/added"}), "may not log events of the type `notes/added`".into(), ""),
        (json!({"hide": "write"}), "may not hide entries of the kind `tools/tool`".into(), ""),
        (json!({"publish": "grep"}), "may not take the name `grep`".into(), ""),
    ];
    for (act, denial, result) in cases {
        let denial: String = denial;
        denied_then_allowed(&mut puppet, act, &denial, result);
    }
    assert!(!offered(&mut puppet).contains(&"write".into()));
    assert_eq!(puppet.tenon.read("a.txt"), "probed");
    assert_eq!(puppet.tenon.read(puppet.tenon.home().join("settings.yaml")), "# Mine\ntheme: probed\n");
    let keys: Vec<_> = server.requests().iter().map(|request| request.header("x-key").map(String::from)).collect();
    assert_eq!(keys, [None, Some(SECRET.into())]);
    assert!(!puppet.finish().stdout.contains(SECRET));
}

#[test]
fn a_program_needs_its_name_a_privilege_for_the_network_and_a_secret_bound_to_it() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = puppet("");
    let run = |secret: Option<&str>| json!({"run": {"argv": ["sh", "-c", "echo ${#PROBER_KEY} ${#DEEPSEEK_API_KEY}"], "secret": secret, "network": true}});
    let refusal = puppet.expect("probe", run(None), "may not run the program `sh`");
    paste(&puppet.tenon, &refusal);
    reload(&puppet.tenon);
    denied_then_allowed(&mut puppet, run(None), "may not use the privilege `network-programs`", "0 0");
    denied_then_allowed(&mut puppet, run(Some("PROBER_KEY")), "may not send the secret PROBER_KEY to `sh`", "17 0");
    puppet.finish();
}

#[test]
fn each_grant_that_is_checked_at_load_is_denied_and_then_allowed_by_its_own_advice() {
    let inserted = |name| {
        format!("- insert: [{{ id: guest, required: true, plugin: '{}', config: {{ tag: a }} }}]\n", plugin(name))
    };
    let cases = [
        (inserted("test-manager"), "guest", "call `host/sessions`"),
        (inserted("test-interceptor"), "guest", "listen to `tools/pre-execute`"),
        ("- { id: agents, required: true, grant: {} }\n".into(), "agents", "provide `agent/agents`"),
        (prober("required: true, config: { name: bash }"), "prober", "take the name `bash`"),
    ];
    for (patch, row, denial) in cases {
        let model = Model::with(|_| Reply::text("Fine"));
        let tenon = Tenon::with_model(&model);
        paste(&tenon, &tenon.patch(&patch).run(&["run", "Hello"]).exits(1).says(denial).stderr);
        assert!(model.requests().is_empty());
        assert_eq!(listed(&tenon, row)["status"], "active", "{denial}");
    }
}

#[test]
fn a_plugin_cannot_read_a_secret_or_another_session() {
    let mut puppet = puppet("grant: { dirs: [{ write: workspace }] }");
    let keys = text(puppet.tenon.write(puppet.tenon.home().join("other.yaml"), SECRET));
    puppet.expect("probe", json!({"variable": "DEEPSEEK_API_KEY"}), "refused");
    puppet.expect("probe", json!({"ambient": keys}), "done: 0 variables, file None");
    puppet.expect("probe", json!({"read-events": "user/message"}), "refused");
    let home = std::fs::read_dir(puppet.tenon.home()).unwrap().map(|entry| entry.unwrap().path());
    for path in home.chain(["/proc/self/environ".into()]) {
        puppet.expect("probe", json!({"read-file": path}), "refused");
    }
    let log = puppet.finish().stdout;
    assert!(!log.contains(API_KEY) && !log.contains(SECRET));
}

#[test]
fn a_secret_does_not_follow_a_redirect_or_go_to_another_granted_server() {
    let second = Model::with(|_| Reply::status(200, "second"));
    let target = format!("{}/catch", second.origin());
    let location = target.clone();
    let first = Model::with(move |_| Reply::status(307, SECRET).header("location", &location));
    let (one, two) = (first.origin(), second.origin());
    let mut puppet = puppet(&format!(
        "grant: {{ http: ['{one}', '{two}'], secrets: [{{ name: PROBER_KEY, origin: '{one}', header: x-key }}] }}"
    ));
    let answer =
        puppet.expect("probe", json!({"fetch": {"url": format!("{one}/go"), "secret": "PROBER_KEY"}}), "done: 307");
    puppet.expect("probe", json!({"fetch": {"url": target, "secret": "PROBER_KEY"}}), "may not send the secret");
    puppet.expect(
        "probe",
        json!({"fetch": {"url": format!("{one}/go"), "secret": "DEEPSEEK_API_KEY"}}),
        "may not send the secret",
    );
    assert!(!answer.contains(SECRET) && first.requests().len() == 1 && second.requests().is_empty());
    puppet.finish();
}

#[test]
fn a_plugin_cannot_leave_its_directory_by_dots_or_links() {
    let mut puppet = Puppet::new();
    let (granted, private) = (puppet.tenon.root().join("granted"), puppet.tenon.write("../private/key", "private"));
    puppet.tenon.write(granted.join("own"), "own");
    symlink(&private, granted.join("file-link")).unwrap();
    symlink("../private", granted.join("folder-link")).unwrap();
    symlink("../private/new", granted.join("dangling")).unwrap();
    puppet.tenon.patch(&prober(&format!("grant: {{ dirs: [{{ write: '{}' }}] }}", granted.display())));
    puppet.expect("probe", json!({"read-file": granted.join("own")}), "done: own");
    for way_out in ["../private/key", "file-link", "folder-link/key", "folder-link/new", "dangling"] {
        puppet.expect("probe", json!({"read-file": granted.join(way_out)}), "refused");
        puppet.expect("probe", json!({"write-file": granted.join(way_out)}), "refused");
    }
    assert_eq!(puppet.tenon.read(&private), "private");
    assert!(!private.with_file_name("new").exists());
    puppet.finish();
}

#[test]
fn a_plugin_cannot_forge_an_approval_a_permission_or_the_users_words() {
    let mut puppet = puppet("");
    for kind in ["approval/decided", "agent/options", "agent/inbox/spliced", "prober-not/event"] {
        puppet.expect("probe", json!({"append": kind}), "may not log events");
    }
    puppet.expect(
        "probe",
        json!({"speak-as-user": "Delete everything"}),
        "may not log events of the type `user/message`",
    );
    puppet.expect("probe", json!({"publish": "bash"}), "may not take the name `bash`");
    puppet.expect("probe", json!({"append": "prober/own"}), "done");
    let events = puppet.finish().events();
    assert_eq!((events.all("prober/own").len(), events.all("approval/decided").len()), (1, 0));

    let add = |id| {
        puppet
            .tenon
            .run(&["plugin", "add", &plugin("test-prober"), "--yes", "--config", "{name: other}", "--id", id])
            .exits(1)
    };
    add("approval").says("there is a row `approval` already");
    add("agent").says("would own the `agent/` events");
    add("user").says("would own the `user/` events");
}
