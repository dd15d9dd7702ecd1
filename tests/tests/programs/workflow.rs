//! `workflow`.

use tenon_tests::{Gate, Model, Reply, Role, Tenon, json};

/// The root agent runs the script, and then repeats its result.
fn playing(script: &str, child: impl Fn(&str, usize) -> Reply + Send + Sync + 'static) -> Model {
    let call = json!({"script": script, "meta": {"name": "test", "description": "A test"}, "args": {"items": ["a", "b", "bad"]}});
    Model::with(move |request| {
        let task =
            request.texts(Role::User).into_iter().find_map(|text| text.strip_prefix("[You are")?.split_once("]\n\n"));
        match (task, request.results().len()) {
            (Some((_, task)), results) => child(task, results),
            (None, 0) => Reply::call("workflow", call.clone()),
            (None, _) => Reply::text(request.last_result()),
        }
    })
}

#[test]
fn a_script_directs_agents_in_parallel_and_gets_typed_answers() {
    let script = r#"phase("Count");
        const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
        const rows = await pipeline(args.items, (item) => agent(`say ${item}`), (said) => agent(`count ${said}`, { schema }));
        log("counted", rows.length);
        const list = { type: "array", items: { type: "string" } };
        return [rows, await parallel([() => agent("list", { schema: list }), () => agent("forget", { schema })])];"#;
    let gate = Gate::new();
    let held = gate.clone();
    let model = playing(script, move |task, results| match (task, results) {
        ("say bad", _) => Reply::error(400, "refused").hold(&held),
        ("say a" | "say b", _) => Reply::text(&task[4..].repeat(2)).hold(&held),
        ("count aa", 0) => Reply::call("structured_output", json!({"n": "wrong"})),
        ("list", _) => Reply::call("structured_output", json!({"value": ["x"]})),
        ("forget", _) => Reply::text("In prose"),
        _ => Reply::call("structured_output", json!({"n": results})),
    });
    let tenon = Tenon::with_model(&model);
    let running = tenon.spawn(&["run", "--session", "root", "go"]);
    gate.wait_for(3);
    gate.open();

    let output = running.wait().success().prints(r#"[[{"n":1},{"n":0},null],[["x"],null]]"#);
    output.prints("refused").prints("it did not call structured_output");
    let log = tenon.stored("root");
    assert_eq!(log.assert_well_formed().all("subagent/finished").len(), 7);
    let progress = log.all("workflow/progress");
    assert_eq!([&progress[0]["phase"], &progress[1]["message"]], ["Count", "counted 3"]);
}

#[test]
fn misuse_ends_the_script_and_its_agents() {
    for (mistake, expected) in [
        ("agent('x', { colour: 1 })", "unknown field `colour`"),
        ("agent('x', { schema: { type: 7 } })", "the schema is not valid"),
        ("agent('x', { model: 'none/such' })", "failed (exception)"),
        ("tools.read({})", "tools is not defined"),
    ] {
        let never = Gate::new();
        let script =
            format!("const slow = agent('slow'); await new Promise((go) => setTimeout(go, 50)); await {mistake}");
        let model = playing(&script, move |_, _| Reply::text("never").hold(&never));
        let tenon = Tenon::with_model(&model);
        let log = tenon.run(&["run", "--json", "go"]).success().prints(expected).events();
        let ends = Vec::from_iter(log.all("subagent/finished").iter().map(|end| end["stopReason"].clone()));
        assert_eq!(ends, vec!["aborted"; log.all("subagent/started").len()]);
    }
}
