//! The parent's tools, and those that only a child has.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::agent::subagent_setup;
use tenon_sdk::agent::subagents::{Assignment, Guest as _};
use tenon_sdk::log::LogEntry;
use tenon_sdk::registry::{self, Restriction};
use tenon_sdk::tool::KIND;
use tenon_sdk::{Call, Entry, Error, Outcome, Registration, Result, Scope, Session, Tool, lifecycle, sessions, tools};

use crate::{Plugin, family, spell};

const STRUCTURED_OUTPUT: &str = "structured_output";
/// Set if the child's value is not an object, and so is the one property of the tool's arguments.
const WRAPPED: &str = "wrapped";

impl lifecycle::Guest for Plugin {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![
            Spawn::registration(),
            Fork::registration(),
            Send::registration(),
            Interrupt::registration(),
            List::registration(),
        ])
    }
}

impl tools::tool::Guest for Plugin {
    fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
        match tool.name().as_str() {
            Spawn::NAME => Spawn::invoke(call),
            Fork::NAME => Fork::invoke(call),
            Send::NAME => Send::invoke(call),
            Interrupt::NAME => Interrupt::invoke(call),
            List::NAME => List::invoke(call),
            Report::NAME => Report::invoke(call),
            _ => record_output(call),
        }
    }
}

impl subagent_setup::Guest for Plugin {
    fn equip(_child: &Session, tools: Vec<String>, reports: bool, schema: Option<String>) -> Result<()> {
        registry::restrict(KIND, Some(&Restriction { allow: Some(tools), deny: Vec::new() }))?;
        let mut own = Vec::from_iter(reports.then(Report::registration));
        if let Some(schema) = schema {
            let mut parameters: Value = serde_json::from_str(&schema)?;
            if parameters["type"] != "object" {
                Scope::Session.keep(WRAPPED, &true)?;
                parameters = json!({ "type": "object", "properties": { "value": parameters }, "required": ["value"] });
            }
            let description = "Give the result of your task. Call it once, when you are done; it ends your turn.";
            let data = json!({ "description": description, "parameters": parameters, "readOnly": true });
            own.push(Registration::new(KIND, STRUCTURED_OUTPUT, data));
        }
        registry::publish(Scope::Session, "child", &own)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Spawn {
    /// Three to five words, for the user.
    description: String,
    /// The whole task, with the context it needs and what to report.
    prompt: String,
    /// True by default. False waits, and returns the answer.
    run_in_background: Option<bool>,
}

impl Tool for Spawn {
    const NAME: &str = "subagent";
    const DESCRIPTION: &str = "Give a self-contained task to a new agent, which has your tools and workspace but none \
        of this conversation. Use it for independent work, or to keep a long search out of your context. In the \
        background, its answer arrives later as a message: do other work or end your turn, and do not poll.";
    const PARALLEL: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        delegate(call, self.description, self.prompt, false, self.run_in_background.unwrap_or(true))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Fork {
    /// Three to five words, for the user.
    description: String,
    /// The task, with whatever it needs from the current turn.
    prompt: String,
    /// False by default.
    run_in_background: Option<bool>,
}

impl Tool for Fork {
    const NAME: &str = "subagent_fork";
    const DESCRIPTION: &str =
        "Like subagent, but the new agent starts with this conversation's earlier turns, without the current one.";
    const PARALLEL: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        delegate(call, self.description, self.prompt, true, self.run_in_background.unwrap_or(false))
    }
}

fn delegate(call: &Call, label: String, prompt: String, fork: bool, background: bool) -> Result<Outcome> {
    let assignment =
        Assignment { label, prompt, fork, model: None, schema: None, call_id: Some(call.id()), extra: None };
    let (id, outcome) = if background {
        let id = Plugin::start(&call.session()?, assignment)?;
        let text = format!("Started the subagent {id}. A message will bring its answer.");
        (id, Outcome::text(text))
    } else {
        let ending = Plugin::run(&call.session()?, assignment)?;
        let outcome = match ending.failure {
            None if ending.text.is_empty() => "The subagent finished without a message.".into(),
            None => ending.text.into(),
            Some(cause) => {
                let said = if ending.text.is_empty() { "" } else { "; the last that it said:\n" };
                let message = format!("the subagent {} did not finish: {cause}{said}{}", ending.id, ending.text);
                let cancelled = tenon_sdk::context::cancelled().is_some();
                if cancelled { Error::cancelled("ABORTED", message) } else { Error::failed("SUBAGENT_FAILED", message) }
                    .into()
            }
        };
        (ending.id, outcome)
    };
    outcome.with_meta(&json!({ "childSessionId": id }))
}

#[derive(Deserialize, JsonSchema)]
struct Send {
    subagent_id: String,
    message: String,
}

impl Tool for Send {
    const NAME: &str = "send_message";
    const DESCRIPTION: &str = "Give a subagent of yours its next turn, also after it has finished. It remembers its \
        earlier work, and its answer arrives as a message.";

    fn run(self, call: &Call) -> Result<Outcome> {
        Plugin::message(&call.session()?, self.subagent_id, self.message).map(|()| "Sent.".into())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Interrupt {
    agent_id: String,
}

impl Tool for Interrupt {
    const NAME: &str = "interrupt_agent";
    const DESCRIPTION: &str = "Stop what a subagent is doing. send_message can continue it.";
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        if let Some(ending) = spell::stop(&session.id(), Some(&self.agent_id))?.pop() {
            // A message that follows must start a new spell, and not be discarded with this one.
            ending.join()?;
            return Ok("Interrupted.".into());
        }
        let known = Plugin::children(&session, true)?.iter().any(|child| child.id == self.agent_id);
        known.then(|| "It was not running.".into()).ok_or_else(|| family::unknown(&self.agent_id))
    }
}

#[derive(Deserialize, JsonSchema)]
struct List {
    scope: Option<Reach>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Reach {
    Children,
    Descendants,
}

impl Tool for List {
    const NAME: &str = "list_agents";
    const DESCRIPTION: &str = "List your subagents: each is running, or ready for a message.";
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        let children = Plugin::children(&session, self.scope == Some(Reach::Descendants))?;
        let lines = Vec::from_iter(children.iter().map(|child| {
            let state = if child.running { "running" } else { "ready" };
            let parent = if child.parent == session.id() { String::new() } else { format!(" (of {})", child.parent) };
            format!("{} {state} {:?}{parent}", child.id, child.label)
        }));
        Ok(if lines.is_empty() { "You have no subagents.".into() } else { lines.join("\n").into() })
    }
}

#[derive(Deserialize, JsonSchema)]
struct Report {
    output: String,
}

impl Tool for Report {
    const NAME: &str = "report";
    const DESCRIPTION: &str = "Tell the agent that started you something that should not wait, and go on working. \
        Your final message reaches it anyway.";
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let child = call.session()?.info();
        let parent = sessions::inspect(&child.parent.ok_or("only a subagent can report")?)?;
        spell::notify(&parent, &child.id, "A report from a subagent that is still working:", &self.output, true)?;
        Ok("Reported.".into())
    }
}

fn record_output(call: &Call) -> Result<Outcome> {
    let mut value = call.json()?;
    if Scope::Session.kept::<bool>(WRAPPED)?.is_some() {
        value = value["value"].take();
    }
    call.session()?.append(&[LogEntry::custom(spell::OUTPUT, &json!({ "value": value }))?], None)?;
    Ok(Outcome { concludes_turn: true, ..Outcome::text("Recorded.") })
}
