//! The checks that other tests lean on must themselves be able to fail.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use tenon_tests::{Events, Gate, Model, Reply, Running, Tenon, Value, json};

fn send(port: u16, path: &str, body: &Value) -> TcpStream {
    let (body, mut socket) = (body.to_string(), TcpStream::connect(("127.0.0.1", port)).unwrap());
    let head = format!("host: test\r\nconnection: close\r\nanthropic-version: 1\r\ncontent-length: {}", body.len());
    write!(socket, "POST /v1/{path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    socket
}

fn receive(mut socket: TcpStream) -> String {
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

fn greeting() -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
}

/// `good` is accepted, and each change to it (a JSON pointer and its new value) is refused for its reason.
#[track_caller]
fn refuses(path: &str, good: Value, changes: &[(&str, Value, &str)]) {
    let model = Model::with(|_| Reply::text("Accepted"));
    assert!(receive(send(model.port(), path, &good)).contains("Accepted"), "{:?}", model.refusals());
    assert_eq!(model.last_request().results(), ["Result"]);
    for (pointer, value, reason) in changes {
        let mut bad = good.clone();
        *bad.pointer_mut(pointer).unwrap() = value.clone();
        let response = receive(send(model.port(), path, &bad));
        assert!(response.starts_with("HTTP/1.1 400") && response.contains(reason), "{pointer}: {response}");
    }
}

#[test]
fn chat_history_is_checked() {
    let call = json!({"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}});
    let good = json!({"model": "m", "tools": [{"function": {"name": "read"}}], "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Result"},
        {"role": "assistant", "content": "Done", "tool_calls": null},
        {"role": "user", "content": "More"},
    ]});
    let changes = [
        ("/tools", json!([]), "empty list"),
        ("/tools/0/function/name", json!("a.b"), "does not match"),
        ("/messages/1/tool_calls/0/function/arguments", json!("{\"a"), "not JSON"),
        ("/messages/2/tool_call_id", json!("other"), "not an open call"),
        ("/messages/2/role", json!("user"), "before the results"),
        ("/messages/3/content", Value::Null, "no content"),
        ("/messages/3/tool_calls", json!([]), "empty list"),
        ("/messages/3/tool_calls", json!([call]), "before the results"),
        ("/messages/4/role", json!("assistant"), "the last message"),
        ("/messages/2/content", json!([{"type": "image_url"}]), "has an image"),
        ("/tools/0/function", json!({"name": "read", "parameters": {"anyOf": []}}), "not a plain object"),
        ("/model", json!("mistral-x"), "not 9 characters"),
    ];
    refuses("chat/completions", good, &changes);
}

#[test]
fn deepseek_wants_its_reasoning_back() {
    let model = Model::script([Reply::reasoning("Hmm").and_raw_call("c", "read", "{}"), Reply::text("Done")]);
    receive(send(model.port(), "chat/completions", &greeting()));
    for (reasoning, status) in [("Hmm", "200"), ("", "400")] {
        let calls = json!([{"id": "c", "function": {"name": "read", "arguments": "{}"}}]);
        let body = json!({"model": "deepseek-v4-flash", "messages": [
            {"role": "assistant", "content": "", "reasoning_content": reasoning, "tool_calls": calls},
            {"role": "tool", "tool_call_id": "c", "content": "Result"},
        ]});
        assert_eq!(&receive(send(model.port(), "chat/completions", &body))[9..12], status);
    }
}

#[test]
fn anthropic_history_is_checked() {
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": "Result"});
    let text = json!({"type": "text", "text": "Text"});
    let good = json!({"model": "m", "max_tokens": 1, "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [text, {"type": "tool_use", "id": "c", "name": "read", "input": {}}]},
        {"role": "user", "content": [result, text]},
    ]});
    let changes = [
        ("/max_tokens", Value::Null, "max_tokens"),
        ("/messages/0/content", json!([]), "no content"),
        ("/messages/1/content/0/text", json!(" "), "blank"),
        ("/messages/1/content/0", json!({"type": "thinking", "thinking": "Hmm", "signature": "x"}), "signature"),
        ("/messages/1/content/1/input", json!([]), "for an object"),
        ("/messages/0/role", json!("assistant"), "the first message"),
        ("/messages/2/content", json!([text, result]), "come first"),
        ("/messages/2/content", json!([text]), "before the results"),
    ];
    refuses("messages", good, &changes);
}

