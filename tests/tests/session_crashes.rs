//! Sessions outlive `kill -9` and a failing disk. `KILLS=500` makes the run long.

use std::assert_matches;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tenon_log::StoreKind;
use tenon_tests::{Events, Model, Reply, Role, Signal, Tenon, binary, json};

const STORES: [(&str, StoreKind); 2] = [("sqlite", StoreKind::Sqlite), ("jsonl", StoreKind::Jsonl)];
const KILLS_A_SESSION: usize = 10;

/// Asks for two steps of commands in each turn. Each command writes a mark that no other has.
fn marking_model() -> Model {
    Model::with(|request| {
        let results = request
            .messages
            .iter()
            .rev()
            .take_while(|message| message.role != Role::User || message.text.starts_with('<'));
        if results.filter(|message| message.role == Role::Tool).count() >= 4 {
            return Reply::deltas(["All ", "語 ", "done"]);
        }
        let mark =
            |part| json!({"command": format!("echo mark-{}-{part}- >> marks", request.index), "description": "Mark"});
        Reply::deltas(["Two ", "more"]).and_call("bash", mark("a")).and_call("bash", mark("b"))
    })
}

/// Each mark is there once, and its call was logged before it ran.
#[track_caller]
fn assert_each_ran_once(tenon: &Tenon, log: &Events) {
    let (marks, calls) = (tenon.read("marks"), json!(log.all("tool/call")).to_string());
    assert_eq!(marks.lines().count(), marks.lines().collect::<HashSet<_>>().len(), "a tool ran twice:\n{marks}");
    marks.lines().for_each(|mark| assert!(calls.contains(mark), "{mark} ran, but its call was lost"));
}

fn survives_kills((store, kind): (&str, StoreKind)) {
    tenon_tests::needs!(Sandbox);
    let kills: usize = std::env::var("KILLS").map_or(KILLS_A_SESSION, |kills| kills.parse().unwrap());
    let (mut random, mut interrupted) = (StdRng::seed_from_u64(store.len() as u64), 0);
    for _ in 0..kills.div_ceil(KILLS_A_SESSION) {
        let model = marking_model();
        let tenon = Tenon::with_model(&model);
        tenon.patch(&format!("- store: {store}"));
        let (task, began) = (["run", "--json", "--session", "s", "go on"], Instant::now());
        let lines = tenon.run(&task).success().stdout.lines().count();
        let whole_run = began.elapsed().min(Duration::from_secs(1));
        let mut stored = tenon.stored_in(kind, "s");
        for _ in 0..KILLS_A_SESSION {
            let mut running = tenon.spawn(&task);
            // Mostly just after some event, and otherwise at any moment, which covers loading and repair.
            if random.random_bool(0.75) {
                (0..random.random_range(1..lines - 10)).for_each(|_| drop(running.next_line()));
                std::thread::sleep(Duration::from_micros(random.random_range(0..3000)));
            } else {
                std::thread::sleep(whole_run.mul_f64(random.random()));
            }
            running.signal(Signal::KILL);
            let output = running.wait();
            assert_matches!(output.code, None | Some(0), "{}", output.stderr);
            let after = tenon.stored_in(kind, "s");
            assert!(after.starts_with(&stored), "a stored event was lost or changed");
            stored = after;
        }
        tenon.run(&task).success();
        tenon.run(&["session", "verify", "s"]).success();

        let (log, last) = (tenon.stored_in(kind, "s"), model.last_request());
        assert_each_ran_once(&tenon, log.assert_well_formed());
        assert_eq!(model.refusals(), [""; 0]);
        assert!(
            model.requests().iter().all(|request| last.messages.starts_with(&request.messages)),
            "what the model saw was lost"
        );
        interrupted += log.all("turn/end").iter().filter(|end| end["reason"]["kind"] == "interrupted").count();
    }
    println!("{store}: {kills} kills, {interrupted} of them within a turn");
    assert!(interrupted > 0);
}

#[test]
fn sqlite_sessions_survive_kills() {
    survives_kills(STORES[0]);
}

#[test]
fn jsonl_sessions_survive_kills() {
    survives_kills(STORES[1]);
}

#[test]
fn a_full_disk_stops_the_turn_before_its_next_action() {
    tenon_tests::needs!(Sandbox);
    for (store, kind) in STORES {
        let model = Model::with(|request| match request.messages.last().unwrap() {
            last if last.text == "rest" => Reply::text("Resting"),
            _ => Reply::text(&"words ".repeat(500)).and_call(
                "bash",
                json!({"command": format!("echo mark-{}- >> marks", request.index), "description": "Mark"}),
            ),
        });
        let tenon = Tenon::with_model(&model);
        tenon.patch(&format!("- store: {store}"));
        // This also fills the cache of compiled plugins, which the limit would stop.
        tenon.run(&["run", "--session", "s", "--max-steps", "1", "go"]).exits(1);
        let limited = "trap '' XFSZ; ulimit -f 200; exec \"$0\" run --session s --max-steps 200 go";
        let tenon = tenon.program("/bin/sh");
        let output = tenon
            .run(&["-c", limited, binary("tenon").to_str().unwrap()])
            .exits(1)
            .says("check that the disk has room");
        assert_eq!(output.stderr.matches("error: ").count(), 1, "{}", output.stderr);

        let log = tenon.stored_in(kind, "s");
        assert_each_ran_once(&tenon, &log);
        assert_eq!(log.all("request/sent").len(), model.requests().len(), "a request left that was not logged");
        assert!(model.requests().len() > 2);
        let tenon = tenon.program(binary("tenon"));
        tenon.run(&["run", "--session", "s", "rest"]).success();
        tenon.stored_in(kind, "s").assert_well_formed();
    }
}

#[test]
fn nothing_is_sent_from_a_home_that_cannot_hold_sessions() {
    let model = marking_model();
    let tenon = Tenon::with_model(&model);
    tenon.write(tenon.home().join("sessions"), "not a folder");
    tenon.run(&["run", "go"]).exits(1).says("set TENON_HOME to another folder");
    assert!(model.requests().is_empty());
}
