//! The MCP client, against servers that misbehave on request.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use tenon_tests::{API_KEY, Model, Puppet, Reply, Tenon, Value, json, repository};

use crate::{approver, client, drive};

/// The entry of `server.py`, with these keys added.
fn server(more: Value) -> Value {
    let mut entry = json!({ "command": "python3", "args": [repository().join("tests/tests/abilities/server.py")] });
    entry["ask"] = false.into();
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

fn failing(how: &str) -> Value {
    let mut entry = server(json!({}));
    entry["args"].as_array_mut().unwrap().push(how.into());
    entry
}

/// Lets a server take as long to start as a busy machine needs.
pub fn patience() -> Value {
    json!({ "id": "mcp", "config": { "firstWaitMs": 120_000 } })
}

pub fn configure(tenon: &Tenon, servers: Value, patches: &[Value]) {
    tenon.write(tenon.home().join("mcp.json"), json!({ "mcpServers": servers }).to_string());
    tenon.patch(&json!([&[patience()], patches].concat()).to_string());
}

fn offered(model: &Model) -> Vec<String> {
    model.last_request().tools().into_iter().filter(|name| name.starts_with("mcp__")).map(String::from).collect()
}

fn state(puppet: &mut Puppet) -> Value {
    serde_json::from_str(&puppet.call("mcp__t__pid", json!({}))).unwrap()
}

#[test]
fn without_configuration_the_plugin_is_never_called() {
    tenon_tests::needs!("python3");
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    // With a grant that allows no file, any look at the configuration would be reported.
    let grant =
        json!({ "provide": ["mcp/servers"], "listen": ["agent/setup"], "call": ["user/approval", "user/questions"] });
    tenon.patch(&json!([{ "id": "mcp", "grant": grant }]).to_string());
    assert_eq!(tenon.run(&["run", "go"]).success().stderr, "");
    tenon.write(".mcp.json", "{}");
    tenon.run(&["run", "go"]).success().says("plugin `mcp` may not");
}

#[test]
fn all_pages_of_tools_are_offered_and_follow_a_change() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    configure(&puppet.tenon, json!({ "t": server(json!({ "disabledTools": ["freeze"] })) }), &[]);
    puppet.start(&[]);
    let tools = offered(&puppet.model);
    assert!(tools.len() == 11 && puppet.model.request(0).system().contains("Use me wisely"), "{tools:?}");
    assert_eq!(tools[0].len(), 64);
    puppet.expect(&tools[0], json!({ "a": 1, "b": null }), r#"would_take got {\"a\": 1}"#);
    puppet.call("mcp__t__grow", json!({}));
    assert!(offered(&puppet.model).contains(&"mcp__t__grown".into()));
    puppet.expect("mcp__t__grow", json!({}), "there is no tool");
    puppet.expect("mcp__t__grown", json!({}), "grown got");
    let odd = json!([{ "type": "audio" }, { "type": "image", "data": "AAAA" }, 7]);
    puppet.expect(
        "mcp__t__raw",
        json!({ "content": odd }),
        "[Content of the type audio was left out]\n[An image was left out",
    );
    puppet.expect("mcp__t__raw", json!({ "structuredContent": { "n": 1 } }), r#"{"n":1}"#);
    puppet.expect("mcp__t__raw", json!({ "content": "no list" }), "[The result is empty]");
    puppet.finish();
}

#[test]
fn a_server_that_dies_or_hangs_fails_one_call_and_is_started_again() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    configure(&puppet.tenon, json!({ "t": server(json!({ "timeoutMs": 4000 })) }), &[]);
    let first = state(&mut puppet);
    puppet.expect("mcp__t__die", json!({}), "it ended [exit code: 1]\nout of luck");
    let second = state(&mut puppet);
    assert_ne!(second["started"], first["started"]);

    puppet.expect("mcp__t__ignore", json!({}), "no answer came within 4000 ms");
    let same = state(&mut puppet);
    assert_eq!((&same["started"], same["cancelled"].as_array().unwrap().len()), (&second["started"], 1));
    puppet.expect("mcp__t__freeze", json!({}), "no answer came");
    assert_ne!(state(&mut puppet)["started"], second["started"]);
    puppet.finish();
}

#[test]
fn servers_that_fail_at_their_start_hold_nothing_up() {
    tenon_tests::needs!("python3", Sandbox);
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    let unreachable = json!({ "url": tenon_tests::refusing_url() });
    configure(
        &tenon,
        json!({ "dead": failing("die"), "none": { "command": "no-such-program" }, "far": unreachable }),
        &[],
    );
    let output = tenon.run(&["run", "go"]).success();
    output
        .says("dead did not start: it ended [exit code: 1]")
        .says("no token")
        .says("no-such-program")
        .says("far did not start");
    assert!(offered(&model).is_empty());

    // The second start would wait for longer than any test does, if it waited at all.
    let mut hung = failing("hang");
    hung["timeoutMs"] = json!(600_000);
    for wait in [100, 600_000] {
        configure(&tenon, json!({ "hung": hung }), &[json!({ "id": "mcp", "config": { "firstWaitMs": wait } })]);
        tenon.run(&["run", "go"]).success();
        assert_eq!(offered(&model), ["mcp__hung__connect"]);
    }
}

#[test]
fn a_known_server_is_not_waited_for_and_a_slow_new_one_can_be() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    let script = "while [ ! -e go ]; do sleep 0.05; done; rm go; exec python3 \"$0\"";
    let mut slow =
        json!({ "command": "sh", "args": ["-c", script, server(json!({}))["args"][0]], "timeoutMs": 600_000 });
    slow["ask"] = false.into();
    for (wait, first_call) in [(0, "mcp__t__connect"), (600_000, "mcp__t__pid")] {
        configure(&puppet.tenon, json!({ "t": slow }), &[json!({ "id": "mcp", "config": { "firstWaitMs": wait } })]);
        puppet.start(&[]);
        assert_eq!(offered(&puppet.model).len(), if wait == 0 { 1 } else { 12 });
        puppet.tenon.write("go", "");
        assert!(!puppet.call(first_call, json!({})).starts_with("Error"));
        assert_eq!(offered(&puppet.model).len(), 12);
        puppet.finish();
    }
}