#[test]
fn responses_history_is_checked() {
    let reasoning = json!({"type": "reasoning", "summary": [], "encrypted_content": "x"});
    let good = json!({"model": "m", "input": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Text"}]},
        {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Result"},
        {"role": "user", "content": "More"},
    ]});
    let changes = [
        ("/input/1/content/0/type", json!("input_text"), "cannot hold"),
        ("/input/1", reasoning.clone(), "could not be verified"),
        ("/input/3/call_id", json!("other"), "not an open call"),
        ("/input/4", reasoning, "following item"),
    ];
    refuses("responses", good, &changes);
}

#[test]
fn faults_reach_the_wire() {
    let (reply, gate) = (Reply::deltas(["first", "second"]), Gate::new());
    let model = Model::script([
        reply.clone().cut_after(2),
        reply.clone().end_after(2),
        reply.clone().bad_json_after(2),
        Reply::error(429, "Slow down").header("retry-after", "7"),
        reply.clone().stall_after(2, &gate),
        reply.never_end(),
    ]);
    let ask = || send(model.port(), "chat/completions", &greeting());
    for ends_properly in [false, true] {
        let response = receive(ask());
        assert!(response.contains("first") && !response.contains("second"), "{response}");
        assert_eq!(response.ends_with("\r\n0\r\n\r\n"), ends_properly);
    }
    assert!(receive(ask()).contains("data: {\"broken\n"));
    let refused = receive(ask());
    assert!(refused.starts_with("HTTP/1.1 429") && refused.contains("retry-after: 7"), "{refused}");

    let stalled = ask();
    gate.wait_for(1);
    assert!(model.request(4).delivery.finished.get().is_none());
    gate.open();
    assert!(receive(stalled).contains("[DONE]"));

    let endless = ask();
    let request = model.request(5);
    drop(endless);
    request.wait_closed();
    assert!(request.delivery.finished.get().is_none());
    assert!(receive(ask()).contains("the script ended"));
}

#[test]
fn the_server_runs_as_a_program() {
    let scratch = Tenon::new();
    let script =
        scratch.write("script.json", r#"[{"text": "Scripted", "calls": [{"name": "read", "arguments": {}}]}]"#);
    let mut server = Running::start(Command::new(env!("CARGO_BIN_EXE_scripted-model")).arg(script));
    let port = server.next_line().trim_start_matches("http://127.0.0.1:").trim_end_matches("/v1").parse().unwrap();
    let response = receive(send(port, "chat/completions", &greeting()));
    assert!(response.contains("Scripted") && response.contains(r#""finish_reason":"tool_calls""#), "{response}");
    assert_eq!(serde_json::from_str::<Value>(&server.next_line()).unwrap()["body"], greeting());
    server.wait().success();
}

#[test]
fn a_log_with_any_event_lost_or_doubled_is_not_well_formed() {
    let in_step = |message: Value| json!({"turn": 1, "step": 1, "message": message});
    let good = [
        ("turn/start", json!({"turn": 1})),
        ("step/start", in_step(Value::Null)),
        ("assistant/message", in_step(json!({"content": [{"type": "tool-call", "id": "c"}]}))),
        ("tool/result", in_step(json!({"source": {"callId": "c"}}))),
        ("step/end", in_step(Value::Null)),
        ("turn/end", json!({"turn": 1, "reason": {"kind": "completed"}})),
    ];
    let log = |entries: &[(&str, Value)]| {
        Events(
            entries
                .iter()
                .zip(0..)
                .map(|((kind, data), seq)| json!({"type": kind, "seq": seq, "data": data}))
                .collect(),
        )
    };
    log(&good).assert_well_formed();
    for at in 0..good.len() {
        assert!(log(&[&good[..at], &good[at + 1..]].concat()).check().is_err(), "without {at}");
        assert!(log(&[&good[..=at], &good[at..]].concat()).check().is_err(), "with {at} twice");
    }
}
