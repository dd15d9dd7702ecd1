//! Workloads on large inputs, for tenon alone. An input takes longer to make than to use, so each workload makes its
//! own once, and repeats what it times.

mod archive;
mod extensions;
mod interfaces;
mod repository;
mod scaling;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tenon_tests::{Model, Reply, Request, Tenon};

pub use archive::{long_session, many_sessions};
pub use extensions::{many_plugins, scripts};
pub use interfaces::interfaces;
pub use repository::searches;
pub use scaling::scaling;

use crate::launcher;
use crate::table::median;
use crate::workload::millis;

const REPEATS: usize = 5;

/// The median of several times, after one that does not count.
fn typical(mut time: impl FnMut() -> Result<f64>) -> Result<f64> {
    time()?;
    Ok(median(&(0..REPEATS).map(|_| time()).collect::<Result<Vec<_>>>()?))
}

/// The milliseconds from start to exit of `tenon ARGUMENTS`, and what it printed.
fn command(machine: &Tenon, arguments: &[&str]) -> Result<(f64, String)> {
    let (usage, stdout) = launcher::run(&machine.command(arguments))?;
    Ok((millis(usage.started, usage.ended)?, stdout))
}

/// One `tenon run`.
struct Turn {
    /// From start to exit.
    millis: f64,
    requests: Vec<Arc<Request>>,
}

impl Turn {
    /// Has the model give each of `replies`, and then finish.
    fn run(machine: &Tenon, options: &[&str], replies: Vec<Reply>) -> Result<Self> {
        let steps = replies.len();
        let next = tenon_tests::model::in_order([replies, vec![Reply::text("Done.")]].concat());
        let model = Model::with(move |request| match request.tools().is_empty() {
            // Such as the request for a title.
            true => Reply::text("Benchmark"),
            false => next(request).usage(1000, 0, 10),
        });
        let mut command = machine.command(&[&["run"], options, &["Follow the script."]].concat());
        let (usage, stdout) = launcher::run(command.env("DEEPSEEK_BASE_URL", model.url()))?;
        let requests = Vec::from_iter(model.requests().into_iter().filter(|request| !request.tools().is_empty()));
        ensure!(requests.len() == steps + 1 && stdout.contains("Done."), "it did not reach the end of the script");
        Ok(Self { millis: millis(usage.started, usage.ended)?, requests })
    }
}

/// The typical milliseconds of a step whose reply is `calls`. Each of its results must hold `marker`.
fn step(machine: &Tenon, options: &[&str], calls: Reply, marker: &str) -> Result<f64> {
    let turn = Turn::run(machine, options, vec![calls; REPEATS + 1])?;
    let mut pairs = turn.requests.windows(2);
    typical(|| {
        let [before, after] = pairs.next().context("a step is missing")? else { unreachable!() };
        let results = &after.results()[before.results().len()..];
        ensure!(!results.is_empty(), "a step has no result");
        for result in results {
            ensure!(result.contains(marker), "`{marker}` is not in the result {result:.500}");
        }
        let replied = before.delivery.finished.get().context("it left a reply unread")?;
        Ok(after.received.saturating_duration_since(*replied).as_secs_f64() * 1e3)
    })
}

/// The milliseconds that `work` takes, and its result.
fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed().as_secs_f64() * 1e3, result)
}