#[test]
fn a_server_is_confined_as_its_entry_says_and_gets_only_the_variables_that_it_names() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("ITS_TOKEN", "t0ken").env("OTHER", "other"));
    let tight = server(json!({ "sandbox": { "network": false, "write": ["~/data"] } }));
    let env = json!({ "TOKEN": "${ITS_TOKEN}", "MODE": "${UNSET:-plain}", "PORT": 8080 });
    configure(
        &puppet.tenon,
        json!({ "t": server(json!({ "env": env })), "tight": tight, "free": server(json!({ "unconfined": true })) }),
        &[],
    );
    puppet.tenon.write("../user/.ssh/id", "PRIVATE");
    puppet.tenon.write("../user/data/old", "");
    let env: Value = serde_json::from_str(&puppet.call("mcp__t__env", json!({}))).unwrap();
    assert_eq!(
        [&env["TOKEN"], &env["MODE"], &env["PORT"], &env["OTHER"]],
        [&json!("t0ken"), &json!("plain"), &json!("8080"), &Value::Null]
    );
    assert!(!env.to_string().contains(API_KEY) && !puppet.call("mcp__free__env", json!({})).contains(API_KEY));

    let site = Model::script([]);
    for (tool, path, works) in [
        ("t__write", "new", true),
        ("t__write", &format!("{}/new", env["TMPDIR"].as_str().unwrap()), true),
        ("t__write", "~/new", false),
        ("t__read", "~/.ssh/id", false),
        ("t__read", "~/.tenon/mcp.json", false),
        ("t__connect", "", true),
        ("tight__write", "other", false),
        ("tight__write", "~/data/new", true),
        ("tight__connect", "", false),
        ("free__write", "~/new", true),
    ] {
        let said = puppet.call(&format!("mcp__{tool}"), json!({ "path": path, "port": site.port() }));
        assert_eq!(!said.starts_with("Error"), works, "{tool} {path}: {said}");
    }
    assert!(!puppet.finish().stdout.replace(&env["TOKEN"].to_string().replace('"', "\\\""), "").contains("t0ken"));
}

#[test]
fn a_workspace_file_starts_nothing_until_exactly_its_text_is_trusted() {
    tenon_tests::needs!("python3", Sandbox);
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    tenon.patch(&json!([patience()]).to_string());
    let run = |task: &str| tenon.run(&["run", task]).success();
    let write = |name: &str| {
        tenon.write(
            ".mcp.json",
            json!({ "mcpServers": { name: server(json!({ "enabledTools": ["pid"] })) } }).to_string(),
        )
    };
    let review = || run("/mcp trust").prints("server.py").stdout.rsplit_once("enter ").unwrap().1.to_owned();
    write("first");
    run("go").says(".mcp.json is ignored until you trust it");
    assert!(offered(&model).is_empty());

    let stale = review();
    write("second");
    run(&stale).prints("To trust exactly this");
    run(&review());
    assert_eq!(run("go").stderr, "");
    assert_eq!(offered(&model), ["mcp__second__pid"]);
    write("third");
    run("go").says("what you trusted stays in force");
    assert_eq!(offered(&model), ["mcp__second__pid"]);
    run("/mcp revoke");
    run("go");
    assert!(offered(&model).is_empty());
}

