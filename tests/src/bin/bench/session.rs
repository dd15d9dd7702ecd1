//! One timed run of a harness through a script, which counts only if the work was really done.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tenon_tests::model::{Delivery, Options};
use tenon_tests::{Model, Reply, Request, Tenon};

use crate::contender::Contender;
use crate::launcher::{self, Usage};

/// A tool call, and text that its result must hold in every later request.
pub struct Step {
    pub call: Reply,
    pub marker: String,
}

pub struct Session {
    pub usage: Usage,
    /// One for each step, and one for the answer.
    exchanges: Vec<Exchange>,
}

struct Exchange {
    received: Instant,
    bytes: usize,
    delivery: Arc<Delivery>,
}

#[derive(Default)]
struct Progress {
    exchanges: Vec<Exchange>,
    fault: Option<anyhow::Error>,
}

impl Session {
    /// Has the model make the calls of `steps`, and then stream `answer`.
    pub fn run(contender: &Contender, machine: &Tenon, steps: Vec<Step>, answer: &[String]) -> Result<Self> {
        let (length, last) = (steps.len() + 1, Reply::deltas(answer));
        let progress = Arc::new(Mutex::new(Progress::default()));
        let shared = progress.clone();
        let model = Model::start(Options { forgetful: true, ..Options::default() }, move |request| {
            // Such as the request for a title.
            if request.tools().is_empty() {
                return Reply::text("Benchmark");
            }
            let mut progress = shared.lock();
            let done = progress.exchanges.len();
            if let Err(fault) = check_results(request, &steps[..done.min(steps.len())]) {
                progress.fault.get_or_insert(fault.context(format!("request {done}")));
                return Reply::error(400, "the benchmark's script was not followed");
            }
            let (received, bytes, delivery) = (request.received, request.body.len(), request.delivery.clone());
            progress.exchanges.push(Exchange { received, bytes, delivery });
            // True counts would have some harnesses compact the history, whatever window they are given.
            steps.get(done).map_or(&last, |step| &step.call).clone().usage(1000, 0, 10)
        });

        let outcome = launcher::run(&contender.command(machine, &model, "Follow the script."));
        let Progress { exchanges, fault } = std::mem::take(&mut *progress.lock());
        fault.map_or(Ok(()), Err)?;
        ensure!(model.refusals().is_empty(), "the model refused {:?}", model.refusals());
        let (usage, stdout) = outcome?;
        ensure!(exchanges.len() == length, "it made {} requests, not {length}", exchanges.len());
        ensure!(stdout.contains(answer.concat().trim()), "it did not print the whole answer");
        Ok(Self { usage, exchanges })
    }

    /// For each step, the milliseconds from the end of its reply until the next request has arrived.
    pub fn step_times(&self) -> Result<Vec<f64>> {
        let time = |pair: &[Exchange]| {
            let replied = pair[0].delivery.finished.get().context("it left a reply unread")?;
            Ok(pair[1].received.saturating_duration_since(*replied).as_secs_f64() * 1e3)
        };
        self.exchanges.windows(2).map(time).collect()
    }

    pub fn first_request(&self) -> SystemTime {
        wall_clock(self.exchanges[0].received)
    }

    pub fn first_reply(&self) -> Result<SystemTime> {
        Ok(wall_clock(*self.exchanges[0].delivery.began.get().context("no reply began")?))
    }

    pub fn last_request_bytes(&self) -> usize {
        self.exchanges.last().map_or(0, |exchange| exchange.bytes)
    }
}

pub fn check_results(request: &Request, steps: &[Step]) -> Result<()> {
    let results = request.results();
    ensure!(results.len() == steps.len(), "it holds {} results, not {}", results.len(), steps.len());
    for (result, step) in results.iter().zip(steps) {
        ensure!(result.contains(&step.marker), "`{}` is not in the result {result:.500}", step.marker);
    }
    Ok(())
}

/// The clock that the launcher's process shares.
fn wall_clock(instant: Instant) -> SystemTime {
    SystemTime::now() - instant.elapsed()
}
