//! Tools in the form that every API accepts.

use serde_json::{Value, json};
use tenon_sdk::messages::ToolSchema;

use crate::{is_name_character, stable_hash};

const LONGEST_NAME: usize = 64;

pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl From<ToolSchema> for Tool {
    fn from(tool: ToolSchema) -> Self {
        Self { name: wire_name(&tool.name), description: tool.description, parameters: plain_object(&tool.parameters) }
    }
}

/// The name itself if it is allowed, or else what is allowed of it and a hash of the whole.
pub fn wire_name(name: &str) -> String {
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_name_character) {
        return name.into();
    }
    let allowed = name.chars().map(|character| if is_name_character(character) { character } else { '_' });
    format!("{}_{:012x}", allowed.take(LONGEST_NAME - 13).collect::<String>(), stable_hash(name) >> 16)
}

/// APIs refuse a schema whose top is not a plain object. Calls are still checked against the whole schema.
fn plain_object(schema: &str) -> Value {
    let mut schema = serde_json::from_str::<serde_json::Map<_, _>>(schema).unwrap_or_default();
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for key in ["allOf", "anyOf", "oneOf", "enum", "not", "$schema"] {
        let Some(Value::Array(branches)) = schema.shift_remove(key) else { continue };
        for (name, property) in branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({ "anyOf": [known, property] });
            }
        }
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema.into()
}
