use tenon_tests::{Reply, Request};

use crate::*;

fn escalated(command: &str, permission: &str) -> Value {
    json!({"command": command, "sandbox_permissions": permission, "justification": "It has to"})
}

fn outcomes(events: &tenon_tests::Events) -> Vec<&str> {
    events.all("approval/decided").iter().filter_map(|decided| decided["outcome"].as_str()).collect()
}

#[test]
fn an_approval_shows_the_command_and_covers_one_call() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[approver(&["once", "reject", "fail"])]);
    let mut call = escalated("echo x >> ../../outside", "danger-full-access");
    call["workdir"] = "my dir".into();
    puppet.tenon.write("my dir/file", "");
    puppet.expect("bash", call.clone(), "[exit code: 0]");
    puppet.fails("echo x >> ../outside");
    puppet.expect("bash", call.clone(), "was refused");
    puppet.expect("bash", call, "nobody can be asked");
    let events = puppet.finish().events();
    assert_eq!(puppet.tenon.read("../outside"), "x\n");
    assert_eq!(outcomes(&events), ["allowed-once", "rejected", "unavailable"]);
    let asked = events.all("approval/asked")[0];
    assert_eq!(
        asked["preview"],
        format!("cd '{}/my dir'\necho x >> ../../outside", puppet.tenon.workspace().display())
    );
    assert_eq!((&asked["toolName"], &asked["callId"]), (&json!("bash"), &events.all("tool/call")[0]["callId"]));
    assert_has(asked["reason"].as_str().unwrap(), "It has to");
}

#[test]
fn a_remembered_rule_covers_the_same_command_in_the_same_session() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[approver(&["session"])]);
    let call = escalated("echo x >> ../outside", "danger-full-access");
    puppet.start(&["--session", "first"]).expect("bash", call.clone(), "[exit code: 0]");
    puppet.expect("bash", call.clone(), "[exit code: 0]");
    puppet.expect("bash", escalated("echo x >> ../outside; true", "danger-full-access"), "nobody can be asked");
    assert_eq!(outcomes(&puppet.finish().events()), ["allowed-for-session", "unavailable"]);
    puppet.tenon.patch("");
    puppet.start(&["--session", "first"]).expect("bash", call.clone(), "[exit code: 0]");
    let mut other = Puppet::on(|model| Tenon::with_model(model).env("TENON_HOME", puppet.tenon.home()));
    other.expect("bash", call, "nobody can be asked");
    assert_eq!(puppet.tenon.read("../outside"), "x\nx\nx\n");
}

#[test]
fn approving_the_network_widens_nothing_else() {
    tenon_tests::needs!(Sandbox);
    let server = Model::with(|_| Reply::status(200, "hello"));
    let mut puppet = patched(&[approver(&["once"])]);
    let command = format!("exec 3<>/dev/tcp/127.0.0.1/{} && echo connected; touch ../outside", server.port());
    puppet.expect("bash", escalated(&command, "network"), "connected\n");
    assert!(!puppet.bash(&command).contains("connected\n") && !puppet.tenon.root().join("outside").exists());
    puppet.finish();
}

#[test]
fn a_headless_run_names_the_option_that_would_allow_it() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[]);
    puppet.expect("bash", escalated("touch ran", "network"), "--allow-network");
    puppet.expect("bash", escalated("touch ran", "danger-full-access"), "--permission danger-full-access");
    puppet.finish().says("--allow-network");
    assert!(!puppet.tenon.workspace().join("ran").exists());
}

#[test]
fn a_request_that_widens_nothing_or_gives_no_reason_fails_unasked() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[approver(&["once"])]);
    puppet.expect("bash", escalated("true", "workspace-write"), "has workspace-write already");
    puppet.expect("bash", json!({"command": "true", "sandbox_permissions": "network"}), "needs a `justification`");
    assert!(puppet.finish().events().all("approval/asked").is_empty());
}

#[test]
fn the_policy_never_rejects_without_asking() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[approver(&["once"]), json!({"id": "approval", "config": {"policy": "never"}})]);
    puppet.expect("bash", escalated("true", "network"), "was refused");
    assert_eq!(outcomes(&puppet.finish().events()), ["rejected"]);
}

#[test]
fn ctrl_c_during_a_question_runs_nothing() {
    tenon_tests::needs!(Sandbox);
    let model = Model::script([Reply::call("bash", escalated("touch ran", "network"))]);
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([approver(&["stall"])]).to_string());
    let running = tenon.spawn(&["run", "--json", "Go"]);
    running.wait_for("approval/asked");
    running.interrupt();
    assert_eq!(outcomes(running.wait().exits(130).events().assert_well_formed()), ["cancelled"]);
    assert!(!tenon.workspace().join("ran").exists());
}

#[test]
fn the_default_preset_holds_unless_an_option_names_another() {
    tenon_tests::needs!(Sandbox);
    let mut puppet = patched(&[]);
    puppet.tenon.settings("permission:\n  defaultPreset: read-only\n");
    puppet.start(&["--session", "careful"]).fails("touch file");
    assert!(puppet.model.request(0).mentions("Permission: read-only"));
    puppet.finish();
    puppet.start(&["--permission", "workspace-write"]).succeeds("touch file");
    puppet.finish();
    puppet.tenon.settings("permission:\n  defaultPreset: danger-full-access\n");
    puppet.start(&[]).succeeds("touch ../outside");
    puppet.finish();
    puppet.tenon.settings("permission:\n  defaultPreset: read-only\n");
    puppet.start(&["--session", "careful"]).fails("touch file");
    puppet.tenon.settings("permission:\n  defaultPreset: readonly\n");
    puppet.tenon.run(&["run", "Go"]).exits(1).says("`readonly` is no permission");
}

#[test]
fn the_permission_command_changes_the_next_command_and_not_the_system_prompt() {
    tenon_tests::needs!(Sandbox);
    let touch = || Reply::call("bash", json!({"command": "touch file"}));
    let model = Model::script([touch(), Reply::text("Done"), touch(), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    let mut running = driven(&tenon, &[]);
    assert_has(&order(&mut running, "command", "/permission"), "Permission: workspace-write");
    assert_has(&order(&mut running, "command", "/permission everything"), "use /permission read-only");
    for preset in ["read-only", "Workspace-Write"] {
        order(&mut running, "command", &format!("/permission {preset}"));
        order(&mut running, "followup", "Go");
        order(&mut running, "idle", "");
    }
    assert_has(&order(&mut running, "command", "/permission network on"), "can use the network");
    running.wait().success();
    let (refused, allowed): (&Request, &Request) = (&model.request(1), &model.request(3));
    assert_has(refused.last_result(), "this session is read-only");
    assert_eq!(allowed.last_result(), "[exit code: 0]");
    assert!(allowed.mentions("Permission: workspace-write") && allowed.system() == refused.system());
}
