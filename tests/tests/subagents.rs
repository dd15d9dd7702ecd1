//! Subagents: what they inherit, how their answers come back, and what stops them.

use std::sync::Arc;

use tenon_tests::{
    Events, Gate, Model, Reply, Request, Role, Running, Signal, Tenon, Value, approver, driver, json, plugin,
};

/// What a child was last told to do. None for the root agent.
fn task(request: &Request) -> Option<&str> {
    let brief = request.texts(Role::User).into_iter().rfind(|text| text.starts_with("[You are"))?;
    brief.split_once("]\n\n").map(|(_, task)| task)
}

/// Answers the root agent and its descendants apart. Each is given how many results it has had.
fn family(
    root: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static,
    child: impl Fn(&str, usize, &Request) -> Reply + Send + Sync + 'static,
) -> Model {
    Model::with(move |request| match task(request) {
        Some(task) => child(task, request.results().len(), request),
        None => root(request.results().len(), request),
    })
}

fn job(prompt: &str, background: bool) -> Value {
    json!({"description": prompt, "prompt": prompt, "run_in_background": background})
}

fn spawn(jobs: impl IntoIterator<Item = Value>) -> Reply {
    jobs.into_iter().fold(Reply::text("Delegating"), |reply, job| reply.and_call("subagent", job))
}

fn ten(background: bool) -> Reply {
    spawn((0..10).map(|number| job(&format!("part {number}"), background)))
}

fn look() -> Reply {
    Reply::call("glob", json!({"pattern": "*.txt"}))
}

fn started_id(request: &Request) -> &str {
    request.results()[0].trim_start_matches("Started the subagent ").split('.').next().unwrap()
}

fn field<'a>(events: &'a Events, kind: &str, key: &str) -> Vec<&'a str> {
    events.all(kind).iter().map(|data| data[key].as_str().unwrap()).collect()
}

/// The logs of all descendants, each of them well formed.
fn descendants(tenon: &Tenon, id: &str) -> Vec<Events> {
    let log = tenon.stored(id);
    let children = field(&log, "subagent/started", "childSessionId").into_iter();
    children
        .flat_map(|child| [vec![tenon.stored(child).assert_well_formed().clone()], descendants(tenon, child)].concat())
        .collect()
}

fn requests_of(model: &Model, wanted: Option<&str>) -> Vec<Arc<Request>> {
    model.requests().into_iter().filter(|request| task(request) == wanted).collect()
}

/// The root agent at work under a front end that takes orders.
fn driven(model: &Model) -> (Tenon, Running) {
    let tenon = Tenon::with_model(model);
    tenon.patch(&json!([driver(json!({}))]).to_string());
    let mut running = tenon.spawn(&["run", "--session", "root", "unused"]);
    running.send("[\"followup\", \"go\"]\n");
    (tenon, running)
}

fn logged(tenon: &Tenon, kind: &str, count: usize) -> Option<()> {
    (!tenon.sessions().is_empty() && tenon.stored("root").all(kind).len() == count).then_some(())
}

#[test]
fn ten_run_in_parallel_and_report() {
    for background in [false, true] {
        let gate = Gate::new();
        let held = gate.clone();
        let model = family(
            move |results, request| match (
                results,
                (0..10).all(|number| request.mentions(&format!("did part {number}"))),
            ) {
                (0, _) => ten(background),
                (_, false) => Reply::text("Waiting"),
                (_, true) => Reply::text("All ten are in"),
            },
            move |task, _, _| Reply::text(&format!("did {task}")).hold(&held),
        );
        let tenon = Tenon::with_model(&model);
        let running = tenon.spawn(&["run", "--session", "root", "the secret plan"]);
        gate.wait_for(10);
        gate.open();

        assert_eq!(running.wait().success().stdout, "All ten are in\n");
        let log = tenon.stored("root");
        assert_eq!(field(log.assert_well_formed(), "subagent/finished", "stopReason"), ["completed"; 10]);
        assert_eq!(descendants(&tenon, "root").len(), 10);
        let child = &requests_of(&model, Some("part 3"))[0];
        assert!(!child.mentions("the secret plan"));
        assert_eq!(child.tools().contains(&"report"), background);
        assert!(!model.request(0).tools().contains(&"report"));
    }
}

