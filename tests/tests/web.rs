//! `tenon web`, through its API. The tests in a browser are in web/tests.

#[path = "web/access.rs"]
mod access;
#[path = "web/operations.rs"]
mod operations;
#[path = "web/streams.rs"]
mod streams;

use tenon_tests::web::Server;
use tenon_tests::{Gate, Model, Reply, Tenon, Value, json};

fn serve(model: &Model, patch: &str) -> (Tenon, Server) {
    let tenon = Tenon::with_model(model);
    tenon.patch(patch);
    let server = Server::start(&tenon, &[]);
    (tenon, server)
}

fn escalating() -> Reply {
    let rights = json!({"sandbox_permissions": "danger-full-access", "justification": "It goes outside"});
    let mut arguments = json!({"command": "echo allowed > ../outside", "description": "Write"});
    arguments.as_object_mut().unwrap().extend(rights.as_object().cloned().unwrap());
    Reply::call("bash", arguments)
}

fn unfinished() -> Reply {
    Reply::deltas(["Half"; 9]).stall_after(4, &Gate::new())
}

fn is_text(event: &Value) -> bool {
    event["data"]["chunk"]["type"] == "text-delta"
}

fn has_prompt(state: &Value) -> bool {
    state["prompts"][0].is_object()
}
