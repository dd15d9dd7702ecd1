//! Other people's plugins: installing them, what they are granted, and changing them while tenon runs.

mod command_line;
mod grants;
mod install;
mod limits;
mod live;

use std::path::PathBuf;

use tenon_tests::{Puppet, Tenon, Value, json, plugin};

/// A patch that inserts `test-prober` as the row `prober`, with these further keys.
fn prober(keys: &str) -> String {
    format!("- insert: [{{ id: prober, plugin: '{}', {keys} }}]\n", plugin("test-prober"))
}

fn patch_text(tenon: &Tenon) -> String {
    std::fs::read_to_string(tenon.home().join("patch.yml")).unwrap_or_default()
}

fn text(path: PathBuf) -> String {
    path.display().to_string()
}

/// A row as `tenon plugin list` gives it, or null.
fn listed(tenon: &Tenon, id: &str) -> Value {
    let rows: Vec<Value> = serde_json::from_str(&tenon.run(&["plugin", "list", "--json"]).success().stdout).unwrap();
    rows.into_iter().find(|row| row["id"] == id).unwrap_or_default()
}

/// Returns once the running tenon has applied its files as they are now.
fn reload(tenon: &Tenon) {
    tenon.run(&["plugin", "enable", "agent-loop"]).success().prints("In force in headless");
}

/// The tools that the model is offered at the next step.
fn offered(puppet: &mut Puppet) -> Vec<String> {
    puppet.call("glob", json!({ "pattern": "nothing" }));
    puppet.model.last_request().tools().into_iter().map(String::from).collect()
}
