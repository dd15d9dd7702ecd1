//! OpenAI Chat Completions, with DeepSeek's reasoning.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};

use super::reply::{Part, Reply, Usage, data_event};
use super::request::{Call, Message, Request, Role, list, text};

pub(super) fn messages(body: &Value) -> Vec<Message> {
    let call = |call: &Value| Call {
        id: text(&call["id"]),
        name: text(&call["function"]["name"]),
        arguments: text(&call["function"]["arguments"]),
    };
    let message = |message: &Value| Message {
        reasoning: text(&message["reasoning_content"]),
        calls: list(&message["tool_calls"]).iter().map(call).collect(),
        call_id: text(&message["tool_call_id"]),
        ..Message::new(Role::of(message), &message["content"])
    };
    list(&body["messages"]).iter().map(message).collect()
}

/// `reasoned` says of each call that this server made whether reasoning came before it.
pub(super) fn check(request: &Request, reasoned: &HashMap<String, bool>) -> Result<()> {
    let body = &request.json;
    let is_empty_list = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
    ensure!(!is_empty_list(&body["tools"]), "`tools` is an empty list");
    let model = text(&body["model"]);
    let thinking = model.starts_with("deepseek") && body["thinking"]["type"] != "disabled";
    for (at, (sent, message)) in list(&body["messages"]).iter().zip(&request.messages).enumerate() {
        ensure!(message.role != Role::User || sent["role"] == "user", "message {at} has an unknown role");
        ensure!(!is_empty_list(&sent["tool_calls"]), "`tool_calls` of message {at} is an empty list");
        ensure!(!sent["content"].is_null() || !message.calls.is_empty(), "message {at} has no content and no calls");
        let owes_reasoning = thinking && message.calls.iter().any(|call| reasoned.get(&call.id) == Some(&true));
        ensure!(!owes_reasoning || !message.reasoning.is_empty(), "message {at} lacks its `reasoning_content`");
        let lacks_key = thinking && !message.calls.is_empty() && !sent["reasoning_content"].is_string();
        ensure!(!lacks_key || body["thinking"].is_null(), "message {at} has calls but no `reasoning_content`");
        let has_image = list(&sent["content"]).iter().any(|part| part["type"] == "image_url");
        ensure!(!has_image || message.role == Role::User, "message {at} has an image, which only the user's may");
        if model.starts_with("mistral") {
            let is_short = |id: &str| id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            ensure!(
                message.calls.iter().all(|call| is_short(&call.id)),
                "a call id of message {at} is not 9 characters"
            );
            let follows_tool = at > 0 && request.messages[at - 1].role == Role::Tool;
            ensure!(!follows_tool || message.role != Role::User, "unexpected role 'user' after role 'tool'");
        }
    }
    ensure!(
        request.messages.last().is_some_and(|last| last.role != Role::Assistant),
        "the last message is the model's"
    );
    Ok(())
}

pub(super) fn encode(request: &Request, reply: &Reply, usage: Usage) -> Vec<Bytes> {
    // Formatted as text, since a reply can have a great many deltas.
    let head = format!(
        r#""id":"chatcmpl-{}","object":"chat.completion.chunk","created":0,"model":{}"#,
        request.index, request.json["model"]
    );
    let chunk = |delta: Value, finish: Value| {
        data_event(&format!(r#"{{{head},"choices":[{{"index":0,"delta":{delta},"finish_reason":{finish}}}]}}"#))
    };
    let delta = |delta: Value| chunk(delta, Value::Null);

    let mut events = vec![delta(json!({"role": "assistant", "content": ""}))];
    let mut index = 0;
    for part in &reply.parts {
        match part {
            Part::Text(deltas) => events.extend(deltas.iter().map(|text| delta(json!({"content": text})))),
            Part::Reasoning(deltas) => {
                events.extend(deltas.iter().map(|text| delta(json!({"reasoning_content": text}))));
            }
            Part::Call { id, name, arguments } => {
                let opening =
                    json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}});
                let rest = arguments.iter().map(|text| json!({"index": index, "function": {"arguments": text}}));
                events.extend([opening].into_iter().chain(rest).map(|call| delta(json!({"tool_calls": [call]}))));
                index += 1;
            }
        }
    }
    let finish = reply.finish.as_deref().unwrap_or(if reply.has_calls() { "tool_calls" } else { "stop" });
    let usage = json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    });
    events.push(chunk(json!({}), finish.into()));
    events.push(data_event(&format!(r#"{{{head},"choices":[],"usage":{usage}}}"#)));
    events.push(data_event("[DONE]"));
    events
}
