//! The choices made for one agent, which are its last `agent/options` event.

use serde_json::{Map, Value};
use tenon_sdk::log::{LogEntry, Precondition};
use tenon_sdk::messages::CallConfig;
use tenon_sdk::{AgentOptions, Error, EventData, Result, Session, llm::models};

/// Logs the options with `changes` applied, if that makes a difference.
pub fn merge(session: &Session, changes: &str) -> Result<()> {
    let changes: Map<String, Value> = serde_json::from_str(changes).map_err(invalid)?;
    if let Some(Value::String(name)) = changes.get("model") {
        check_model(name)?;
    }
    crate::until_uncontested(|| {
        let last = session.last(AgentOptions::TYPE)?;
        let before: Map<String, Value> = last.as_ref().map(|event| event.parse()).transpose()?.unwrap_or_default();
        // An imported log has no authors, and whoever wrote it does not get to choose permissions or models here.
        let imported = last.as_ref().is_some_and(|event| event.author.is_none());
        let mut options = if imported { Map::new() } else { before.clone() };
        options.extend(changes.clone());
        options.retain(|_, value| !value.is_null());
        if options == before && !imported {
            return Ok(());
        }
        check(&options)?;
        let unchanged = Precondition { type_: AgentOptions::TYPE.into(), seq: last.map(|event| event.seq) };
        session.append(&[LogEntry::custom(AgentOptions::TYPE, &options)?], Some(&unchanged)).map(drop)
    })
}

/// An option that its reader cannot parse would fail every step.
fn check(options: &Map<String, Value>) -> Result<()> {
    for (key, value) in options {
        let alone = Value::Object(Map::from_iter([(key.clone(), value.clone())]));
        serde_json::from_value::<AgentOptions>(alone).map_err(|error| invalid(format!("{key}: {error}")))?;
        let accepted: &[&str] = match key.as_str() {
            "permission" => &["read-only", "workspace-write", "danger-full-access"],
            "tools" => &["native", "code", "both"],
            "plan" if !value.is_boolean() => {
                return Err(invalid(format!("plan is {value}, but must be true or false")));
            }
            "maxSteps" | "maxTokens" | "timeoutMs" | "maxOutputTokens" => {
                let most = if key == "maxOutputTokens" { u32::MAX.into() } else { u64::MAX };
                if value.as_u64().is_none_or(|number| !(1..=most).contains(&number)) {
                    return Err(invalid(format!("{key} is {value}, but must be a whole number above zero")));
                }
                continue;
            }
            _ => continue,
        };
        if !accepted.iter().any(|name| value == name) {
            return Err(invalid(format!("{key} is {value}, but must be one of {}", accepted.join(", "))));
        }
    }
    Ok(())
}

/// A mistyped model would stay with the session, and fail its later turns too.
fn check_model(name: &str) -> Result<()> {
    match models::resolve(&CallConfig::named(name)) {
        Err(error) if !error.is_no_provider() => Err(error),
        _ => Ok(()),
    }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::invalid("INVALID_OPTIONS", format!("the agent's options are not valid: {cause}"))
}
