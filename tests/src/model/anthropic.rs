//! Anthropic Messages.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};

use super::reply::{Part, Reply, Usage, named_event};
use super::request::{Call, Message, Request, Role, list, text};
use super::rules::{is_name, sign};

const MOST_CACHE_MARKERS: usize = 4;

pub(super) fn messages(body: &Value) -> Vec<Message> {
    let mut messages = Vec::from_iter(body.get("system").map(|system| Message::new(Role::System, system)));
    for sent in list(&body["messages"]) {
        let mut message = Message::new(Role::of(sent), &sent["content"]);
        let blocks = list(&sent["content"]);
        for block in blocks {
            match block["type"].as_str() {
                Some("thinking") => message.reasoning += &text(&block["thinking"]),
                Some("tool_result") => messages.push(Message::result(&block["tool_use_id"], &block["content"])),
                Some("tool_use") => message.calls.push(Call {
                    id: text(&block["id"]),
                    name: text(&block["name"]),
                    arguments: block["input"].to_string(),
                }),
                _ => {}
            }
        }
        if blocks.is_empty() || !blocks.iter().all(is_result) {
            messages.push(message);
        }
    }
    messages
}

fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

pub(super) fn check(request: &Request) -> Result<()> {
    let body = &request.json;
    ensure!(request.header("anthropic-version").is_some(), "the header `anthropic-version` is missing");
    ensure!(body["max_tokens"].as_u64().is_some_and(|most| most > 0), "`max_tokens` is missing");
    let markers = |blocks: &Value| list(blocks).iter().filter(|block| block["cache_control"].is_object()).count();
    let mut cache_markers = markers(&body["system"]) + markers(&body["tools"]);
    let mut ids = HashSet::new();
    for (at, message) in list(&body["messages"]).iter().enumerate() {
        let (content, blocks) = (&message["content"], list(&message["content"]));
        ensure!(message["role"] == "user" || message["role"] == "assistant", "message {at} has an unknown role");
        ensure!(!blocks.is_empty() || !text(content).trim().is_empty(), "message {at} has no content");
        ensure!(blocks.is_sorted_by_key(|block| !is_result(block)), "results do not come first in message {at}");
        ensure!(at > 0 || message["role"] == "user", "the first message is not the user's");
        ensure!(!blocks.last().is_some_and(is_thinking), "the final block of message {at} cannot be `thinking`");
        cache_markers += markers(content);
        for block in blocks {
            match block["type"].as_str() {
                Some("text") => ensure!(!text(&block["text"]).trim().is_empty(), "message {at} has a blank text block"),
                Some("thinking") => {
                    let signed = block["signature"] == sign(&text(&block["thinking"]));
                    ensure!(signed, "message {at} has an invalid `signature` in a `thinking` block");
                }
                Some("tool_use") => {
                    let id = text(&block["id"]);
                    ensure!(is_name(&id), "the `tool_use` id `{id}` does not match ^[a-zA-Z0-9_-]+$");
                    ensure!(ids.insert(id), "`tool_use` ids must be unique, but message {at} repeats one");
                }
                _ => {}
            }
        }
    }
    let messages = list(&body["messages"]);
    ensure!(
        messages.last().is_some_and(|last| last["role"] == "user"),
        "the conversation must end with a user message"
    );
    // DeepSeek's own endpoint for this protocol ignores the budget.
    if body["thinking"]["type"] == "enabled" && !text(&body["model"]).starts_with("deepseek") {
        let budget = body["thinking"]["budget_tokens"].as_u64();
        ensure!(budget >= Some(1024) && budget < body["max_tokens"].as_u64(), "`budget_tokens` is out of range");
        ensure!(body["temperature"].is_null() || body["temperature"] == 1, "`temperature` must be 1 with a budget");
        let in_turn =
            |message: &&Value| message["role"] == "assistant" || list(&message["content"]).iter().any(is_result);
        let opening = messages.iter().rev().take_while(in_turn).last();
        ensure!(
            opening.is_none_or(|message| is_thinking(&message["content"][0])),
            "the last turn must start with `thinking`"
        );
    }
    ensure!(cache_markers <= MOST_CACHE_MARKERS, "{cache_markers} blocks have `cache_control`");
    Ok(())
}

pub(super) fn encode(request: &Request, reply: &Reply, usage: Usage) -> Vec<Bytes> {
    let mut events = vec![json!({"type": "message_start", "message": {
        "id": format!("msg_{}", request.index), "type": "message", "role": "assistant",
        "model": request.json["model"], "content": [], "stop_reason": null, "stop_sequence": null,
        "usage": {
            "input_tokens": usage.input - usage.cached, "output_tokens": 1,
            "cache_read_input_tokens": usage.cached, "cache_creation_input_tokens": 0,
        },
    }})];
    for (index, part) in reply.parts.iter().enumerate() {
        let (block, kind, field) = match part {
            Part::Text(_) => (json!({"type": "text", "text": ""}), "text_delta", "text"),
            Part::Reasoning(_) => (json!({"type": "thinking", "thinking": ""}), "thinking_delta", "thinking"),
            Part::Call { id, name, .. } => {
                (json!({"type": "tool_use", "id": id, "name": name, "input": {}}), "input_json_delta", "partial_json")
            }
        };
        let delta = |delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(part.deltas().iter().map(|text| delta(json!({"type": kind, field: text}))));
        if let Part::Reasoning(deltas) = part {
            events.push(delta(json!({"type": "signature_delta", "signature": sign(&deltas.concat())})));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = match reply.finish.as_deref() {
        Some("length") => "max_tokens",
        Some(reason) => reason,
        None if reply.has_calls() => "tool_use",
        None => "end_turn",
    };
    let ending = json!({"stop_reason": reason, "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage.output}}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(named_event).collect()
}
