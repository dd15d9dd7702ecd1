//! Tools in the form that every API accepts.

use serde_json::{Value, json};
use tenon_sdk::messages::ToolSchema;

/// llama.cpp spells each length out in a grammar, and from 2,000 rules on it refuses the grammar of every tool.
const LONGEST_BOUND: u64 = 1000;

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
    let mut schema = schema.into();
    drop_long_bounds(&mut schema);
    schema
}

fn drop_long_bounds(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(drop_long_bounds),
        Value::Object(rules) => rules.retain(|keyword, rule| {
            match (keyword.as_str(), rule) {
                ("minLength" | "maxLength" | "minItems" | "maxItems", bound) => {
                    return bound.as_u64().is_none_or(|bound| bound <= LONGEST_BOUND);
                }
                ("const" | "default" | "enum" | "examples", _) => {}
                ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                    named.values_mut().for_each(drop_long_bounds);
                }
                (_, rule) => drop_long_bounds(rule),
            }
            true
        }),
        _ => {}
    }
}
