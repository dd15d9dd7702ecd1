//! The three decoders on bytes as servers really send them, split in every way and damaged at random.

#[path = "../../llm-anthropic/src/lib.rs"]
pub mod anthropic;
#[path = "../../llm-chat/src/lib.rs"]
pub mod chat;
#[path = "../../llm-responses/src/lib.rs"]
pub mod responses;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_sdk::messages::{Chunk, FinishReason};
use tenon_wire::{Decoding, Protocol};

/// A line for each block, then for the usage and the finish; and the replay data.
type Decoded = (Vec<String>, Value);

fn decode<P: Protocol>(pieces: &[&[u8]]) -> Decoded {
    let mut decoding = Decoding::<P>::default();
    let mut chunks: Vec<Chunk> = pieces.iter().flat_map(|piece| decoding.feed(piece)).collect();
    chunks.extend(decoding.finish());
    let Some(Chunk::Finish(finish)) = chunks.pop() else { panic!("the last chunk is no finish") };
    let mut blocks = BTreeMap::<u32, (String, String)>::new();
    for chunk in chunks {
        let (index, label, text) = match chunk {
            Chunk::Text(delta) => (delta.index, "text".into(), delta.text),
            Chunk::Reasoning(delta) => (delta.index, "reasoning".into(), delta.text),
            Chunk::ToolCall(call) => {
                (call.index, format!("{} {}", call.id, call.name.unwrap_or_default()), call.arguments)
            }
            Chunk::Usage(usage) => {
                let (read, written) = (usage.cache_read_tokens.unwrap_or(0), usage.cache_write_tokens.unwrap_or(0));
                (u32::MAX, "usage".into(), format!("{}+{read}+{written} {}", usage.input_tokens, usage.output_tokens))
            }
            other => panic!("{other:?} came before the end"),
        };
        let block = blocks.entry(index).or_default();
        *block = (label, block.1.clone() + &text);
    }
    let mut lines: Vec<String> = blocks.into_values().map(|(label, text)| format!("{label}: {text}")).collect();
    lines.push(if let FinishReason::Error(error) = finish.reason {
        error.code
    } else {
        format!("{:?}", finish.reason)
    });
    (lines, finish.replay.map_or(Value::Null, |replay| serde_json::from_str(&replay).unwrap()))
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit.max(1)
    }

    fn split<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
        let longest = [3, 40, 400][self.below(3)];
        std::iter::from_fn(|| bytes.split_off(..(1 + self.below(longest)).min(bytes.len().max(1)))).collect()
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        const TOKENS: [&str; 16] = [
            "\n",
            "\r",
            "\n\n",
            "data:",
            "error:",
            "\"",
            "null",
            "[]",
            "{}",
            "-1",
            "1e99",
            "\\ud800",
            "[DONE]",
            "\u{feff}",
            "18446744073709551615",
            "\"\"",
        ];
        let start = self.below(bytes.len());
        let end = (start + self.below(60)).min(bytes.len());
        // Replacing a whole value keeps the JSON valid, and so reaches deeper.
        let value = bytes[start..].iter().position(|byte| *byte == b':').map(|at| start + at + 1).and_then(|from| {
            let mut values = serde_json::Deserializer::from_slice(&bytes[from..]).into_iter::<Value>();
            values.next()?.ok().map(|_| from..from + values.byte_offset())
        });
        let token = TOKENS[self.below(TOKENS.len())].bytes();
        match (self.below(8), value) {
            (0, _) => drop(bytes.drain(start..end)),
            (1, _) => drop(bytes.splice(start..start, [self.below(256) as u8])),
            (2, _) => bytes.extend_from_within(start..),
            (3.., Some(value)) => drop(bytes.splice(value, token)),
            _ => drop(bytes.splice(start..start, token)),
        }
    }
}

/// Checks the result, under every line ending and split, and then fuzzes around the stream. `FUZZ` sets the rounds.
#[track_caller]
fn check<P: Protocol>(stream: &str, expected: &[&str]) -> Value {
    let whole = decode::<P>(&[stream.as_bytes()]);
    assert_eq!(whole.0, expected);
    for form in [stream.into(), stream.replace('\n', "\r\n"), stream.replace('\n', "\r"), format!("\u{feff}{stream}")] {
        let bytes = form.as_bytes();
        assert_eq!(decode::<P>(&Vec::from_iter(bytes.chunks(1))), whole, "byte by byte: {form:?}");
        for at in 0..bytes.len() {
            assert_eq!(decode::<P>(&[&bytes[..at], &bytes[at..]]), whole, "split at {at}: {form:?}");
        }
    }
    let mut random = Random(stream.len() as u64);
    for _ in 0..std::env::var("FUZZ").map_or(300, |rounds| rounds.parse().unwrap()) {
        let mut bytes = stream.as_bytes().to_vec();
        (0..=random.below(3)).for_each(|_| random.damage(&mut bytes));
        assert_eq!(decode::<P>(&random.split(&bytes)), decode::<P>(&[&bytes]), "{}", bytes.escape_ascii());
    }
    whole.1
}

