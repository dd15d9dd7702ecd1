//! Model providers, end to end: replies, history, failures, routes and keys.

mod failures;
mod history;
mod keys;
mod real;
mod replies;
mod routes;

use tenon_tests::{Model, Output, Protocol, Reply, Tenon, Value, json};

/// A route to the model, whose retries are quick. `more` adds to it.
fn route(model: &Model, protocol: Protocol, more: Value) -> Value {
    let retry = json!({"backoff": {"initialDelayMs": 1}});
    let mut route = json!({"api": protocol.api(), "baseURL": model.url(), "models": ["model"], "retryPolicy": retry});
    route.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    route
}

/// With `a.txt` and `b.txt` to read, and these routes, of which the first is the default.
fn machine(providers: Value) -> Tenon {
    let tenon = Tenon::new();
    tenon.settings(&json!({ "providers": providers }).to_string());
    tenon.write("a.txt", "apple\n");
    tenon.write("b.txt", "banana\n");
    tenon
}

fn on(model: &Model, protocol: Protocol) -> Tenon {
    machine(json!({"scripted": route(model, protocol, json!({}))}))
}

/// One more turn of the session `s`.
#[track_caller]
fn turn(tenon: &Tenon, options: &[&str]) -> Output {
    tenon.run(&[&["run", "--session", "s"], options, &["go"]].concat())
}

fn read(file: &str) -> Reply {
    Reply::call("read", json!({ "file_path": file }))
}
