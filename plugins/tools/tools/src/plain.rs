//! Recognises the usual call, valid under a plain schema, so that most sessions never load the large validator.
//!
//! It only ever says yes. Whatever it does not recognise, and every explanation, is left to the validator.

use serde_json::Value;

/// Numbers beyond this are not compared exactly as floats.
const EXACT: f64 = (1u64 << 53) as f64;

pub fn is_plainly_valid(schema: &Value, value: &Value) -> bool {
    let Value::Object(keywords) = schema else { return *schema == true };
    let members = || value.as_object().into_iter().flatten();
    let exact = |number: &Value| number.as_f64().filter(|number| number.abs() < EXACT);
    let characters = || value.as_str().map(|text| text.chars().count().into());
    let items = || value.as_array().map(|items| items.len().into());
    keywords.iter().all(|(keyword, rule)| {
        let any = |holds: &dyn Fn(&Value) -> bool| rule.as_array().is_some_and(|choices| choices.iter().any(holds));
        let compared = |size: Option<Value>| exact(&size?)?.partial_cmp(&exact(rule)?);
        match keyword.as_str() {
            "$schema" | "default" | "description" | "examples" | "title" => true,
            "type" => has_type(rule, value) || any(&|kind| has_type(kind, value)),
            "const" => rule == value,
            "enum" => any(&|choice| choice == value),
            "anyOf" => any(&|choice| is_plainly_valid(choice, value)),
            "minimum" => value.is_number() && compared(Some(value.clone())).is_some_and(|order| order.is_ge()),
            "maximum" => value.is_number() && compared(Some(value.clone())).is_some_and(|order| order.is_le()),
            "minLength" => compared(characters()).is_some_and(|order| order.is_ge()),
            "maxLength" => compared(characters()).is_some_and(|order| order.is_le()),
            "minItems" => compared(items()).is_some_and(|order| order.is_ge()),
            "maxItems" => compared(items()).is_some_and(|order| order.is_le()),
            "items" => value.as_array().into_iter().flatten().all(|item| is_plainly_valid(rule, item)),
            "required" => !any(&|name| name.as_str().is_none_or(|name| value.get(name).is_none())),
            "properties" => {
                members().all(|(name, member)| rule.get(name).is_none_or(|rule| is_plainly_valid(rule, member)))
            }
            "additionalProperties" => members()
                .all(|(name, member)| schema["properties"].get(name).is_some() || is_plainly_valid(rule, member)),
            _ => false,
        }
    })
}

fn has_type(kind: &Value, value: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}
