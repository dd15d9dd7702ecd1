use std::fs;

use tenon_tests::{Gate, Model, Puppet, Reply, Signal, Tenon, json, plugin, wait_until};

use crate::{listed, offered, patch_text, prober, text};

#[test]
fn swap_reaches_a_running_turn_and_lasts_and_rollback_undoes_both() {
    let mut puppet = Puppet::new();
    puppet.start(&[]);
    let tenon = &puppet.tenon;
    let before = listed(tenon, "agent-loop");
    assert!(before["pid"].is_u64() && before["shipped"] == true && before["calls"].as_u64() > Some(0));
    tenon.run(&["plugin", "swap", "agent-loop", &tenon.variant("agent-loop")]).success().prints("In force in headless");
    let after = listed(tenon, "agent-loop");
    assert_ne!(after["sha256"], before["sha256"]);
    offered(&mut puppet);

    let tenon = &puppet.tenon;
    let swapped = patch_text(tenon);
    tenon.run(&["plugin", "rollback", "agent-loop"]).success();
    assert_eq!(listed(tenon, "agent-loop")["sha256"], before["sha256"]);
    let events = puppet.finish().events();
    let hashes: Vec<_> = events.all("plugin/swapped").iter().map(|event| event["to"].clone()).collect();
    assert_eq!(hashes, [after["sha256"].clone(), before["sha256"].clone()]);
    assert_eq!(listed(&puppet.tenon, "agent-loop")["sha256"], before["sha256"]);
    assert_eq!(listed(puppet.tenon.patch(&swapped), "agent-loop")["sha256"], after["sha256"]);
}

#[test]
fn a_presets_row_is_swapped_and_rolled_back_whether_or_not_it_runs() {
    let mut puppet = Puppet::new();
    let (tenon, newer) = (&puppet.tenon, puppet.tenon.variant("tool-fs"));
    tenon.run(&["plugin", "swap", "minimal-editor", &plugin("test-prober"), "--yes"]).exits(1).says("configuration");
    tenon.run(&["plugin", "remove", "minimal-editor"]).exits(1).says("comes with the preset `minimal`");
    tenon.run(&["plugin", "swap", "minimal-editor", &newer, "--yes"]).success().prints("is active");
    puppet.start(&["--preset", "minimal"]);
    let tenon = &puppet.tenon;
    assert_eq!(listed(tenon, "minimal-editor")["shipped"], false);
    tenon.run(&["plugin", "rollback", "minimal-editor"]).success().prints("In force in headless");
    assert_eq!(listed(tenon, "minimal-editor")["shipped"], true);
    tenon.run(&["plugin", "swap", "minimal-editor", &newer, "--yes"]).success();
    puppet.expect("str_replace_editor", json!({"command": "create", "path": "new", "file_text": "x"}), "new");
    assert_eq!(puppet.tenon.read("new"), "x");
    assert_eq!(puppet.finish().events().all("plugin/swapped").len(), 2);
}

#[test]
fn a_row_that_differs_between_presets_is_not_swapped() {
    let puppet = Puppet::new();
    let (tenon, newer) = (&puppet.tenon, puppet.tenon.variant("tool-fs"));
    tenon.write(tenon.home().join("presets/own/preset.yml"), "rows: [{ id: minimal-editor, plugin: tool-search }]");
    tenon.run(&["plugin", "swap", "minimal-editor", &newer, "--yes"]).exits(1).says("`minimal` and `own`");
}

