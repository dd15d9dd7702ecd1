//! Instruction files, skills, planning, the web and MCP, through the real binary.

mod goals;
mod instructions;
mod mcp;
mod mcp_official;
mod planning;
mod skills;
mod web;

use tenon_tests::{Request, Role, Running, Tenon, Value, approver, driver, json, plugin};

/// A patch that adds a user who answers questions; see `test-client` for `config`.
fn client(config: Value) -> Value {
    let grant = json!({ "listen": ["user/questions", "agent/setup"], "call": ["mcp/servers"] });
    json!({ "insert": [{ "id": "client", "plugin": plugin("test-client"), "config": config, "grant": grant }] })
}

/// Each element with this tag in what the model was sent.
fn framed(request: &Request, tag: &str) -> Vec<String> {
    let (all, opening, closing) = (request.texts(Role::User).join("\n"), format!("<{tag}>\n"), format!("</{tag}>"));
    all.split(&opening).skip(1).map(|rest| rest.split(&closing).next().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{text}")).1;
    }
}

/// Starts the session `s` under `test-driver`, and gives it these orders.
fn drive(tenon: &Tenon, patches: &[Value], orders: &[(&str, &str)]) -> Running {
    tenon.patch(&json!([&[driver(json!({}))], patches].concat()).to_string());
    let mut running = tenon.spawn(&["run", "--session", "s", "unused"]);
    orders.iter().for_each(|(name, argument)| drop(running.order(name, *argument)));
    running
}
