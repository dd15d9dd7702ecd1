//! Many sessions in one `tenon sdk`, with model faults, trapping plugins, swaps, cancels and kills. `make soak` runs
//! the long form.
#![cfg(target_os = "linux")]

mod audit;
mod crowd;
mod gauge;
mod script;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tenon_tests::{Signal, Tenon, plugin};

use crowd::Crowd;
use gauge::Gauge;

const SWAPPED: [&str; 6] = ["agent-loop", "tools", "llm-chat", "fs", "tool-fs", "sdk-server"];
/// The first rounds have no swaps, and set the level that the later ones must return to.
const LEVEL_ROUNDS: usize = 2;

struct Plan {
    sessions: usize,
    /// How many processes are killed at work, before the one that is measured.
    kills: usize,
    rounds: usize,
    round: Duration,
    /// How many rows are swapped in a round, three times each.
    rows: usize,
    /// The mean pause between two pieces of a reply, which sets the load.
    pause: Duration,
}

#[test]
fn a_short_soak_loses_and_leaks_nothing() {
    let (round, pause) = (Duration::from_secs(3), Duration::from_millis(20));
    soak(Plan { sessions: 12, kills: 2, rounds: 4, round, rows: 3, pause });
}

#[test]
#[ignore = "takes over 20 minutes; `make soak` runs it"]
fn the_long_soak_loses_and_leaks_nothing() {
    let round = Duration::from_secs(setting("MINUTES", 20) * 6);
    let pause = Duration::from_millis(setting("PAUSE_MS", 1500));
    soak(Plan { sessions: setting("SESSIONS", 200) as usize, kills: 3, rounds: 10, round, rows: 6, pause });
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn soak(plan: Plan) {
    tenon_tests::needs!("setsid", Sandbox);
    let (seed, pause) = (setting("SEED", 1), Arc::new(AtomicU64::new(0)));
    let set_pause = |time: Duration| pause.store(time.as_millis() as u64, Relaxed);
    let model = script::model(seed, pause.clone());
    let tenon = script::machine(&model);
    let mut crowd = Crowd::new(&tenon, plan.sessions, seed, plan.pause * 10);

    set_pause(plan.pause / 10);
    for _ in 0..plan.kills {
        let enough = crowd.turns + plan.sessions / 4;
        crowd.work(|crowd| crowd.turns >= enough);
        gauge::assert_all_processes_end(&tenon, crowd.pid(), || crowd.end(Some(Signal::KILL)));
        crowd.restart();
    }

    let (mut levels, mut rows, mut swaps) = (Vec::new(), SWAPPED.chunks(plan.rows).cycle(), 0);
    println!("round  turns swaps | at work: {0} | at rest: {0} | CPU s", gauge::HEADING);
    for round in 0..plan.rounds {
        set_pause(plan.pause);
        let (end, rows) = (Instant::now() + plan.round, if round < LEVEL_ROUNDS { &[] } else { rows.next().unwrap() });
        std::thread::scope(|scope| {
            let swapping = scope.spawn(|| swap_all(&tenon, rows, plan.round.mul_f32(0.8)));
            crowd.work(|_| Instant::now() > end && swapping.is_finished());
        });
        let at_work = Gauge::read(&tenon, crowd.pid());
        set_pause(Duration::ZERO);
        crowd.rest();
        let at_rest = Gauge::at_rest(&tenon, crowd.pid());
        swaps += rows.len() * 3;
        let cpu = gauge::cpu_seconds(crowd.pid());
        println!("{round:5} {:6} {swaps:5} |          {at_work} |          {at_rest} | {cpu:5}", crowd.turns);
        levels.push(at_rest);
    }
    gauge::assert_all_processes_end(&tenon, crowd.pid(), || crowd.end(None));
    assert_eq!(model.refusals(), [""; 0], "the model was sent a malformed history");
    audit::logs(&tenon, &crowd.heard);
    gauge::assert_flat(&levels[..LEVEL_ROUNDS], &levels[LEVEL_ROUNDS..], plan.sessions);
}

/// Takes each row through two other files and back to the shipped plugin, evenly over this time.
fn swap_all(tenon: &Tenon, rows: &[&str], time: Duration) {
    for &row in rows {
        let copy = std::fs::read(plugin(if row == "fs" { "fs-local" } else { row })).unwrap();
        // A custom section makes it another component.
        let marked = [copy.as_slice(), &[0, 2, 1, b'v']].concat();
        for bytes in [Some(copy), Some(marked), None] {
            sleep(time / (rows.len() as u32 * 3));
            let changed = match bytes.map(|bytes| tenon.write("../next.wasm", bytes)) {
                Some(file) => tenon.run(&["plugin", "swap", row, file.to_str().unwrap()]),
                None => tenon.run(&["plugin", "remove", row]),
            };
            changed.success().prints("In force in");
        }
    }
}