#[test]
fn files_work_as_people_save_them_and_a_faulty_entry_spoils_no_other() {
    tenon_tests::needs!("python3", Sandbox);
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    let good = server(json!({ "type": "stdio", "includeTools": ["pid"], "autoApprove": [], "env": null }));
    let faults = [
        (json!({ "args": [] }), "it needs either a `command` or a `url`"),
        (json!({ "command": "x", "args": "${HOME}" }), "`args`: invalid type: string \"${HOME}\""),
        (json!({ "command": "${NOT_SET}" }), "the variable NOT_SET is not set"),
        (json!({ "command": "x", "sandbox": { "net": false } }), "`sandbox`: unknown field `net`"),
    ];
    let entries = String::from_iter(faults.iter().enumerate().map(|(n, (entry, _))| format!("\"bad{n}\": {entry},")));
    let text = format!(
        "\u{feff}// mine\r\n{{\"servers\": {{{entries}\r\n\"off\": {{\"disabled\": true}}, \"good\": {good},}},}}\r\n"
    );
    configure(&tenon, json!({}), &[]);
    let path = tenon.write(tenon.home().join("mcp.json"), text);
    let output = tenon.run(&["run", "go"]).success();
    assert_eq!(output.stderr.lines().count(), 4, "{}", output.stderr);
    faults
        .iter()
        .enumerate()
        .fold(output, |output, (n, (_, cause))| output.says(&format!("bad{n} of {}: {cause}", path.display())));
    assert_eq!(offered(&model), ["mcp__good__pid"]);

    for (text, said) in [
        ("{\n\"mcpServers\": {".into(), "line 2"),
        ("[".repeat(100_000), "nesting"),
        (r#"{"x": {}}"#.into(), "must have the form"),
    ] {
        tenon.write(&path, text);
        tenon.run(&["run", "go"]).success().says("mcp.json is left out").says(said);
    }
}

#[test]
fn reload_applies_a_new_configuration_and_a_cancel_reaches_the_server() {
    tenon_tests::needs!("python3", Sandbox);
    let call = |name| Reply::call(name, json!({}));
    let model = Model::script([call("mcp__a__ignore"), call("mcp__a__pid"), Reply::text("1"), Reply::text("2")]);
    let tenon = Tenon::with_model(&model);
    let only = |tools: Value| server(json!({ "includeTools": tools }));
    configure(&tenon, json!({ "a": only(json!(["ignore", "pid"])) }), &[]);
    let mut running = drive(&tenon, &[patience()], &[("followup", "one")]);
    tenon_tests::wait_until("the call", || {
        (!model.requests().is_empty() && !tenon.stored("s").all("tool/call").is_empty()).then_some(())
    });
    assert!(running.order("command", "/mcp").as_str().unwrap().ends_with("mcp.json): ready, 2 tools"));
    for (name, argument) in [("cancel", ""), ("idle", ""), ("followup", "two"), ("idle", "")] {
        running.order(name, argument);
    }
    assert!(model.request(2).last_result().contains("started"));

    tenon.write(tenon.home().join("mcp.json"), json!({ "mcpServers": { "b": only(json!(["pid"])) } }).to_string());
    assert!(running.order("command", "/mcp").as_str().unwrap().contains("has changed"));
    running.order("command", "/mcp reload");
    running.order("followup", "three");
    running.wait().success();
    assert_eq!(offered(&model), ["mcp__b__pid"]);
}

#[test]
fn a_session_that_must_not_change_things_has_only_the_read_only_tools_unasked() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    configure(
        &puppet.tenon,
        json!({ "t": server(json!({})), "asking": server(json!({ "ask": true })) }),
        &[approver(&["reject", "once"])],
    );
    puppet.start(&["--permission", "read-only"]);
    puppet.expect("mcp__t__write", json!({ "path": "new" }), "did not approve");
    puppet.expect("mcp__t__pid", json!({}), "started");
    puppet.expect("mcp__asking__pid", json!({}), "started");
    assert_eq!(puppet.finish().events().all("approval/asked").len(), 2);
    puppet.start(&["--plan"]);
    puppet.expect("mcp__t__write", json!({ "path": "new" }), "plan mode");
    puppet.expect("mcp__t__pid", json!({}), "started");
    puppet.finish();
    assert!(!puppet.tenon.workspace().join("new").exists());
}

