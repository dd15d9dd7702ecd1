//! Presets and realms.

use tenon_kernel::RowStatus;
use tenon_tests::{Model, Reply, json};

use crate::rig::{Rig, effects};

fn write_preset(rig: &Rig, name: &str, tool: &str, more: &str) {
    let row = effects(name, &format!("{{ tool: {tool} }}"));
    rig.files.write(rig.files.home().join(format!("presets/{name}/preset.yml")), format!("rows: [{row}]\n{more}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn sessions_on_different_presets_see_only_their_own_tools_and_listeners() {
    let model = Model::with(|_| Reply::text("ok"));
    let rig = Rig::start(&model, "").await;
    write_preset(&rig, "red", "red_tool", "restrict: { tools/tool: { deny: [bash] } }");
    write_preset(&rig, "blue", "blue_tool", "");
    let sessions = [("a", Some("red")), ("b", Some("blue")), ("c", Some("red")), ("d", None)];
    for (id, preset) in sessions {
        rig.create(id, preset).await.unwrap();
    }
    for (id, preset) in sessions {
        rig.turn(id, "go").await;
        let request = model.last_request();
        for colour in ["red", "blue"] {
            let own = preset == Some(colour);
            assert_eq!(request.tools().iter().filter(|tool| tool.starts_with(colour)).count(), if own { 3 } else { 0 });
            assert_eq!(request.mentions(&format!("{colour} heard")), own);
        }
        assert_eq!(request.tools().contains(&"bash"), preset != Some("red"));
    }
    assert_eq!(rig.kernel.rows().iter().filter(|row| row.spec.id == "red").count(), 1, "a preset is mounted once");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_preset_serves_later_sessions_and_the_old_one_goes_with_its_last() {
    let model = Model::with(|_| Reply::text("ok"));
    let rig = Rig::start(&model, "").await;
    write_preset(&rig, "red", "first", "");
    rig.create("early", Some("red")).await.unwrap();
    write_preset(&rig, "red", "the_second", "");
    rig.create("late", Some("red")).await.unwrap();
    for (id, has, lacks) in [("early", "first", "the_second"), ("late", "the_second", "first")] {
        rig.turn(id, "go").await;
        assert!(model.last_request().tools().contains(&has) && !model.last_request().tools().contains(&lacks));
    }
    let mounted = || rig.kernel.rows().iter().filter(|row| row.spec.id == "red").count();
    assert_eq!(mounted(), 2);
    rig.close("early").await;
    assert_eq!(mounted(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_preset_is_named_and_leaves_no_session() {
    let model = Model::with(|_| Reply::text("ok"));
    let rig = Rig::start(&model, "").await;
    write_preset(&rig, "red", "x, trap: true", "");
    let error = rig.create("s", Some("red")).await.unwrap_err().message;
    assert!(error.contains("preset `red`") && error.contains("told to trap"), "{error}");
    rig.create("s", None).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_has_one_provider_in_each_realm() {
    let model = Model::script([Reply::call("glob", json!({ "pattern": 5 })), Reply::text("done")]);
    let rig = Rig::start(&model, "").await;
    let second = "- insert: [{ id: second, plugin: validator, grant: { provide: [tools/validator] } }]\n";
    let error = rig.patch(second).await.unwrap_err().message;
    assert!(error.contains("provides `tools/validator`, as row `validator` does"), "{error}");

    let isolate = |id: &str| format!("- {{ id: {id}, isolate: {{ tools/validator: apart }} }}\n");
    rig.patch(&[second, &isolate("second"), &isolate("tools")].concat()).await.unwrap();
    rig.create("s", None).await.unwrap();
    rig.turn("s", "go").await;
    assert_eq!(rig.row("validator").status, RowStatus::Active);
    assert_eq!(rig.row("validator").calls, 0);
    assert!(rig.row("second").calls > 0);
}
