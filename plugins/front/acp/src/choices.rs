//! The mode and the model, which the user picks in the editor. Both are options of the agent.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::agent::agents;
use tenon_sdk::llm::models;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::{Error, Result, Session};

use crate::{Conversation, sessions, updates};

const PLAN: &str = "plan";
const DEFAULT_MODE: &str = "workspace-write";
/// Id, name and description. All but the first are permissions.
const MODES: [[&str; 3]; 4] = [
    [PLAN, "Plan", "Changes nothing until you approve a plan"],
    ["read-only", "Read only", "Asks before it changes any file"],
    [DEFAULT_MODE, "Workspace", "Changes files and runs commands in the project, and asks for anything more"],
    ["danger-full-access", "Full access", "Runs without a sandbox, and never asks"],
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chosen {
    mode: String,
    model: Option<String>,
}

impl Chosen {
    fn of(session: &Session) -> Result<Self> {
        let options: Value = session.last("agent/options")?.map_or(Ok(Value::Null), |event| event.parse())?;
        let mode = if options[PLAN] == true { PLAN } else { options["permission"].as_str().unwrap_or(DEFAULT_MODE) };
        Ok(Self { mode: mode.into(), model: options["model"].as_str().map(Into::into) })
    }

    fn config_options(&self) -> Value {
        let select = |id: &str, name: &str, current: &str, options: Vec<Value>| json!({ "id": id, "category": id, "name": name, "type": "select", "currentValue": current, "options": options });
        let modes = MODES.map(|[id, name, about]| json!({ "value": id, "name": name, "description": about }));
        let mut options = vec![select("mode", "Mode", &self.mode, modes.into())];
        // With no model set up there is nothing to pick, and the first prompt says what to do.
        if let Ok(current) = models::resolve(&CallConfig::named(self.model.as_deref().unwrap_or_default())) {
            let full_name = |config: CallConfig| format!("{}/{}", config.provider, config.model);
            let current = full_name(current.config);
            let mut names =
                Vec::from_iter(models::catalog().into_iter().flatten().map(|model| full_name(model.config)));
            if !names.contains(&current) {
                names.insert(0, current.clone());
            }
            let models = names.iter().map(|name| json!({ "value": name, "name": name }));
            options.push(select("model", "Model", &current, models.collect()));
        }
        options.into()
    }
}

/// For the answer that opens a session.
pub fn describe(conversation: &mut Conversation) -> Result<Value> {
    conversation.state.choices = Chosen::of(conversation.session)?;
    let chosen = &conversation.state.choices;
    let modes = MODES.map(|[id, name, about]| json!({ "id": id, "name": name, "description": about }));
    let modes = json!({ "currentModeId": chosen.mode, "availableModes": modes });
    Ok(json!({ "modes": modes, "configOptions": chosen.config_options() }))
}

/// Tells the client of a change, such as by a command or an approved plan.
pub fn announce(conversation: &mut Conversation) -> Result<()> {
    let chosen = Chosen::of(conversation.session)?;
    let before = std::mem::replace(&mut conversation.state.choices, chosen.clone());
    if chosen.mode != before.mode {
        updates::send(conversation, "current_mode_update", json!({ "currentModeId": chosen.mode }));
    }
    if chosen != before {
        updates::send(conversation, "config_option_update", json!({ "configOptions": chosen.config_options() }));
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mode {
    session_id: String,
    mode_id: String,
}

pub fn set_mode(Mode { session_id, mode_id }: Mode) -> Result<()> {
    if !MODES.iter().any(|[id, ..]| *id == mode_id) {
        let known = MODES.map(|[id, ..]| id).join(", ");
        return Err(Error::invalid(
            "INVALID_PARAMS",
            format!("there is no mode {mode_id:.200}; the modes are {known}"),
        ));
    }
    let change = if mode_id == PLAN { json!({ PLAN: true }) } else { json!({ PLAN: null, "permission": mode_id }) };
    configure(&session_id, &change)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    session_id: String,
    config_id: String,
    value: String,
}

pub fn set_option(Setting { session_id, config_id, value }: Setting) -> Result<Value> {
    match config_id.as_str() {
        "mode" => set_mode(Mode { session_id: session_id.clone(), mode_id: value })?,
        "model" => configure(&session_id, &json!({ "model": value }))?,
        _ => {
            return Err(Error::invalid(
                "INVALID_PARAMS",
                format!("there is no option {config_id:.200}; use mode or model"),
            ));
        }
    }
    Ok(json!({ "configOptions": Chosen::of(&sessions::find(&session_id)?)?.config_options() }))
}

fn configure(session_id: &str, change: &Value) -> Result<()> {
    let session = sessions::find(session_id)?;
    agents::configure(&session, &change.to_string())?;
    Conversation::with(&session, Conversation::catch_up)
}
