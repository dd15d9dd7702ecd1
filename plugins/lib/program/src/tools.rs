//! A program's calls of tools. Each passes the whole pipeline, between two events that only people see.

use serde_json::{Value, json};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{Block, ToolCall};
use tenon_sdk::registry::{self, EntryInfo};
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::tool::{KIND, Traits};
use tenon_sdk::tools::runtime;
use tenon_sdk::{Call, Error, Outcome, Parcel, Result, Session};

use crate::{Dispatch, ENGINE_TASK, Request};

/// How much of a result is logged. The program gets all of it.
const LOGGED_BYTES: usize = 16_000;
const MAX_IMAGES: usize = 20;

pub struct Tools {
    session: Session,
    call_id: String,
    /// When set, no other tool may be called.
    only: Option<Vec<String>>,
    /// What results had for the model, which goes with the program's own.
    passed_on: Outcome,
}

/// The names of the tools that a program can call in this session.
pub fn callable_tools() -> Vec<String> {
    registry::entries(KIND).into_iter().filter(|tool| !traits(tool).runs_code).map(|tool| tool.name).collect()
}

/// The `worker` of a plugin that uses [`Tools`].
pub fn work(name: &str, input: &Parcel) -> Result<Parcel> {
    if name == ENGINE_TASK {
        return crate::run_engine(input);
    }
    Parcel::json(&runtime::run_nested(&input.get(0)?, &input.get(1)?)?)
}

impl Tools {
    pub fn new(call: &Call, only: Option<Vec<String>>) -> Result<Self> {
        Ok(Self { session: call.session()?, call_id: call.id(), only, passed_on: Outcome::new(Vec::new()) })
    }

    /// Adds the images and notes of the calls to the program's outcome.
    pub fn complete(self, mut outcome: Outcome) -> Outcome {
        let Outcome { content: mut images, contexts, concludes_turn, .. } = self.passed_on;
        if images.len() > MAX_IMAGES {
            images.truncate(MAX_IMAGES);
            images.push(Block::Text(format!("[only the first {MAX_IMAGES} images are shown]")));
        }
        outcome.content.extend(images);
        Outcome { contexts, concludes_turn, ..outcome }
    }

    fn id(&self, request: &Request) -> String {
        format!("{}:code:{}", self.call_id, request.number)
    }

    fn describe(&self, request: &Request) -> Value {
        json!({
            "rootCallId": self.call_id.split(":code:").next(),
            "parentCallId": self.call_id,
            "subCallId": self.id(request),
            "name": request.name,
            "arguments": tenon_sdk::parse_bounded(&request.arguments).unwrap_or_else(|_| Value::from(&*request.arguments)),
        })
    }
}

impl Dispatch for Tools {
    fn overlaps(&self, request: &Request) -> bool {
        registry::find(KIND, &request.name).is_some_and(|tool| traits(&tool.info()).parallel)
    }

    fn start(&mut self, request: &Request) -> Result<Task> {
        if self.only.as_ref().is_some_and(|only| !only.contains(&request.name)) {
            return Err(Error::denied("TOOL_DENIED", format!("{} is not among the tools in `uses`", request.name)));
        }
        self.session.append(&[LogEntry::custom("tool/code-dispatch-start", &self.describe(request))?], None)?;
        let call = ToolCall { id: self.id(request), name: request.name.clone(), arguments: request.arguments.clone() };
        let input = Parcel::empty().with(&self.session).with(&Call::new(&call, Some(&self.call_id)));
        tasks::spawn("call", input, Owner::Handle).inspect_err(|error| drop(self.finish(request, Err(error.clone()))))
    }

    fn finish(&mut self, request: &Request, result: Result<Parcel>) -> Result<Value> {
        let outcome: Outcome = result.and_then(|parcel| parcel.parse()).unwrap_or_else(Outcome::from);
        let text = Block::join_text(&outcome.content);
        let mut logged = text[..text.floor_char_boundary(LOGGED_BYTES)].to_owned();
        if logged.len() < text.len() {
            logged += &format!("\n[{} bytes left out]", text.len() - logged.len());
        }
        let mut data = self.describe(request);
        data["isError"] = outcome.error.is_some().into();
        data["content"] = json!([{ "type": "text", "text": logged }]);
        if let Some(Ok(meta)) = outcome.meta.as_deref().map(serde_json::from_str) {
            data["meta"] = meta;
        }
        self.session.append(&[LogEntry::custom("tool/code-dispatch", &data)?], None)?;

        self.passed_on.contexts.extend(outcome.contexts);
        self.passed_on.content.extend(outcome.content.into_iter().filter(|block| matches!(block, Block::Image(_))));
        if let Some(error) = outcome.error {
            // The text is what policies have reviewed, and may say more.
            return Err(Error { message: text.trim_prefix("Error: ").into(), ..error });
        }
        self.passed_on.concludes_turn |= outcome.concludes_turn;
        Ok(outcome.value.as_deref().map(serde_json::from_str).transpose()?.unwrap_or(Value::String(text)))
    }
}

fn traits(tool: &EntryInfo) -> Traits {
    serde_json::from_str(&tool.data).unwrap_or_default()
}
