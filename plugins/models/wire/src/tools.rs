//! Tools in the form that every API accepts.

use serde_json::{Value, json};
use tenon_sdk::messages::ToolSchema;

pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl From<ToolSchema> for Tool {
    fn from(tool: ToolSchema) -> Self {
        Self { name: tool.name, description: tool.description, parameters: plain_object(&tool.parameters) }
    }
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
