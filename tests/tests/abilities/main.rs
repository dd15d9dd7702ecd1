//! Instruction files, skills, planning, the web and MCP, through the real binary.

mod goals;
mod instructions;
mod mcp;
mod mcp_official;
mod planning;
mod skills;
mod web;

use tenon_tests::{Request, Role, Running, Tenon, Value, json, plugin};

/// A patch that adds a user who answers questions; see `test-client` for `config`.
fn client(config: Value) -> Value {
    let grant = json!({ "listen": ["user/questions", "agent/setup"], "call": ["mcp/servers"] });
    json!({ "insert": [{ "id": "client", "plugin": plugin("test-client"), "config": config, "grant": grant }] })
}

/// A patch that adds a user who gives these verdicts; see `test-commands`.
fn approver(answers: &[&str]) -> Value {
    let (config, grant) = (json!({ "answers": answers }), json!({ "listen": ["user/approver"] }));
    json!({ "insert": [{ "id": "approver", "plugin": plugin("test-commands"), "config": config, "grant": grant }] })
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
    let grant = json!({
        "provide": ["host/app"],
        "call": ["agent/agents", "agent/inbox", "host/jobs", "host/sessions", "host/stdio"],
        "listen": ["agent/pre-step", "agent/request", "agent/setup", "agent/turn-stopping"],
        "read": ["*"],
    });
    let driver = json!({ "id": "headless", "plugin": plugin("test-driver"), "grant": grant });
    tenon.patch(&json!([&[driver], patches].concat()).to_string());
    let mut running = tenon.spawn(&["run", "--session", "s", "unused"]);
    orders.iter().for_each(|(name, argument)| drop(order(&mut running, name, argument)));
    running
}

fn order(running: &mut Running, name: &str, argument: &str) -> Value {
    running.send(format!("{}\n", json!([name, argument])));
    serde_json::from_str(&running.next_line()).unwrap()
}