#[test]
fn a_swap_that_fails_or_would_widen_the_grant_changes_nothing() {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&prober("grant: { settings: [theme] }"));
    puppet.start(&[]);
    let (tenon, own) = (&puppet.tenon, patch_text(&puppet.tenon));
    let newer = tenon.variant("test-prober");
    let cut = text(tenon.write("cut.wasm", &fs::read(&newer).unwrap()[..9000]));
    tenon.run(&["plugin", "swap", "prober", &cut]).exits(1).says("damaged");
    tenon
        .run(&["plugin", "swap", "prober", &newer])
        .exits(1)
        .prints("more than the row is granted")
        .prints("PROBER_ASKED");
    tenon
        .run(&["plugin", "swap", "agent-loop", &newer, "--yes", "--config", "{name: other}"])
        .exits(1)
        .says("session/job");
    assert_eq!(patch_text(tenon), own);
    puppet.expect("probe", json!({"variable": "PROBER_ASKED"}), "refused");
    puppet.tenon.run(&["plugin", "swap", "prober", &newer, "--yes"]).success();
    puppet.expect("probe", json!({"variable": "PROBER_ASKED"}), "done");
    puppet.expect("probe", json!({"setting": "theme"}), "done");
    puppet.finish();
}

#[test]
fn a_running_tenon_follows_its_patch_plugin_and_settings_files() {
    let mut puppet = Puppet::new();
    puppet.start(&[]);
    let tenon = &puppet.tenon;
    let file = tenon.write("mine.wasm", fs::read(plugin("test-prober")).unwrap());
    let rows = format!("- insert: [{{ id: mine, plugin: '{}', grant: {{ settings: [theme] }} }}]", file.display());
    tenon.write(tenon.home().join("profiles/headless/patch.yml"), rows);
    let first = wait_until("the new row", || listed(tenon, "mine")["sha256"].as_str().map(String::from));
    fs::rename(tenon.variant("test-prober"), &file).unwrap();
    wait_until("the new file", || (listed(tenon, "mine")["sha256"] != first.as_str()).then_some(()));
    for theme in ["dark", "light"] {
        puppet.tenon.settings(&format!("theme: {theme}"));
        puppet.expect("probe", json!({"setting": "theme"}), theme);
    }
    fs::remove_dir_all(puppet.tenon.home().join("profiles")).unwrap();
    wait_until("the row to go", || listed(&puppet.tenon, "mine").is_null().then_some(()));
    assert!(!offered(&mut puppet).contains(&"probe".into()));
    assert!(!puppet.finish().stderr.contains("not applied"));
}

#[test]
fn a_broken_change_is_refused_whole_and_applied_once_it_is_mended() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("Done").hold(&gate)]);
    let tenon = Tenon::with_model(&model);
    let run = tenon.spawn(&["run", "Wait"]);
    gate.wait_for(1);
    tenon.patch("- id: tool-bash\n  disabled: [");
    run.wait_for("patch.yml:3:1: invalid YAML");
    let file = tenon.write("late.wasm", "not yet");
    tenon.patch(&format!(
        "- {{ id: tool-bash, disabled: true }}\n- insert: [{{ id: late, plugin: '{}' }}]",
        file.display()
    ));
    run.wait_for("not a Wasm component");
    assert_eq!(listed(&tenon, "tool-bash")["status"], "active");
    tenon.write(file, fs::read(plugin("test-prober")).unwrap());
    wait_until("the mended row", || (listed(&tenon, "late")["status"] == "active").then_some(()));
    assert_eq!(listed(&tenon, "tool-bash")["status"], "disabled");
    gate.open();
    run.wait().success();
}

#[test]
fn every_process_of_a_deep_home_is_reached_and_a_killed_one_is_forgotten() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::with(move |_| Reply::text("Done").hold(&held));
    let tenon = Tenon::with_model(&model);
    let home = tenon.root().join("deep-".repeat(30));
    let tenon = tenon.env("TENON_HOME", &home);
    let [killed, one, two] = ["a", "b", "c"].map(|task| tenon.spawn(&["run", task]));
    gate.wait_for(3);
    killed.signal(Signal::KILL);
    killed.wait();
    let told = tenon.run(&["plugin", "disable", "tool-bash"]).success().stdout;
    assert!([&one, &two].iter().all(|run| told.contains(&format!("(process {})", run.pid()))), "{told}");
    gate.open();
    one.wait().success();
    two.wait().success();
    assert_eq!(fs::read_dir(home.join("run")).unwrap().count(), 0);
}
