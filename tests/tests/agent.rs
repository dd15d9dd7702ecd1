//! The inbox and the loop: what is logged and sent for each kind of input, failure and cancellation.

use tenon_tests::{Events, Gate, Model, Reply, Role, Running, Tenon, Value, driver, json};

/// An agent that takes orders through the `test-driver` front end.
struct Driver(Running);

impl Driver {
    fn start(tenon: &Tenon, config: Value) -> Self {
        tenon.patch(&json!([driver(config)]).to_string());
        Self(tenon.spawn(&["run", "--session", "driven", "unused"]))
    }

    #[track_caller]
    fn order(&mut self, name: &str, argument: impl Into<Value>) -> Value {
        self.0.order(name, argument)
    }

    #[track_caller]
    fn finish(self) -> Events {
        let events = self.0.wait().success().events();
        events.assert_well_formed();
        events
    }
}

fn endings(events: &Events) -> Vec<&str> {
    events.all("turn/end").iter().map(|end| end["reason"]["kind"].as_str().unwrap()).collect()
}

/// `turn.step kind: text` for each message that entered, apart from the runtime context.
fn entered(events: &Events) -> Vec<String> {
    let mut step = String::new();
    let mut entered = Vec::new();
    for (kind, data) in events.iter().map(|event| (&event["type"], &event["data"])) {
        if kind == "step/start" {
            step = format!("{}.{}", data["turn"], data["step"]);
        } else if kind == "user/message" && data["source"]["plugin"] != "system-prompt" {
            let (source, text) = (data["source"]["kind"].as_str(), data["content"][0]["text"].as_str());
            entered.push(format!("{step} {}: {}", source.unwrap(), text.unwrap()));
        }
    }
    entered
}

fn look() -> Reply {
    Reply::call("glob", json!({"pattern": "*.txt"}))
}

#[test]
fn a_turn_logs_its_events_in_order() {
    let model = Model::script([look(), Reply::reasoning("hm").and_text("all done")]);
    let events = Tenon::with_model(&model).run(&["run", "--json", "look"]).success().events();
    let mut types = events.assert_well_formed().types();
    types.retain(|kind| *kind != "session/title");
    types.dedup();
    let expected = "agent/inbox/spliced turn/start agent/inbox/spliced step/start user/message request/header \
        request/context request/sent assistant/message tool/call tool/result step/end \
        step/start request/sent assistant/message step/end turn/end";
    assert_eq!(types.join(" "), expected);
    let content = json!([{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "all done"}]);
    assert_eq!(events.last_of("assistant/message")["message"]["content"], content);
}

#[test]
fn followups_get_a_turn_each_while_steers_and_injections_join_the_next_step() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("1").hold(&gate), Reply::text("2"), Reply::text("3"), Reply::text("4")]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("followup", "first");
    gate.wait_for(1);
    for (order, text) in [("followup", "second"), ("steer", "left"), ("followup", "third"), ("inject", "note")] {
        agent.order(order, text);
    }
    assert_eq!(agent.order("pending", ()), json!([["left", "note"], ["second", "third"]]));
    gate.open();
    let events = agent.finish();
    let expected = ["1.1 user: first", "1.2 user: left", "1.2 plugin: note", "2.1 user: second", "3.1 user: third"];
    assert_eq!(entered(&events), expected);
    assert_eq!(endings(&events), ["completed"; 3]);
}

#[test]
fn an_injection_wakes_nobody_and_survives_a_resume_but_not_a_fork() {
    let model = Model::with(|_| Reply::text("ok"));
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("inject", "note");
    agent.order("fork", 0);
    assert_eq!(agent.order("pending", ()), json!([[], []]));
    agent.order("followup", "in the fork");
    assert_eq!(entered(&agent.finish()), ["1.1 user: in the fork"]);

    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("followup", "go");
    assert_eq!(entered(&agent.finish()), ["1.1 plugin: note", "1.1 user: go"]);
}

#[test]
fn a_message_can_be_withdrawn_until_it_is_claimed() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("1").hold(&gate)]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({}));
    assert_eq!(agent.order("followup", " \n")["code"], "EMPTY_MESSAGE");
    let claimed = agent.order("followup", "first");
    gate.wait_for(1);
    let waiting = agent.order("followup", "never mind");
    assert_eq!(agent.order("withdraw", claimed), false);
    assert_eq!(agent.order("withdraw", waiting), true);
    gate.open();
    let events = agent.finish();
    assert_eq!(endings(&events), ["completed"]);
    assert_eq!(events.last_of("agent/inbox/spliced")["outcome"], "canceled");
}