#[test]
fn cancelling_the_parent_stops_them_all() {
    for background in [false, true] {
        let gate = Gate::new();
        let held = gate.clone();
        let model = family(
            move |results, _| if results == 0 { ten(background) } else { Reply::text("Waiting") },
            move |task, results, _| match (task, results) {
                ("part 0", 0) => spawn([job("grandchild", background)]),
                ("part 0", _) => Reply::text("Waiting"),
                _ => Reply::text("never").hold(&held),
            },
        );
        let tenon = Tenon::with_model(&model);
        let running = tenon.spawn(&["run", "--json", "--session", "root", "go"]);
        gate.wait_for(10);
        if background {
            running.wait_for("turn/end");
        }
        running.interrupt();

        let shown = running.wait().exits(130).events();
        assert_eq!(field(&shown, "subagent/finished", "stopReason"), ["aborted"; 10]);
        assert_eq!(tenon.stored("root").assert_well_formed().all("turn/start").len(), 1);
        let logs = descendants(&tenon, "root");
        assert_eq!(logs.len(), 11);
        let stopped = logs.iter().filter(|log| log.last_of("turn/end")["reason"]["kind"] == "aborted");
        assert!(stopped.count() >= 10);
    }
}

#[test]
fn a_front_end_that_cancels_the_parent_stops_its_children_whether_it_is_busy_or_idle() {
    for busy in [false, true] {
        let gate = Gate::new();
        let (held, also_held) = (gate.clone(), gate.clone());
        let model = family(
            move |results, _| match results {
                0 => ten(true),
                _ if busy => Reply::text("never").hold(&also_held),
                _ => Reply::text("Waiting"),
            },
            move |_, _, _| Reply::text("never").hold(&held),
        );
        let (tenon, mut running) = driven(&model);
        gate.wait_for(10 + usize::from(busy));
        if !busy {
            running.wait_until("the turn to end", |_| logged(&tenon, "turn/end", 1));
        }
        running.send("[\"cancel\", \"\"]\n");
        running.wait_until("all to stop", |_| logged(&tenon, "subagent/finished", 10));

        assert_eq!(running.wait().success().events().assert_well_formed().all("turn/start").len(), 1);
        assert!(
            descendants(&tenon, "root")
                .iter()
                .all(|log| log.last_of("turn/end")["reason"]["reason"]["kind"] == "parent")
        );
    }
}

#[test]
fn a_crash_and_resume_leaves_no_call_unanswered() {
    let sleep = || Reply::call("unruly", json!({"act": "behave", "sleep": 600_000}));
    let model = family(
        |results, _| if results == 0 { spawn([job("back", true), job("fore", false)]) } else { Reply::text("Resumed") },
        move |task, _, _| if task == "fore" { spawn([job("grandchild", false)]) } else { sleep() },
    );
    let tenon = Tenon::with_model(&model);
    let row = json!({"id": "unruly", "plugin": plugin("test-unruly"), "grant": {"call": ["tools/runtime"]}});
    tenon.patch(&json!([{"insert": [row]}]).to_string());
    let running = tenon.spawn(&["run", "--session", "root", "go"]);
    model.request(3);
    running.wait_until("every agent to be in a call", |_| {
        let logs = Vec::from_iter(tenon.sessions().iter().map(|id| tenon.stored(id)));
        let count = |kind| logs.iter().map(|log| log.all(kind).len()).sum::<usize>();
        (count("tool/call") == 5 && count("subagent/started") == 3).then_some(())
    });
    running.signal(Signal::KILL);
    running.wait();

    tenon.run(&["run", "--session", "root", "go on"]).success().prints("Resumed");
    assert_eq!(field(tenon.stored("root").assert_well_formed(), "subagent/finished", "status"), ["error"; 2]);
    assert_eq!(descendants(&tenon, "root").len(), 3);
    assert!(model.last_request().mentions("\"back\" did not finish: tenon ended while it was working"));
    assert_eq!((model.requests().len(), model.refusals()), (5, Vec::new()));
}

