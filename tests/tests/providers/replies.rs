//! What servers stream, through to the tools that run. The decoders' own tests have many more forms.

use tenon_tests::{Model, Protocol, Reply, Role, Value, json};

use crate::{on, read, turn};

const A: &str = r#"{"file_path":"a.txt"}"#;
const B: &str = r#"{"file_path":"b.txt"}"#;

fn chunk(delta: Value, finish: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": finish}]})
}

fn fragments(fragments: &[Value], finish: &str) -> Reply {
    let chunks = fragments.iter().map(|fragment| chunk(json!({"tool_calls": [fragment]}), Value::Null));
    Reply::events(chunks.chain([chunk(json!({}), finish.into()), "[DONE]".into()]))
}

#[test]
fn every_protocol_streams_reasoning_text_and_parallel_calls_on_one_connection() {
    for protocol in Protocol::ALL {
        let first = Reply::reasoning("Two files")
            .and_text("Reading both")
            .and_raw_call("", "read", A)
            .and_raw_call("", "read", B);
        let model = Model::script([first.usage(100, 60, 7), read("a.txt"), Reply::text("Fruit, all of it")]);
        let tenon = on(&model, protocol);
        assert_eq!(turn(&tenon, &[]).success().stdout, "Fruit, all of it\n");
        let next = model.request(1);
        assert!(next.results()[0].contains("apple") && next.results()[1].contains("banana"));
        let said = next.messages.iter().find(|message| message.role == Role::Assistant).unwrap();
        assert_eq!((&*said.reasoning, &*said.text), ("Two files", "Reading both"), "{protocol:?}");
        let events = tenon.stored("s");
        let usage = &events.assert_well_formed().all("assistant/message")[0]["usage"];
        assert_eq!([&usage["inputTokens"], &usage["cacheReadTokens"], &usage["outputTokens"]], [40, 60, 7]);
        assert_eq!(model.connections(), 1);
    }
}

#[test]
fn calls_run_whatever_their_fragments_leave_out() {
    let opening = |index: Value, id: &str, arguments: &str| json!({"index": index, "id": id, "function": {"name": "read", "arguments": arguments}});
    let blank = |blank: Value, arguments: &str| json!({"index": 0, "id": blank, "function": {"name": blank, "arguments": arguments}});
    let bare = |arguments: &str| json!({"function": {"arguments": arguments}});
    let streams = [
        (vec![opening(0.into(), "c1", ""), blank("".into(), &A[..9]), blank(Value::Null, &A[9..])], 1),
        (vec![opening(0.into(), "c1", A), opening(0.into(), "c2", B)], 2),
        (vec![opening(Value::Null, "c1", &A[..5]), bare(&A[5..]), opening(Value::Null, "c2", ""), bare(B)], 2),
    ];
    for (stream, count) in streams {
        let model = Model::script([fragments(&stream, "tool_calls"), Reply::text("ok")]);
        let tenon = on(&model, Protocol::Chat);
        turn(&tenon, &[]).success();
        let events = tenon.stored("s");
        let ran: Vec<_> = events
            .all("tool/call")
            .iter()
            .map(|call| json!([call["callId"], call["name"], call["arguments"]]))
            .collect();
        assert_eq!(ran, [json!(["c1", "read", A]), json!(["c2", "read", B])][..count]);
    }
}

#[test]
fn a_signed_call_runs_despite_stop_and_its_signature_goes_back_also_after_a_resume() {
    let extra = json!({"google": {"thought_signature": "c2lnbmVk"}});
    let signed = json!({"id": "c2", "function": {"name": "read", "arguments": B}, "extra_content": extra});
    let plain = json!({"id": "c1", "function": {"name": "read", "arguments": A}});
    let model = Model::script([fragments(&[plain, signed], "stop"), Reply::text("ok"), Reply::text("ok")]);
    let tenon = on(&model, Protocol::Chat);
    turn(&tenon, &[]).success();
    turn(&tenon, &[]).success();
    for request in &model.requests()[1..] {
        let calls =
            request.json["messages"].as_array().unwrap().iter().find_map(|message| message.get("tool_calls")).unwrap();
        assert_eq!([&calls[0]["extra_content"], &calls[1]["extra_content"]], [&Value::Null, &extra]);
        assert!(request.last_result().contains("banana"));
    }
}

#[test]
fn an_empty_finish_reason_and_a_split_character_lose_nothing() {
    let write = json!({"index": 0, "id": "c", "function": {"name": "write", "arguments": r#"{"file_path":"w.txt","content":"語"}"#}});
    let split = |chunks: &[Value]| {
        let stream: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
        // Each piece ends with the first byte of the character.
        Reply::raw(stream.as_bytes().split_inclusive(|byte| *byte == 0xe8))
    };
    let text = |text: &str, finish: &str| chunk(json!({ "content": text }), finish.into());
    let model = Model::script([
        split(&[chunk(json!({"tool_calls": [write]}), "tool_calls".into())]),
        split(&[text("日本", ""), text("語", ""), text("!", "stop")]),
    ]);
    let tenon = on(&model, Protocol::Chat);
    assert_eq!(turn(&tenon, &[]).success().stdout, "日本語!\n");
    assert_eq!(tenon.read("w.txt"), "語");
    assert_eq!(tenon.stored("s").last_of("assistant/message")["message"]["content"][0]["text"], "日本語!");
}

#[test]
fn broken_arguments_write_nothing_and_never_go_back() {
    for protocol in Protocol::ALL {
        let broken = Reply::default().and_raw_call("c", "write", r#"{"file_path":"c.txt","content":"hel"#);
        let model = Model::script([broken, Reply::text("ok")]);
        let tenon = on(&model, protocol);
        turn(&tenon, &[]).success();
        assert!(!tenon.workspace().join("c.txt").exists());
        let next = model.request(1);
        assert!(next.last_result().contains("JSON"), "{}", next.last_result());
        assert_eq!(next.messages.iter().flat_map(|message| &message.calls).next().unwrap().arguments, "{}");
    }
}

#[test]
fn a_reply_is_over_at_its_last_event_even_if_the_body_goes_on() {
    for protocol in Protocol::ALL {
        let model = Model::script([Reply::text("done").never_end()]);
        assert_eq!(turn(&on(&model, protocol), &[]).success().stdout, "done\n");
    }
}
