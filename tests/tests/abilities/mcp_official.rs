//! The MCP client, against the protocol's own reference server and conformance suite. `tests/install.sh` adds both.

use std::process::Command;

use tenon_tests::{Model, Puppet, Reply, Running, Tenon, Value, installed, json};

use crate::client;
use crate::mcp::configure;

fn use_everything(mut entry: Value) {
    entry["ask"] = false.into();
    let mut puppet = Puppet::new();
    configure(
        &puppet.tenon,
        json!({ "all": entry }),
        &[client(json!({ "answers": [{ ".name": "Ada", "confirm": "Send" }] }))],
    );
    let workspace = puppet.tenon.workspace().display().to_string();
    for (tool, arguments, said) in [
        ("echo", json!({ "message": "héllo 語" }), "Echo: héllo 語"),
        ("get-sum", json!({ "a": 2, "b": 40 }), "42"),
        ("get-sum", json!({ "a": "two" }), "invalid arguments"),
        ("get-structured-content", json!({ "location": "Chicago" }), "temperature"),
        ("get-tiny-image", json!({}), "image"),
        ("get-resource-links", json!({ "count": 2 }), "Resource: demo://"),
        ("get-resource-reference", json!({}), "Resource: demo://"),
        ("trigger-long-running-operation", json!({ "duration": 0.2, "steps": 2 }), "completed"),
        ("get-roots-list", json!({}), &workspace),
        ("trigger-elicitation-request", json!({}), "Ada"),
        ("list_resources", json!({}), "demo://resource/dynamic/text/{resourceId}"),
        ("read_resource", json!({ "uri": "demo://resource/dynamic/text/7" }), "Resource 7"),
        ("read_resource", json!({ "uri": "demo://resource/dynamic/blob/8" }), "Resource 8"),
        ("read_resource", json!({ "uri": "demo://nothing" }), "not found"),
    ] {
        puppet.expect(&format!("mcp__all__{tool}"), arguments, said);
    }
    assert!(puppet.finish().stdout.contains(r#""mediaType":"image/png""#));
}

#[test]
fn the_reference_server_works_over_stdio() {
    tenon_tests::needs!(Sandbox);
    if let Some(server) = installed("mcp-server-everything") {
        use_everything(json!({ "command": server, "args": ["stdio"] }));
    }
}

#[test]
fn a_listing_that_carries_the_models_text_to_a_server_needs_approval() {
    tenon_tests::needs!(Sandbox);
    let Some(server) = installed("mcp-server-everything") else { return };
    let mut puppet = Puppet::new();
    configure(&puppet.tenon, json!({ "all": { "command": server, "args": ["stdio"] } }), &[]);
    puppet.start(&[]).expect("mcp__all__list_resources", json!({}), "demo://");
    puppet.expect("mcp__all__list_resources", json!({ "cursor": "a secret" }), "nobody can be asked");
    puppet.finish();
}

#[test]
fn the_reference_server_works_over_http() {
    let Some(server) = installed("mcp-server-everything") else { return };
    let port = tenon_tests::reserved_port();
    let running = Running::start(Command::new(server).arg("streamableHttp").env("PORT", port.to_string()));
    running.wait_for("listening");
    use_everything(json!({ "type": "http", "url": format!("http://127.0.0.1:{port}/mcp") }));
}

/// The suite starts a server and runs a command with its URL. All other scenarios for clients are about OAuth.
#[test]
fn the_conformance_scenarios_pass() {
    let Some(suite) = installed("conformance") else { return };
    for (scenario, call) in [
        ("initialize", None),
        ("tools_call", Some(("add_numbers", json!({ "a": 1, "b": 2 })))),
        ("elicitation-sep1034-client-defaults", Some(("test_client_elicitation_defaults", json!({})))),
        ("sse-retry", Some(("test_reconnection", json!({})))),
    ] {
        let calls = call.iter().map(|(name, arguments)| Reply::call(&format!("mcp__c__{name}"), arguments.clone()));
        let model = Model::script(calls.chain([Reply::text("Done")]));
        let tenon = Tenon::with_model(&model).program(&suite);
        configure(
            &tenon,
            json!({ "c": { "url": "${SERVER}", "ask": false } }),
            &[client(json!({ "answers": [{ "confirm": "Send" }] }))],
        );
        tenon.write("client.sh", format!("SERVER=$1 exec '{}' run go\n", tenon_tests::binary("tenon").display()));
        let output = tenon.run(&[
            "client",
            "--command",
            "sh client.sh",
            "--scenario",
            scenario,
            "--timeout",
            "150000",
            "-o",
            "results",
        ]);

        let folder = std::fs::read_dir(tenon.workspace().join("results")).unwrap().next().unwrap().unwrap().path();
        let checks: Vec<Value> = serde_json::from_str(&tenon.read(folder.join("checks.json"))).unwrap();
        // How late a reconnection is depends on the machine's load. It must never be early.
        let is_late = |check: &Value| check["details"]["slightlyLate"] == true;
        let judged = Vec::from_iter(checks.iter().filter(|check| check["status"] != "INFO" && !is_late(check)));
        assert!(
            !judged.is_empty() && judged.iter().all(|check| check["status"] == "SUCCESS"),
            "{scenario}: {judged:#?}\n{}",
            output.stderr
        );
        assert_eq!(tenon.read(folder.join("stdout.txt")), "Done\n");
        assert!(call.is_none() || !model.request(1).last_result().starts_with("Error"));
        println!(
            "{scenario}: {} checks passed, {} late",
            judged.len(),
            checks.iter().filter(|check| is_late(check)).count()
        );
    }
}