fn events(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), Into::into)))
        .collect()
}

const STOP: &str = "FinishReason::Stop";
const CALLS: &str = "FinishReason::ToolCalls";

mod chat_completions {
    use super::{chat::Chat, *};

    fn delta(delta: Value) -> Value {
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
    }

    fn finish(reason: &str) -> Value {
        json!({"choices": [{"delta": {}, "finish_reason": reason}]})
    }

    /// Each fragment is its index, id, name and arguments.
    #[track_caller]
    fn calls(fragments: Value, expected: &[&str]) {
        let fragment = |f: &Value| {
            delta(json!({"tool_calls": [{"index": f[0], "id": f[1], "function": {"name": f[2], "arguments": f[3]}}]}))
        };
        let all: Vec<_> =
            fragments.as_array().unwrap().iter().map(fragment).chain([finish("tool_calls"), json!("[DONE]")]).collect();
        check::<Chat>(&events(&all), &[expected, &[CALLS]].concat());
    }

    #[test]
    fn fragments_find_their_call() {
        let (one, two) = (["a read: {\"x\":1}"], ["a read: {\"x\":1}", "b read: {\"x\":2}"]);
        calls(json!([[0, "a", "read", ""], [0, "", "", "{\"x\""], [0, null, null, ":1}"]]), &one);
        calls(json!([[0, "a", "read", "{\"x\""], [0, "a", "read", ":1}"]]), &one);
        calls(json!([[0, "a", "read", "{\"x\""], [0, "other", "", ":1}"]]), &one);
        calls(json!([[0, "a", "read", "{\"x\""], [1, "a", null, ":1}"]]), &one);
        calls(json!([[0, null, null, "{\"x\""], [0, "a", "read", ":1}"]]), &one);
        calls(json!([[0, "a", "read", "{\"x\""], [0, null, null, ":1}"], [0, "a", "read", "{\"x\":1}"]]), &one);
        calls(json!([["0", "a", "read", {"x": 1}]]), &one);
        calls(json!([[0, "a", "read", "{\"x\":1}"], [0, "b", "read", "{\"x\""], [0, null, null, ":2}"]]), &two);
        calls(
            json!([[null, "a", "read", "{"], [null, null, null, "\"x\":1}"], [null, "b", "read", "{\"x\":2}"]]),
            &two,
        );
        calls(
            json!([
                [3, "a", "read", "{"],
                [7, "b", "read", "{"],
                [3, null, null, "\"x\":1}"],
                [7, null, null, "\"x\":2}"]
            ]),
            &two,
        );
        calls(
            json!([
                [0, "a", "read", "{"],
                [0, "b", "read", "{"],
                [0, "a", null, "\"x\":1}"],
                [0, "b", null, "\"x\":2}"]
            ]),
            &two,
        );
    }

    #[test]
    fn a_call_gets_an_id_and_arguments_if_it_came_without() {
        calls(json!([[0, "", "ls", "{}"], [0, "", "pwd", "{}"]]), &["call_0_0 ls: {}", "call_0_1 pwd: {}"]);
        calls(json!([[0, "a", "ls", ""], [1, "a", "pwd", null]]), &["a ls: {}", "call_0_1 pwd: {}"]);
        calls(
            json!([[0, "a", "ls", "{\"x\":"], [0, null, null, "{\"x\":"], [0, null, null, "1}}"]]),
            &["a ls: {\"x\":{\"x\":1}}"],
        );
    }

