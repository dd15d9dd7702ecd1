//! `workflow`: a script whose only effect is to run subagents.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_program::{Dispatch, ENGINE_TASK, Limits, Program, Request, check_schema};
use tenon_sdk::agent::subagents::{self, Assignment, Ending};
use tenon_sdk::log::LogEntry;
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::{Call, Error, Outcome, Parcel, Result, Session, Tool, worker};

const LABEL_CHARS: usize = 60;
const NOTE_CHARS: usize = 1000;

struct Plugin;
tenon_sdk::export_tools!(Plugin: worker => Workflow);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    max_parallel_agents: Option<usize>,
    max_agents: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Workflow {
    /// The body of an async function.
    script: String,
    meta: Meta,
    /// The script's `args`.
    args: Option<Map<String, Value>>,
}

/// For the user.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "front ends read it from the call")]
struct Meta {
    name: String,
    description: String,
}

impl Tool for Workflow {
    const NAME: &str = "workflow";
    const DESCRIPTION: &str = "Run a JavaScript script that directs many subagents, and get what it returns. It is \
        costly: use it only for large work that splits into like parts. The script has no tools or I/O, only:\n\
        - agent(prompt, {schema?, label?}): a new agent's final text, or its answer to the JSON Schema; null if it failed\n\
        - parallel([() => promise, ...]): all their results\n\
        - pipeline(items, ...stages): takes each item through stage(previous, item, index) in turn, items in parallel; \
        null ends an item\n\
        - phase(title), log(text): progress for the user";

    fn run(self, call: &Call) -> Result<Outcome> {
        let Self { script, meta: _meta, args } = self;
        let Config { max_parallel_agents, max_agents } = tenon_sdk::config()?;
        let (max_parallel_calls, max_calls) = (max_parallel_agents.unwrap_or(10), max_agents.unwrap_or(1000));
        let limits = Limits { max_parallel_calls, max_calls, timeout_ms: None };
        let (extension, input) = (include_str!("extension.js"), args.unwrap_or_default().into());
        let mut agents = Agents { session: call.session()?, call_id: call.id(), failures: Vec::new() };
        let mut ending = Program { body: &script, extension, input, limits }.run(&mut agents);
        ending.logs.extend(agents.failures);
        Ok(ending.into_outcome())
    }
}

struct Agents {
    session: Session,
    call_id: String,
    /// The script sees only null, but the model should know why.
    failures: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    prompt: String,
    schema: Option<Map<String, Value>>,
    label: Option<String>,
    phase: Option<String>,
    provider: Option<String>,
    model: Option<String>,
}

impl Dispatch for Agents {
    fn overlaps(&self, _request: &Request) -> bool {
        true
    }

    fn start(&mut self, request: &Request) -> Result<Task> {
        let Options { prompt, schema, label, phase, provider, model } = serde_json::from_str(&request.arguments)
            .map_err(|error| Error::from(error).context("agent() was called wrongly"))?;
        let schema =
            schema.map(Value::from).map(|schema| check_schema(&schema).map(|()| schema.to_string())).transpose()?;
        let label =
            label.unwrap_or_else(|| prompt.lines().next().unwrap_or_default().chars().take(LABEL_CHARS).collect());
        let label = phase.map(|phase| format!("{phase}: ")).unwrap_or_default() + &label;
        let model = model.map(|model| provider.map(|route| route + "/").unwrap_or_default() + &model);
        let call_id = Some(self.call_id.clone());
        let assignment = Assignment { label, prompt, fork: false, model, schema, call_id, extra: None };
        tasks::spawn("agent", Parcel::json(&assignment)?.with(&self.session), Owner::Handle)
    }

    fn finish(&mut self, request: &Request, result: Result<Parcel>) -> Result<Value> {
        let Ending { id, failure, text, value, .. } = result?.parse()?;
        if let Some(cause) = failure {
            self.failures.push(format!("[agent {} ({id}) gave null: {cause}]", request.number));
            return Ok(Value::Null);
        }
        Ok(value.as_deref().map(serde_json::from_str).transpose()?.unwrap_or(Value::String(text)))
    }

    fn note(&mut self, note: Value) -> Result<()> {
        let key = if note["phase"].is_string() { "phase" } else { "message" };
        let text: String = note[key].as_str().unwrap_or_default().chars().take(NOTE_CHARS).collect();
        let data = json!({ "callId": self.call_id, key: text });
        self.session.append(&[LogEntry::custom("workflow/progress", &data)?], None).map(drop)
    }
}

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        if name == ENGINE_TASK {
            return tenon_program::run_engine(&input);
        }
        Parcel::json(&subagents::run(&input.get(0)?, &input.parse()?)?)
    }
}
