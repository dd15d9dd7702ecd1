//! What both protocols do with bad lines, closed pipes, signals and a swap of their own plugin.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use tenon_tests::{Client, Gate, Model, Reply, Signal, Tenon, Value, json, wait_until};

use crate::{assert_all_logs_whole, blocks, connect, events, is_idle, obedient_model};

const BOTH: [&str; 2] = ["acp", "sdk"];

/// Opens a session and sends it a prompt. Returns the ids of both.
fn prompt(client: &mut Client, tenon: &Tenon, profile: &str, script: Value) -> (String, u64) {
    if profile == "sdk" {
        return (
            "one".into(),
            client.ask("session/prompt", json!({"sessionId": "one", "contentBlocks": blocks(script)})),
        );
    }
    let id = client.call("session/new", json!({"cwd": tenon.workspace(), "mcpServers": []}))["sessionId"].take();
    (id.as_str().unwrap().into(), client.ask("session/prompt", json!({"sessionId": id, "prompt": blocks(script)})))
}

#[test]
fn bad_lines_get_their_error_and_the_turn_goes_on() {
    let request = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":"x","method":"session/list","params":{params}}}"#);
    let null = Value::Null;
    let cases: Vec<(Vec<u8>, Value, i32)> = vec![
        (b"{not json".into(), null.clone(), -32700),
        (b"\"\xff\xfe\"".into(), null.clone(), -32700),
        (b"[]".into(), null.clone(), -32600),
        (b"7".into(), null.clone(), -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"initialize"}"#.into(), null.clone(), -32600),
        (br#"{"jsonrpc":"2.0","id":1.5}"#.into(), json!(1.5), -32600),
        (br#"{"id":"x","method":"initialize"}"#.into(), json!("x"), -32600),
        (br#"{"jsonrpc":"2.0","id":"x","method":5}"#.into(), json!("x"), -32600),
        (br#"{"jsonrpc":"2.0","id":-7,"method":"no/such"}"#.into(), json!(-7), -32601),
        (request(r#"{"cwd":5}"#).into(), json!("x"), -32602),
        (request(r#"{"cwd":"\ud800"}"#).into(), json!("x"), -32602),
        (request(&format!(r#"{{"cwd":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000))).into(), json!("x"), -32602),
        (request(&format!(r#"{{"_meta":[{}0]}}"#, "0,".repeat(300_000))).into(), json!("x"), -32602),
        (request(&format!(r#"{{"cwd":"{}"}}"#, "a".repeat(33 << 20))).into(), null, -32600),
    ];
    for profile in BOTH {
        let gate = Gate::new();
        let model = Model::script([Reply::text("Whole").hold(&gate)]);
        let tenon = Tenon::with_model(&model);
        let mut client = connect(&tenon, profile);
        let (session, asked) = prompt(&mut client, &tenon, profile, json!([]));
        for (line, id, code) in &cases {
            let seen = client.received.len();
            client.process.send([line.as_slice(), b"\n"].concat());
            // None of these gets an answer: a blank line, an unknown notification, a response to nothing.
            client.process.send(" \r\n{\"jsonrpc\":\"2.0\",\"method\":\"no/such\"}\n{\"id\":\"gone\",\"result\":{}}\n");
            client.process.send("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"next\",\"method\":\"session/list\"}\r\n");
            assert!(client.read_until(|message| message["id"] == "next")["result"]["sessions"].is_array());
            let errors = client.received[seen..].iter().filter(|message| message["error"].is_object());
            let errors = Vec::from_iter(errors.map(|message| json!([message["id"], message["error"]["code"]])));
            let expected = (profile == "acp" || *code != -32700).then(|| json!([id, code]));
            assert_eq!(errors, Vec::from_iter(expected), "{profile}: {:.80}", String::from_utf8_lossy(line));
        }
        gate.open();
        client.read_until(|message| if profile == "sdk" { is_idle(message) } else { message["id"] == asked });
        client.process.wait().success();
        assert_eq!(tenon.stored(&session).assert_well_formed().last_of("turn/end")["reason"]["kind"], "completed");
    }
}

#[test]
fn the_end_of_input_or_a_signal_in_a_turn_is_a_clean_exit() {
    tenon_tests::needs!(Sandbox);
    for profile in BOTH {
        for (signal, code) in [(None, 0), (Some(Signal::TERM), 0), (Some(Signal::INT), 130)] {
            let model = obedient_model();
            let tenon = Tenon::with_model(&model);
            let mut client = connect(&tenon, profile);
            let calls = json!([["bash", {"command": "touch begun; sleep 100"}]]);
            let (session, asked) = prompt(&mut client, &tenon, profile, json!([{"calls": calls}]));
            wait_until("the command", || tenon.workspace().join("begun").exists().then_some(()));
            match signal {
                Some(signal) => client.process.signal(signal),
                None => client.process.close_stdin(),
            }
            if profile == "acp" {
                assert_eq!(client.response(asked)["result"]["stopReason"], "cancelled");
            } else {
                client.read_until(is_idle);
            }
            assert_eq!(client.process.wait().exits(code).stderr, "", "{profile} {signal:?}");
            assert_eq!(tenon.stored(&session).assert_well_formed().last_of("turn/end")["reason"]["kind"], "aborted");
        }
    }
}

#[test]
fn a_client_that_stops_reading_ends_the_server_although_stdin_stays_open() {
    for profile in BOTH {
        let gate = Gate::new();
        let model = Model::script([Reply::text("Nobody reads this").hold(&gate).never_end()]);
        let tenon = Tenon::with_model(&model);
        let mut command = tenon.command(&[profile]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, mut lines) =
            (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
        let mut send = |method: &str, params: Value| {
            writeln!(stdin, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        };
        let mut session = json!("one");
        if profile == "acp" {
            send("session/new", json!({"cwd": tenon.workspace(), "mcpServers": []}));
            let response: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
            session = response["result"]["sessionId"].clone();
        }
        let content = blocks(json!([]));
        send("session/prompt", json!({"sessionId": session, "prompt": content, "contentBlocks": content}));
        model.request(0);
        drop(lines);
        gate.open();
        assert!(wait_until("tenon to exit", || child.try_wait().unwrap()).success());
        assert_eq!(child.wait_with_output().unwrap().stderr, b"");
        assert_all_logs_whole(&tenon);
    }
}

/// Swaps the front end there and back, while `meanwhile` is called again and again.
fn swap_twice(tenon: &Tenon, row: &str, mut meanwhile: impl FnMut()) {
    let variant = tenon.variant(row);
    std::thread::scope(|scope| {
        let swaps = scope.spawn(|| {
            tenon.run(&["plugin", "swap", row, &variant]).success().prints("In force in");
            tenon.run(&["plugin", "rollback", row]).success().prints("In force in");
        });
        while !swaps.is_finished() {
            meanwhile();
        }
    });
}

#[test]
fn a_swap_of_the_front_end_drops_and_repeats_no_message() {
    tenon_tests::needs!(Sandbox);
    for (profile, row) in [("acp", "acp"), ("sdk", "sdk-server")] {
        let (gate, words) = (Gate::new(), Vec::from_iter((0..600).map(|number| format!("{number} "))));
        let escalation = json!({"command": "echo allowed", "sandbox_permissions": "network", "justification": "Test"});
        let stream = Reply::deltas(&words).pace(Duration::from_millis(5)).stall_after(590, &gate);
        let model = Model::script([Reply::call("bash", escalation), stream]);
        let tenon = Tenon::with_model(&model);
        let mut client = connect(&tenon, profile);
        client.call("initialize", json!({"protocolVersion": 1, "capabilities": {"approvals": true}}));
        let (session, asked) = prompt(&mut client, &tenon, profile, json!([]));
        let approval = client.read_until(|message| message["id"].is_string());
        let mut last = asked;
        // Requests arrive in bursts, so that the swaps find some in hand and some unread.
        let mut pester = |client: &mut Client| {
            (0..20).for_each(|_| last = client.ask("session/list", json!({})));
            client.response(last);
        };
        swap_twice(&tenon, row, || pester(&mut client));
        let allow = json!({"outcome": "selected", "optionId": "allow-once"});
        let outcome = if profile == "acp" { allow } else { json!("allowed-once") };
        client.send(json!({"id": approval["id"], "result": {"outcome": outcome}}));
        assert!(model.request(1).last_result().contains("allowed"));
        swap_twice(&tenon, row, || pester(&mut client));
        gate.open();
        client.read_until(|message| if profile == "sdk" { is_idle(message) } else { message["id"] == asked });

        let mut answered = Vec::from_iter(client.received.iter().filter_map(|message| message["id"].as_u64()));
        answered.sort();
        assert!(answered.iter().copied().eq(1..=last), "{profile}: each request is answered once");
        assert_eq!(client.received.iter().find(|message| message["error"].is_object()), None);
        if profile == "acp" {
            let updates = client.received.iter().map(|message| &message["params"]["update"]);
            let chunks = updates.filter(|update| update["sessionUpdate"] == "agent_message_chunk");
            assert_eq!(String::from_iter(chunks.filter_map(|chunk| chunk["content"]["text"].as_str())), words.concat());
        } else {
            assert!(events(&client, &session).iter().enumerate().all(|(at, event)| event["seq"] == at));
        }
        let stderr = client.process.wait().success().stderr;
        assert!(stderr.lines().all(|line| line.contains("rolled back by hand")), "{stderr}");
        assert_eq!(tenon.stored(&session).assert_well_formed().all("plugin/swapped").len(), 4);
    }
}

#[test]
fn a_slow_command_holds_nothing_up_and_is_answered_after_a_cancel_or_a_swap() {
    for (profile, row) in [("acp", "acp"), ("sdk", "sdk-server")] {
        let stalled = Reply::text("A summary").hold(&Gate::new());
        let model = Model::script([Reply::text(&"Much to say. ".repeat(2000)), stalled.clone(), stalled]);
        let tenon = Tenon::with_model(&model);
        let mut client = connect(&tenon, profile);
        let (session, asked) = prompt(&mut client, &tenon, profile, json!([]));
        client.read_until(|message| if profile == "sdk" { is_idle(message) } else { message["id"] == asked });
        let method = if profile == "sdk" { "session/command" } else { "session/prompt" };
        let compact =
            json!({"sessionId": session, "line": "/compact", "prompt": [{"type": "text", "text": "/compact"}]});

        let asked = client.ask(method, compact.clone());
        model.request(1);
        client.fails(method, compact.clone(), -32603, "cancel it");
        client.call("session/cancel", json!({"sessionId": session}));
        let response = client.response(asked);
        assert!(response["result"]["stopReason"] == "cancelled" || response["error"]["code"] == -32800, "{response}");

        let asked = client.ask(method, compact);
        model.request(2);
        swap_twice(&tenon, row, || drop(client.call("session/list", json!({}))));
        assert_eq!(client.response(asked)["error"]["code"], -32800);
        client.process.wait().success();
        assert_all_logs_whole(&tenon);
    }
}

#[test]
fn an_editor_that_closes_a_session_while_it_is_not_reading_can_open_it_again() {
    let model = Model::script([Reply::text("Hello"), Reply::text(&"word ".repeat(400_000)), Reply::text("Again")]);
    let tenon = Tenon::with_model(&model);
    tenon.run(&["run", "--session", "one", "Begin"]).success();
    let mut server = tenon.command(&["acp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut ask = |id: u32, method: &str| {
        let params =
            json!({"sessionId": "one", "cwd": tenon.workspace(), "mcpServers": [], "prompt": blocks(json!(id))});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).unwrap();
    };
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut response = |id: u32| {
        let mut messages = lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages.find(|message| message["id"] == id).unwrap()
    };
    ask(1, "session/resume");
    response(1);
    ask(2, "session/prompt");
    wait_until("the turn to end", || (tenon.stored("one").all("turn/end").len() == 2).then_some(()));
    ask(3, "session/close");
    // Longer than a closing session waits for its listeners.
    std::thread::sleep(Duration::from_secs(4));

    assert_eq!(response(3)["error"], Value::Null);
    ask(4, "session/resume");
    assert_eq!(response(4)["error"], Value::Null);
    ask(5, "session/prompt");
    assert_eq!(response(5)["result"]["stopReason"], "end_turn");
    assert_eq!(model.requests().len(), 3);
    drop(input);
    assert!(server.wait().unwrap().success());
}
