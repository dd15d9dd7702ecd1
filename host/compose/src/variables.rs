//! `${VAR}` and `${VAR:-default}` in strings. `$${` stands for `${`.

use serde_json::Value;

use crate::error::Result;
use crate::yaml::{Node, Shape};

pub(crate) type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A copy of `node` with the variables in its strings filled in.
pub(crate) fn fill(node: &Node, environment: &Environment) -> Result<Node> {
    let shape = match &node.shape {
        Shape::Scalar(Value::String(text)) => {
            Shape::Scalar(fill_text(text, environment).map_err(|cause| node.place.error(cause))?.into())
        }
        Shape::Scalar(other) => Shape::Scalar(other.clone()),
        Shape::List(items) => Shape::List(items.iter().map(|item| fill(item, environment)).collect::<Result<_>>()?),
        Shape::Map(entries) => Shape::Map(
            entries.iter().map(|(key, value)| Ok((key.clone(), fill(value, environment)?))).collect::<Result<_>>()?,
        ),
    };
    Ok(Node { place: node.place.clone(), shape })
}

fn fill_text(mut rest: &str, environment: &Environment) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        rest = after;
        if before.ends_with('$') {
            filled.push('{');
            continue;
        }
        let malformed = || "write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${".to_string();
        let (reference, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if !is_variable_name(name) {
            return Err(malformed());
        }
        let value = environment(name).filter(|value| !value.is_empty() || default.is_none());
        let unset = || format!("the variable {name} is not set; set it, or write ${{{name}:-default}}");
        filled.push_str(value.as_deref().or(default).ok_or_else(unset)?);
        rest = after;
    }
    Ok(filled + rest)
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A value that reads back from a patch file as itself. Text from a plugin passes through this, or
/// it could name a variable and so learn it.
pub fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (key.clone(), literal(value))).collect(),
        other => other.clone(),
    }
}