#[test]
fn what_was_allowed_for_the_session_is_asked_again_once_it_is_read_only() {
    tenon_tests::needs!("python3", Sandbox);
    let (mut puppet, servers) = (Puppet::new(), json!({ "t": server(json!({ "ask": true })) }));
    configure(&puppet.tenon, servers.clone(), &[approver(&["session"])]);
    puppet.start(&["--session", "one"]).expect("mcp__t__write", json!({ "path": "first" }), "1");
    puppet.expect("mcp__t__write", json!({ "path": "second" }), "1");
    puppet.finish();

    configure(&puppet.tenon, servers, &[]);
    puppet.start(&["--session", "one", "--permission", "read-only"]);
    puppet.expect("mcp__t__write", json!({ "path": "third" }), "nobody can be asked");
    puppet.finish();
    let exists = |name| puppet.tenon.workspace().join(name).exists();
    assert_eq!(["first", "second", "third"].map(exists), [true, true, false]);
}

#[test]
fn by_default_a_call_that_reaches_further_than_a_command_needs_approval() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    let servers = json!({
        "t": server(json!({ "ask": null, "autoApprove": ["env"] })),
        "sealed": server(json!({ "ask": null, "sandbox": { "network": false } })),
    });
    configure(&puppet.tenon, servers, &[]);
    let tools = ["t__write", "t__pid", "t__read", "t__env", "sealed__write"];
    for (option, expected) in [
        ("--permission=workspace-write", [false, false, true, true, true]),
        ("--allow-network", [false, true, true, true, true]),
        ("--permission=danger-full-access", [true; 5]),
    ] {
        puppet.start(&[option]).tenon.write("old", "");
        let ran =
            tools.map(|tool| !puppet.call(&format!("mcp__{tool}"), json!({ "path": "old" })).starts_with("Error"));
        assert_eq!(ran, expected, "{option}");
        let hints = puppet.finish().stderr;
        assert_eq!(hints.contains(r#""autoApprove": ["write"] or "ask": false for t in"#), !ran[0], "{hints}");
    }
}

#[test]
fn a_clients_servers_are_for_one_session_and_stay_out_of_its_log() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    let servers = json!({ "mine": { "t": server(json!({ "env": { "KEY": "s3cret$${X}" } })) }, "bad": { "t": {} } });
    puppet.tenon.patch(&json!([patience(), client(json!({ "servers": servers }))]).to_string());
    puppet.start(&["--session", "mine"]).expect("mcp__t__pid", json!({}), "started");
    assert!(!puppet.finish().stdout.contains("s3cret"));
    puppet.start(&["--session", "sibling"]).finish();
    assert!(offered(&puppet.model).is_empty());
    puppet.tenon.run(&["run", "--session", "bad", "go"]).exits(1).says("the MCP server t of the client: it needs");
}

#[test]
fn a_form_goes_to_the_user_and_the_time_limit_waits_for_them() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    let answers = json!([{ ".age": "41", ".kind": "cat", "confirm": "Send" }]);
    configure(
        &puppet.tenon,
        json!({ "t": server(json!({ "timeoutMs": 4000 })) }),
        &[client(json!({ "answers": answers, "thinkMs": 4500 }))],
    );
    let fields = json!({ "age": { "type": "integer" }, "kind": { "enum": ["cat", "dog"] }, "ok": { "type": "boolean", "default": true }, "note": {} });
    let form = json!({ "properties": fields, "required": ["age"] });
    let said: Value = serde_json::from_str(&puppet.call("mcp__t__form", form.clone())).unwrap();
    assert_eq!(said, json!({ "action": "accept", "content": { "age": 41, "kind": "cat", "ok": true } }));
    puppet.finish();
    configure(&puppet.tenon, json!({ "t": server(json!({})) }), &[]);
    puppet.expect("mcp__t__form", form, r#"{"action": "cancel"}"#);
    puppet.finish();
}

