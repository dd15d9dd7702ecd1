//! One plugin cannot take the process, the machine or a withdrawn grant for itself.

use tenon_tests::{Gate, Model, Puppet, Reply, Signal, Tenon, json, plugin, wait_until};

use crate::{listed, patch_text, reload};

fn unruly(keys: &str) -> String {
    format!("- insert: [{{ id: unruly, plugin: '{}', {keys} }}]\n", plugin("test-unruly"))
}

const GRANT: &str = "grant: { call: [tools/runtime] }";

fn trap_three_times(puppet: &mut Puppet) {
    for _ in 0..3 {
        puppet.expect("unruly", json!({"act": "trap"}), "this panic is deliberate");
    }
}

#[test]
fn many_small_demands_do_not_add_up_to_the_whole_machine() {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&unruly(&format!("{GRANT}, limits: {{ memoryMiB: 64, cpuMs: 600000 }}")));
    puppet.expect("unruly", json!({"act": "swarm"}), "1024 MiB of memory for all its calls");
    puppet.expect("unruly", json!({"act": "stuff"}), "more than 1 GiB waiting");
    puppet.expect("unruly", json!({"act": "renew"}), "expired: false");
    puppet.expect("unruly", json!({"act": "crowd"}), "crowded");
    puppet.expect("glob", json!({"pattern": "nothing"}), "");
    puppet.finish();
}

#[test]
fn trapping_wins_back_no_grant() {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&unruly("grant: { call: [tools/runtime], env: [COLOUR] }"));
    puppet.start(&[]);
    let newer = puppet.tenon.variant("test-unruly");
    puppet.tenon.patch(&format!("{}- {{ id: unruly, plugin: '{newer}' }}", unruly(GRANT)));
    reload(&puppet.tenon);
    let narrowed = listed(&puppet.tenon, "unruly");
    trap_three_times(&mut puppet);
    reload(&puppet.tenon);
    assert_eq!(listed(&puppet.tenon, "unruly")["sha256"], narrowed["sha256"]);
    assert!(!puppet.finish().stderr.contains("replaced by the one before"));
}

#[test]
fn an_automatic_rollback_of_a_swap_outlasts_the_process() {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&unruly(GRANT));
    puppet.start(&[]);
    let first = listed(&puppet.tenon, "unruly")["sha256"].clone();
    puppet.tenon.run(&["plugin", "swap", "unruly", &puppet.tenon.variant("test-unruly")]).success();
    let swapped = patch_text(&puppet.tenon);
    trap_three_times(&mut puppet);
    wait_until("the patch to change", || (patch_text(&puppet.tenon) != swapped).then_some(()));
    assert!(listed(&puppet.tenon, "unruly")["reason"].as_str().unwrap().contains("kept trapping"));
    puppet.finish();
    assert_eq!(listed(&puppet.tenon, "unruly")["sha256"], first);
}

#[test]
fn a_request_to_terminate_ends_the_turn_and_is_no_success() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("never").hold(&gate)]);
    let tenon = Tenon::with_model(&model);
    let run = tenon.spawn(&["run", "--session", "s", "Wait"]);
    gate.wait_for(1);
    run.signal(Signal::TERM);
    run.wait().exits(130);
    assert_eq!(tenon.stored("s").last_of("turn/end")["reason"]["reason"]["kind"], "disposed");
}

#[test]
fn a_listener_has_no_effects_in_a_replay() {
    let model = Model::script([Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "s", "Hello"]).success();
    let (file, server) = (tenon.workspace().join("made"), Model::with(|_| Reply::text("heard")));
    let acts = json!([
        {"write-file": file}, {"set-setting": "theme"}, {"fetch": {"url": server.url()}},
        {"run": {"argv": ["true"], "network": false}},
    ]);
    let grant = json!({
        "dirs": [{"write": "workspace"}], "editSettings": ["theme"],
        "http": [server.url()], "programs": ["true"],
    });
    let row = json!({"id": "eager", "plugin": plugin("test-prober"), "config": {"eager": acts}, "grant": grant});
    tenon.patch(&json!([{"insert": [row]}]).to_string());
    let replayed = tenon.run(&["session", "replay", "s", "--ignore", "tools"]).success();
    assert_eq!(replayed.stderr.matches("in a replay").count(), 4, "{replayed}");
    assert!(!file.exists() && server.requests().is_empty());
}

#[test]
fn a_given_patch_replaces_an_installed_row_and_the_agent_cannot_change_it() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&unruly("disabled: true"));
    let own = unruly(GRANT);
    puppet.tenon.write("project/patch.yml", &own);
    puppet.start(&["--patch", "project/patch.yml"]);
    puppet.expect("unruly", json!({"act": "behave"}), "behaved");
    puppet.call("read", json!({"file_path": "project/patch.yml"}));
    puppet.expect("write", json!({"file_path": "project/patch.yml", "content": "[]"}), "only the user can change it");
    let result = puppet.call("bash", json!({"command": "echo '[]' > project/patch.yml; mv project old"}));
    // Without namespaces it can only be reported.
    assert!(result.contains("protected paths changed") || puppet.tenon.read("project/patch.yml") == own, "{result}");
    puppet.finish();
}

#[test]
fn a_fact_that_never_comes_is_named_and_left_out() {
    let (model, server) = (Model::script([Reply::text("Done")]), Model::with(|_| Reply::text("").hold(&Gate::new())));
    let (config, grant) = (json!({"eager": [{"fetch": {"url": server.url()}}]}), json!({"http": [server.url()]}));
    let row = json!({"id": "slow", "plugin": plugin("test-prober"), "config": config, "grant": grant});
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([{"insert": [row]}, {"id": "system-prompt", "config": {"factTimeoutMs": 300}}]).to_string());
    tenon.run(&["run", "Hello"]).success().says("the fact eager of slow is left out");
}