    #[test]
    fn text_reasoning_and_usage() {
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 3, "prompt_cache_hit_tokens": 4}});
        let stream = [
            json!({"choices": [], "prompt_filter_results": []}),
            delta(json!({"role": "assistant", "content": null, "reasoning_content": "", "tool_calls": null})),
            delta(json!({"reasoning_content": "so", "reasoning": "so"})),
            json!({"choices": [{"delta": {"content": "語\n"}, "finish_reason": ""}], "usage": null, "error": null}),
            delta(
                json!({"content": [{"type": "thinking", "thinking": [{"text": "!"}]}, {"type": "text", "text": "🙂"}]}),
            ),
            finish("STOP"),
            usage,
        ];
        let expected = ["reasoning: so!", "text: 語\n🙂", "usage: 6+4+0 3", STOP];
        check::<Chat>(&(events(&stream) + ": keep-alive\n\ndata: [DONE]\n\ndata: junk\n\n"), &expected);
        check::<Chat>(events(&stream).replace("\n\n", "\n").replace("data: ", "data:").trim_end(), &expected);
    }

    #[test]
    fn an_event_of_several_lines_and_a_reply_that_is_not_streamed() {
        check::<Chat>(
            "event: x\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"hi\"}}]}\n\ndata: [DONE]",
            &["text: hi", STOP],
        );
        let whole = json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "length"}]});
        check::<Chat>(&format!("{whole:#}"), &["text: hi", "FinishReason::MaxTokens"]);
    }

    #[test]
    fn reasoning_details_are_joined_for_replay() {
        let detail = |text: &str, signature: &str| {
            delta(
                json!({"reasoning": text, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]}),
            )
        };
        let stream =
            [detail("a", ""), detail("b", ""), detail("", "sig"), delta(json!({"content": "c"})), finish("stop")];
        let replay = check::<Chat>(&events(&stream), &["reasoning: ab", "text: c", STOP]);
        let whole = json!([{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "sig"}]);
        assert_eq!(replay["parts"][0]["data"]["reasoning_details"], whole);
    }

    #[test]
    fn failures() {
        let text = events(&[delta(json!({"content": "a"}))]);
        for (rest, code) in [
            ("", "STREAM_CLOSED"),
            ("data: {\"choi", "STREAM_CLOSED"),
            ("data: {\"choi\n\n", "MALFORMED_RESPONSE"),
            ("data: {\"error\":{\"message\":\"busy\",\"code\":429}}\n\ndata: [DONE]\n\n", "RATE_LIMIT"),
            ("data: {\"error\":\"upstream died\"}\n\n", "SERVER"),
            ("data: {\"object\":\"error\",\"message\":\"bad\",\"code\":400}\n\n", "INVALID_REQUEST"),
            ("error: {\"code\":500,\"message\":\"Context size has been exceeded.\"}\n\n", "CONTEXT_WINDOW_EXCEEDED"),
            ("{\"error\":{\"type\":\"insufficient_quota\"}}", "QUOTA"),
            (&events(&[finish("content_filter")]), "CONTENT_FILTER"),
        ] {
            check::<Chat>(&format!("{text}{rest}"), &["text: a", code]);
        }
        check::<Chat>(&events(&[finish("stop"), json!("[DONE]")]), &["EMPTY_RESPONSE"]);
        check::<Chat>("<html><title>Sign in</title></html>", &["UNEXPECTED_RESPONSE"]);
        let partial = delta(json!({"tool_calls": [{"id": "a", "function": {"name": "rm", "arguments": "{\"x"}}]}));
        check::<Chat>(&events(&[partial, json!("[DONE]")]), &["a rm: {\"x", "STREAM_CLOSED"]);
    }

    #[test]
    fn a_line_without_end_is_refused() {
        let piece = vec![b'x'; 1 << 20];
        assert_eq!(decode::<Chat>(&[&piece[..]; 33]).0, ["MALFORMED_RESPONSE"]);
    }
}

mod messages {
    use super::{anthropic::Messages, *};

    fn start(index: u32, block: Value) -> Value {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    }

    fn delta(index: u32, delta: Value) -> Value {
        json!({"type": "content_block_delta", "index": index, "delta": delta})
    }