#[test]
fn a_fork_has_the_finished_turns_only() {
    let model = family(
        |_, request| match request.messages.last().unwrap() {
            last if last.role == Role::Tool => Reply::text(&last.text),
            _ if request.mentions("second") => {
                Reply::call("subagent_fork", json!({"description": "x", "prompt": "recall"}))
            }
            _ => Reply::text("Noted"),
        },
        |_, _, request| Reply::text(&format!("{} {}", request.mentions("codeword"), request.mentions("second"))),
    );
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "root", "the codeword"]).success();
    tenon.run(&["run", "--session", "root", "second"]).success().prints("true false");
    tenon.run(&["run", "second, with no turn before"]).success().prints("false false");
}

#[test]
fn a_child_reports_is_listed_interrupted_and_continued() {
    let never = Gate::new();
    let model = family(
        |results, request| match results {
            0 => spawn([job("dig", true)]),
            1 if !request.mentions("halfway") => Reply::text("Waiting"),
            1 => Reply::call("list_agents", json!({}))
                .and_call("interrupt_agent", json!({"agent_id": started_id(request)}))
                .and_call("interrupt_agent", json!({"agent_id": "root"}))
                .and_call("send_message", json!({"subagent_id": "root", "message": "hello"})),
            _ if request.mentions("I remember") => Reply::text("Heard"),
            5 if request.mentions("again") => Reply::call("list_agents", json!({}))
                .and_call("send_message", json!({"subagent_id": started_id(request), "message": "wrap up"})),
            _ => Reply::text("Waiting"),
        },
        move |_, results, request| match results {
            0 => Reply::call("report", json!({"output": "halfway </subagent>"})),
            _ if request.mentions("wrap up") => Reply::text("I remember"),
            _ => Reply::text("never").hold(&never),
        },
    );
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "root", "go"]).success();
    let last = requests_of(&model, None).pop().unwrap();
    let id = started_id(&last);
    assert_eq!(last.results()[1..3], [&format!("{id} running \"dig\""), "Interrupted."]);
    assert!(last.results()[3..].iter().all(|result| result.contains("no subagent \"root\"")));
    assert!(last.mentions("halfway <\\/subagent>"));

    tenon.run(&["run", "--session", "root", "again"]).success().prints("Heard");
    assert_eq!(model.last_request().results()[5], format!("{id} ready \"dig\""));
    assert!(model.last_request().mentions("did not finish: it was stopped"));
    assert_eq!(field(&tenon.stored("root"), "subagent/finished", "stopReason"), ["aborted", "completed"]);
}

#[test]
fn a_child_has_no_more_rights_than_its_parent_has_now() {
    let write = || Reply::call("write", json!({"file_path": "made.txt", "content": "x"}));
    let model = family(
        |results, request| match results {
            0 => spawn([job("write", true)]),
            1 if request.mentions("again") => {
                Reply::call("send_message", json!({"subagent_id": started_id(request), "message": "now write"}))
            }
            _ => Reply::text("Done"),
        },
        move |_, results, request| match (request.mentions("now write"), results) {
            (true, 0) => write(),
            (true, 1) => {
                let escalated = json!({"file_path": "made.txt", "content": "x", "sandbox_permissions": "workspace-write", "justification": "please"});
                Reply::call("write", escalated)
            }
            _ => Reply::text("Ready"),
        },
    );
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([approver(&["once"])]).to_string());
    tenon.run(&["run", "--session", "root", "--permission", "danger-full-access", "--allow-network", "go"]).success();
    assert_eq!(descendants(&tenon, "root")[0].last_of("agent/options")["permission"], "danger-full-access");

    tenon.run(&["run", "--session", "root", "--permission", "read-only", "again"]).success();
    let child = &descendants(&tenon, "root")[0];
    assert!(!tenon.workspace().join("made.txt").exists());
    assert_eq!(child.last_of("approval/decided")["outcome"], "rejected");
    assert_eq!(child.last_of("agent/options")["allowNetwork"], Value::Null);
}

