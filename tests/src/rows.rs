//! Entries of a patch that put a test's plugin in the place of a person.

use crate::{Value, json, plugin};

/// Answers requests for approval with these verdicts, in order; see `test-commands`.
pub fn approver(answers: &[&str]) -> Value {
    let (config, grant) = (json!({"answers": answers}), json!({"listen": ["user/approver"]}));
    json!({"insert": [{"id": "person", "plugin": plugin("test-commands"), "config": config, "grant": grant}]})
}

/// Makes `tenon run` take orders on stdin, and stay between turns; see `test-driver`, and
/// [`Running::order`](crate::Running::order).
pub fn driver(config: Value) -> Value {
    let grant = json!({
        "provide": ["host/app"],
        "call": ["agent/agents", "agent/inbox", "host/jobs", "host/sessions", "host/stdio"],
        "listen": ["agent/pre-step", "agent/request", "agent/setup", "agent/turn-stopping"],
        "read": ["*"],
    });
    json!({"id": "headless", "plugin": plugin("test-driver"), "config": config, "grant": grant})
}
