//! What keeps a long session going: compaction, spills, budgets, accounting, titles, reminders and telemetry.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenon_tests::model::Options;
use tenon_tests::{Events, Gate, Model, Reply, Request, Role, Tenon, Value, json, refusing_url};

const NOTES: &str = "Notes so far";

/// With `facts` about the model, such as its window.
fn tenon_for(model: &Model, facts: &str) -> Tenon {
    let tenon = Tenon::new();
    let route = format!("{{api: openai-completions, baseURL: '{}', models: [{{id: m, {facts}}}]}}", model.url());
    tenon.settings(&format!("model: local/m\nproviders:\n  local: {route}\n"));
    tenon.write("a.txt", "some words to fill the window with\n".repeat(2000));
    tenon
}

fn is_summary(request: &Request) -> bool {
    request.messages.last().is_some_and(|last| last.text.starts_with("The messages above are about to be removed"))
}

/// A different call each time, whose result is about 40 bytes a line.
fn read(number: usize, lines: usize) -> Reply {
    Reply::call("read", json!({"file_path": "a.txt", "offset": 1 + number % 500, "limit": lines}))
}

fn overflow() -> Reply {
    Reply::error(400, "This model's maximum context length is exceeded")
}

/// Reads for this many steps, and refuses a request of more than `window` tokens.
fn reader(steps: usize, lines: usize, window: usize, summary: Reply) -> impl Fn(&Request) -> Reply + Send + Sync {
    let done = AtomicUsize::new(0);
    move |request| match () {
        () if request.body.len() / 4 > window => overflow(),
        () if is_summary(request) => summary.clone(),
        () => match done.fetch_add(1, Relaxed) {
            number if number < steps => read(number, lines),
            _ => Reply::text("finished"),
        },
    }
}

fn run(tenon: &Tenon, options: &[&str]) -> tenon_tests::Output {
    tenon.run(&[&["run", "--session", "s"], options].concat())
}

fn replacements(events: &Events) -> usize {
    events.iter().filter(|event| event["surfaceOp"].is_object()).count()
}

