//! JSON Schema validation as a service. The library is large, so it stays out of the tool runtime, which every
//! first request waits for.

use std::cell::RefCell;
use std::collections::HashMap;

use jsonschema::Validator;
use serde_json::Value;
use tenon_sdk::tools::validator;
use tenon_sdk::{Error, Result};

const SCHEMAS_KEPT: usize = 256;
const VIOLATIONS_SHOWN: usize = 10;
const VIOLATION_BYTES: usize = 400;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Result<Validator>>> = RefCell::default();
}

pub struct Plugin;

impl validator::Guest for Plugin {
    fn check(schema: String, value: String) -> Result<Vec<String>> {
        let value: Value = serde_json::from_str(&value)?;
        COMPILED.with_borrow_mut(|compiled| {
            if compiled.len() >= SCHEMAS_KEPT {
                compiled.clear();
            }
            let validator = compiled.entry(schema).or_insert_with_key(|schema| compile(schema));
            Ok(violations(validator.as_ref().map_err(Error::clone)?, &value))
        })
    }
}

fn compile(schema: &str) -> Result<Validator> {
    let unsupported = |cause: String| Error::invalid("UNSUPPORTED_SCHEMA", format!("the schema is not valid: {cause}"));
    let schema = serde_json::from_str(schema).map_err(|error| unsupported(error.to_string()))?;
    jsonschema::validator_for(&schema).map_err(|error| unsupported(error.to_string()))
}

fn violations(validator: &Validator, value: &Value) -> Vec<String> {
    if validator.is_valid(value) {
        return Vec::new();
    }
    let lines = validator.iter_errors(value).take(VIOLATIONS_SHOWN).map(|error| {
        // Masked, since the value may be a whole file, and its sender knows it.
        let path = error.instance_path().as_str();
        let mut line = match path.strip_prefix('/') {
            Some(path) => format!("{path}: {}", error.masked()),
            None => error.masked().to_string(),
        };
        line.truncate(line.floor_char_boundary(VIOLATION_BYTES));
        line
    });
    lines.collect()
}

tenon_sdk::export!(Plugin: tools::validator);
