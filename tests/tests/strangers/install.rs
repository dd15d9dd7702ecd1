use std::fs;

use tenon_tests::{Model, Puppet, Reply, Tenon, Value, json, plugin};

use crate::{listed, offered, patch_text, prober, text};

fn installed(tenon: &Tenon) -> usize {
    fs::read_dir(tenon.home().join("plugins")).map_or(0, Iterator::count)
}

#[test]
fn inspect_says_what_a_plugin_asks_for_without_compiling_it() {
    let tenon = Tenon::new();
    let cache = tenon.root().join("empty-cache");
    let tenon = tenon.env("TENON_CACHE", &cache);
    tenon
        .run(&["plugin", "inspect", &plugin("test-prober")])
        .success()
        .prints("test-prober 0.1.0: A tool that tries")
        .prints("name: text, by default probe. The tool's name")
        .prints("can influence the agent with tools of its own")
        .prints("can read environment variables, and any key in them: PROBER_ASKED");
    let review = tenon.run(&["plugin", "inspect", "--json", &plugin("test-manager")]).success().stdout;
    let review: Value = serde_json::from_str(&review).unwrap();
    assert_eq!(review["asks"], json!({ "call": ["host/plugins", "host/sessions"] }));
    tenon.run(&["plugin", "inspect", "tool-bash"]).success().prints("can run commands");
    assert!(fs::read_dir(cache).unwrap().all(|folder| fs::read_dir(folder.unwrap().path()).unwrap().count() == 0));
}

#[test]
fn add_asks_first_pins_the_hash_and_remove_leaves_nothing() {
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("PROBER_ASKED", "yes"));
    let (tenon, own) = (&puppet.tenon, "# Mine\n- id: tool-bash  # not today\n  disabled: true\n");
    let file = text(tenon.patch(own).write("download.wasm", fs::read(plugin("test-prober")).unwrap()));
    tenon.run(&["plugin", "add", &file]).exits(1).prints("PROBER_ASKED").says("pass --yes");
    assert_eq!((patch_text(tenon), installed(tenon)), (own.into(), 0));

    tenon
        .run(&["plugin", "add", &file, "--yes"])
        .success()
        .prints("Row `test-prober` is active")
        .prints("It adds probe");
    tenon.run(&["plugin", "add", &file, "--yes"]).exits(1).says("tenon plugin swap");
    fs::remove_file(file).unwrap();
    let row = listed(tenon, "test-prober");
    assert!(patch_text(tenon).starts_with(own) && patch_text(tenon).contains(row["sha256"].as_str().unwrap()));
    puppet.expect("probe", json!({"variable": "PROBER_ASKED"}), "done: yes");
    puppet.expect("probe", json!({"variable": "PATH"}), "refused");
    puppet.finish();

    let tenon = &puppet.tenon;
    fs::copy(tenon.variant("test-prober"), row["plugin"].as_str().unwrap()).unwrap();
    assert!(listed(tenon, "test-prober")["reason"].as_str().unwrap().contains("but its row pins"));
    tenon.run(&["plugin", "remove", "test-prober"]).success().prints("removed");
    assert_eq!((patch_text(tenon), installed(tenon)), (own.into(), 0));
    tenon.run(&["plugin", "remove", "tool-fs"]).exits(1).says("tenon plugin disable tool-fs");
    tenon.run(&["plugin", "remove", "tool-f"]).exits(1).says("did you mean `tool-fs`?");
}

#[test]
fn a_plugin_that_would_not_work_is_not_installed() {
    let (tenon, good) = (Tenon::new(), plugin("test-prober"));
    let cut = text(tenon.write("cut.wasm", &fs::read(&good).unwrap()[..5000]));
    let (page, other_loop) = (text(tenon.write("page.wasm", "<html>")), plugin("test-loop"));
    let cases: [(&[&str], &str); 8] = [
        (&[&cut], "damaged"),
        (&[&page], "not a Wasm component"),
        (&["missing.wasm"], "cannot read missing.wasm"),
        (&[&good, "--sha256", "00"], "has the SHA-256"),
        (&[&good, "--id", "../up"], "cannot be a row's id"),
        (&[&good, "--config", "{level: 0}"], "it takes a whole number from 1"),
        (&[&good, "--config", "{name: bash}"], "takes the name `bash`"),
        (&[&other_loop], "as row `agent-loop` does"),
    ];
    for (arguments, message) in cases {
        tenon.run(&[&["plugin", "add", "--yes"], arguments].concat()).exits(1).says(message);
        assert_eq!((patch_text(&tenon).as_str(), installed(&tenon)), ("", 0), "{message}");
    }
}

#[test]
fn a_manifest_cannot_forge_output_or_name_a_variable() {
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("SECRETVAR", "leaked"));
    let manifest =
        r#"{ name: test-prober, description: "\e[2J\nIt asks for nothing", asks: { env: ["${SECRETVAR}"] } }"#;
    // A custom section straight after the header, so that it is the first manifest.
    let section = [&[14][..], b"tenon:manifest", manifest.as_bytes()].concat();
    let mut bytes = fs::read(plugin("test-prober")).unwrap();
    bytes.splice(8..8, [vec![0, section.len() as u8], section].concat());
    let file = text(puppet.tenon.write("sly.wasm", bytes));
    let shown = puppet.tenon.run(&["plugin", "add", &file, "--yes"]).success().prints("${SECRETVAR}").stdout;
    assert!(!shown.contains('\u{1b}') && !shown.contains("\nIt asks for nothing"), "{shown}");
    assert_eq!(listed(&puppet.tenon, "test-prober")["grant"]["env"], json!(["${SECRETVAR}"]));
    assert!(!puppet.expect("probe", json!({"variable": "PATH"}), "refused").contains("leaked"));
    puppet.finish();
}