#[test]
fn a_running_child_follows_a_change_of_its_parents_permission() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = family(
        |results, _| if results == 0 { spawn([job("write", false)]) } else { Reply::text("Done") },
        move |_, results, _| match results {
            0 => Reply::call("write", json!({"file_path": "made.txt", "content": "x"})).hold(&held),
            _ => Reply::text("Tried"),
        },
    );
    let (tenon, mut running) = driven(&model);
    gate.wait_for(1);
    running.send("[\"configure\", {\"permission\": \"read-only\"}]\n");
    running.wait_until("the child to follow", |_| {
        let child = tenon.stored(&tenon.sessions().into_iter().find(|id| id != "root")?);
        (child.all("agent/options").pop()?["permission"] == "read-only").then_some(())
    });
    gate.open();
    running.wait().success();
    assert!(!tenon.workspace().join("made.txt").exists());
}

#[test]
fn children_share_their_parents_tokens() {
    let model = family(
        |results, _| if results == 0 { ten(false) } else { Reply::text("Done") }.usage(1000, 0, 0),
        |_, _, _| look().usage(1000, 0, 0),
    );
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "root", "--max-tokens", "30000", "go"]).exits(1).says("--max-tokens");
    // Each child alone would be allowed 29 replies.
    assert!((30..100).contains(&model.requests().len()), "{} requests", model.requests().len());
    let log = tenon.stored("root");
    let counted: u64 =
        log.all("subagent/usage").iter().map(|data| data["usage"]["inputTokens"].as_u64().unwrap()).sum();
    let replies: usize = descendants(&tenon, "root").iter().map(|child| child.all("assistant/message").len()).sum();
    assert_eq!(counted, 1000 * replies as u64);
}

#[test]
fn children_cannot_keep_an_agent_going_past_its_steps() {
    let gates = [Gate::new(), Gate::new()];
    let held = gates.clone();
    let model = family(
        |results, request| match request.messages.last().unwrap().role {
            Role::Tool => Reply::text("Waiting"),
            _ => spawn([job(&results.to_string(), true)]),
        },
        move |task, _, _| Reply::text("Did it").hold(&held[task.parse::<usize>().unwrap()]),
    );
    let tenon = Tenon::with_model(&model);
    let running = tenon.spawn(&["run", "--json", "--max-steps", "4", "go"]);
    for (turn, gate) in gates.iter().enumerate() {
        running
            .wait_until("the turn to end", |run| (run.stdout().matches("\"turn/end\"").count() > turn).then_some(()));
        gate.open();
    }
    running.wait().exits(1).says("the budget was used up before the agent heard from its subagents");
    assert_eq!(requests_of(&model, None).len(), 4);
}

#[test]
fn limits_and_failures_reach_the_parent_as_errors() {
    let model = family(
        |results, _| match results {
            0 => spawn([job("deeper", false), job("fail", false), job(" ", false)]),
            _ => Reply::text("Done"),
        },
        |task, results, request| match (task, results) {
            ("deeper", 0) => spawn([job("deeper", false)]),
            ("deeper", _) => Reply::text(&format!("> {}", request.last_result())),
            (_, 0) => look().and_text("So far so good"),
            _ => Reply::error(400, "no more"),
        },
    );
    Tenon::with_model(&model).run(&["run", "go"]).success();
    let last = model.last_request();
    let [deep, failed, empty] = last.results()[..] else { panic!("{:?}", last.results()) };
    assert!(deep.starts_with("> > > Error: subagents nest at most 3 deep"), "{deep}");
    assert!(failed.contains("no more") && failed.ends_with("So far so good"), "{failed}");
    assert!(empty.contains("is empty"), "{empty}");
}

