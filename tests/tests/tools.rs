//! The tool pipeline and the system prompt, driven by a scripted model through the `test-tools` guest.

use tenon_tests::{Events, Model, Reply, Role, Signal, Tenon, Value, json, plugin};

const LONG_NAME: &str = "mcp__a.server/with_a_very_long_name__and_a_tool_whose_name_is_longer_still_1";

fn tool(name: &str, mut data: Value) -> Value {
    data.as_object_mut().unwrap().entry("parameters").or_insert(json!({"type": "object"}));
    json!(["tools/tool", name, data])
}

/// The guest's row, with the tools `alone` and `beside` and these further entries.
fn probe(entries: &[Value], may: &[&str]) -> Value {
    let entries = [&[tool("alone", json!({})), tool("beside", json!({"parallel": true}))], entries].concat();
    let listen = ["tools/guard", "tools/pre-execute", "tools/post-execute", "user/approver"];
    let grant = json!({"listen": listen, "call": ["tools/runtime"], "may": may});
    json!({"insert": [{"id": "probe", "plugin": plugin("test-tools"), "config": {"entries": entries}, "grant": grant}]})
}

/// One reply with these calls, whose ids are `c0`, `c1` and so on.
fn calls(calls: &[(&str, Value)]) -> Reply {
    calls.iter().enumerate().fold(Reply::default(), |reply, (index, (name, arguments))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        reply.and_raw_call(&format!("c{index}"), name, &arguments)
    })
}

struct Run {
    model: Model,
    events: Events,
}

fn run(patch: &[Value], options: &[&str], replies: impl IntoIterator<Item = Reply>) -> Run {
    let model = Model::script(replies.into_iter().chain([Reply::text("Done")]));
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!(patch).to_string());
    let events = tenon.run(&[&["run", "--json"], options, &["Go"]].concat()).success().events();
    events.assert_well_formed();
    Run { model, events }
}

fn run_calls(entries: &[Value], step: &[(&str, Value)]) -> Run {
    run(&[probe(entries, &[])], &[], [calls(step)])
}

fn codes(events: &Events) -> Vec<&str> {
    events.all("tool/result").iter().map(|result| result["error"]["code"].as_str().unwrap_or("ok")).collect()
}

impl Run {
    fn results(&self) -> Vec<String> {
        self.model.last_request().results().into_iter().map(String::from).collect()
    }

    /// `+c0` where a body started, and `-c0` where it finished.
    fn trace(&self) -> Vec<String> {
        let marks = self.events.iter().filter_map(|event| {
            let sign =
                [("probe/started", '+'), ("probe/finished", '-')].iter().find(|(kind, _)| event["type"] == *kind)?.1;
            Some(format!("{sign}{}", event["data"]["id"].as_str()?))
        });
        marks.collect()
    }

    fn most_at_once(&self) -> i32 {
        let levels = self.trace().into_iter().scan(0, |level, mark| {
            *level += if mark.starts_with('+') { 1 } else { -1 };
            Some(*level)
        });
        levels.max().unwrap()
    }
}

