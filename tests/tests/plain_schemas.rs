//! The tool runtime's shortcut for plain schemas, held to a full validator.

#[path = "../../plugins/tools/tools/src/plain.rs"]
mod plain;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tenon_tests::{Value, json};

const NAMES: [&str; 3] = ["a", "b", "type"];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

fn number(random: &mut StdRng) -> Value {
    let large = 1u64 << 53;
    [json!(-1), json!(0), json!(1), json!(1.0), json!(1.5), json!(large), json!(large + 1)]
        .choose(random)
        .unwrap()
        .clone()
}

fn some<T, C: FromIterator<T>>(random: &mut StdRng, mut make: impl FnMut(&mut StdRng, &str) -> T) -> C {
    let names: Vec<_> = NAMES.iter().filter(|_| random.random()).collect();
    names.into_iter().map(|name| make(random, name)).collect()
}

fn value(random: &mut StdRng, depth: u32) -> Value {
    match random.random_range(0..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => random.random::<bool>().into(),
        2 => number(random),
        3 => "語".repeat(random.random_range(0..3)).into(),
        4 => Value::Array(some(random, |random, _| value(random, depth - 1))),
        _ => Value::Object(some(random, |random, name| (name.into(), value(random, depth - 1)))),
    }
}

fn schema(random: &mut StdRng, depth: u32) -> Value {
    if depth == 0 {
        return random.random_bool(0.7).into();
    }
    let keywords = (0..random.random_range(1..4)).map(|_| {
        let mut one_of = |names: &[&'static str]| *names.choose(random).unwrap();
        let (keyword, rule) = match one_of(&["type", "types", "number", "count", "schema", "list", "other"]) {
            "type" => ("type", json!(one_of(&TYPES))),
            "types" => ("type", json!([one_of(&TYPES[..3]), one_of(&TYPES[3..])])),
            "number" => (one_of(&["minimum", "maximum", "exclusiveMinimum", "const"]), number(random)),
            "count" => (one_of(&["minLength", "maxLength", "minItems", "maxItems"]), random.random_range(0..3).into()),
            "schema" => (one_of(&["items", "additionalProperties", "not"]), schema(random, depth - 1)),
            "list" => {
                (one_of(&["anyOf", "oneOf", "enum"]), json!([schema(random, depth - 1), schema(random, depth - 1)]))
            }
            _ if random.random() => ("required", Value::Array(some(random, |_, name| name.into()))),
            _ => ("properties", Value::Object(some(random, |random, name| (name.into(), schema(random, depth - 1))))),
        };
        (keyword.to_owned(), rule)
    });
    Value::Object(keywords.collect())
}

#[test]
fn what_is_plainly_valid_is_valid() {
    let random = &mut StdRng::seed_from_u64(7);
    let mut accepted = 0;
    for _ in 0..4000 {
        let schema = schema(random, 3);
        let full = jsonschema::validator_for(&schema).unwrap();
        for value in (0..30).map(|_| value(random, 2)).filter(|value| plain::is_plainly_valid(&schema, value)) {
            assert!(full.is_valid(&value), "{value} is not valid under {schema}");
            accepted += 1;
        }
    }
    assert!(accepted > 10_000, "only {accepted} values took the shortcut");
}
