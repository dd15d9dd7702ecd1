//! OpenAI Responses, for clients that keep the history themselves.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};

use super::reply::{Part, Reply, Usage, named_event};
use super::request::{Call, Message, Request, Role, list, text};
use super::rules::sign;

pub(super) fn messages(body: &Value) -> Vec<Message> {
    let mut messages = Vec::from_iter(body.get("instructions").map(|system| Message::new(Role::System, system)));
    if body["input"].is_string() {
        messages.push(Message::new(Role::User, &body["input"]));
    }
    for item in list(&body["input"]) {
        if item["type"] == "function_call_output" {
            messages.push(Message::result(&item["call_id"], &item["output"]));
        } else if !is_from_model(item) {
            messages.push(Message::new(Role::of(item), &item["content"]));
        } else {
            // The model's consecutive items are one message.
            let mut message = messages.pop_if(|last| last.role == Role::Assistant).unwrap_or_default();
            message.role = Role::Assistant;
            match item["type"].as_str() {
                Some("reasoning") => message.reasoning += &text(&item["summary"]),
                Some("function_call") => message.calls.push(Call {
                    id: text(&item["call_id"]),
                    name: text(&item["name"]),
                    arguments: text(&item["arguments"]),
                }),
                _ => message.text += &text(&item["content"]),
            }
            messages.push(message);
        }
    }
    messages
}

fn is_from_model(item: &Value) -> bool {
    item["type"] == "reasoning" || item["type"] == "function_call" || item["role"] == "assistant"
}

/// `reasoned` says of each call that this server made whether reasoning came before it.
pub(super) fn check(request: &Request, reasoned: &HashMap<String, bool>) -> Result<()> {
    let items = list(&request.json["input"]);
    for (at, item) in items.iter().enumerate() {
        ensure!(text(&item["call_id"]).len() <= 64, "the `call_id` of item {at} is longer than 64");
        let wrong_text = if is_from_model(item) { "input_text" } else { "output_text" };
        let has_wrong_text = list(&item["content"]).iter().any(|block| block["type"] == wrong_text);
        ensure!(!has_wrong_text, "item {at} cannot hold `{wrong_text}`");
        if item["type"] == "function_call" && item["id"].is_string() {
            ensure!(text(&item["id"]).starts_with("fc"), "the id of item {at} does not begin with 'fc'");
            let mut before = items[..at].iter().rev().take_while(|item| is_from_model(item));
            let is_parted =
                reasoned.get(&text(&item["call_id"])) == Some(&true) && !before.any(|item| item["type"] == "reasoning");
            ensure!(!is_parted, "item {at} was provided without its required 'reasoning' item");
        }
        if item["type"] == "reasoning" {
            let followed = items.get(at + 1).is_some_and(is_from_model);
            ensure!(followed, "item {at} of type 'reasoning' was provided without its required following item");
            let signed = item["encrypted_content"] == sign(&text(&item["summary"]));
            ensure!(signed, "the encrypted content of item {at} could not be verified");
        }
    }
    Ok(())
}

pub(super) fn encode(request: &Request, reply: &Reply, usage: Usage) -> Vec<Bytes> {
    let mut response = json!({
        "id": format!("resp_{}", request.index), "object": "response", "created_at": 0,
        "model": request.json["model"], "status": "in_progress", "output": [],
    });
    let mut events = vec![json!({"type": "response.created", "response": response})];
    let mut output = Vec::new();
    for (index, part) in reply.parts.iter().enumerate() {
        let item = item(part, &format!("{}_{index}", request.index));
        events.extend(item_events(part, &item, index));
        output.push(item);
    }
    let status = if reply.finish.is_some() { "incomplete" } else { "completed" };
    if let Some(reason) = reply.finish.as_deref() {
        response["incomplete_details"] =
            json!({"reason": if reason == "length" { "max_output_tokens" } else { reason }});
    }
    response["status"] = status.into();
    response["output"] = output.into();
    response["usage"] = json!({
        "input_tokens": usage.input, "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output, "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input + usage.output,
    });
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    let numbered = |(number, mut event): (usize, Value)| {
        event["sequence_number"] = number.into();
        named_event(&event)
    };
    events.into_iter().enumerate().map(numbered).collect()
}

/// A part as a finished output item.
fn item(part: &Part, number: &str) -> Value {
    let whole = part.deltas().concat();
    match part {
        Part::Text(_) => json!({
            "type": "message", "id": format!("msg_{number}"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": whole, "annotations": []}],
        }),
        Part::Reasoning(_) => json!({
            "type": "reasoning", "id": format!("rs_{number}"), "encrypted_content": sign(&whole),
            "summary": [{"type": "summary_text", "text": whole}],
        }),
        Part::Call { id, name, .. } => json!({
            "type": "function_call", "id": format!("fc_{number}"), "status": "completed",
            "call_id": id, "name": name, "arguments": whole,
        }),
    }
}

fn item_events(part: &Part, item: &Value, index: usize) -> Vec<Value> {
    // The item's field that grows, the events for its text, and those for the part that holds the text.
    let (field, stream, holder) = match part {
        Part::Text(_) => ("content", "output_text", Some("content_part")),
        Part::Reasoning(_) => ("summary", "reasoning_summary_text", Some("reasoning_summary_part")),
        Part::Call { .. } => ("arguments", "function_call_arguments", None),
    };
    let outer = |stage: &str, item: &Value| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
    let inner = |name: &str, stage: &str, key: &str, value: Value| {
        let kind = format!("response.{name}.{stage}");
        let mut event = json!({"type": kind, "item_id": item["id"], "output_index": index, key: value});
        if holder.is_some() {
            event[format!("{field}_index")] = 0.into();
        }
        event
    };
    let mut empty = item.clone();
    empty[field] = if holder.is_some() { json!([]) } else { json!("") };

    let mut events = vec![outer("added", &empty)];
    events.extend(holder.map(|name| inner(name, "added", "part", json!({"type": item[field][0]["type"], "text": ""}))));
    events.extend(part.deltas().iter().map(|text| inner(stream, "delta", "delta", text.as_str().into())));
    events.push(inner(stream, "done", holder.map_or(field, |_| "text"), part.deltas().concat().into()));
    events.extend(holder.map(|name| inner(name, "done", "part", item[field][0].clone())));
    events.push(outer("done", item));
    events
}
