//! What the model asks for, how its replies go wrong, and what each call must return.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tenon_tests::model::Options;
use tenon_tests::{Model, Reply, Tenon, Value, json, plugin};

pub const REFUSAL: &str = "refused on purpose";
/// The file to which each command adds a line that no other has.
pub const MARKS: &str = "marks";
const ERRAND: &str = "An errand for a subagent";

pub fn machine(model: &Model) -> Tenon {
    let tenon = Tenon::with_model(model);
    let unruly = format!("plugin: '{}', grant: {{call: [tools/runtime]}}", plugin("test-unruly"));
    tenon.patch(&format!("- insert:\n    - {{id: unruly, {unruly}, limits: {{memoryMiB: 32, cpuMs: 500}}}}\n"));
    tenon.write("notes.txt", "a line of the notes\n".repeat(50));
    tenon.write(MARKS, "");
    tenon
}

/// `pause` is the mean time between two pieces of a reply, in milliseconds.
pub fn model(seed: u64, pause: Arc<AtomicU64>) -> Model {
    Model::start(Options { forgetful: true, ..Options::default() }, move |request| {
        let mut random = StdRng::seed_from_u64(seed << 32 | request.index as u64);
        let mut reply = Reply::reasoning("Thinking").and_text("Some words 語");
        if request.mentions(ERRAND) && request.results().is_empty() {
            return reply;
        }
        for part in 0..[0, 0, 1, 1, 2][random.random_range(0..5)] {
            let (name, arguments) = call(&mut random, &format!("mark-{}-{part}-", request.index));
            reply = reply.and_call(name, arguments);
        }
        let reply = reply.pace(Duration::from_millis(pause.load(Relaxed)).mul_f32(random.random_range(0.5..1.5)));
        match random.random_range(0..50) {
            0 => Reply::error(400, REFUSAL),
            1 => Reply::error(429, "slow down").header("retry-after", "1"),
            2 => Reply::error(503, "overloaded"),
            3 => reply.cut_after(3),
            4 => reply.end_after(3),
            5 => reply.bad_json_after(3),
            _ => reply,
        }
    })
}

fn call(random: &mut StdRng, mark: &str) -> (&'static str, Value) {
    let bash =
        |rest: &str| ("bash", json!({"command": format!("echo {mark} >> {MARKS}; {rest}"), "description": "Mark"}));
    match random.random_range(0..40) {
        0..3 => bash("echo marked"),
        3 => bash("sleep 3000 > /dev/null 2>&1 & echo marked"),
        4 => bash("setsid sleep 3000 > /dev/null 2>&1 & sleep 1; echo marked"),
        5 => bash("echo marked; kill -9 $$"),
        6..9 => ("unruly", json!({"act": "trap"})),
        9 => ("unruly", json!({"act": (["spin", "hoard", "recurse"][random.random_range(0..3)])})),
        10..14 => ("unruly", json!({"act": "behave", "sleep": random.random_range(0..500)})),
        14..18 => ("write", json!({"file_path": format!("written/{mark}"), "content": mark})),
        18..20 => ("grep", json!({"pattern": "notes", "path": "notes.txt"})),
        20 => ("subagent", json!({"description": "Errand", "prompt": ERRAND, "run_in_background": false})),
        21 => ("no_such_tool", json!({})),
        _ => ("read", json!({"file_path": "notes.txt"})),
    }
}

/// Text that the result of this call has, unless its turn was cut short.
pub fn expected(name: &str, arguments: &str) -> &'static str {
    match name {
        "bash" => "marked",
        "unruly" if arguments.contains("behave") => "behaved",
        "unruly" => "plugin `unruly` failed",
        "write" => "written/mark-",
        "subagent" => "Some words",
        "no_such_tool" => "no_such_tool",
        _ => "a line of the notes",
    }
}