#[test]
fn two_thousand_steps_fit_a_small_window_and_the_transcript_stays_whole() {
    let options = Options { forgetful: true, ..Options::default() };
    let model = Model::start(options, reader(2000, 15, 32_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 32000");
    let output = run(&tenon, &["--max-steps", "2001", "go"]).success();
    assert_eq!((&*output.stdout, &*output.stderr), ("finished\n", ""));

    let events = tenon.stored("s");
    let summaries = events.assert_well_formed().all("compaction/summary").len();
    assert!((10..40).contains(&summaries), "{summaries} summaries");
    assert_eq!(events.all("request/sent").len(), 2001 + summaries, "no request overflowed");
    assert_eq!(events.all("tool/result").len(), 2000);
    assert_eq!(tenon.run(&["session", "show", "s"]).success().stdout.matches("read a.txt").count(), 2000);
    tenon.run(&["session", "verify", "s"]).success();
    assert_eq!(model.refusals(), [""; 0]);
}

#[test]
fn requests_only_grow_between_compactions_and_a_summary_reuses_their_start() {
    let model = Model::with(reader(40, 100, 32_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 32000");
    run(&tenon, &["go"]).success();
    run(&tenon, &["and again"]).success();
    let requests = model.requests();
    // How many depends on the room that the shipped tools take.
    assert!((1..=3).contains(&requests.iter().filter(|request| is_summary(request)).count()));
    for [before, after] in requests.array_windows() {
        let [old, new] = [before, after].map(|request| request.json["messages"].as_array().unwrap());
        assert_eq!(before.json["tools"].to_string(), after.json["tools"].to_string());
        if is_summary(after) {
            assert!(old.starts_with(&new[..new.len() - 1]) && after.json["max_tokens"] == 8000);
        } else if is_summary(before) {
            assert!(new[1]["content"].as_str().unwrap().contains(NOTES) && after.body.len() < before.body.len() / 2);
            assert!(after.mentions("<runtime-context>"), "what was summarized away is said again");
        } else {
            let text = |messages: &[Value]| json!(messages).to_string();
            assert_eq!(text(old), text(&new[..old.len()]));
        }
    }
}

#[test]
fn pruning_spares_the_result_that_the_model_has_not_seen() {
    let model = Model::with(reader(4, 1000, 32_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 32000");
    run(&tenon, &["go"]).success();
    assert!(model.requests()[1..].iter().all(|request| request.last_result().len() > 35_000 && !is_summary(request)));
    let last = model.last_request();
    assert!(last.results()[0].len() < 5300 && last.results()[0].contains("characters were removed"));
    let events = tenon.stored("s");
    assert_eq!(events.assert_well_formed().all("compaction/prune").len(), replacements(&events));
}

#[test]
fn a_failed_or_useless_summary_replaces_nothing_and_is_given_up() {
    let useless = [
        (Reply::error(400, "not now"), "not now"),
        (Reply::text(NOTES).finish("length"), "cut off"),
        (Reply::text("Let me look").and_call("glob", json!({"pattern": "*"})), "did not write one"),
        (Reply::reasoning("hm"), "did not write one"),
        (Reply::deltas(["long ".repeat(20_000)]), "no shorter"),
    ];
    for (summary, cause) in useless {
        let model = Model::with(reader(25, 100, usize::MAX, summary));
        let tenon = tenon_for(&model, "contextWindow: 16000");
        let output = run(&tenon, &["go"]).success().says("compaction is paused").says(cause);
        assert_eq!(output.stderr.lines().count(), 1);
        assert_eq!(model.requests().iter().filter(|request| is_summary(request)).count(), 3);
        assert_eq!((replacements(&tenon.stored("s")), model.last_request().results().len()), (0, 25));
    }
}

#[test]
fn compaction_stops_when_the_prompt_alone_is_over_the_threshold() {
    let model = Model::with(reader(20, 20, usize::MAX, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 8000");
    tenon.patch(&json!([{"id": "system-prompt", "config": {"persona": "Be kind. ".repeat(3000)}}]).to_string());
    run(&tenon, &["go"]).success().says("compaction is paused").says("system prompt");
    let summaries = model.requests().iter().filter(|request| is_summary(request)).count();
    assert!((1..=6).contains(&summaries), "{summaries} summaries");
    assert_eq!(tenon.stored("s").all("compaction/paused").len(), 1);
}

#[test]
fn an_overflow_is_recovered_from_when_the_window_is_smaller_than_was_said() {
    let model = Model::with(reader(30, 100, 12_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 1000000");
    assert_eq!(run(&tenon, &["go"]).success().stdout, "finished\n");
    assert!(tenon.stored("s").assert_well_formed().all("compaction/summary").len() >= 2);
}

#[test]
fn an_overflow_that_nothing_mends_fails_the_turn_and_not_the_session() {
    let model = Model::with(reader(0, 0, 12_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 12000");
    run(&tenon, &[&"far too much ".repeat(8000)]).exits(1).says("CONTEXT_WINDOW_EXCEEDED");
    assert!(model.requests().len() <= 6, "{} requests", model.requests().len());
    assert_eq!(run(&tenon, &["something shorter"]).success().stdout, "finished\n");
}

#[test]
fn a_summary_after_a_kill_has_the_interrupted_result_and_runs_nothing_again() {
    tenon_tests::needs!(Sandbox);
    let command = json!({"command": "echo once >> ran; sleep 30", "description": "wait"});
    let model = Model::script([
        read(0, 100),
        Reply::call("bash", command),
        Reply::text("ok"),
        Reply::text(NOTES),
        Reply::text("ok"),
    ]);
    let tenon = tenon_for(&model, "contextWindow: 32000");
    let running = tenon.spawn(&["run", "--session", "s", "go"]);
    running.wait_until("the command", |_| {
        std::fs::read(tenon.workspace().join("ran")).ok().filter(|text| !text.is_empty())
    });
    drop(running);

    run(&tenon, &["what happened?"]).success();
    assert!(run(&tenon, &["/compact", "the file names"]).success().stdout.starts_with("Summarized "));
    let summary = model.request(3);
    assert!(is_summary(&summary) && summary.mentions("the file names") && summary.results()[1].contains("interrupted"));
    run(&tenon, &["go on"]).success();
    assert!(
        model.request(4).mentions(NOTES)
            && model.request(4).results().is_empty()
            && !model.request(4).mentions("/compact")
    );
    assert_eq!((tenon.read("ran"), model.refusals()), ("once\n".into(), vec![]));
    assert_eq!(tenon.stored("s").assert_well_formed().last_of("compaction/end")["turn"], Value::Null);
}

#[test]
fn ctrl_c_during_a_summary_leaves_the_history_as_it_was() {
    let gate = Gate::new();
    let model = Model::with(reader(25, 100, usize::MAX, Reply::text(NOTES).hold(&gate)));
    let tenon = tenon_for(&model, "contextWindow: 16000");
    let running = tenon.spawn(&["run", "--session", "s", "go"]);
    gate.wait_for(1);
    running.interrupt();
    running.wait().exits(130);
    let events = tenon.stored("s");
    assert!(events.assert_well_formed().last_of("compaction/end")["error"].is_string() && replacements(&events) == 0);
}

#[test]
fn a_large_result_is_spilled_and_can_be_read_back_whole() {
    tenon_tests::needs!(Sandbox);
    let model = Model::with(|request| {
        let results = request.results();
        let after = |text: &str, mark: &str| Some(text.split_once(mark)?.1.split([' ', ']']).next()?.to_owned());
        let Some(id) = results.first().map(|first| after(first, "with id ").unwrap()) else {
            return Reply::call("bash", json!({"command": "cat big.txt", "description": "show"}));
        };
        match if results.len() == 1 { Some("0".into()) } else { after(request.last_result(), "continue at offset ") } {
            Some(offset) => Reply::call("read_spill", json!({"id": id, "offset": offset.parse::<u64>().unwrap()})),
            None => Reply::text("read"),
        }
    });
    let tenon = tenon_for(&model, "contextWindow: 100000");
    let big: String = (0..700).map(|number| format!("{number} 語🙂\n")).collect();
    tenon.patch("- {id: spill, config: {maxInlineBytes: 2000}}").write("big.txt", &big);
    run(&tenon, &["go"]).success();
    let last = model.last_request();
    let results = last.results();
    assert!(
        results.iter().all(|result| result.len() <= 2000)
            && results[0].starts_with("0 語")
            && results[0].contains("699 語")
    );
    let pages = results[1..].iter().map(|page| {
        page.rsplit_once("\n[").filter(|(_, end)| end.contains("more bytes")).map_or(*page, |(text, _)| text)
    });
    assert!(pages.collect::<String>().contains(big.trim_end()));

    let stored_anywhere = || {
        let mut grep = std::process::Command::new("grep");
        grep.args(["-rqF", "350 語"]).arg(tenon.home()).arg(tenon.root().join("tmp")).status().unwrap().success()
    };
    assert!(stored_anywhere());
    tenon.run(&["session", "delete", "s"]).success();
    assert!(!stored_anywhere());
}

#[test]
fn each_budget_stops_a_turn_and_the_session_can_go_on() {
    let model = Model::with(|request| match request.texts(Role::User).last().copied() {
        Some("stop") => Reply::text("stopped"),
        Some("hang") => Reply::text("never").hold(&Gate::new()),
        _ => read(request.index, 1).usage(900, 600, 100),
    });
    let tenon = tenon_for(&model, "contextWindow: 100000");
    run(&tenon, &["--max-steps", "3", "go"]).exits(1).says("budget of 3 steps").says("--max-steps");
    assert_eq!(model.requests().len(), 3);
    run(&tenon, &["--max-tokens", "4500", "go"]).exits(1).says("5000 tokens of its budget of 4500");
    assert_eq!(model.requests().len(), 8);
    run(&tenon, &["--timeout", "300ms", "hang"]).exits(1).says("--timeout");
    assert_eq!(run(&tenon, &["--max-steps", "1", "--timeout", "1h", "stop"]).success().stdout, "stopped\n");
    tenon.stored("s").assert_well_formed();
}

#[test]
fn a_turn_has_a_thousand_steps_by_default() {
    let model =
        Model::start(Options { forgetful: true, lenient: true, port: 0 }, reader(5000, 1, 16_000, Reply::text(NOTES)));
    let tenon = tenon_for(&model, "contextWindow: 8000");
    run(&tenon, &["go"]).exits(1).says("budget of 1000 steps");
    assert_eq!(tenon.stored("s").all("step/start").len(), 1000);
}

#[test]
fn usage_adds_up_tokens_cache_hits_and_cost() {
    let replies = [(10_000, 0, 1000), (20_000, 10_000, 500), (30_000, 20_000, 500)];
    let content = [read(0, 1), Reply::text("one"), Reply::text("two")];
    let model = Model::script(
        content.into_iter().zip(replies).map(|(reply, (all, cached, out))| reply.usage(all, cached, out)),
    );
    let tenon = tenon_for(&model, "contextWindow: 100000, price: {input: 2, output: 10, cacheRead: 0.2}");
    run(&tenon, &["first"]).success();
    run(&tenon, &["second"]).success();
    let expected = "Last turn: 30.0k tokens in (66% cached), 500 out, $0.0290\n\
        Session: 60.0k tokens in (50% cached), 2.0k out, $0.0860\n\
        Context: 30.5k of 100.0k tokens (30%)\n";
    assert_eq!(run(&tenon, &["/usage"]).success().stdout, expected);
}

#[test]
fn a_title_comes_from_the_prompt_then_the_model_then_the_user() {
    let gate = Gate::new();
    let held = Reply::text("ok").hold(&gate);
    let model = Model::with(move |request| {
        if request.tools().is_empty() { Reply::text("\"Mending\x07 the parser\"\nSure!") } else { held.clone() }
    });
    let tenon = tenon_for(&model, "contextWindow: 100000");
    tenon.patch("- {id: title, config: {generate: true}}");
    let running = tenon.spawn(&["run", "--json", "--session", "s", "Fix \x1b[31mthe\nparser in src/parse.rs please"]);
    running.wait_for(r#""kind":"provider""#);
    gate.open();
    running.wait().success();
    run(&tenon, &[&format!("/title {}", "語".repeat(40))]).success();
    run(&tenon, &["another prompt"]).success();
    let events = tenon.stored("s");
    let titles = Vec::from_iter(events.all("session/title").iter().map(|data| data["title"].as_str().unwrap()));
    assert_eq!(titles, ["Fix the parser in src/parse.rs", "Mending the parser", &"語".repeat(26)]);
}

#[test]
fn equal_calls_in_a_row_bring_reminders() {
    let same = |number: usize| {
        let arguments = [r#"{"file_path":"a.txt","limit":1}"#, r#"{ "limit": 1, "file_path": "a.txt" }"#][number % 2];
        Reply::text("again").and_raw_call(&format!("c{number}"), "read", arguments)
    };
    let aside = Reply::call("glob", json!({"pattern": "*"}));
    let script =
        [same(0), same(1), Reply::text("ok"), same(2), same(3), aside, same(4), same(5), same(6), Reply::text("ok")];
    let model = Model::script(script);
    let tenon = tenon_for(&model, "contextWindow: 100000");
    tenon.patch("- {id: repeat-reminder, config: {exclude: ['g*o*']}}");
    run(&tenon, &["go"]).success();
    run(&tenon, &["go"]).success();
    let reminded =
        model.requests().into_iter().filter(|request| request.messages.last().unwrap().text.contains("times in a row"));
    assert_eq!(Vec::from_iter(reminded.map(|request| request.index)), [7, 9]);
    assert!(
        model.last_request().mentions(r#"read 5 times in a row with these arguments: {"file_path":"a.txt","limit":1}"#)
    );
}

#[test]
fn telemetry_is_opt_in_and_has_no_content_unless_asked() {
    let model = Model::with(|request| match request.results().len() {
        0 => Reply::call("read", json!({"file_path": "private-name"})).usage(100, 60, 7),
        _ => Reply::text("private answer"),
    });
    let collector = Model::with(|_| Reply::status(200, "{}"));
    let tenon = tenon_for(&model, "contextWindow: 100000").env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin());
    let exported = |patch: &str| {
        let before = collector.requests().len();
        tenon.patch(patch).run(&["run", "private prompt"]).success();
        let batches = collector.requests().split_off(before);
        assert!(batches.iter().all(|request| request.path == "/v1/traces"));
        let spans = batches.iter().map(|request| request.json["resourceSpans"][0]["scopeSpans"][0]["spans"].clone());
        Vec::from_iter(spans.flat_map(|spans| spans.as_array().unwrap().clone()))
    };
    assert!(exported("").is_empty());

    let spans = exported("- {id: telemetry, disabled: false}");
    let names = Vec::from_iter(spans.iter().map(|span| span["name"].as_str().unwrap()));
    assert_eq!(names, ["chat m", "execute_tool read", "chat m", "invoke_agent tenon"]);
    assert!(
        spans[..3]
            .iter()
            .all(|span| span["parentSpanId"] == spans[3]["spanId"] && span["traceId"] == spans[3]["traceId"])
    );
    let tokens = json!({"key": "gen_ai.usage.input_tokens", "value": {"intValue": "100"}});
    assert!(spans[0]["attributes"].as_array().unwrap().contains(&tokens) && spans[1]["status"]["code"] == 2);
    assert!(!json!(spans).to_string().contains("private"));

    let patch =
        json!([{"id": "telemetry", "disabled": false, "config": {"endpoint": collector.origin(), "content": true}}]);
    let text = json!(exported(&patch.to_string())).to_string();
    assert!(["private prompt", "private-name", "private answer"].iter().all(|content| text.contains(content)));

    let tenon = tenon.env("OTEL_EXPORTER_OTLP_ENDPOINT", refusing_url());
    let output = tenon
        .patch("- {id: telemetry, disabled: false}")
        .run(&["run", "go"])
        .success()
        .says("traces are being dropped");
    assert_eq!(output.stderr.lines().count(), 1);
}