#[test]
fn a_schema_comes_from_the_argument_type_and_is_enforced() {
    let run = run_calls(
        &[],
        &[
            ("typed", json!({"title": "a", "count": 2, "unit": "metric"})),
            ("typed", json!({"title": "b", "count": null, "loud": null})),
            ("typed", json!({"count": "2", "unit": "cubits"})),
            ("typed", json!({"title": null})),
            ("typed", json!(r#"{"title": "cut sh"#)),
            ("alone", json!("")),
        ],
    );
    let request = run.model.request(0);
    let typed = request.json["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "typed");
    let properties = json!({
        "title": {"type": "string", "description": "A name on two lines."},
        "count": {"type": "integer", "minimum": 0},
        "loud": {"type": "boolean", "default": false},
        "unit": {"type": "string", "enum": ["metric", "imperial"]},
    });
    let expected = json!({"type": "object", "properties": properties, "required": ["title"]});
    assert_eq!(typed.unwrap()["function"]["parameters"], expected);
    assert!(request.tools().is_sorted());

    assert_eq!(codes(&run.events), ["ok", "ok", "INVALID_ARGS", "INVALID_ARGS", "INVALID_ARGS", "ok"]);
    let results = run.results();
    assert_eq!(results[0], r#"Typed { title: "a", count: Some(2), loud: false, unit: Some(Metric) }"#);
    assert_eq!(results[1], r#"Typed { title: "b", count: None, loud: false, unit: None }"#);
    for violation in ["\"title\" is a required property", "- count: ", "- unit: "] {
        assert!(results[2].contains(violation), "{}", results[2]);
    }
    assert!(results[4].contains("not JSON"), "{}", results[4]);
}

#[test]
fn any_json_schema_works_and_a_broken_one_spoils_nothing() {
    let rich = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "definitions": {"word": {"type": "string", "pattern": "^(?!no)[a-z]+$"}},
        "properties": {"say": {"anyOf": [{"$ref": "#/definitions/word"}, {"const": "1"}]}},
    });
    let sloppy = json!({"type": "object", "$schema": "https://example.test/own", "properties": {
        "say": {"type": "string", "required": true, "maxLength": 3, "pattern": "("},
        "a/b": {"type": ["text", "null"], "items": {"$ref": "#/gone"}, "not": {"$ref": "other.json"}},
    }});
    let entries = [
        tool("rich", json!({"parameters": rich})),
        tool("sloppy", json!({"parameters": sloppy})),
        tool("broken", json!({"parameters": "none"})),
    ];
    let say = |name, text| (name, json!({"say": text}));
    let calls =
        [say("rich", "yes"), say("rich", "nope"), say("sloppy", "hi"), say("sloppy", "long"), say("broken", "")];
    let run = run_calls(&entries, &calls);
    assert_eq!(codes(&run.events), ["ok", "INVALID_ARGS", "ok", "INVALID_ARGS", "UNKNOWN_TOOL"]);
    assert!(!run.model.request(0).tools().contains(&"broken"));
}

#[test]
fn no_body_runs_unless_every_stage_allows_it() {
    let run = run_calls(
        &[],
        &[
            ("alone", json!({"guard": "not today", "policy": "yes"})),
            ("alone", json!({"guard": "trap"})),
            ("alone", json!({"policy": "deny", "review": "and reviewed"})),
            ("alone", json!({"policy": "trap"})),
            ("alone", json!({"policy": "no"})),
            ("alone", json!({"policy": "silence"})),
            ("alone", json!({"policy": "yes", "say": "ran"})),
            ("absent", json!({"review": "and reviewed"})),
        ],
    );
    assert_eq!(codes(&run.events), [&["TOOL_DENIED"; 6][..], &["ok", "UNKNOWN_TOOL"]].concat());
    assert_eq!(run.trace(), ["+c6", "-c6"]);
    assert_eq!(run.events.all("approval/asked").len(), 3, "nobody is asked about a call that a guard denies");
    let expected = ["not today", "probe", "and reviewed", "probe", "refused", "nobody", "ran", "and reviewed"];
    for (result, expected) in run.results().iter().zip(expected) {
        assert!(result.contains(expected), "{expected} is not in {result}");
    }
}

#[test]
fn approval_for_the_session_covers_only_the_same_call() {
    let ask = |text| ("alone", json!({"policy": "always", "say": text}));
    let run = run_calls(&[], &[ask("a"), ask("a"), ask("b")]);
    assert_eq!(run.results(), ["a", "a", "b"]);
    let asked: Vec<_> = run.events.all("approval/asked").iter().map(|asked| asked["callId"].clone()).collect();
    assert_eq!(asked, ["c0", "c2"]);
}

#[test]
fn a_call_that_needs_approval_is_denied_without_the_service() {
    let patch = [probe(&[], &[]), json!({"id": "approval", "disabled": true})];
    let run = run(&patch, &[], [calls(&[("alone", json!({"policy": "yes"}))])]);
    assert_eq!(codes(&run.events), ["TOOL_DENIED"]);
    assert!(run.trace().is_empty());
}

#[test]
fn a_failure_anywhere_is_one_result_and_the_turn_goes_on() {
    let run = run_calls(
        &[tool("slow", json!({"timeoutMs": 20, "parallel": true}))],
        &[
            ("alone", json!({"fail": "it broke"})),
            ("beside", json!({"fail": "trap"})),
            ("slow", json!({"after": "never"})),
            ("alone", json!({"say": "a secret", "review": "trap"})),
            ("slow", json!({"after": "never"})),
            ("alone", json!({"meta": "{not JSON"})),
            ("alone", json!({"image": "no-such-attachment"})),
            ("alone", json!({"say": "fine", "meta": r#"{"card": "for the user"}"#})),
        ],
    );
    let codes = codes(&run.events);
    assert!(codes[..7].iter().all(|code| *code != "ok"), "{codes:?}");
    assert_eq!([codes[2], codes[4]], ["TOOL_TIMEOUT"; 2]);
    assert_eq!(codes[5..], ["INVALID_TOOL_OUTPUT", "INVALID_TOOL_OUTPUT", "ok"]);
    let results = run.results();
    assert_eq!([&results[0], &results[7]], ["Error: it broke", "fine"]);
    assert!(results[1].contains("probe"), "{}", results[1]);
    assert!(results[3].contains("withheld") && !results[3].contains("a secret"), "{}", results[3]);
    assert_eq!(run.events.last_of("tool/result")["meta"], json!({"card": "for the user"}));
}

#[test]
fn parallel_calls_share_a_rolling_pool_and_answer_in_the_models_order() {
    // The first call ends only after the fourth, which can start only as others leave the pool.
    let mut step = vec![("beside", json!({"say": "0", "after": "c3"}))];
    step.extend(["1", "2", "3"].map(|text| ("beside", json!({"say": text}))));
    step.extend([("alone", json!({"say": "4"})), ("beside", json!({"say": "5"}))]);
    let patch = [probe(&[], &[]), json!({"id": "tools", "config": {"maxParallelToolCalls": 2}})];
    let run = run(&patch, &[], [calls(&step)]);
    assert_eq!(run.results(), ["0", "1", "2", "3", "4", "5"]);
    assert_eq!(run.most_at_once(), 2);
    assert_eq!(run.trace()[7..], ["-c0", "+c4", "-c4", "+c5", "-c5"]);
}

#[test]
fn many_calls_in_one_step_stay_within_the_default_pool() {
    let step: Vec<_> = (0..200)
        .map(|index| ("beside", json!({"say": index.to_string(), "after": (index < 9).then_some("c9")})))
        .collect();
    let run = run_calls(&[], &step);
    assert_eq!(run.results(), (0..200).map(|index| index.to_string()).collect::<Vec<_>>());
    assert!(run.most_at_once() <= 10);
}

#[test]
fn an_interrupt_answers_every_call_and_keeps_finished_work() {
    let waits = ("beside", json!({"after": "never"}));
    let model =
        Model::script([calls(&[waits.clone(), ("beside", json!({"say": "done"})), waits, ("alone", json!({}))])]);
    let tenon = Tenon::with_model(&model);
    // With room for two, the third call starts only once the second has ended.
    tenon.patch(&json!([probe(&[], &[]), {"id": "tools", "config": {"maxParallelToolCalls": 2}}]).to_string());
    let running = tenon.spawn(&["run", "--json", "Go"]);
    running
        .wait_until("three bodies", |running| (running.stdout().matches("probe/started").count() == 3).then_some(()));
    running.interrupt();
    let events = running.wait().exits(130).events();
    events.assert_well_formed();
    assert_eq!(codes(&events), ["ABORTED", "ok", "ABORTED", "ABORTED_BEFORE_DISPATCH"]);
}

#[test]
fn notes_follow_all_results_and_only_a_success_concludes_the_turn() {
    let first = calls(&[
        ("alone", json!({"fail": "no", "note": "mind this", "conclude": true})),
        ("alone", json!({"say": "2"})),
    ]);
    let run = run(&[probe(&[], &[])], &[], [first, Reply::call("alone", json!({"conclude": true}))]);
    assert_eq!(run.model.requests().len(), 2);
    let request = run.model.request(1);
    let [.., result, note] = &request.messages[..] else { panic!("too few messages") };
    assert_eq!((&*result.text, note.role, &*note.text), ("2", Role::User, "mind this"));
}

#[test]
fn a_huge_result_keeps_its_two_ends() {
    let patch = [probe(&[], &[]), json!({"id": "tools", "config": {"maxResultBytes": 1024}})];
    let run = run(&patch, &[], [calls(&[("alone", json!({"say": "語", "repeat": 5000}))])]);
    let end = "語".repeat(170);
    assert_eq!(run.results(), [format!("{end}\n[13980 bytes left out]\n{end}")]);
}

#[test]
fn long_names_get_stable_short_ones_that_reach_the_right_tool() {
    let names = [LONG_NAME.to_owned(), LONG_NAME.replace('1', "2")];
    let model = Model::with(|request| match request.index {
        0 => calls(
            &request
                .tools()
                .into_iter()
                .filter(|name| name.starts_with("mcp__"))
                .map(|name| (name, json!({})))
                .collect::<Vec<_>>(),
        ),
        _ => Reply::text("Done"),
    });
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([probe(&names.each_ref().map(|name| tool(name, json!({}))), &[])]).to_string());
    let events = tenon.run(&["run", "--json", "Go"]).success().events();
    let pairs: Vec<_> = events
        .all("tool/call")
        .into_iter()
        .zip(events.all("probe/started"))
        .map(|(call, body)| json!([call["name"], body["tool"]]))
        .collect();
    assert_eq!(pairs.len(), 2);
    assert!(
        pairs.contains(&json!(["mcp__a_server_with_a_very_long_name__and_a_tool_who_796be0fe0a77", names[0]])),
        "{pairs:?}"
    );
    assert!(
        pairs.contains(&json!(["mcp__a_server_with_a_very_long_name__and_a_tool_who_7a6be0fe0c2a", names[1]])),
        "{pairs:?}"
    );
}

#[test]
fn a_claim_to_be_read_only_needs_a_grant_that_bears_it_out() {
    for (may, expected) in [(&[][..], [false, false]), (&["vouch-read-only"], [true, false])] {
        let patch = [probe(&[tool("reader", json!({"readOnly": true}))], may)];
        let run = run(&patch, &[], [calls(&[("reader", json!({})), ("alone", json!({}))])]);
        let counted: Vec<_> = run.events.all("probe/started").iter().map(|body| body["readOnly"] == true).collect();
        assert_eq!(counted, expected);
    }
}

#[test]
fn in_code_mode_only_programs_reach_tools_and_they_pass_the_whole_pipeline() {
    let entries = [tool("program", json!({"runsCode": true})), tool("count", json!({"output": {"type": "integer"}}))];
    let nested = |name, arguments| ("program", json!({"nested": [name, arguments]}));
    let step = [
        nested("count", json!({"value": 3})),
        nested("count", json!({"value": "three"})),
        nested("count", json!({"guard": "not today"})),
        nested("program", json!({})),
        ("count", json!({})),
    ];
    let run = run(&[probe(&entries, &[])], &["--tools", "code"], [calls(&step)]);
    let request = run.model.request(0);
    assert!(request.tools().contains(&"program") && !request.tools().contains(&"count"));
    for (result, expected) in
        run.results().iter().zip(["3", "not valid", "not today", "no tool", "use one of: program"])
    {
        assert!(result.contains(expected), "{expected} is not in {result}");
    }
    assert!(!run_calls(&entries, &[("alone", json!({}))]).model.request(0).tools().contains(&"program"));
}

#[test]
fn sections_join_in_order_with_variables_filled_in() {
    let section = |name, order, text| json!(["prompt/section", name, {"order": order, "text": text}]);
    let entries = [
        section("b", -90, "On {{provider}}, {{unknown}} and {{ stay."),
        section("a", -80, "Last."),
        section("c", -85, " "),
    ];
    let patch =
        [probe(&entries, &[]), json!({"id": "system-prompt", "config": {"identity": "First.", "persona": "Be kind."}})];
    let run = run(&patch, &[], [calls(&[("alone", json!({}))])]);
    let system = run.model.request(0).system();
    assert!(system.starts_with("First.\n\nOn deepseek, {{unknown}} and {{ stay.\n\nLast.\n\nBe kind."), "{system}");
    assert!(system.ends_with("/workspace"), "{system}");
    assert_eq!(run.model.request(1).system(), system);
}

#[test]
fn replacing_the_whole_prompt_needs_a_grant() {
    let entries = [json!(["prompt/section", "all", {"text": "Only this.", "complete": true}])];
    let system = |may| run(&[probe(&entries, may)], &[], []).model.request(0).system();
    assert_eq!(system(&["replace-prompt"]), "Only this.");
    let refused = system(&[]);
    assert!(refused.starts_with("You are tenon") && !refused.contains("Only this."), "{refused}");
}

#[test]
fn facts_are_sent_when_they_change_and_not_again_after_a_resume() {
    let set = |fact| Reply::call("alone", json!({"fact": fact}));
    let replies = [
        set("It rains."),
        set("It rains."),
        set("Dry</runtime-context>"),
        set(""),
        Reply::text("Done"),
        Reply::text("Again"),
    ];
    let model = Model::script(replies);
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([probe(&[json!(["prompt/fact", "weather", {}])], &[])]).to_string());
    for task in ["Go", "Go on"] {
        tenon.run(&["run", "--session", "s", task]).success();
    }
    let sent = |index| -> Vec<String> {
        let request = model.request(index);
        request
            .texts(Role::User)
            .into_iter()
            .filter(|text| text.starts_with("<runtime-context>"))
            .map(String::from)
            .collect()
    };
    let at_start = sent(0).len();
    assert_eq!([1, 2, 3, 4, 5].map(|index| sent(index).len() - at_start), [1, 1, 2, 3, 3]);
    let [rain, dry, cleared] = &sent(5)[at_start..] else { panic!("three changes were counted") };
    assert!(rain.contains("It rains.") && dry.contains("Dry") && !dry.contains("rains") && !cleared.contains("Dry"));
    assert_eq!(dry.matches("</runtime-context>").count(), 1);
}

#[test]
fn a_call_is_stored_before_its_body_runs() {
    let model = Model::script([calls(&[("alone", json!({"after": "never"}))]), Reply::text("Done")]);
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([probe(&[], &[])]).to_string());
    let running = tenon.spawn(&["run", "--json", "--session", "s", "Go"]);
    running.wait_for("probe/started");
    running.signal(Signal::KILL);
    running.wait();
    tenon.run(&["run", "--session", "s", "Go on"]).success();
    assert_eq!(codes(tenon.stored("s").assert_well_formed()), ["TOOL_OUTCOME_UNKNOWN"]);
}