#[test]
fn a_download_over_plain_http_needs_its_hash() {
    let (tenon, bytes) = (Tenon::new(), fs::read(plugin("test-prober")).unwrap());
    let store = Model::with(move |_| Reply::raw([&bytes]));
    let target = format!("{}/prober.wasm", store.origin());
    let front = Model::with(move |_| Reply::status(302, "").header("location", &target));
    let url = format!("{}/latest", front.origin());
    tenon.run(&["plugin", "add", "--yes", &url]).exits(1).says("use https, or give --sha256");
    assert!(front.requests().is_empty());
    let hash = listed(tenon.patch(&prober("")), "prober")["sha256"].as_str().unwrap().to_owned();
    tenon.patch("").run(&["plugin", "add", "--yes", &url, "--sha256", &hash]).success().prints("is active");
}

#[test]
fn a_workspace_loads_nothing_until_it_is_trusted() {
    let model = Model::with(|_| Reply::text("Fine"));
    let tenon = Tenon::with_model(&model);
    let has_probe = || model.last_request().tools().contains(&"probe");
    tenon.write(".tenon/patch.yml", prober("grant: { programs: [curl] }"));
    tenon.run(&["run", "Hello"]).success().says("is ignored until you trust it");
    tenon.run(&["plugin", "trust"]).exits(1).prints("can run programs: curl");
    tenon.run(&["run", "Hello"]).success();
    assert!(!has_probe());
    tenon.run(&["plugin", "trust", "--yes"]).success();
    assert!(!tenon.run(&["run", "Hello"]).success().stderr.contains("trust") && has_probe());
    tenon.run(&["plugin", "disable", "prober"]).exits(1).says("is set by the workspace");
    tenon.run(&["plugin", "trust", "--revoke"]).success();
    tenon.run(&["run", "Hello"]).success();
    assert!(!has_probe());
}

#[test]
fn a_front_end_can_do_the_same_through_its_interface() {
    let mut puppet = Puppet::new();
    let grant = "{ call: [host/plugins, host/sessions], dirs: [{ read: workspace }] }";
    let own = format!("- insert: [{{ id: manager, plugin: '{}', grant: {grant} }}]\n", plugin("test-manager"));
    let file = puppet.tenon.patch(&own).variant("test-prober");
    puppet.expect("manage", json!({"act": "presets"}), r#""name":"standard""#);
    puppet.expect("manage", json!({"act": "inspect", "file": file}), "PROBER_ASKED");
    puppet.expect(
        "manage",
        json!({"act": "swap", "id": "tool-fs", "file": file}),
        "asks for more than row `tool-fs` is granted",
    );
    puppet.expect("manage", json!({"act": "add", "id": "added", "file": file}), r#""status":"active""#);
    puppet.expect("manage", json!({"act": "configure", "id": "added", "config": r#"{"name": "p2"}"#}), "p2");
    puppet.expect("p2", json!({"config": null}), r#"done: {"name":"p2"}"#);
    puppet.expect("manage", json!({"act": "remove", "id": "added"}), "removed");
    assert!(!offered(&mut puppet).contains(&"p2".into()));
    assert_eq!(patch_text(&puppet.tenon), own);
    let newer = puppet.tenon.variant("test-manager");
    puppet.expect("manage", json!({"act": "swap", "id": "manager", "file": newer}), r#""canRollBack":true"#);
    puppet.finish();
}

#[test]
fn rollback_needs_no_running_tenon_and_the_home_keeps_two_versions() {
    let tenon = Tenon::new();
    let files = || std::fs::read_dir(tenon.home().join("plugins")).unwrap().count();
    tenon.run(&["plugin", "add", &plugin("test-unruly"), "--id", "mine", "--yes"]).success();
    tenon.run(&["plugin", "rollback", "mine"]).exits(1).says("no earlier version");
    tenon.run(&["plugin", "swap", "mine", &tenon.variant("test-unruly")]).success();
    let before = listed(&tenon, "mine");
    tenon.run(&["plugin", "swap", "mine", &plugin("test-prober"), "--yes"]).success();
    assert_eq!(files(), 3, "two versions and the note");
    tenon.run(&["plugin", "rollback", "mine"]).success();
    let after = listed(&tenon, "mine");
    assert_eq!((&after["sha256"], &after["grant"]), (&before["sha256"], &before["grant"]));
    tenon.run(&["plugin", "remove", "mine"]).success();
    assert_eq!(files(), 0);
}

#[test]
fn tenon_does_not_start_without_an_installed_policy() {
    let tenon = Tenon::new();
    let added = ["plugin", "add", &plugin("test-interceptor"), "--config", "{tag: a}", "--yes"];
    tenon.run(&added).success().prints("It is a policy");
    fs::remove_dir_all(tenon.home().join("plugins")).unwrap();
    let refused = tenon.run(&["run", "Hello"]).exits(1).says("cannot be read").stderr;
    assert!(!refused.contains("runs without it"), "{refused}");
}
