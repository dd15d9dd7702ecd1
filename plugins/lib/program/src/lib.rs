//! Runs a model's program in the `code/engine` service, and answers its requests.
//!
//! The engine runs in one task and each request in another. The program says when it has nothing left to do but
//! wait, and only then is sent answers, so neither side can block the other.

mod tools;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::code::engine;
use tenon_sdk::streams::{self, Receiver, Sender};
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::tools::validator;
use tenon_sdk::{Error, Outcome, Parcel, Result};

pub use tools::{Tools, callable_tools, work};

/// The task that a plugin's `worker` must pass to [`run_engine`].
pub const ENGINE_TASK: &str = "engine";
const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// What a line counts for besides its text, so that a flood of short ones also ends soon.
const LINE_BYTES: usize = 128;

pub struct Program<'a> {
    /// That of an async function, as the model wrote it.
    pub body: &'a str,
    /// A JavaScript function that sets up globals and calls `main`; see `runtime.js`.
    pub extension: &'a str,
    pub input: Value,
    pub limits: Limits,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    pub max_parallel_calls: usize,
    pub max_calls: usize,
    pub timeout_ms: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_parallel_calls: 10, max_calls: 10_000, timeout_ms: Some(600_000) }
    }
}

#[derive(Deserialize)]
pub struct Request {
    id: u64,
    pub name: String,
    /// JSON text, unless the program has tampered with its runtime.
    pub arguments: String,
    /// Counted from one, in the order of asking.
    #[serde(skip)]
    pub number: usize,
}

/// What answers a program's requests. An error rejects the request's promise.
pub trait Dispatch {
    /// Whether the request may run beside others that may. Any other runs alone, in its turn.
    fn overlaps(&self, request: &Request) -> bool;

    fn start(&mut self, request: &Request) -> Result<Task>;

    /// Called once for each request that started, however the program ends.
    fn finish(&mut self, request: &Request, result: Result<Parcel>) -> Result<Value>;

    /// Something that the extension told, and wants no answer to.
    fn note(&mut self, _note: Value) -> Result<()> {
        Ok(())
    }
}

pub struct Ending {
    pub logs: Vec<String>,
    /// None if the program returned nothing.
    pub result: Result<Option<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Message {
    Log(String),
    Note(Value),
    Waiting { requests: Vec<Request>, timeout_ms: Option<f64> },
    Returned { json: Option<String>, unawaited: usize },
    Threw(String),
}

impl Program<'_> {
    pub fn run(self, dispatch: &mut impl Dispatch) -> Ending {
        let limits = self.limits;
        let deadline = limits.timeout_ms.map(Deadline::new);
        let (queued, running, logs) = Default::default();
        let mut run = Run { dispatch, limits, queued, running, alone: false, asked: 0, logs, output_bytes: 0 };
        let result = self.start().and_then(|(engine, messages, answers)| run.serve(&engine, &messages, &answers));
        let expired = deadline.as_ref().is_some_and(Deadline::expired);
        run.running.iter().for_each(|(_, task)| task.cancel("disposed"));
        for (request, task) in &run.running {
            let _ = run.dispatch.finish(request, task.join());
        }
        let result = result.map_err(|error| match &*error.code {
            _ if expired => failure("timeout", format!("it took longer than {} ms", limits.timeout_ms.unwrap_or(0))),
            "CPU_LIMIT" => failure("timeout", "it computed for longer than a program may"),
            "MEMORY_LIMIT" => failure("memory", "it needed more memory than a program may have"),
            "CODE_RUN_FAILED" => error,
            _ if error.is_cancelled() => error,
            "SYNTAX_ERROR" | "UNCAUGHT_ERROR" => failure("exception", error),
            _ => failure("worker-exit", error.message.lines().next().unwrap_or_default()),
        });
        Ending { logs: run.logs, result }
    }

    fn start(self) -> Result<(Task, Receiver, Sender)> {
        let ((outbox, messages), (answers, inbox)) = (streams::channel(), streams::channel());
        // As text, since a literal would give `__proto__` another meaning.
        let input = Value::from(self.input.to_string());
        let runtime = format!(
            "({}\n)({}\n, JSON.parse({input}))",
            expression(include_str!("runtime.js")),
            expression(self.extension)
        );
        let input = Parcel::json(&(runtime, self.body))?.with(&outbox).with(&inbox);
        Ok((tasks::spawn(ENGINE_TASK, input, Owner::Handle)?, messages, answers))
    }
}

pub fn run_engine(input: &Parcel) -> Result<Parcel> {
    let (runtime, body): (String, String) = input.parse()?;
    engine::run(&runtime, &body, input.get(0)?, input.get(1)?).map(|()| Parcel::empty())
}

/// For a schema that a program wrote. A provider would refuse every request that had a broken one.
pub fn check_schema(schema: &Value) -> Result<()> {
    match &*validator::check(r#"{"$ref":"https://json-schema.org/draft/2020-12/schema"}"#, &schema.to_string())? {
        [] => Ok(()),
        faults => Err(Error::invalid("UNSUPPORTED_SCHEMA", format!("the schema is not valid: {}", faults.join("; ")))),
    }
}

