//! What is kept for speed never outstays its use.

use tenon_tests::{Gate, Model, Reply, json};

use crate::rig::{Rig, eventually, replace_all};

#[tokio::test(flavor = "multi_thread")]
async fn the_instances_of_a_burst_go_once_it_is_over() {
    const SESSIONS: usize = 150;
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::with(move |_| Reply::text("ok").hold(&held));
    let rig = Rig::start(&model, "").await;
    let ids = Vec::from_iter((0..SESSIONS).map(|number| format!("s{number}")));
    for id in &ids {
        rig.create(id, None).await.unwrap();
        rig.prompt(id, "go").await;
        eventually("it has asked", || model.requests().len() == id[1..].parse::<usize>().unwrap() + 1).await;
    }
    let in_flight = rig.kernel.instance_count();
    gate.open();
    for id in &ids {
        rig.wait(id).await;
    }
    // The loop and the adapter each had one for every session, and each keeps 32.
    eventually("the pools have shrunk", || rig.kernel.instance_count() < in_flight - SESSIONS).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_swapped_adapter_sends_nothing_that_the_old_one_encoded() {
    let (old, new) = ("skip_thought_signature_validator", "SKIP_THOUGHT_SIGNATURE_VALIDATOR");
    let model = Model::script([Reply::call("glob", json!({ "pattern": "*" })), Reply::text("a"), Reply::text("b")]);
    let rig = Rig::start(&model, "").await;
    let route = format!("api: openai-completions, baseURL: '{}', compat: {{thinkingFormat: gemini}}", model.url());
    rig.files.settings(&format!("model: scripted/model\nproviders:\n  scripted: {{{route}}}\n"));
    let sent = |text| String::from_utf8_lossy(&model.last_request().body).contains(text);
    rig.create("s", None).await.unwrap();
    rig.turn("s", "go").await;
    assert!(sent(old));

    let file = rig.variant("llm-chat", "adapter.wasm", |bytes| replace_all(bytes, old, new));
    rig.patch(&format!("- {{ id: llm-chat, plugin: {file} }}")).await.unwrap();
    rig.turn("s", "again").await;
    assert!(sent(new) && !sent(old));
}
