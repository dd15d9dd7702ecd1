//! What runs on the JavaScript engine, and the presets.

mod code_mode;
mod presets;
mod runtime_plugins;
mod workflow;

use tenon_tests::{Puppet, Value, approver, json};

fn started(patch: &[Value], options: &[&str]) -> Puppet {
    let mut puppet = Puppet::new();
    puppet.tenon.patch(&json!(patch).to_string());
    puppet.start(options);
    puppet
}

fn code(source: &str) -> Value {
    json!({"code": source, "description": "A test"})
}