    #[test]
    fn every_kind_of_block() {
        let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 7, "cache_creation_input_tokens": 2, "output_tokens": 1});
        let stream = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "語"})),
            delta(0, json!({"type": "signature_delta", "signature": "sig"})),
            json!({"type": "ping"}),
            start(1, json!({"type": "redacted_thinking", "data": "opaque"})),
            start(2, json!({"type": "text", "text": "a"})),
            delta(2, json!({"type": "text_delta", "text": "b"})),
            start(3, json!({"type": "server_tool_use", "id": "s", "name": "search"})),
            delta(3, json!({"type": "input_json_delta", "partial_json": "{}"})),
            start(4, json!({"type": "tool_use", "id": "a", "name": "read", "input": {}})),
            delta(4, json!({"type": "input_json_delta", "partial_json": "{\"x\":1}"})),
            start(5, json!({"type": "tool_use", "id": "b", "name": "read", "input": {"x": 2}})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": 0, "output_tokens": 9}}),
            json!({"type": "message_stop"}),
        ];
        let expected = ["reasoning: 語", "text: ab", "a read: {\"x\":1}", "b read: {\"x\":2}", "usage: 5+7+2 9", CALLS];
        let replay = check::<Messages>(&events(&stream), &expected);
        assert_eq!(
            [&replay["parts"][0]["data"]["signature"], &replay["parts"][1]["data"]["redacted"]],
            ["sig", "opaque"]
        );
    }

    #[test]
    fn endings() {
        let text = delta(0, json!({"text": "a"}));
        let stop = |reason: &str| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
        for (last, expected) in [
            (stop("end_turn"), STOP),
            (stop("max_tokens"), "FinishReason::MaxTokens"),
            (stop("refusal"), "REFUSAL"),
            (stop("model_context_window_exceeded"), "CONTEXT_WINDOW_EXCEEDED"),
            (json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}), "SERVER"),
            (json!({"type": "content_block_stop", "index": 0}), "STREAM_CLOSED"),
        ] {
            check::<Messages>(&events(&[text.clone(), last]), &["text: a", expected]);
        }
        let whole = json!({"type": "message", "content": [{"type": "text", "text": "a"}], "stop_reason": "end_turn"});
        check::<Messages>(&whole.to_string(), &["text: a", STOP]);
    }
}

mod response_items {
    use super::{responses::Responses, *};

    #[test]
    fn content_counts_once_wherever_it_comes() {
        let summary = json!([{"text": "a"}, {"text": "語"}]);
        let items = [
            json!({"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "sealed"}),
            json!({"type": "message", "id": "msg", "phase": "commentary", "content": [{"type": "output_text", "text": "hi"}]}),
            json!({"type": "function_call", "id": "fc", "call_id": "c", "name": "read", "arguments": "{\"x\":1}"}),
        ];
        let item = |stage: &str, at: usize| json!({"type": format!("response.output_item.{stage}"), "output_index": at, "item": items[at]});
        let more = |name: &str, at: usize, delta: Value| json!({"type": format!("response.{name}"), "output_index": at, "item_id": items[at]["id"], "delta": delta});
        let usage = json!({"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2});
        let end =
            json!({"type": "response.completed", "response": {"status": "completed", "output": items, "usage": usage}});
        let full = [
            item("added", 0),
            more("reasoning_summary_part.added", 0, Value::Null),
            more("reasoning_summary_text.delta", 0, "a".into()),
            more("reasoning_summary_part.added", 0, Value::Null),
            more("reasoning_summary_text.delta", 0, "語".into()),
            item("done", 0),
            item("added", 1),
            more("output_text.delta", 1, "hi".into()),
            item("done", 1),
            item("added", 2),
            more("function_call_arguments.delta", 2, "{\"x\"".into()),
            item("done", 2),
            end.clone(),
        ];
        let unindexed = events(&full).replace("output_index", "other");
        let expected = ["reasoning: a\n\n語", "text: hi", "c read: {\"x\":1}", "usage: 5+4+0 2", CALLS];
        for stream in [
            events(&full),
            unindexed,
            events(&[item("done", 0), item("done", 1), item("done", 2), end.clone()]),
            events(&[end]),
        ] {
            let replay = check::<Responses>(&stream, &expected);
            assert_eq!(replay["parts"][0]["data"], json!({"id": "rs", "encrypted_content": "sealed"}));
            assert_eq!(replay["parts"][1]["data"]["phase"], "commentary");
        }
    }

    #[test]
    fn endings() {
        let text = json!({"type": "response.output_text.delta", "delta": "a"});
        let end = |status: &str, key: &str, value: Value| json!({"type": format!("response.{status}"), "response": {key: value}});
        for (last, expected) in [
            (
                end("incomplete", "incomplete_details", json!({"reason": "max_output_tokens"})),
                "FinishReason::MaxTokens",
            ),
            (
                end("failed", "error", json!({"code": "context_length_exceeded", "message": "no"})),
                "CONTEXT_WINDOW_EXCEEDED",
            ),
            (end("failed", "error", json!({"code": "rate_limit_exceeded", "message": "no"})), "RATE_LIMIT"),
            (end("in_progress", "output", json!([])), "STREAM_CLOSED"),
            (json!({"type": "error", "code": "server_error", "message": "no"}), "SERVER"),
        ] {
            check::<Responses>(&events(&[text.clone(), last]), &["text: a", expected]);
        }
    }
}