#[test]
fn a_cancel_at_each_point_ends_that_turn_alone() {
    tenon_tests::needs!(Sandbox);
    // The point, then the steps and replies that the cancelled turn has logged.
    let points = [("pre-step", 0, 0), ("request", 1, 0), ("stream", 1, 0), ("tool", 1, 1), ("turn-stopping", 1, 1)];
    for (point, steps, replies) in points {
        let gate = Gate::new();
        let stalled = Reply::text("one two three").stall_after(2, &gate);
        let model = Model::with(move |request| match point {
            _ if request.mentions("again") => Reply::text("ok"),
            "stream" => stalled.clone(),
            "tool" => Reply::call("bash", json!({"command": "touch began; sleep 600", "description": "wait"}))
                .and_call("write", json!({"file_path": "never", "content": ""})),
            _ => Reply::text("ok"),
        });
        let tenon = Tenon::with_model(&model);
        let mut agent = Driver::start(&tenon, json!({"stall": point}));
        agent.order("followup", "first");
        match point {
            "stream" => gate.wait_for(1),
            "tool" => agent.0.wait_until("the command", |_| tenon.workspace().join("began").exists().then_some(())),
            _ => agent.0.wait_for("stalled"),
        }
        agent.order("followup", "discarded");
        agent.order("cancel", ());
        // Sent before the agent is idle, so its wake must outlast the cancellation.
        agent.order("followup", "again");
        let events = agent.finish();

        let in_first_turn = |kind| events.all(kind).iter().filter(|data| data["turn"] == 1).count();
        assert_eq!((in_first_turn("step/start"), in_first_turn("assistant/message")), (steps, replies), "{point}");
        assert_eq!(events.all("turn/end")[0]["reason"], json!({"kind": "aborted", "reason": {"kind": "user"}}));
        assert_eq!(endings(&events), ["aborted", "completed"], "{point}");
        assert_eq!(entered(&events).last().unwrap(), "2.1 user: again");
        assert!(!model.last_request().mentions("discarded") && !model.last_request().mentions("one two"));
        assert!(!tenon.workspace().join("never").exists());
        assert_eq!(model.refusals(), [""; 0]);
    }
}

#[test]
fn queued_input_waits_for_a_new_wake_after_a_cancel_or_a_failure() {
    for cancel in [true, false] {
        let gate = Gate::new();
        let model = Model::script([Reply::error(400, "no").hold(&gate), Reply::text("2"), Reply::text("3")]);
        let tenon = Tenon::with_model(&model);
        let mut agent = Driver::start(&tenon, json!({}));
        agent.order("followup", "first");
        gate.wait_for(1);
        agent.order("followup", "second");
        if cancel {
            agent.order("cancel", "keep");
        }
        gate.open();
        agent.order("idle", ());
        assert_eq!(agent.order("pending", ()), json!([[], ["second"]]));
        agent.order("followup", "third");
        assert_eq!(endings(&agent.finish()), [if cancel { "aborted" } else { "error" }, "completed", "completed"]);
    }
}

