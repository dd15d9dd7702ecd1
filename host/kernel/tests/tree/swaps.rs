//! Hot swap: under load, with replacements that are no good, and with a turn in progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tenon_kernel::RowStatus;
use tenon_tests::{Gate, Model, Reply, json, plugin};

use crate::rig::{Rig, effects, eventually, rehash, replace_all};

#[tokio::test(flavor = "multi_thread")]
async fn no_call_is_lost_or_repeated_while_the_core_rows_are_swapped() {
    const SESSIONS: usize = 200;
    let (finish, asked) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let (finished, counter) = (finish.clone(), asked.clone());
    let model = Model::with(move |request| {
        counter.fetch_add(1, SeqCst);
        let next = request.results().len();
        match finished.load(SeqCst) {
            true => Reply::text("done"),
            false => Reply::call("read", json!({ "file_path": "lines.txt", "offset": next + 1, "limit": 1 })),
        }
    });
    let rig = Rig::start(&model, "").await;
    rig.files.write("lines.txt", (0..1000).map(|line| format!("<{line}>\n")).collect::<String>());
    let rows = ["agent-loop", "tools", "llm-chat", "fs", "tool-fs"].map(|id| {
        let tenon_compose::PluginRef::Shipped(name) = &rig.row(id).spec.plugin else { panic!("{id} is not shipped") };
        format!("- {{ id: {id}, plugin: {} }}\n", rig.variant(name, &format!("{id}.wasm"), rehash))
    });
    // Compiling under load would only make the test slow.
    rig.patch(&rows.concat()).await.unwrap();
    rig.patch("").await.unwrap();
    rig.kernel.warm().await.unwrap();
    let ids: Vec<_> = (0..SESSIONS).map(|n| format!("s{n}")).collect();
    for id in &ids {
        rig.create(id, None).await.unwrap();
    }
    futures::future::join_all(ids.iter().map(|id| rig.prompt(id, "read"))).await;

    for swap in 0..20 * rows.len() {
        let (round, row) = (swap / rows.len(), swap % rows.len());
        rig.patch(&if round % 2 == 0 { rows[..=row].concat() } else { rows[row + 1..].concat() }).await.unwrap();
        let seen = asked.load(SeqCst);
        eventually("the sessions go on", || asked.load(SeqCst) > seen + 10).await;
    }
    finish.store(true, SeqCst);

    let mut steps = 0;
    for id in &ids {
        rig.wait(id).await;
        let events = rig.events(id).await;
        events.assert_well_formed();
        assert_eq!(events.all("turn/end").len(), 1);
        assert_eq!(events.last_of("turn/end")["reason"]["kind"], "completed");
        assert!(events.all("plugin/swapped").len() >= 100, "the session was mid-turn for every swap");
        for (line, result) in events.all("tool/result").iter().enumerate() {
            assert!(result.to_string().contains(&format!("<{line}>")), "{result}");
        }
        steps += events.all("step/start").len();
        rig.close(id).await;
    }
    assert_eq!(asked.load(SeqCst), steps, "one request a step");
    assert_eq!(model.refusals(), Vec::<String>::new());
    assert!(rig.kernel.rows().iter().all(|row| row.failures == 0));
    rig.kernel.shutdown().await.unwrap();
    eventually("no instance of any version is left", || rig.kernel.instance_count() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_loop_takes_over_a_running_turn_at_its_next_step() {
    let gate = Gate::new();
    let model = Model::script([Reply::call("glob", json!({ "pattern": "*" })).hold(&gate), Reply::text("revised")]);
    let rig = Rig::start(&model, "").await;
    rig.create("s", None).await.unwrap();
    rig.prompt("s", "go").await;
    eventually("the model is asked", || model.requests().len() == 1).await;
    rig.patch(&format!("- {{ id: agent-loop, plugin: {} }}", plugin("test-loop"))).await.unwrap();
    gate.open();
    rig.wait("s").await;

    assert_eq!(model.request(1).system(), "Draft, then revise.");
    let events = rig.events("s").await;
    events.assert_well_formed();
    assert_eq!((events.all("turn/start").len(), events.all("tool/result").len()), (1, 1));
    assert_eq!(events.last_of("plugin/swapped")["row"], "agent-loop");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_replacement_leaves_the_old_version_serving_and_says_why() {
    let model = Model::with(|request| match request.results().len() {
        0 => Reply::call("read", json!({ "file_path": "a.txt" })),
        _ => Reply::text("done"),
    });
    let rig = Rig::start(&model, "").await;
    rig.files.write("a.txt", "still served");
    let swap = |file: String| format!("- {{ id: tool-fs, plugin: {file} }}");
    let cases = [
        (swap(rig.variant("tool-fs", "cut.wasm", |bytes| bytes.truncate(bytes.len() / 2))), "damaged"),
        (swap(rig.variant("tool-fs", "text.wasm", |bytes| *bytes = b"hello".into())), "not a Wasm component"),
        (
            swap(rig.variant("tool-fs", "typed.wasm", |bytes| replace_all(bytes, "concludes-turn", "concludes-task"))),
            "another type",
        ),
        (
            swap(rig.variant("tool-fs", "newer.wasm", |bytes| replace_all(bytes, "@0.1.0", "@0.9.0"))),
            "version 0.9.0, and this tenon has 0.1.0",
        ),
        (swap(plugin("test-effects")) + "\n- { id: tool-fs, config: { tool: x, trap: true } }", "told to trap"),
        (swap(plugin("test-effects")) + "\n- { id: tool-fs, config: { tool: x } }", "agent/pre-step"),
        (swap("./missing.wasm".into()), "cannot be read"),
    ];
    let serving = rig.row("tool-fs").version.unwrap();
    for (index, (patch, why)) in cases.iter().enumerate() {
        // A change is whole or not at all, so the good row beside the bad one stays out too.
        let error =
            rig.patch(&format!("{patch}\n- insert: [{}]", effects("good", "{ tool: good }"))).await.unwrap_err();
        assert!(error.message.contains("plugin `tool-fs`") && error.message.contains(why), "{error}");
        assert!(Arc::ptr_eq(&serving, &rig.row("tool-fs").version.unwrap()));
        let id = format!("s{index}");
        rig.create(&id, None).await.unwrap();
        rig.turn(&id, "go").await;
        assert!(model.last_request().last_result().contains("still served"));
        assert!(!model.last_request().tools().contains(&"good"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replacement_that_keeps_trapping_is_rolled_back_and_stays_out() {
    let trap = || Reply::call("unruly", json!({ "act": "trap" }));
    let model = Model::script([trap(), trap(), trap(), Reply::text("done")]);
    let row =
        |plugin: String| format!("- insert: [{{ id: tool-x, plugin: {plugin}, grant: {{ call: [tools/runtime] }} }}]");
    let rig = Rig::start(&model, &row(plugin("test-unruly"))).await;
    let first = rig.row("tool-x").version.unwrap();
    let second = row(rig.variant("test-unruly", "second.wasm", rehash));
    rig.patch(&second).await.unwrap();
    let serves_first = || rig.row("tool-x").version.unwrap().plugin.sha256 == first.plugin.sha256;
    assert!(!serves_first());

    rig.create("s", None).await.unwrap();
    rig.turn("s", "go").await;
    eventually("the swap is undone", serves_first).await;
    assert!(rig.row("tool-x").reason.unwrap().contains("this panic is deliberate"));
    rig.patch(&second).await.unwrap();
    assert!(serves_first());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_optional_plugin_is_named_and_loads_once_it_is_mended() {
    let model = Model::with(|_| Reply::text("ok"));
    let patch = "- insert: [{ id: tool-x, plugin: ../x.wasm, grant: { call: [tools/runtime] } }]";
    let rig = Rig::start(&model, patch).await;
    assert_eq!(rig.row("tool-x").status, RowStatus::Failed);
    assert!(rig.row("tool-x").reason.unwrap().contains("x.wasm) cannot be read"));
    rig.create("s", None).await.unwrap();
    // A row that was broken before does not block other changes.
    rig.patch(&format!("{patch}\n- {{ id: tool-bash, disabled: true }}")).await.unwrap();

    rig.files.write(rig.files.home().join("../x.wasm"), std::fs::read(plugin("test-unruly")).unwrap());
    rig.patch(patch).await.unwrap();
    rig.turn("s", "go").await;
    assert!(model.last_request().tools().contains(&"unruly"));
}
