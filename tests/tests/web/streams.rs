//! Event streams and prompts, through swaps, stalls, stops and crashes.

use std::time::Duration;

use tenon_tests::web::{Server, Stream};
use tenon_tests::{Gate, Model, Reply, Signal, Value, json, wait_until};

use crate::{escalating, has_prompt, is_text, serve, unfinished};

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number} ")).collect()
}

#[track_caller]
fn assert_gapless(events: &[Value]) {
    let seqs = Vec::from_iter(events.iter().map(|event| event["seq"].as_u64().unwrap()));
    assert_eq!(seqs, Vec::from_iter(0..seqs.len() as u64));
}

fn finish(mut stream: Stream) -> Stream {
    stream.next("turn/end");
    stream
}

#[test]
fn a_stream_resumes_where_it_broke() {
    let gate = Gate::new();
    let model = Model::script([Reply::deltas(numbered(50)).stall_after(20, &gate)]);
    let (_tenon, server) = serve(&model, "");
    server.say("one", "Count");
    let mut first = server.follow("one", "");
    first.until("assistant/chunk", is_text);
    gate.open();

    let by_header = server.send("GET /api/sessions/one/events", &[("last-event-id", &first.last_id)], &[]).stream();
    let by_query = server.follow("one", &format!("from={}", first.events.len()));
    for rest in [by_header, by_query].map(finish) {
        assert_gapless(&[&first.events[..], &rest.events].concat());
        assert_eq!(first.text() + &rest.text(), numbered(50).concat());
    }
    server.ask("GET /api/sessions/one/events?from=9999").fails(409, "SEQ_AHEAD");
    server.ask("GET /api/sessions/none/events").fails(404, "SESSION_NOT_FOUND");
}

#[test]
fn swapping_the_server_plugins_loses_no_event_and_no_connection() {
    let gate = Gate::new();
    let reply = Reply::deltas(numbered(3000)).pace(Duration::from_millis(1)).stall_after(2990, &gate);
    let model = Model::script([reply]);
    let (tenon, server) = serve(&model, "");
    server.say("one", "Count");
    let mut stream = server.follow("one", "");
    stream.until("assistant/chunk", is_text);

    for row in ["web-api", "web", "web-assets"] {
        server.upload(&format!("PUT /api/plugins/{row}"), &tenon.variant(row)).json(200);
        server.ask(&format!("POST /api/plugins/{row}/rollback")).json(200);
    }
    gate.open();

    let stream = finish(stream);
    assert_gapless(&stream.events);
    assert_eq!(stream.text(), numbered(3000).concat());
    assert_eq!(stream.events.iter().filter(|event| event["type"] == "plugin/swapped").count(), 6);
    assert_eq!(server.process.stdout().lines().count(), 1);
    server.tell("PATCH /api/plugins/web-api", json!({"disabled": true})).fails(400, "BAD_PLUGIN");
}

#[test]
fn an_approval_outlasts_its_client_and_a_swap_and_is_answered_once() {
    let model = Model::script([escalating(), Reply::text("Done"), escalating()]);
    let (tenon, server) = serve(&model, "");
    server.say("one", "Write outside");
    let prompt = server.follow("one", "").until("state", has_prompt)["prompts"][0].take();
    assert_eq!((&prompt["format"], &prompt["preview"]), (&json!("command"), &json!("echo allowed > ../outside")));
    server.ask("GET /api/events").stream().until("overview", |overview| overview["waiting"] == json!(["one"]));

    server.upload("PUT /api/plugins/web-api", &tenon.variant("web-api")).json(200);
    assert_eq!(server.get("/api/sessions/one")["state"]["prompts"], json!([prompt]));
    let line = format!("POST /api/sessions/one/prompts/{}", prompt["id"].as_str().unwrap());
    server.tell(&line, json!({"outcome": "yes"})).fails(400, "INVALID_ANSWER");
    assert!(!tenon.root().join("outside").exists());
    server.tell(&line, json!({"outcome": "allowed-once"})).json(200);
    server.tell(&line, json!({"outcome": "rejected"})).fails(404, "NO_PROMPT");
    let mut stream = finish(server.follow("one", ""));
    assert_eq!(tenon.read("../outside"), "allowed\n");

    server.say("one", "Again");
    stream.until("state", has_prompt);
    server.ask("POST /api/sessions/one/cancel").json(200);
    assert_eq!(stream.next("approval/decided")["data"]["outcome"], "cancelled");
    assert!(!has_prompt(&stream.until("state", |state| state["running"] == false)));
}

#[test]
fn questions_take_only_answers_that_fit() {
    let options = json!([{"label": "Red"}, {"label": "Blue"}]);
    let questions =
        json!([{"id": "colour", "question": "Which?", "options": options}, {"id": "why", "question": "Why?"}]);
    let model = Model::script([Reply::call("ask_user_question", json!({"questions": questions})), Reply::text("Good")]);
    let (_tenon, server) = serve(&model, "");
    server.say("one", "Ask me");
    let state = server.follow("one", "").until("state", has_prompt);
    let line = format!("POST /api/sessions/one/prompts/{}", state["prompts"][0]["id"].as_str().unwrap());
    let answer = |id: &str, selected: Value| server.tell(&line, json!({"answers": [{"id": id, "selected": selected}]}));

    answer("size", json!([])).fails(400, "INVALID_ANSWER");
    answer("colour", json!(["Green"])).fails(400, "INVALID_ANSWER");
    answer("colour", json!(["Red", "Blue"])).fails(400, "INVALID_ANSWER");
    answer("colour", json!(["Blue"])).json(200);
    let result = model.request(1).last_result().to_owned();
    assert!(result.contains("Blue") && !result.contains("Red"), "{result}");
}