impl Ending {
    /// The log's lines, then the result or the failure.
    pub fn into_outcome(mut self) -> Outcome {
        match &self.result {
            Ok(Some(Value::String(text))) => self.logs.push(text.clone()),
            Ok(Some(value)) => self.logs.push(value.to_string()),
            Ok(None) if self.logs.is_empty() => self.logs.push("The program printed and returned nothing.".into()),
            Ok(None) => {}
            Err(error) => self.logs.push(format!("Error: {error}")),
        }
        Outcome { error: self.result.err(), ..Outcome::text(self.logs.join("\n")) }
    }
}

struct Run<'a, D> {
    dispatch: &'a mut D,
    limits: Limits,
    queued: VecDeque<Request>,
    running: Vec<(Request, Task)>,
    /// Whether the request that started last must run alone.
    alone: bool,
    asked: usize,
    logs: Vec<String>,
    output_bytes: usize,
}

impl<D: Dispatch> Run<'_, D> {
    fn serve(&mut self, engine: &Task, messages: &Receiver, answers: &Sender) -> Result<Option<Value>> {
        while let Some(parcel) = messages.receive()? {
            let message = parcel.parse().map_err(|error| failure("invalid-output", error))?;
            if !matches!(message, Message::Waiting { .. }) {
                self.output_bytes += parcel.data.len() + LINE_BYTES;
            }
            if self.output_bytes > MAX_OUTPUT_BYTES {
                return Err(failure("output-limit", "it printed or returned too much; keep to what you need"));
            }
            match message {
                Message::Log(line) => self.logs.push(line),
                Message::Note(note) => self.dispatch.note(note)?,
                Message::Waiting { requests, timeout_ms } => {
                    self.enqueue(requests)?;
                    answers.send(Parcel::json(&self.next_answers(timeout_ms)?)?)?;
                }
                Message::Returned { json, unawaited } => {
                    if unawaited > 0 {
                        self.logs.push(format!("[calls that were not awaited, and may not have run: {unawaited}]"));
                    }
                    let value = json.as_deref().map(serde_json::from_str).transpose();
                    return value.map_err(|error| failure("invalid-output", error));
                }
                Message::Threw(cause) => return Err(failure("exception", cause)),
            }
        }
        engine.join().and(Err(failure("worker-exit", "it ended without a result")))
    }

    fn enqueue(&mut self, requests: Vec<Request>) -> Result<()> {
        for request in requests {
            self.asked += 1;
            self.queued.push_back(Request { number: self.asked, ..request });
        }
        if self.asked > self.limits.max_calls {
            return Err(failure("call-limit", format!("it made more than {} calls", self.limits.max_calls)));
        }
        Ok(())
    }

    /// At least one, unless the time is up first.
    fn next_answers(&mut self, timeout_ms: Option<f64>) -> Result<Vec<Value>> {
        let due = timeout_ms.and_then(|time| Instant::now().checked_add(Duration::from_millis(time as u64)));
        let mut answers = self.start_queued();
        if answers.is_empty() {
            let signals = Vec::from_iter(self.running.iter().map(|(_, task)| task.ready()));
            let time = due.map(|due| due.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000) as u64);
            if let Some(ready) = tasks::wait(&Vec::from_iter(&signals), time)? {
                let (request, task) = self.running.remove(ready as usize);
                answers.push(answer(&request, self.dispatch.finish(&request, task.join())));
            }
        }
        // The program may take a cancelled call for a failed one, and go on.
        tenon_sdk::context::cancelled().map_or(Ok(answers), |cause| Err(Error::cancelled("ABORTED", cause)))
    }

    /// Returns the answers to those that could not start.
    fn start_queued(&mut self) -> Vec<Value> {
        let mut refusals = Vec::new();
        while let Some(request) = self.queued.pop_front() {
            let overlaps = self.dispatch.overlaps(&request);
            let room = if overlaps && !self.alone { self.limits.max_parallel_calls } else { 1 };
            if self.running.len() >= room {
                self.queued.push_front(request);
                break;
            }
            self.alone = !overlaps;
            match self.dispatch.start(&request) {
                Ok(task) => self.running.push((request, task)),
                Err(error) => refusals.push(answer(&request, Err(error))),
            }
        }
        refusals
    }
}

fn answer(request: &Request, result: Result<Value>) -> Value {
    match result {
        Ok(value) => json!({ "id": request.id, "value": value }),
        Err(error) => json!({ "id": request.id, "error": error.message }),
    }
}

fn failure(kind: &str, cause: impl std::fmt::Display) -> Error {
    Error::failed("CODE_RUN_FAILED", format!("the program failed ({kind}): {cause}"))
}

fn expression(file: &str) -> &str {
    file.trim_end().trim_end_matches(';')
}
