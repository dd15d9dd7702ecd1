//! The SDK protocol, message by message.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use tenon_tests::{Model, Reply, Tenon, Value, json, wait_until};

use crate::{assert_all_logs_whole, blocks, connect, events, is_idle, obedient_model};

#[test]
fn each_run_has_its_receipt_then_its_events_then_idle() {
    let model = obedient_model();
    let tenon = Tenon::with_model(&model);
    let mut client = connect(&tenon, "sdk");
    let chosen = json!({"cwd": tenon.workspace(), "provider": "deepseek-official", "model": "deepseek-v4-flash", "maxTokens": 77});
    client.call("initialize", chosen);
    for run in 0..30 {
        let (reply, ending) =
            if run % 3 == 0 { (json!({"status": 400}), "error") } else { (json!({"text": "Hi"}), "completed") };
        let seen = client.received.len();
        let receipt =
            client.call("session/prompt", json!({"sessionId": "one", "contentBlocks": blocks(json!([reply]))}));
        client.read_until(is_idle);

        let params = Vec::from_iter(client.received[seen..].iter().map(|message| &message["params"]));
        let at = params.iter().position(|params| params["event"]["data"]["inserted"][0]["id"] == receipt["messageId"]);
        assert_eq!(params[at.unwrap() + 1]["status"], "running");
        assert_eq!(params.iter().filter(|params| params["status"].is_string()).count(), 2);
        let end = params.iter().find(|params| params["event"]["type"] == "turn/end").unwrap();
        assert_eq!(end["event"]["data"]["reason"]["kind"], ending);
    }
    assert_eq!(model.request(0).json["max_tokens"], 77);
    assert!(events(&client, "one").iter().enumerate().all(|(at, event)| event["seq"] == at));
    assert_eq!(client.call("shutdown", json!(null)), json!({}));
    client.process.wait_until("the exit", |process| process.has_ended().then_some(()));
    client.process.wait().success();
    assert_all_logs_whole(&tenon);
}

#[test]
fn wrong_choices_are_refused_with_their_cause() {
    let model = obedient_model();
    let tenon = Tenon::with_model(&model);
    let mut client = connect(&tenon, "sdk");
    client.fails("initialize", json!({"provider": "nobody", "model": "x"}), -32002, "nobody");
    client.fails("initialize", json!({"reasoningEffort": "bogus"}), -32602, "bogus");
    client.fails("initialize", json!({"maxTokens": 0}), -32602, "nonzero");
    client.fails("initialize", json!({"cwd": tenon.root().join("gone")}), -32602, "no folder");
    client.fails("initialize", json!({"options": {"permision": "read-only"}}), -32602, "no option permision");
    client.fails("initialize", json!({"options": {"permission": "all"}}), -32602, "read-only");
    client.fails("session/resume", json!({"sessionId": "gone"}), -32002, "gone");
    client.fails("session/fork", json!({"sessionId": "gone"}), -32002, "gone");
    let prompt = |block| json!({"sessionId": "one", "contentBlocks": [block]});
    client.fails("session/prompt", prompt(json!({"type": "text", "text": " "})), -32602, "empty");
    client.fails("session/prompt", prompt(json!({"type": "audio"})), -32602, "audio");
    client.fails("session/prompt", prompt(json!({"type": "image", "data": "aGk="})), -32602, "PNG");
    client.fails("session/command", json!({"sessionId": "one", "line": "/nothing"}), -32002, "/compact");
    client.fails("session/working-directory/set", json!({"sessionId": "one", "path": ".."}), -32602, "keeps");
    let tool = |name, parameters| json!({"tools": [{"name": name, "description": "Mine", "parameters": parameters}]});
    client.fails("tools/register", tool("mine", json!({})), -32602, "object");
    client.fails("tools/register", tool("bash", json!({"type": "object"})), -32603, "bash");
    assert!(model.requests().is_empty());
}

#[test]
fn a_client_that_did_not_offer_to_answer_is_never_asked() {
    let model = obedient_model();
    let tenon = Tenon::with_model(&model);
    let mut client = connect(&tenon, "sdk");
    let calls = json!([
        ["bash", {"command": "touch ../outside", "sandbox_permissions": "danger-full-access", "justification": "Test"}],
        ["ask_user_question", {"questions": [{"id": "a", "question": "Which?"}]}],
    ]);
    let script = blocks(json!([{"calls": calls}, {"text": "Done"}]));
    client.call("session/prompt", json!({"sessionId": "one", "contentBlocks": script}));
    client.read_until(is_idle);
    assert!(!client.received.iter().any(|message| message["id"].is_string()));
    assert!(!tenon.root().join("outside").exists());
    assert_eq!(model.request(1).results().len(), 2);
}

#[test]
fn a_cancel_withdraws_the_open_request_and_its_late_answer_allows_nothing() {
    let model = obedient_model();
    let tenon = Tenon::with_model(&model);
    let mut client = connect(&tenon, "sdk");
    client.call("initialize", json!({"capabilities": {"approvals": true}}));
    let call =
        json!({"command": "touch ../outside", "sandbox_permissions": "danger-full-access", "justification": "Test"});
    let script = blocks(json!([{"calls": [["bash", call]]}]));
    client.call("session/prompt", json!({"sessionId": "one", "contentBlocks": script}));
    let request = client.read_until(|message| message["method"] == "approval/request");
    assert_eq!(events(&client, "one").last().unwrap()["type"], "approval/asked");

    client.ask("session/cancel", json!({"sessionId": "one"}));
    assert_eq!(
        client.read_until(|message| message["method"] == "$/cancel_request")["params"]["requestId"],
        request["id"]
    );
    client.send(json!({"id": request["id"], "result": {"outcome": "allowed-once"}}));
    client.read_until(is_idle);
    client.process.wait().success();
    assert!(!tenon.root().join("outside").exists());
    assert_eq!(tenon.stored("one").assert_well_formed().last_of("approval/decided")["outcome"], "cancelled");
}

#[test]
fn a_session_that_was_closed_while_its_client_was_not_reading_opens_again() {
    let model = Model::script([Reply::text(&"word ".repeat(400_000)), Reply::text("Again")]);
    let tenon = Tenon::with_model(&model);
    let mut server = tenon.command(&["sdk"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut ask = |id: u32, method: &str| {
        let params = json!({"sessionId": "one", "contentBlocks": [{"type": "text", "text": "Go"}]});
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).unwrap();
    };
    let has_ended = || tenon.sessions() == ["one"] && !tenon.stored("one").all("turn/end").is_empty();
    ask(1, "session/prompt");
    wait_until("the turn to end", || has_ended().then_some(()));
    ask(2, "session/close");
    ask(3, "session/prompt");
    // Longer than a closing session waits for its listeners.
    std::thread::sleep(Duration::from_secs(4));

    let lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let receipt = messages.find(|message| message["id"] == 3).unwrap();
    assert!(receipt["result"]["messageId"].is_string(), "{receipt}");
    messages.find(is_idle).unwrap();
    assert_eq!(model.requests().len(), 2);
    drop(input);
    assert!(server.wait().unwrap().success());
}
