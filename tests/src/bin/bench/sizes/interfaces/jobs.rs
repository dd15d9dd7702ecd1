//! What a user does, what the model answers, and what must be shown in the end.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tenon_tests::model::Options;
use tenon_tests::{Model, Reply, Tenon, json};

use crate::session::{Step, check_results};
use crate::sizes::{archive, repository, scaling};
use crate::workload::words;

pub const TASK: &str = "Follow the script.";
/// The model's last word, which it says only if every result was right.
pub const FINISHED: &str = "Finished";
pub const SOUGHT: &str = "ticket-432.";
pub const PART_OF_NAME: &str = "1234.r";

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Act {
    /// Sends [`TASK`] in a new session.
    Say,
    /// Opens the long session, and sends it there.
    Resume,
    List,
    /// Looks for [`SOUGHT`] in all sessions.
    Search,
    /// Types `@` and [`PART_OF_NAME`].
    Complete,
}

pub struct Job {
    pub act: Act,
    /// The value of `--tools`.
    pub tools: &'static str,
    pub model: Model,
    /// Each must be shown. The last is shown last.
    pub marks: Vec<String>,
}

/// What is done, its usual size, and how to prepare it at a size.
type Kind = (&'static str, usize, fn(&Tenon, usize) -> Result<Job>);

pub const JOBS: &[Kind] = &[
    ("Turn of N steps", 30, steps),
    ("Reply of N paragraphs", 80, |_, pieces| Ok(reply("", pieces, |text| format!("**Note:** {text}\n\n")))),
    ("Reply of N parts of a code block", 80, |_, pieces| {
        Ok(reply("```js\n", pieces, |text| text.replace(' ', "(item, 1);\n")))
    }),
    ("Reply of N parts of one line", 80, |_, pieces| Ok(reply("", pieces, |text| text))),
    ("Reply of N items of a list", 80, |_, pieces| Ok(reply("", pieces, |text| format!("- **Note:** {text}\n")))),
    ("Reply of N rows of a table", 80, |_, pieces| {
        Ok(reply("| A | B |\n|---|---|\n", pieces, |text| format!("| `row` | {text} |\n")))
    }),
    ("Result of N lines", 80, |machine, lines| {
        machine.write("long.txt", scaling::source(lines));
        let call = Reply::call("read", json!({ "file_path": "long.txt" }));
        Ok(turn(vec![Step { call, marker: format!("item_{lines}(") }], vec!["long.txt".into()]))
    }),
    ("Diff of N lines", 500, |_, lines| {
        let call = Reply::call("write", json!({ "file_path": "new.txt", "content": scaling::source(lines) }));
        let clear = Reply::call("bash", json!({ "command": "rm new.txt && echo gone", "description": "Clear" }));
        let steps = vec![Step { call, marker: "new.txt".into() }, Step { call: clear, marker: "gone".into() }];
        Ok(turn(steps, vec!["new.txt".into()]))
    }),
    ("Program with N calls", 100, |machine, calls| {
        let step = Step { call: scaling::reading_program(machine, calls), marker: format!("{calls} found") };
        Ok(Job { tools: "code", ..turn(vec![step], vec!["a.txt".into()]) })
    }),
    ("Resume N events for a reply", 10_000, |machine, events| {
        archive::store_long(machine, events)?;
        let model =
            Model::with(|request| Reply::text(if request.mentions(archive::LAST_WORDS) { FINISHED } else { "No" }));
        Ok(Job { model, ..query(Act::Resume, FINISHED) })
    }),
    ("List N sessions", 500, |machine, sessions| {
        archive::store_many(machine, sessions)?;
        Ok(query(Act::List, &format!("Ticket {}", sessions - 1)))
    }),
    ("Search N sessions", 500, |machine, sessions| {
        archive::store_many(machine, sessions)?;
        Ok(query(Act::Search, "Ticket 432"))
    }),
    ("Complete `@` among N files", 2000, |machine, files| {
        repository::plant(machine, files)?;
        Ok(query(Act::Complete, "0/24/1234.rs"))
    }),
];

fn query(act: Act, mark: &str) -> Job {
    Job { act, tools: "native", model: Model::script([]), marks: vec![mark.into()] }
}

fn turn(steps: Vec<Step>, marks: Vec<String>) -> Job {
    answer(steps, Reply::text(FINISHED), marks)
}

fn answer(steps: Vec<Step>, last: Reply, mut marks: Vec<String>) -> Job {
    let model = Model::start(Options { forgetful: true, ..Options::default() }, move |request| {
        let done = request.results().len().min(steps.len());
        match check_results(request, &steps[..done]) {
            // Such as the request for a title.
            _ if request.tools().is_empty() => Reply::text("Benchmark"),
            Ok(()) => steps.get(done).map_or(&last, |step| &step.call).clone().usage(1000, 0, 10),
            Err(fault) => Reply::error(400, &format!("{fault:#}")),
        }
    });
    marks.push(FINISHED.into());
    Job { act: Act::Say, tools: "native", model, marks }
}

fn steps(machine: &Tenon, count: usize) -> Result<Job> {
    let names = Vec::from_iter((0..count).map(|number| format!("file-{number}.txt")));
    let step = |name: &String| {
        machine.write(name, format!("This is {name}\n"));
        Step { call: Reply::call("read", json!({ "file_path": name })), marker: format!("This is {name}") }
    };
    Ok(turn(names.iter().map(step).collect(), names))
}

/// Each piece is `shape` of about 150 bytes of words, with a mark among them.
fn reply(opening: &str, pieces: usize, shape: fn(String) -> String) -> Job {
    let marks = Vec::from_iter((0..pieces).map(|number| format!("mark{number}x")));
    let piece = |(seed, mark): (u64, &String)| shape(format!("{}{mark} ", String::from_iter(words(seed).take(28))));
    let deltas = [opening.into()].into_iter().chain((0..).zip(&marks).map(piece)).chain([format!("\n\n{FINISHED}")]);
    answer(Vec::new(), Reply::deltas(deltas).pace(Duration::from_millis(1)), marks)
}
