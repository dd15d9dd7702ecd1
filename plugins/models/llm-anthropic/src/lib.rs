//! The adapter for Anthropic Messages.

mod stream;

use serde_json::{Value, json};
use tenon_sdk::messages::CallConfig;
use tenon_wire::route::{Retention, ThinkingFormat};
use tenon_wire::{Content, Facts, Piece, Protocol, Route, Said, Tool, ToolResult, Turn, merge};

/// The API has no default of its own.
const MAX_TOKENS: u32 = 32_000;
const SMALLEST_BUDGET: u32 = 1024;

pub struct Messages;

tenon_wire::export_adapter!(Messages);

impl Protocol for Messages {
    const API: &str = "anthropic-messages";
    const PATH: &str = "/messages";
    const LIST: &str = "messages";
    /// Closes the last block, the content and the message.
    const ITEM_END: &str = "}]}";
    const KEY_HEADER: (&str, &str) = ("x-api-key", "");
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2023-06-01")];

    type Decoder = stream::Stream;

    /// Anthropic's own clients take a base URL without the version, and most others one with it.
    fn url(route: &Route, path: &str) -> String {
        if route.base().ends_with("/v1") { route.url(path) } else { route.url(&format!("/v1{path}")) }
    }

    fn parameters(route: &Route, config: &CallConfig, facts: &Facts) -> Value {
        let fitting = route.model.context_window.map_or(MAX_TOKENS, |window| MAX_TOKENS.min(window.div_ceil(4)));
        let max_tokens = config.max_tokens.unwrap_or(fitting);
        let mut parameters = json!({
            "model": config.model,
            "stream": true,
            "max_tokens": max_tokens,
            "temperature": config.temperature,
            "stop_sequences": (!config.stop.is_empty()).then_some(&config.stop),
        });
        let level = config.reasoning_effort.as_deref();
        let Some(effort) = route.model.spell(level) else { return parameters };
        let usual = if config.model.contains("claude") { ThinkingFormat::Adaptive } else { ThinkingFormat::Budget };
        let budget = budget(effort).min(max_tokens / 2);
        // Thinking allows no temperature.
        let thinking = match route.compat.thinking_format.unwrap_or(usual) {
            _ if level == Some("off") => json!({ "thinking": { "type": "disabled" } }),
            ThinkingFormat::Adaptive => json!({
                "thinking": { "type": "adaptive", "display": "summarized" },
                "output_config": { "effort": if effort == "minimal" { "low" } else { effort } },
                "temperature": null,
            }),
            // With a budget, work that began without thinking cannot go on with it.
            _ if facts.began_without_replay || budget < SMALLEST_BUDGET => json!({}),
            _ => json!({ "thinking": { "type": "enabled", "budget_tokens": budget }, "temperature": null }),
        };
        merge(&mut parameters, &thinking);
        parameters
    }

    fn opening(route: &Route, system: Option<&str>, tools: Option<Vec<Tool>>) -> (Value, Option<Value>) {
        let tool =
            |tool: Tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters });
        let tools = tools.map(|tools| Value::from_iter(tools.into_iter().map(tool)));
        // This marker covers the tools too, and serves every session that has the same header.
        let system = system.map(|text| {
            let mut block = json!({ "type": "text", "text": text });
            merge(&mut block, &json!({ "cache_control": cache_marker(route) }));
            [block]
        });
        (json!({ "tools": tools, "system": system }), None)
    }

    fn items(_route: &Route, turn: Turn) -> Vec<Value> {
        let (role, content): (_, Vec<Value>) = match turn {
            Turn::User(content) => ("user", content.into_iter().map(block).collect()),
            Turn::Assistant { pieces, .. } => {
                ("assistant", Piece::without_last_reasoning(pieces).into_iter().filter_map(said).collect())
            }
            Turn::Results(results) => ("user", results.into_iter().map(result).collect()),
        };
        vec![json!({ "role": role, "content": content })]
    }

    fn ending(route: &Route) -> String {
        cache_marker(route).map(|marker| format!(r#","cache_control":{marker}"#)).unwrap_or_default()
    }
}

/// A model's `reasoningEfforts` may spell a level as its number of tokens.
fn budget(effort: &str) -> u32 {
    match effort {
        "minimal" => SMALLEST_BUDGET,
        "low" => 4_096,
        "medium" => 10_000,
        "high" => 20_000,
        _ => effort.parse().unwrap_or(32_000),
    }
}

fn cache_marker(route: &Route) -> Option<Value> {
    match route.cache_retention {
        Retention::None => None,
        Retention::Short => Some(json!({ "type": "ephemeral" })),
        Retention::Long => Some(json!({ "type": "ephemeral", "ttl": "1h" })),
    }
}

fn block(content: Content) -> Value {
    match content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Image { media_type, base64 } => {
            json!({ "type": "image", "source": { "type": "base64", "media_type": media_type, "data": base64 } })
        }
    }
}

/// Reasoning goes back only as the block that this model sent.
fn said(Piece { said, data }: Piece) -> Option<Value> {
    Some(match said {
        Said::Text(text) => block(Content::Text(text)),
        Said::Reasoning(text) => match data.get("redacted") {
            Some(redacted) => json!({ "type": "redacted_thinking", "data": redacted }),
            None => json!({ "type": "thinking", "thinking": text, "signature": data.get("signature")? }),
        },
        Said::Call(call) => {
            let input = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input })
        }
    })
}

fn result(ToolResult { call_id, content, is_error }: ToolResult) -> Value {
    let mut result = json!({ "type": "tool_result", "tool_use_id": call_id });
    if Content::is_all_text(&content) {
        result["content"] = Content::join_text(&content).into();
        // The API allows this mark only on text.
        merge(&mut result, &json!({ "is_error": is_error.then_some(true) }));
    } else {
        result["content"] = content.into_iter().map(block).collect();
    }
    result
}
