//! What all three APIs demand of a request. Each protocol's module adds its own demands.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::request::{Request, Role, list};

pub(super) fn check(request: &Request) -> Result<()> {
    ensure!(request.json.is_object(), "the body is not a JSON object");
    ensure!(request.json["model"].as_str().is_some_and(|model| !model.is_empty()), "`model` is missing");
    ensure!(request.messages.iter().any(|message| message.role != Role::System), "there are no messages");

    let mut tools = HashSet::new();
    for name in request.tools() {
        ensure!(is_name(name), "the tool name `{name}` does not match ^[a-zA-Z0-9_-]{{1,64}}$");
        ensure!(tools.insert(name), "the tool name `{name}` is used twice");
    }

    for tool in list(&request.json["tools"]) {
        let tool = tool.get("function").unwrap_or(tool);
        let Some(schema) = tool.get("parameters").or(tool.get("input_schema")) else { continue };
        let is_plain =
            schema["type"] == "object" && ["oneOf", "anyOf", "allOf"].iter().all(|key| schema[key].is_null());
        ensure!(is_plain, "the schema of {} is not a plain object at its top", tool["name"]);
    }

    let mut open = HashSet::new();
    for (at, message) in request.messages.iter().enumerate() {
        if message.role == Role::Tool {
            let id = message.call_id.as_str();
            ensure!(open.remove(id), "message {at} answers `{id}`, which is not an open call of the message before");
            continue;
        }
        ensure!(open.is_empty(), "message {at} comes before the results of {open:?}");
        for call in &message.calls {
            ensure!(!call.id.is_empty() && is_name(&call.name), "a call in message {at} lacks an id or a valid name");
            ensure!(open.insert(call.id.as_str()), "message {at} has two calls with the id `{}`", call.id);
            let parsed = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments);
            ensure!(parsed.is_ok(), "the arguments of `{}` are not JSON for an object", call.id);
        }
    }
    ensure!(open.is_empty(), "the calls {open:?} have no results");
    Ok(())
}

pub(super) fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Stands in for a provider's signature, so that changed or foreign reasoning is noticed.
pub(super) fn sign(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
