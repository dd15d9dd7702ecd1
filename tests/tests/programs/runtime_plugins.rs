//! Plugins that the model writes.

use tenon_tests::{Puppet, Reply, Value, json};

use crate::{approver, started};

fn with_plugins(mut patch: Vec<Value>) -> Puppet {
    patch.push(json!({"id": "runtime-plugins", "disabled": false}));
    started(&patch, &[])
}

/// Defines a version of `own-1`, and returns what starting it says.
fn install(puppet: &mut Puppet, source: &str, uses: &[&str]) -> String {
    let known = puppet.call("plugin_inspect_self", json!({})).contains("own-1");
    let plugin = if known {
        json!({"kind": "existing", "pluginId": "own-1"})
    } else {
        json!({"kind": "new", "idPrefix": "own"})
    };
    let definition =
        json!({"plugin": plugin, "name": "Own", "purpose": "A test", "code": {"host": source}, "uses": uses});
    let stored = puppet.expect("plugin_define", definition, "Stored {");
    let mut ids: Value = serde_json::from_str(&stored[7..=stored.find('}').unwrap()]).unwrap();
    ids["mode"] = json!(if known { "update" } else { "run" });
    puppet.call("plugin_run", ids)
}

fn counter(step: u32) -> String {
    format!(
        r#"plugin.tool({{
          name: "tally", description: "Counts",
          parameters: {{ type: "object", properties: {{ times: {{ type: "integer" }} }}, required: ["times"] }},
          run: ({{ times }}: any) => (plugin.state.total = (plugin.state.total ?? 0) + times * {step}),
        }});"#
    )
}

fn offers(puppet: &Puppet, tool: &str) -> bool {
    puppet.model.last_request().tools().contains(&tool)
}

#[test]
fn the_model_defines_calls_updates_and_removes_a_tool_that_no_other_session_sees() {
    let mut puppet = with_plugins(Vec::new());
    assert!(install(&mut puppet, &counter(1), &[]).contains("adds tally and uses no tools"));
    assert!(offers(&puppet, "tally"));
    assert_eq!(puppet.call("tally", json!({"times": 2})), "2");
    puppet.expect("tally", json!({"times": "two"}), "invalid arguments");

    // The puppet plays another session of the same process for two requests.
    puppet.call("subagent", json!({"description": "Other", "prompt": "Count", "run_in_background": false}));
    assert!(puppet.model.last_request().mentions("You are a subagent") && !offers(&puppet, "tally"));
    puppet.expect("tally", json!({"times": 1}), "there is no tool \"tally\"");
    puppet.expect("plugin_stop", json!({"pluginId": "own-1"}), "has no plugin");
    assert_eq!(puppet.reply(Reply::text("Nothing there")), "Nothing there");

    assert!(install(&mut puppet, &counter(10), &[]).contains("running v2"));
    assert_eq!(puppet.call("tally", json!({"times": 1})), "12");
    puppet.expect("plugin_stop", json!({"pluginId": "own-1"}), "Stopped");
    assert!(!offers(&puppet, "tally"));
    puppet.expect("plugin_run", json!({"pluginId": "own-1", "packageId": "v1"}), "running v1");
    assert_eq!(puppet.call("tally", json!({"times": 1})), "13");
    puppet.expect("plugin_undefine", json!({"pluginId": "own-1"}), "Removed");
    puppet.expect("tally", json!({"times": 1}), "there is no tool");
    puppet.expect("plugin_inspect_self", json!({}), "no plugins");

    let events = puppet.finish().events();
    let states = Vec::from_iter(events.all("runtime-plugin/changed").iter().map(|change| change["state"].clone()));
    assert_eq!(states, ["running", "running", "stopped", "running", "stopped", "removed"]);
}

#[test]
fn a_version_that_cannot_start_leaves_the_running_one() {
    let mut puppet = with_plugins(Vec::new());
    install(&mut puppet, &counter(1), &[]);
    let tool = |fields: &str| format!("plugin.tool({{ description: 'x', run() {{}}, {fields} }})");
    for (source, expected) in [
        ("plugin.tool({".into(), "SyntaxError"),
        ("const nothing = 1".into(), "must call plugin.tool"),
        ("await tools.bash({})".into(), "tools is not defined"),
        (tool("name: 'bash'"), "a tool named bash already"),
        (tool("name: 'plugin_stop'"), "already"),
        (tool("name: 'two words'"), "no name for a tool"),
        (tool("name: 'odd', parameters: { type: 'string' }"), "of the type object"),
        (tool("name: 'odd', parameters: { type: 'object', required: 1 }"), "the schema is not valid"),
    ] {
        let said = install(&mut puppet, &source, &[]);
        assert!(said.contains(expected) && offers(&puppet, "tally"), "{source} gave {said}");
    }
    assert_eq!(puppet.call("tally", json!({"times": 1})), "1");
    puppet.finish();
}

#[test]
fn the_user_sees_what_a_plugin_asks_for_and_it_gets_no_more() {
    let mut puppet = with_plugins(vec![approver(&["reject", "once"])]);
    puppet.tenon.write("a.txt", "hello");
    let source = "plugin.tool({ name: 'via', description: 'x', run: ({ name, args }) => tools[name](args) })";
    assert!(install(&mut puppet, source, &["read"]).contains("not approved") && !offers(&puppet, "via"));
    assert!(install(&mut puppet, source, &["read"]).contains("is running"));
    puppet.expect("via", json!({"name": "read", "args": {"file_path": "a.txt"}}), "hello");
    puppet.expect(
        "via",
        json!({"name": "write", "args": {"file_path": "b.txt", "content": ""}}),
        "not among the tools",
    );

    let events = puppet.finish().events();
    let asked = events.last_of("approval/asked");
    assert!(asked["reason"].as_str().unwrap().contains("adds via and uses read") && asked["preview"] == source);
    assert_eq!(events.last_of("tool/code-dispatch")["name"], "read");
    assert!(!puppet.tenon.workspace().join("b.txt").exists());
}