#[test]
fn a_stalled_client_holds_up_no_session_and_is_dropped() {
    // Far more than the buffers between the log and a client hold.
    let deltas = vec!["x".repeat(10_000); 1400];
    let model = Model::script([Reply::deltas(deltas.clone())]);
    let (_tenon, server) = serve(&model, "- {id: web, config: {stallMs: 1500, maxConnections: 2}}");
    server.tell("POST /api/sessions", json!({"id": "one"})).json(201);
    let stalled = server.ask("GET /api/sessions/one/events");
    let ask = |line: &str, body: Value| {
        wait_until("a free place", || Some(server.tell(line, body.clone())).filter(|it| it.status != 503))
    };
    ask("POST /api/sessions/one/messages", json!({"text": "Say a lot"})).json(202);

    let mut watching = ask("GET /api/sessions/one/events?types=turn/end", json!({})).stream();
    assert_eq!(watching.next("turn/end")["data"]["reason"]["kind"], "completed");
    // Both places are taken until the server gives up on the stalled one.
    ask("GET /healthz", json!({})).json(200);
    assert!(stalled.bytes().len() < deltas.concat().len());
}

#[test]
fn streams_that_share_a_task_pass_one_that_has_fallen_behind_and_all_outlast_a_swap() {
    let (gate, deltas) = (Gate::new(), Vec::from_iter((0..1400).map(|number| format!("{number:10000}"))));
    let model = Model::script([Reply::deltas(deltas.clone()).usage(10, 0, 10), Reply::text("Short").hold(&gate)]);
    let (tenon, server) = serve(&model, "- {id: web, config: {stallMs: 600000}}");
    server.tell("POST /api/sessions", json!({"id": "one"})).json(201);
    let behind = server.follow("one", "");
    let mut others = Vec::from_iter((0..40).map(|_| server.follow("one", "types=turn/*")));
    server.say("one", "Say a lot");
    others.iter_mut().for_each(|stream| drop(stream.next("turn/end")));

    server.say("one", "Again");
    server.upload("PUT /api/plugins/web-api", &tenon.variant("web-api")).json(200);
    gate.open();
    for stream in others.into_iter().map(finish) {
        let types = Vec::from_iter(stream.events.iter().filter_map(|event| event["type"].as_str()));
        assert_eq!(types, ["turn/start", "turn/end", "turn/start", "turn/end"]);
    }
    let behind = finish(finish(behind));
    assert_gapless(&behind.events);
    assert!(behind.text() == deltas.concat() + "Short");
}

#[test]
fn a_graceful_stop_ends_the_turn_and_tells_the_client() {
    let model = Model::script([unfinished()]);
    let (tenon, server) = serve(&model, "");
    server.say("one", "Go on");
    let mut stream = server.follow("one", "");
    stream.until("assistant/chunk", is_text);

    server.process.signal(Signal::TERM);
    assert_eq!(stream.next("turn/end")["data"]["reason"]["kind"], "aborted");
    stream.next("stop");
    assert_eq!(stream.frame(), None);
    assert_eq!(server.process.wait().success().stderr, "");
    tenon.stored("one").assert_well_formed();
}

#[test]
fn after_a_crash_a_client_is_told_to_read_again_and_finds_the_turn_closed() {
    let model = Model::script([unfinished()]);
    let (tenon, server) = serve(&model, "");
    server.say("one", "Go on");
    let mut stream = server.follow("one", "");
    stream.until("assistant/chunk", is_text);
    drop(server);

    let server = Server::start(&tenon, &[]);
    let resumed = server.send("GET /api/sessions/one/events", &[("last-event-id", &stream.last_id)], &[]);
    resumed.fails(409, "SERVER_RESTARTED");
    assert_eq!(server.get("/api/sessions/one")["state"]["running"], false);
    assert_eq!(server.follow("one", "").next("turn/end")["data"]["reason"]["kind"], "interrupted");
}

#[test]
fn an_idle_session_is_closed_and_its_stream_goes_on_when_it_is_used_again() {
    let gate = Gate::new();
    let model = Model::with(move |request| match request.mentions("Take your time") {
        true => Reply::text("Slow").hold(&gate),
        false => Reply::text("Quick"),
    });
    let (tenon, server) = serve(&model, "- {id: web-api, config: {idleMs: 200}}");
    let live = |count| server.ask("GET /metrics").text(200).contains(&format!("tenon_sessions_live {count}\n"));
    for (id, text) in [("busy", "Take your time"), ("idle", "First")] {
        wait_until("a session to be used before it is closed", || {
            server.tell("POST /api/sessions", json!({"id": id}));
            (server.tell(&format!("POST /api/sessions/{id}/messages"), json!({"text": text})).status == 202)
                .then_some(())
        });
    }
    let mut stream = finish(server.follow("idle", ""));
    wait_until("one of the two to close", || live(1).then_some(()));
    assert_eq!(server.get("/api/sessions/busy")["state"]["running"], true);

    server.say("idle", "Second");
    stream.until("turn/end", |end| end["data"]["turn"] == 2);
    assert_gapless(&stream.events);
    wait_until("it to close again", || live(1).then_some(()));
    // Watching it does not keep it from another process.
    tenon.run(&["run", "--session", "idle", "Third"]).success();

    server.ask("DELETE /api/sessions/idle").json(200);
    assert_eq!(stream.next("failure")["code"], "SESSION_NOT_FOUND");
}