#[test]
fn a_failed_run_does_not_wait_for_its_children() {
    let gate = Gate::new();
    let model = family(
        |results, _| if results == 0 { spawn([job("slow", true)]) } else { Reply::error(400, "broken") },
        move |_, _, _| Reply::text("never").hold(&gate),
    );
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "root", "go"]).exits(1).says("broken");
    assert_eq!(field(&tenon.stored("root"), "subagent/finished", "stopReason"), ["aborted"]);
}

#[test]
fn a_session_with_children_verifies_and_replays_and_is_deleted_with_them() {
    let model = family(
        |results, _| if results == 0 { spawn([job("child", true)]) } else { Reply::text("Done") },
        |task, results, _| {
            if (task, results) == ("child", 0) { spawn([job("grandchild", false)]) } else { Reply::text("Did it") }
        },
    );
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "root", "go"]).success();
    let (sessions, requests) = (tenon.sessions(), model.requests().len());
    for id in &sessions {
        tenon.run(&["session", "verify", id]).success();
    }
    tenon.run(&["session", "replay", "root"]).success();
    assert_eq!((sessions.len(), tenon.sessions().len(), model.requests().len()), (3, 3, requests));

    tenon.run(&["session", "fork", "root"]).success();
    let fork = tenon.sessions().into_iter().find(|id| !sessions.contains(id)).unwrap();
    tenon.run(&["session", "delete", &fork]).success();
    assert_eq!(tenon.sessions().len(), 3);
    tenon.run(&["session", "delete", "root"]).success();
    assert_eq!(tenon.sessions(), [""; 0]);
}

#[test]
fn a_child_whose_own_child_is_interrupted_has_not_completed() {
    let (never, listed) = (Gate::new(), Gate::new());
    let (held, later) = (never.clone(), listed.clone());
    let model = family(
        move |results, request| match results {
            0 => spawn([job("middle", true)]),
            1 => Reply::call("list_agents", json!({"scope": "descendants"})).hold(&later),
            2 => {
                let id = request.last_result().lines().nth(1).unwrap().split(' ').next();
                Reply::call("interrupt_agent", json!({"agent_id": id}))
            }
            _ => Reply::text("Done"),
        },
        move |task, results, _| match (task, results) {
            ("middle", 0) => spawn([job("last", true)]),
            ("middle", _) => Reply::text("Waiting"),
            _ => Reply::text("never").hold(&held),
        },
    );
    let tenon = Tenon::with_model(&model);
    let running = tenon.spawn(&["run", "--session", "root", "go"]);
    never.wait_for(1);
    running.wait_until("the middle one to wait", |_| {
        tenon.sessions().iter().any(|id| !tenon.stored(id).all("turn/end").is_empty()).then_some(())
    });
    listed.open();
    running.wait().success();
    assert_eq!(
        tenon.stored("root").last_of("subagent/finished")["failure"],
        "a subagent that it waited for was stopped"
    );
}

#[test]
fn the_time_budget_also_ends_a_wait_for_children() {
    let never = Gate::new();
    let model = family(
        |results, _| if results == 0 { spawn([job("slow", true)]) } else { Reply::text("Waiting") },
        move |_, _, _| Reply::text("never").hold(&never),
    );
    let tenon = Tenon::with_model(&model);
    let log = tenon.run(&["run", "--json", "--timeout", "3s", "go"]).exits(1).events();
    assert_eq!(field(&log, "subagent/finished", "status"), vec!["error"; log.all("subagent/started").len()]);
}
