//! Plugins that the model writes. One is JavaScript that offers tools to a single session, and can do nothing but
//! call the tools that it listed, through the pipeline. `manage` has the model's tools for them.

mod manage;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_program::{Limits, Program, Tools};
use tenon_sdk::log::LogEntry;
use tenon_sdk::user::command;
use tenon_sdk::{Call, Entry, Error, Outcome, Parcel, Registration, Result, Scope, Session};
use tenon_sdk::{keep, lifecycle, registry, tool, tools, worker};

const PREFIX: &str = "plugin/";
const MAX_STATE_BYTES: usize = 1 << 20;

struct Manager;
tenon_sdk::export!(Manager: lifecycle, worker, tools::tool, user::command);

/// In the session's `keep`, so it ends with the session or the process.
#[derive(Default, Serialize, Deserialize)]
struct Plugin {
    id: String,
    /// Oldest first. None of them ever changes.
    versions: Vec<Version>,
    running: Option<Running>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Version {
    id: String,
    name: String,
    purpose: String,
    code: String,
    uses: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Running {
    version: Version,
    tools: Vec<Offered>,
}

#[derive(Serialize, Deserialize)]
struct Offered {
    name: String,
    description: String,
    parameters: Option<Value>,
}

impl Plugin {
    fn all() -> Result<Vec<Self>> {
        keep::keys(Scope::Session, PREFIX)?.iter().map(|key| Self::load(&key[PREFIX.len()..])).collect()
    }

    fn load(id: &str) -> Result<Self> {
        Scope::Session.kept(&format!("{PREFIX}{id}"))?.ok_or_else(|| {
            Error::not_found("UNKNOWN_PLUGIN", format!("this session has no plugin {id:?}; none outlasts its process"))
        })
    }

    fn save(&self) -> Result<()> {
        Scope::Session.keep(&format!("{PREFIX}{}", self.id), self)
    }

    fn remove(mut self, session: &Session) -> Result<()> {
        let last = self.versions.pop();
        self.switch(session, None)?;
        keep::put(Scope::Session, &format!("{PREFIX}{}", self.id), None, None)?;
        keep::put(Scope::Session, &self.state_key(), None, None)?;
        last.map_or(Ok(()), |version| self.record(session, &Running { version, tools: Vec::new() }, "removed"))
    }

    /// Offers the tools of `next` in place of those offered now, in one step.
    fn switch(&mut self, session: &Session, next: Option<Running>) -> Result<()> {
        let tools = Vec::from_iter(next.iter().flat_map(|next| &next.tools).map(|tool| {
            let parameters = tool.parameters.clone().unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
            let data = json!({ "description": tool.description, "parameters": parameters, "pluginId": self.id });
            Registration::new(tool::KIND, &tool.name, data)
        }));
        registry::publish(Scope::Session, &self.id, &tools)?;
        let before = std::mem::replace(&mut self.running, next);
        self.save()?;
        match (&self.running, &before) {
            (Some(running), _) => self.record(session, running, "running"),
            (None, Some(before)) => self.record(session, before, "stopped"),
            (None, None) => Ok(()),
        }
    }

    fn record(&self, session: &Session, running: &Running, state: &str) -> Result<()> {
        let Version { id, name, purpose, uses, .. } = &running.version;
        let data = json!({
            "pluginId": self.id, "packageId": id, "name": name, "purpose": purpose, "state": state,
            "tools": running.names(), "uses": uses,
        });
        session.append(&[LogEntry::custom("runtime-plugin/changed", &data)?], None).map(drop)
    }

    fn state_key(&self) -> String {
        format!("state/{}", self.id)
    }

    fn describe(&self) -> String {
        let versions = Vec::from_iter(self.versions.iter().map(|version| &*version.id)).join(", ");
        match &self.running {
            Some(running) => {
                format!("{} is running {} of {versions}: {}", self.id, running.version.id, running.describe())
            }
            None => format!("{} is stopped, with {versions}", self.id),
        }
    }
}

impl Running {
    fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| &*tool.name).collect()
    }

    fn describe(&self) -> String {
        let uses = if self.version.uses.is_empty() { "no tools".into() } else { self.version.uses.join(", ") };
        format!("{:?} adds {} and uses {uses}", self.version.name, self.names().join(", "))
    }
}

impl Version {
    fn evaluate(&self, input: Value, tools: &mut Tools) -> tenon_program::Ending {
        let extension = include_str!("extension.js");
        Program { body: &self.code, extension, input, limits: Limits::default() }.run(tools)
    }
}

fn describe_all() -> Result<String> {
    let lines = Vec::from_iter(Plugin::all()?.iter().map(Plugin::describe));
    Ok(if lines.is_empty() { "This session has no plugins of its own.".into() } else { lines.join("\n") })
}

/// The id of the plugin that offers a tool, if one of these does.
fn owner_of(tool: &Entry) -> Option<String> {
    let info = tool.info();
    let data: Value = serde_json::from_str(&info.data).ok()?;
    data["pluginId"].as_str().filter(|_| info.row == tenon_sdk::context::row()).map(String::from)
}

fn call_plugin(plugin: &Plugin, call: &Call) -> Result<Outcome> {
    let Running { version, .. } = plugin.running.as_ref().ok_or("the plugin has been stopped")?;
    let state: Value = Scope::Session.kept(&plugin.state_key())?.unwrap_or_else(|| json!({}));
    let input =
        json!({ "call": { "name": call.name(), "arguments": call.json()? }, "state": state, "uses": version.uses });
    let mut tools = Tools::new(call, Some(version.uses.clone()))?;
    let mut ending = version.evaluate(input, &mut tools);
    let mut value = None;
    ending.result = ending.result.and_then(|returned| {
        let Some(Value::Object(mut returned)) = returned else { return Ok(None) };
        let state = returned.remove("state").unwrap_or_default().to_string();
        if state.len() > MAX_STATE_BYTES {
            return Err(Error::limit(
                "STATE_TOO_LARGE",
                "the tool ran, but plugin.state passed 1 MiB and was not kept",
            ));
        }
        keep::put(Scope::Session, &plugin.state_key(), Some(Parcel::text(state)), None)?;
        value = returned.remove("value");
        Ok(value.clone())
    });
    Ok(tools.complete(Outcome { value: value.map(|value| value.to_string()), ..ending.into_outcome() }))
}

impl lifecycle::Guest for Manager {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        let data = json!({ "description": "List or stop the plugins that the model wrote", "hint": "stop ID" });
        Ok(manage::registrations()
            .into_iter()
            .chain([Registration::new("user/command", "model-plugins", data)])
            .collect())
    }
}

impl tools::tool::Guest for Manager {
    fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
        match owner_of(tool) {
            Some(id) => call_plugin(&Plugin::load(&id)?, call),
            None => manage::invoke(&tool.name(), call),
        }
    }
}

impl command::Guest for Manager {
    fn run(_command: &Entry, session: &Session, input: String) -> Result<String> {
        match input.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            ["stop", id] => Plugin::load(id)?.switch(session, None)?,
            _ => return Err(Error::invalid("INVALID_COMMAND", "use /model-plugins, or /model-plugins stop ID")),
        }
        describe_all()
    }
}

impl worker::Guest for Manager {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        tenon_program::work(&name, &input)
    }
}
