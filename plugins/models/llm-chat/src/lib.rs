//! The adapter for OpenAI Chat Completions, which DeepSeek, vLLM, Ollama, llama.cpp, OpenRouter and many more speak.

mod stream;

use serde_json::{Value, json};
use tenon_sdk::messages::CallConfig;
use tenon_wire::route::{Retention, ThinkingFormat};
use tenon_wire::{Content, Facts, Piece, Protocol, Route, Said, Tool, ToolResult, Turn, merge};

pub struct Chat;

tenon_wire::export_adapter!(Chat);

impl Protocol for Chat {
    const API: &str = "openai-completions";
    const PATH: &str = "/chat/completions";
    const LIST: &str = "messages";
    const ANY_CALL_ID: bool = true;

    type Decoder = stream::Stream;

    fn parameters(route: &Route, config: &CallConfig, facts: &Facts) -> Value {
        let caches = route.cache_retention != Retention::None;
        // Behind OpenRouter, Claude caches only when it is asked to.
        let marks_cache =
            thinking_format(route) == ThinkingFormat::Openrouter && config.model.starts_with("anthropic/");
        let mut parameters = json!({
            "model": config.model,
            "stream": true,
            "stream_options": { "include_usage": true },
            "temperature": config.temperature,
            route.compat.max_tokens_field.as_deref().unwrap_or("max_tokens"): config.max_tokens,
            "stop": (!config.stop.is_empty()).then_some(&config.stop),
            "prompt_cache_key": (caches && route.compat.prompt_cache_key).then_some(&facts.conversation),
            "cache_control": (caches && marks_cache).then(|| json!({ "type": "ephemeral" })),
        });
        if let Some(effort) = route.model.spell(config.reasoning_effort.as_deref()) {
            let thinks = config.reasoning_effort.as_deref() != Some("off");
            let thinking = match thinking_format(route) {
                ThinkingFormat::Deepseek if thinks => {
                    json!({ "thinking": { "type": "enabled" }, "reasoning_effort": effort })
                }
                ThinkingFormat::Deepseek => json!({ "thinking": { "type": "disabled" } }),
                ThinkingFormat::Openrouter => json!({ "reasoning": { "effort": effort } }),
                ThinkingFormat::Qwen => json!({ "enable_thinking": thinks }),
                ThinkingFormat::ChatTemplate => json!({ "chat_template_kwargs": { "enable_thinking": thinks } }),
                _ => json!({ "reasoning_effort": effort }),
            };
            merge(&mut parameters, &thinking);
        }
        parameters
    }

    fn opening(_route: &Route, system: Option<&str>, tools: Option<Vec<Tool>>) -> (Value, Option<Value>) {
        let tool = |Tool { name, description, parameters }| json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } });
        let tools = tools.map(|tools| Value::from_iter(tools.into_iter().map(tool)));
        (json!({ "tools": tools }), system.map(|system| json!({ "role": "system", "content": system })))
    }

    fn items(route: &Route, turn: Turn) -> Vec<Value> {
        match turn {
            Turn::User(content) => vec![user(&content)],
            Turn::Assistant { pieces, own } => vec![assistant(route, pieces, own)],
            Turn::Results(results) => tool_results(route, results),
        }
    }
}

fn thinking_format(route: &Route) -> ThinkingFormat {
    route.compat.thinking_format.unwrap_or(ThinkingFormat::Openai)
}

/// Many servers take only a string, so parts are used only for images.
fn user(content: &[Content]) -> Value {
    if Content::is_all_text(content) {
        return json!({ "role": "user", "content": Content::join_text(content) });
    }
    let part = |content: &Content| match content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        image => json!({ "type": "image_url", "image_url": { "url": image.data_url() } }),
    };
    json!({ "role": "user", "content": Value::from_iter(content.iter().map(part)) })
}

fn assistant(route: &Route, pieces: Vec<Piece>, own: bool) -> Value {
    let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    let mut kept = serde_json::Map::new();
    for Piece { said, mut data } in pieces {
        match said {
            Said::Text(more) => text += &more,
            Said::Reasoning(more) => {
                reasoning += &more;
                kept.append(&mut data);
            }
            Said::Call(call) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                let mut call = json!({ "id": call.id, "type": "function", "function": function });
                if let Some(extra) = data.remove("extra_content") {
                    call["extra_content"] = extra;
                } else if calls.is_empty() && thinking_format(route) == ThinkingFormat::Gemini {
                    // Gemini's documented stand-in for a call that it did not sign.
                    call["extra_content"] =
                        json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
                }
                calls.push(call);
            }
        }
    }

    // Null content is refused unless there are calls, and so is an empty list of calls.
    let mut message = json!({ "role": "assistant", "content": text });
    if let Some(details) = kept.remove("reasoning_details") {
        message["reasoning_details"] = details;
    } else if thinking_format(route) == ThinkingFormat::Deepseek {
        // DeepSeek wants the key on every message of a turn with calls, even where another model wrote it.
        if !calls.is_empty() || !reasoning.is_empty() {
            message["reasoning_content"] = reasoning.into();
        }
    } else if own && !calls.is_empty() && !reasoning.is_empty() {
        message[kept.get("field").and_then(Value::as_str).unwrap_or("reasoning_content")] = reasoning.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

/// A tool message holds only text, so images follow in a message from the user.
fn tool_results(route: &Route, results: Vec<ToolResult>) -> Vec<Value> {
    let (mut items, mut images) = (Vec::new(), Vec::new());
    for ToolResult { call_id, content, .. } in results {
        let text = Some(Content::join_text(&content)).filter(|text| !text.is_empty());
        items.push(json!({ "role": "tool", "tool_call_id": call_id, "content": text.as_deref().unwrap_or("(an image follows)") }));
        for image in content.into_iter().filter(|content| matches!(content, Content::Image { .. })) {
            images.extend([Content::Text(format!("From the call {call_id}:")), image]);
        }
    }
    if !images.is_empty() {
        items.extend(route.compat.alternate_roles.then(|| json!({ "role": "assistant", "content": "Noted." })));
        items.push(user(&images));
    }
    items
}
