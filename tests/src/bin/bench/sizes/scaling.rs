//! Each feature at a usual size and at ten times that, to find what grows faster than its job.

use anyhow::{Context, Result, anyhow};
use tenon_tests::{Reply, Tenon, json};

use super::{archive, extensions, repository, step};
use crate::contender::Contender;
use crate::table::{Figure, Target};

/// What is timed, the usual size, and the milliseconds at a size.
type Feature = (&'static str, usize, fn(&Tenon, usize) -> Result<f64>);

const FEATURES: &[Feature] = &[
    ("Start to exit, with N plugins", 100, extensions::start_with_plugins),
    ("Step, among N tools", 100, extensions::step_among_tools),
    ("Step, among N MCP tools", 50, extensions::step_among_mcp_tools),
    ("Step with N parallel reads", 10, parallel_reads),
    ("Program with N calls", 100, program),
    ("Read the last of N lines", 100_000, read_end),
    ("Edit a file of N lines", 10_000, edit),
    ("Write a file of N lines", 500, write),
    ("Command that prints N lines", 100_000, command_output),
    ("`grep` over N files", 1000, |machine, files| {
        repository::plant(machine, files)?;
        repository::search(machine, "grep", "needle", "0.md")
    }),
    ("`glob` over N files", 1000, |machine, files| {
        repository::plant(machine, files)?;
        repository::search(machine, "glob", "*.rs", &format!("of {} ", files / 10 * 9))
    }),
    ("Resume N events", 10_000, |machine, events| {
        archive::store_long(machine, events)?;
        archive::resume(machine)
    }),
    ("Print N events", 10_000, |machine, events| {
        archive::store_long(machine, events)?;
        archive::show(machine)
    }),
    ("List N sessions", 500, |machine, sessions| {
        archive::store_many(machine, sessions)?;
        archive::list(machine, sessions)
    }),
    ("Search N sessions", 500, |machine, sessions| {
        archive::store_many(machine, sessions)?;
        archive::search(machine, "ticket-432.", 1)
    }),
];

/// Prints a table of its own.
pub fn scaling(tenon: &Contender) -> Result<Vec<Figure>> {
    println!("| {:30} | {:>7} | {:>9} | {:>9} | Ratio |", "Feature", "N", "N (ms)", "10 N (ms)");
    println!("| {:-<30} | ------: | --------: | --------: | ----: |", "");
    let mut worst = Ok(0.0);
    for (label, size, time) in FEATURES {
        let at = |size| time(&tenon.machine(), size).with_context(|| format!("{label}, for N = {size}"));
        match at(*size).and_then(|usual| Ok((usual, at(size * 10)?))) {
            Ok((usual, large)) => {
                println!("| {label:30} | {size:7} | {usual:9.2} | {large:9.2} | {:5.1} |", large / usual);
                worst = worst.map(|worst| f64::max(worst, large / usual));
            }
            Err(error) => {
                println!("| {label:30} | {size:7} | {:>9} | {:9} | {:5} |", "failed", "", "");
                eprintln!("{error:#}");
                worst = Err(anyhow!("a feature failed"));
            }
        }
    }
    println!();
    Ok(vec![("Worst ratio of times at ten times the size", Target::Under(12.0), worst?)])
}

fn parallel_reads(machine: &Tenon, calls: usize) -> Result<f64> {
    let files = (0..calls).map(|number| machine.write(format!("{number}.txt"), "Some text\n"));
    let reply = files.fold(Reply::text("Reading"), |reply, file| reply.and_call("read", json!({ "file_path": file })));
    step(machine, &[], reply, "Some text")
}

fn program(machine: &Tenon, calls: usize) -> Result<f64> {
    step(machine, &["--tools", "code"], reading_program(machine, calls), &format!("{calls} found"))
}

pub fn reading_program(machine: &Tenon, calls: usize) -> Reply {
    machine.write("a.txt", "Some text\n");
    let code = format!(
        "let found = 0;
         for (let i = 0; i < {calls}; i++) found += (await tools.read({{file_path: 'a.txt'}})).text.includes('Some');
         return `${{found}} found`;"
    );
    Reply::call("run_code", json!({ "code": code, "description": "Read a file often" }))
}

fn read_end(machine: &Tenon, lines: usize) -> Result<f64> {
    machine.write("a.txt", source(lines));
    step(machine, &[], Reply::call("read", json!({ "file_path": "a.txt", "offset": lines })), &format!("item_{lines}("))
}

/// A step reads a line and changes it.
fn edit(machine: &Tenon, lines: usize) -> Result<f64> {
    machine.write("a.txt", source(lines) + "end");
    let calls = Reply::call("read", json!({ "file_path": "a.txt", "limit": 1 }))
        .and_call("edit", json!({ "file_path": "a.txt", "old_string": "end", "new_string": "end!" }));
    let time = step(machine, &[], calls, "")?;
    anyhow::ensure!(machine.read("a.txt").ends_with(&"!".repeat(super::REPEATS + 1)), "an edit was not made");
    Ok(time)
}

fn write(machine: &Tenon, lines: usize) -> Result<f64> {
    let content = source(lines);
    let time = step(machine, &[], Reply::call("write", json!({ "file_path": "a.txt", "content": content })), "a.txt")?;
    anyhow::ensure!(machine.read("a.txt") == content, "the file was not written");
    Ok(time)
}

fn command_output(machine: &Tenon, lines: usize) -> Result<f64> {
    let call = Reply::call("bash", json!({ "command": format!("seq {lines}"), "description": "Count" }));
    step(machine, &[], call, &format!("{}\n{lines}", lines - 1))
}

pub fn source(lines: usize) -> String {
    (1..=lines).map(|line| format!("fn item_{line}(value: u32) -> u32 {{ value + {line} }}\n")).collect()
}
