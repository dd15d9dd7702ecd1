//! Goals.

use tenon_tests::{Events, Gate, Model, Reply, Request, Role, Tenon, Value, json};

use crate::drive;

/// `update_goal` for the goal that the last round names.
fn update(request: &Request, action: &str, more: Value) -> Reply {
    let text = request.texts(Role::User).join("\n");
    let quoted: Vec<_> = text.rsplit_once("<goal ").unwrap().1.split('"').collect();
    let mut arguments =
        json!({ "goal_id": quoted[1], "revision": quoted[3].parse::<u32>().unwrap(), "action": action });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Reply::call("update_goal", arguments)
}

fn states(events: &Events) -> Vec<String> {
    events
        .all("goal/change")
        .iter()
        .map(|change| format!("{} {}", change["goal"]["phase"], change["goal"]["round"]).replace('"', ""))
        .collect()
}

#[test]
fn rounds_follow_until_the_model_completes_and_it_cannot_widen_the_goal_by_itself() {
    let model = Model::with(|request| match request.index {
        0 => Reply::call("create_goal", json!({ "objective": "all green", "max_goal_rounds": 0 })),
        2 => update(request, "blocked", json!({ "blocked_reason": "hard" })),
        3 => update(request, "edit", json!({ "max_goal_rounds": 9999 })),
        4 => update(request, "complete", json!({ "revision": 7 })),
        6 => update(request, "complete", json!({ "objective": "", "max_goal_rounds": 0 })),
        7 => Reply::call("create_goal", json!({ "objective": "more" })),
        index => Reply::text(&format!("reply {index}")),
    });
    let tenon = Tenon::with_model(&model);
    assert_eq!(tenon.run(&["run", "--session", "s", "go on until green"]).success().stdout, "reply 8\n");
    for (index, said) in [(3, "before round 3"), (4, "only the user"), (5, "call get_goal"), (8, "only the user")] {
        assert!(model.request(index).last_result().contains(said), "{}", model.request(index).last_result());
    }
    assert!(model.request(6).mentions("round=\"2 of 256\"") && model.request(7).mentions("The goal has ended"));
    assert_eq!(states(tenon.stored("s").assert_well_formed()), ["active 0", "active 1", "active 2", "complete 2"]);
}

#[test]
fn a_goal_stops_at_its_last_round_or_when_it_is_blocked() {
    let model = Model::with(|request| match request.index {
        0 => Reply::call("create_goal", json!({ "objective": "never", "max_goal_rounds": 2 })),
        6 => update(request, "blocked", json!({ "blocked_reason": "no key" })),
        _ => Reply::text("Working"),
    });
    let tenon = Tenon::with_model(&model);
    let run = |task| tenon.run(&["run", "--session", "s", task]);
    run("go").success().says("has used its 2 rounds");
    assert_eq!(model.requests().len(), 4);
    run("/goal another").exits(1).says("unfinished goal");
    run("/goal clear").success().prints("There is no goal");
    run("/goal edit the docs").success();
    run("/goal").success().prints("Goal: edit the docs\nRound 3 of 256; blocked: no key");
}

#[test]
fn the_user_goes_first_and_a_cancel_pauses() {
    let (first, third) = (Gate::new(), Gate::new());
    let model = Model::script([
        Reply::text("1").hold(&first),
        Reply::text("2"),
        Reply::text("3").hold(&third),
        Reply::text("4"),
    ]);
    let tenon = Tenon::with_model(&model);
    let mut running = drive(&tenon, &[], &[("command", "/goal tidy up")]);
    first.wait_for(1);
    running.order("followup", "a question");
    first.open();
    third.wait_for(1);
    assert!(
        model.request(1).mentions("a question")
            && !model.request(1).mentions("round=\"2")
            && model.request(2).mentions("round=\"2")
    );
    for (name, argument) in [("cancel", ""), ("idle", ""), ("followup", "thanks")] {
        running.order(name, argument);
    }
    running.wait().success();
    assert_eq!(states(&tenon.stored("s")), ["active 1", "active 2", "paused 2"]);
}

#[test]
fn a_goal_that_was_active_at_a_crash_does_not_go_on_unasked() {
    let gate = Gate::new();
    let model = Model::script([Reply::text("1").hold(&gate), Reply::text("Hello")]);
    let tenon = Tenon::with_model(&model);
    let running = tenon.spawn(&["run", "--session", "s", "/goal tidy up"]);
    gate.wait_for(1);
    running.signal(tenon_tests::Signal::KILL);
    running.wait();
    tenon.run(&["run", "--session", "s", "hello"]).success();
    assert_eq!(states(&tenon.stored("s")), ["active 1", "paused 1"]);
}