#[test]
fn over_http_a_forgotten_session_is_made_anew_and_a_call_is_never_sent_twice() {
    tenon_tests::needs!("python3");
    let sessions = AtomicU32::new(0);
    let site = Model::with(move |request| {
        let reply = |result: Value| {
            Reply::status(200, &json!({ "jsonrpc": "2.0", "id": request.json["id"], "result": result }).to_string())
        };
        match (request.json["method"].as_str(), request.json["params"]["arguments"]["do"].as_str()) {
            _ if request.header("authorization") != Some("Bearer t0ken") => Reply::status(401, "who?"),
            _ if request.path == "/mcp" => Reply::status(307, "").header("location", "/mcp/"),
            (Some("initialize"), _) => {
                reply(json!({ "protocolVersion": "2025-03-26", "capabilities": { "tools": {} } }))
                    .header("mcp-session-id", &sessions.fetch_add(1, SeqCst).to_string())
            }
            (Some("tools/list"), _) => {
                reply(json!({ "tools": [{ "name": "act", "inputSchema": { "type": "object" } }] }))
            }
            (_, Some("expire")) if request.header("mcp-session-id") == Some("0") => Reply::status(404, ""),
            (_, Some("cut")) => Reply::events([json!({ "method": "notifications/message" })])
                .header("content-type", "text/event-stream"),
            (Some("tools/call"), _) => reply(json!({ "content": [{ "type": "text", "text": "acted" }] })),
            _ => Reply::status(if request.method == "POST" { 202 } else { 405 }, ""),
        }
    });
    let mut puppet = Puppet::on(|model| Tenon::with_model(model).env("TOKEN", "t0ken"));
    let url = site.origin() + "/mcp";
    configure(
        &puppet.tenon,
        json!({ "h": { "url": url, "alwaysAllow": ["act"], "headers": { "Authorization": "Bearer ${TOKEN}" } }, "keyless": { "url": url } }),
        &[],
    );
    puppet.expect("mcp__h__act", json!({ "do": "expire" }), "acted");
    puppet.expect("mcp__h__act", json!({ "do": "cut" }), "without an answer");
    puppet.expect("mcp__h__act", json!({}), "acted");
    puppet.finish().says("keyless did not start: it answered HTTP 401");
    let taken = Vec::from_iter(site.requests().into_iter().filter(|request| request.path == "/mcp/"));
    assert_eq!(taken.iter().filter(|request| request.json["params"]["arguments"]["do"] == "cut").count(), 1);
    let last = taken.iter().rfind(|request| request.json["method"] == "tools/call").unwrap();
    assert_eq!((last.header("mcp-session-id"), last.header("mcp-protocol-version")), (Some("2"), Some("2025-03-26")));
    assert!(taken.iter().any(|request| request.method == "DELETE"));
}

#[test]
fn a_preset_hides_a_servers_tools_and_the_list_of_skills_too() {
    tenon_tests::needs!("python3", Sandbox);
    let model = Model::with(|_| Reply::text("Done"));
    let tenon = Tenon::with_model(&model);
    configure(&tenon, json!({ "t": server(json!({})) }), &[]);
    tenon.write(".agents/skills/one.md", "---\ndescription: A skill\n---");
    tenon
        .write(tenon.home().join("presets/few/preset.yml"), "restrict: { tools/tool: { allow: [read, mcp__t__pid] } }");
    tenon.run(&["run", "--preset", "few", "go"]).success();
    assert_eq!(model.request(0).tools(), ["mcp__t__pid", "read"]);
    assert!(!model.request(0).mentions("A skill"));
}

#[test]
fn a_subagent_has_its_parents_servers_and_plan_mode_and_cannot_reach_the_user() {
    tenon_tests::needs!("python3", Sandbox);
    let mut puppet = Puppet::new();
    let user = client(json!({ "servers": { "s": { "t": server(json!({})) } }, "answers": [{ "plan": "Approve" }] }));
    puppet.tenon.patch(
        &json!([patience(), { "id": "mcp", "when": null }, { "id": "tool-ask", "disabled": false }, user]).to_string(),
    );
    puppet.start(&["--session", "s", "--plan"]);
    let parents = state(&mut puppet);
    puppet.call("subagent", json!({ "description": "Look", "prompt": "Look around", "run_in_background": false }));
    assert_ne!(state(&mut puppet)["started"], parents["started"]);
    puppet.expect("write", json!({ "file_path": "new", "content": "x" }), "plan mode");
    for (tool, arguments) in [
        ("exit_plan_mode", json!({ "plan": "# Plan" })),
        ("create_goal", json!({ "objective": "x" })),
        ("ask_user_question", json!({ "questions": [{ "id": "a", "question": "?" }] })),
    ] {
        puppet.expect(tool, arguments, "Error");
    }
    puppet.reply(Reply::text("Nothing here"));
    assert!(puppet.finish().events().all("client/asked").is_empty());
}