#[test]
fn a_truncated_reply_runs_no_call_and_marks_its_turn() {
    let gate = Gate::new();
    let cut = Reply::text("writing").and_call("write", json!({"file_path": "a", "content": ""})).finish("length");
    let model = Model::script([cut.hold(&gate), look(), Reply::text("seen"), Reply::text("next")]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("followup", "first");
    gate.wait_for(1);
    agent.order("steer", "go on");
    agent.order("followup", "second");
    gate.open();
    let events = agent.finish();
    assert_eq!(events.all("assistant/message")[0]["message"]["content"], json!([{"type": "text", "text": "writing"}]));
    assert!(!tenon.workspace().join("a").exists());
    assert_eq!(model.request(2).results().len(), 1);
    assert_eq!(endings(&events), ["max-tokens", "completed"]);
}

#[test]
fn a_reply_without_an_end_is_never_a_message() {
    let cut = Reply::text("half a thought").and_call("write", json!({"file_path": "a", "content": ""})).end_after(3);
    let model = Model::script([cut, Reply::error(400, "enough")]);
    let tenon = Tenon::with_model(&model);
    let events = tenon.run(&["run", "--json", "go"]).exits(1).events();
    assert_eq!(endings(events.assert_well_formed()), ["error"]);
    assert!(events.all("assistant/message").is_empty() && !events.all("assistant/chunk").is_empty());
    assert!(model.last_request().texts(Role::Assistant).is_empty());
}

#[test]
fn calls_that_share_an_id_get_a_result_each() {
    let calls = ["a", "b"].map(|path| json!({"name": "glob", "id": "same", "arguments": {"pattern": path}}));
    let script = json!([{"calls": calls}, {"text": "ok"}]);
    let tenon = Tenon::new();
    tenon.patch(&json!([{"id": "llm-replay", "disabled": false, "config": {"script": script}}]).to_string());
    let events = tenon.run(&["run", "--json", "go"]).success().events();
    assert_eq!(events.assert_well_formed().all("tool/result").len(), 2);
}

#[test]
fn a_mistake_in_a_scripted_model_does_not_send_the_task_to_a_real_one() {
    let model = Model::script([Reply::text("Paid for")]);
    let tenon = Tenon::with_model(&model);
    tenon.patch("- { id: llm-replay, disabled: false, config: { script: [{ txet: Hello }] } }");
    tenon.run(&["run", "go"]).exits(1).says("txet");
    assert!(model.requests().is_empty());
}

#[test]
fn what_a_listener_adds_or_alters_is_never_the_users() {
    let model = Model::script([Reply::text("ok")]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({"preStep": "forge"}));
    agent.order("followup", "real");
    assert_eq!(
        entered(&agent.finish()),
        ["1.1 user: real", "1.1 plugin: real", "1.1 plugin: altered", "1.1 plugin: added"]
    );
}

#[test]
fn a_listener_can_block_or_empty_a_turn() {
    for (act, reason) in
        [("reject", json!({"kind": "blocked", "reason": "not today"})), ("drop", json!({"kind": "completed"}))]
    {
        let model = Model::script([]);
        let tenon = Tenon::with_model(&model);
        let mut agent = Driver::start(&tenon, json!({"preStep": act}));
        agent.order("followup", "hello");
        let events = agent.finish();
        assert_eq!(events.last_of("turn/end")["reason"], reason);
        assert!(events.all("step/start").is_empty() && model.requests().is_empty());
    }
}

#[test]
fn a_listener_keeps_a_turn_going_by_steering() {
    let model = Model::script([Reply::text("done"), Reply::text("yes")]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({"nag": true}));
    agent.order("followup", "go");
    let events = agent.finish();
    assert_eq!(entered(&events), ["1.1 user: go", "1.2 plugin: are you sure?"]);
    assert_eq!(endings(&events), ["completed"]);
}

#[test]
fn a_refused_agent_leaves_no_session() {
    let tenon = Tenon::new();
    tenon.patch(&json!([driver(json!({"refuse": "closed today"}))]).to_string());
    tenon.run(&["run", "--max-steps", "3", "unused"]).exits(1).says("closed today");
    tenon.patch("").run(&["run", "--continue", "go"]).exits(1).says("no session to continue");
}

#[test]
fn options_merge_and_bad_ones_change_nothing() {
    let tenon = Tenon::new();
    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("configure", json!({"permission": "read-only", "maxSteps": 3}));
    for bad in [json!({"permission": "all"}), json!({"maxSteps": 0}), json!({"addDirs": "/"}), json!([])] {
        assert_eq!(agent.order("configure", bad)["code"], "INVALID_OPTIONS");
    }
    agent.order("configure", json!({"maxSteps": null, "tools": "native"}));
    agent.order("configure", json!({"tools": "native"}));
    let expected =
        [json!({"permission": "read-only", "maxSteps": 3}), json!({"permission": "read-only", "tools": "native"})];
    assert_eq!(agent.finish().all("agent/options"), expected.each_ref());
}

#[test]
fn a_long_queue_keeps_its_order_and_has_a_limit() {
    let gate = Gate::new();
    let held = Reply::text("ok").hold(&gate);
    let model = Model::with(move |_| held.clone());
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({}));
    agent.order("followup", "0");
    gate.wait_for(1);
    let ids = Vec::from_iter((1..=1000).map(|number| agent.order("followup", number.to_string())));
    assert_eq!(agent.order("followup", "too many")["code"], "INBOX_FULL");
    assert_eq!(agent.order("withdraw", ids[499].clone()), true);
    let expected = Vec::from_iter((1..=1000).filter(|number| *number != 500).map(|number| number.to_string()));
    assert_eq!(agent.order("pending", ()), json!([[], expected]));

    agent.order("cancel", ());
    (0..40).for_each(|number| drop(agent.order("followup", format!("later {number}"))));
    gate.open();
    let expected = Vec::from_iter((0..40).map(|number| format!("{}.1 user: later {number}", number + 2)));
    assert_eq!(entered(&agent.finish())[1..], expected);
}

#[test]
fn a_dropped_steer_asks_nothing_and_strands_no_followup() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("1").hold(&gate), Reply::text("2")]);
    let tenon = Tenon::with_model(&model);
    let mut agent = Driver::start(&tenon, json!({"preStep": "drop-later"}));
    agent.order("followup", "first");
    gate.wait_for(1);
    agent.order("steer", "dropped");
    agent.order("followup", "second");
    gate.open();
    let events = agent.finish();
    assert_eq!(entered(&events), ["1.1 user: first", "2.1 user: second"]);
    assert_eq!(endings(&events), ["completed"; 2]);
}

#[test]
fn input_for_a_step_that_a_budget_refuses_is_still_the_users() {
    let gate = Gate::new();
    let model = Model::script([look().hold(&gate), Reply::text("done")]);
    let tenon = Tenon::with_model(&model);
    let mut driver = Driver::start(&tenon, json!({}));
    driver.order("configure", json!({"maxSteps": 1}));
    driver.order("followup", "first");
    gate.wait_for(1);
    driver.order("steer", "and this");
    gate.open();
    driver.order("idle", "");
    driver.order("followup", "go on");
    driver.order("idle", "");
    let events = driver.finish();
    assert_eq!(endings(&events), ["blocked", "completed"]);
    assert_eq!(entered(&events), ["1.1 user: first", "2.1 user: and this", "2.1 user: go on"]);
}
