//! Every registration is an effect, and goes with its row.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tenon_kernel::RowStatus;
use tenon_tests::{Model, Reply, json};

use crate::rig::{Rig, effects, eventually};

const ROWS: [(&str, &str); 3] = [("one", "glob"), ("two", "grep"), ("three", "read")];

/// Rows come, go and change at random among turns of two sessions. After each change, the model
/// sees exactly the effects of the rows that are loaded.
#[tokio::test(flavor = "multi_thread")]
async fn unloading_a_plugin_leaves_nothing_registered() {
    let model = Model::with(|_| Reply::text("ok"));
    let rig = Rig::start(&model, "").await;
    let mut turns = [0, 0];
    rig.create("s0", None).await.unwrap();
    rig.create("s1", None).await.unwrap();
    let mut random = StdRng::seed_from_u64(7);
    for round in 0..40 {
        // Absent, disabled, or loaded with one of two configurations.
        let states = ROWS.map(|_| if round == 39 { 0 } else { random.random_range(0..4) });
        let rows = ROWS.iter().zip(states).filter(|(_, state)| *state > 0).map(|((id, hide), state)| {
            let row = effects(id, &format!("{{ tool: {id}_{state}, hide: {} }}", hide.to_uppercase()));
            format!("- insert: [{row}]\n- {{ id: {id}, disabled: {} }}\n", state == 1)
        });
        rig.patch(&rows.collect::<String>()).await.unwrap();
        let session = random.random_range(0..2);
        turns[session] += 1;
        rig.turn(&format!("s{session}"), "go").await;

        let request = model.last_request();
        for ((id, hidden), state) in ROWS.iter().zip(states) {
            let loaded = state > 1;
            let offered: Vec<_> = request.tools().into_iter().filter(|tool| tool.starts_with(id)).collect();
            let expected = [format!("{id}_{state}"), format!("{id}_row"), format!("{id}_session")];
            assert_eq!(offered, if loaded { &expected[..] } else { &[] }, "round {round}");
            assert_eq!(request.tools().contains(hidden), !loaded, "round {round}");
            assert_eq!(request.mentions(&format!("{id} heard turn {}", turns[session])), loaded, "round {round}");
            assert!(state != 1 || rig.row(id).entries.is_empty());
        }
    }
    // Each task that was left running would hold an instance.
    rig.kernel.shutdown().await.unwrap();
    eventually("no instance is left", || rig.kernel.instance_count() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unloading_a_row_stops_its_tasks_while_its_sessions_live_on() {
    let model = Model::with(|_| Reply::text("ok"));
    let rig = Rig::start(&model, "").await;
    rig.create("s", None).await.unwrap();
    rig.turn("s", "go").await;
    let before = rig.kernel.instance_count();
    rig.patch(&format!("- insert: [{}]", effects("one", "{ tool: one }"))).await.unwrap();
    for _ in 0..10 {
        rig.turn("s", "go").await;
    }
    assert!(rig.kernel.instance_count() >= before + 20);
    rig.patch("").await.unwrap();
    // Other rows may keep an idle instance or two more than before.
    eventually("its instances are gone", || rig.kernel.instance_count() < before + 5).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unloading_a_provider_parks_its_dependents_until_it_returns() {
    let read = || Reply::call("read", json!({ "file_path": "a.txt" }));
    let model = Model::script([Reply::text("none"), read(), Reply::text("done")]);
    let rig = Rig::start(&model, "").await;
    rig.files.write("a.txt", "the content");
    rig.create("s", None).await.unwrap();

    rig.patch("- { id: fs, disabled: true }").await.unwrap();
    let parked = rig.row("tool-fs");
    assert_eq!(parked.status, RowStatus::Pending);
    assert!(parked.reason.unwrap().contains("row `fs`, is disabled"));
    rig.turn("s", "go").await;
    assert!(!model.last_request().tools().contains(&"read"));
    assert_eq!(rig.row("tools").status, RowStatus::Active);

    rig.patch("").await.unwrap();
    assert_eq!(rig.row("tool-fs").status, RowStatus::Active);
    rig.turn("s", "go").await;
    assert!(model.last_request().last_result().contains("the content"));
}
