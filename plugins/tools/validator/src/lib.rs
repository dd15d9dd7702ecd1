//! JSON Schema validation as a service. The library is large, so it stays out of the tool runtime, which every
//! first request waits for.

use std::cell::RefCell;
use std::collections::HashMap;

use jsonschema::Validator;
use serde_json::Value;
use tenon_sdk::tools::validator;
use tenon_sdk::{Error, Result};

const SCHEMAS_KEPT: usize = 256;
const MAX_REPAIRS: usize = 200;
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

/// Servers send sloppy schemas, such as one with `required: true`. What is sound in them still holds.
fn compile(schema: &str) -> Result<Validator> {
    let unsupported = |cause: String| Error::invalid("UNSUPPORTED_SCHEMA", format!("the schema is not valid: {cause}"));
    let mut schema: Value = serde_json::from_str(schema).map_err(|error| unsupported(error.to_string()))?;
    let mut repairs = 0;
    loop {
        let error = match jsonschema::validator_for(&schema) {
            Ok(validator) => return Ok(validator),
            Err(error) => error,
        };
        let (cause, place) = (error.to_string(), error.instance_path().as_str().to_owned());
        let whole = schema.clone();
        repairs += 1;
        if repairs > MAX_REPAIRS || !(drop_dead_references(&mut schema, &whole) || drop_member(&mut schema, &place)) {
            return Err(unsupported(cause));
        }
    }
}

/// Removes the innermost member of an object that holds this place.
fn drop_member(schema: &mut Value, mut place: &str) -> bool {
    while let Some((parent, name)) = place.rsplit_once('/') {
        if let Some(Value::Object(members)) = schema.pointer_mut(parent) {
            return members.remove(&name.replace("~1", "/").replace("~0", "~")).is_some();
        }
        place = parent;
    }
    false
}

/// Removes references to other documents, and to places that this one lacks.
fn drop_dead_references(part: &mut Value, whole: &Value) -> bool {
    let leads_nowhere = |target: &str| target.strip_prefix('#').and_then(|place| whole.pointer(place)).is_none();
    let mut dropped = false;
    match part {
        Value::Object(members) => members.retain(|name, member| {
            let is_dead = match name.as_str() {
                "$ref" => member.as_str().is_some_and(leads_nowhere),
                "$schema" => member.as_str().is_some_and(|draft| !draft.contains("//json-schema.org/draft")),
                _ => false,
            };
            dropped |= is_dead || drop_dead_references(member, whole);
            !is_dead
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| dropped |= drop_dead_references(item, whole)),
        _ => {}
    }
    dropped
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
