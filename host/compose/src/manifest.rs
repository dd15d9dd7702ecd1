//! What a plugin says about itself, and the check of a row's configuration against it.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result, suggest};
use crate::file;
use crate::grant::Grant;
use crate::row::Row;
use crate::yaml::{self, Node};

const MAX_ASKS_BYTES: usize = 4096;

/// The contents of `plugin.yml`. Other keys are ignored, so that a newer plugin still loads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub name: String,
    #[serde(deserialize_with = "version")]
    pub version: String,
    pub description: String,
    /// The part of its grant that cannot be read from its imports.
    pub asks: Grant,
    /// Whether its row should be `required`, as a policy's should.
    pub required: bool,
    /// A JSON Schema for the row's `config`.
    pub config: Option<Value>,
    /// The event types that it follows.
    pub events: Vec<String>,
    /// The waterfalls of which its export is the innermost.
    pub defaults: Vec<String>,
    /// Imported services that it can do without.
    pub optional: Vec<String>,
    /// What each of its own interfaces lets a plugin do, in words.
    pub powers: BTreeMap<String, String>,
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self> {
        let node = Node::parse(Path::new("plugin.yml"), text)?;
        let mut manifest: Self = if node.is_null() { Self::default() } else { node.read("the manifest")? };
        if serde_json::to_string(&manifest.asks).map_or(true, |asks| asks.len() > MAX_ASKS_BYTES) {
            return Err(node.place.error("`asks` is over the limit of 4 KiB, which is more than a user can review"));
        }
        // The user must see the very directory that would be granted.
        for path in manifest.asks.dirs.iter_mut().filter_map(|dir| dir.path.as_mut()) {
            *path = file::resolve(Path::new(""), &path.to_string_lossy());
            if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
                return Err(node
                    .place
                    .error("a directory in `asks` is `workspace`, or starts with / or ~ and has no `..`"));
            }
        }
        Ok(manifest)
    }
}

/// YAML reads `version: 1.0` as a number.
fn version<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Value::deserialize(deserializer).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
}

/// Fails with the file and line of the first value that the plugin's schema refuses.
pub fn check_config(manifest: &Manifest, row: &Row) -> Result<()> {
    let Some(schema) = &manifest.config else { return Ok(()) };
    // Most rows have no configuration, and building a validator would cost each start its time.
    if row.config.as_object().is_some_and(|config| config.is_empty()) && schema.get("required").is_none() {
        return Ok(());
    }
    let validator = jsonschema::validator_for(schema)
        .map_err(|cause| Error::new(format!("the `config` schema of plugin `{}` is invalid: {cause}", row.id)))?;
    let Err(fault) = validator.validate(&row.config) else { return Ok(()) };

    let steps = fault.instance_path().as_str().split('/').skip(1);
    let mut steps: Vec<String> = steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    let name = steps.iter().fold("config".to_string(), |name, step| format!("{name}.{step}"));
    let rule = fault.schema_path().as_str().rsplit_once('/').and_then(|(parent, _)| schema.pointer(parent));
    let rule = rule.unwrap_or(&Value::Null);
    let cause = match fault.kind() {
        ValidationErrorKind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
            steps.push(unexpected[0].clone());
            let known = rule["properties"].as_object().into_iter().flat_map(|known| known.keys());
            format!("there is no key `{}`; {}", unexpected[0], suggest(&unexpected[0], known))
        }
        ValidationErrorKind::Required { property } => {
            format!("{property} is missing{}", accepted(&rule["properties"][property.as_str().unwrap_or_default()]))
        }
        // The value may have come from a variable, so it is not repeated.
        _ => format!("{}{}", fault.masked_with("the value"), accepted(rule)),
    };
    let message = format!("`{name}` of plugin `{}`: {cause}", row.id);
    let node =
        row.origin.config.as_deref().map(|config| steps.iter().fold(config, |at, step| at.get(step).unwrap_or(at)));
    Err(match node.map(|node| &node.place).or(row.origin.places.last()) {
        Some(place) => place.error(message),
        None => Error::new(message),
    })
}

fn accepted(rule: &Value) -> String {
    accepted_form(rule).map(|form| format!("; it takes {form}")).unwrap_or_default()
}

/// What a schema accepts, in a few words.
pub fn accepted_form(schema: &Value) -> Option<String> {
    let either = |choices: &[Value]| choices.iter().map(yaml::flow).collect::<Vec<_>>().join(" or ");
    let form = match (&schema["enum"], &schema["type"]) {
        (Value::Array(choices), _) | (_, Value::Array(choices)) => either(choices),
        (_, Value::String(kind)) => match kind.as_str() {
            "string" => "text".into(),
            "integer" => "a whole number".into(),
            "boolean" => "true or false".into(),
            "array" => "a list".into(),
            "object" => "a mapping".into(),
            other => format!("a {other}"),
        },
        _ => return None,
    };
    let bound = |key: &str, words: &str| schema.get(key).map(|limit| format!(" {words} {limit}")).unwrap_or_default();
    Some(form + &bound("minimum", "from") + &bound("maximum", "up to"))
}
