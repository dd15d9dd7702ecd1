//! The chat, driven through tmux as a user would drive it.

mod commands;
mod exits;
mod pane;
mod turns;

use tenon_tests::{Reply, json};

/// A command that needs approval.
fn escalated(command: &str) -> Reply {
    let arguments =
        json!({"command": command, "sandbox_permissions": "danger-full-access", "justification": "to test"});
    Reply::call("bash", arguments)
}
