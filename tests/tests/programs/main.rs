//! What runs on the JavaScript engine, and the presets.

mod code_mode;
mod presets;
mod runtime_plugins;
mod workflow;

use tenon_tests::{Puppet, Value, json, plugin};

/// A row that answers requests for approval in this order.
fn approver(answers: &[&str]) -> Value {
    let (config, grant) = (json!({"answers": answers}), json!({"listen": ["user/approver"]}));
    json!({"insert": [{"id": "person", "plugin": plugin("test-commands"), "config": config, "grant": grant}]})
}

fn started(patch: &[Value], options: &[&str]) -> Puppet {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&json!(patch).to_string());
    puppet.start(options);
    puppet
}

fn code(source: &str) -> Value {
    json!({"code": source, "description": "A test"})
}
