//! The adapter for OpenAI Responses. The server stores nothing: each request has the whole conversation.

mod stream;

use serde_json::{Value, json};
use tenon_sdk::messages::CallConfig;
use tenon_wire::route::Retention;
use tenon_wire::{Content, Facts, Piece, Protocol, Route, Said, Tool, ToolResult, Turn, merge};

/// The API refuses a lower limit.
const FEWEST_TOKENS: u32 = 16;

pub struct Responses;

tenon_wire::export_adapter!(Responses);

impl Protocol for Responses {
    const API: &str = "openai-responses";
    const PATH: &str = "/responses";
    const LIST: &str = "input";

    type Decoder = stream::Stream;

    fn parameters(route: &Route, config: &CallConfig, facts: &Facts) -> Value {
        let effort = route.model.spell(config.reasoning_effort.as_deref());
        let thinks = route.model.reasoning_efforts != false && config.reasoning_effort.as_deref() != Some("off");
        let caches = route.cache_retention != Retention::None && route.compat.prompt_cache_key;
        json!({
            "model": config.model,
            "stream": true,
            "store": false,
            "include": thinks.then_some(["reasoning.encrypted_content"]),
            "reasoning": effort.map(|effort| json!({ "effort": effort, "summary": thinks.then_some("auto") })),
            "temperature": config.temperature.filter(|_| !thinks || effort.is_none()),
            "max_output_tokens": config.max_tokens.map(|most| most.max(FEWEST_TOKENS)),
            "prompt_cache_key": caches.then_some(&facts.conversation),
            "prompt_cache_retention": (route.cache_retention == Retention::Long).then_some("24h"),
        })
    }

    fn opening(_route: &Route, system: Option<&str>, tools: Option<Vec<Tool>>) -> (Value, Option<Value>) {
        // Strict mode, the default here, would make every parameter required.
        let tool = |Tool { name, description, parameters }| json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false });
        let tools = tools.map(|tools| Value::from_iter(tools.into_iter().map(tool)));
        (json!({ "instructions": system, "tools": tools }), None)
    }

    fn items(_route: &Route, turn: Turn) -> Vec<Value> {
        match turn {
            Turn::User(content) => vec![json!({ "type": "message", "role": "user", "content": parts(&content) })],
            Turn::Assistant { pieces, .. } => outputs(Piece::without_last_reasoning(pieces)),
            Turn::Results(results) => results.into_iter().map(result).collect(),
        }
    }
}

fn parts(content: &[Content]) -> Value {
    let part = |content: &Content| match content {
        Content::Text(text) => json!({ "type": "input_text", "text": text }),
        image => json!({ "type": "input_image", "image_url": image.data_url(), "detail": "auto" }),
    };
    content.iter().map(part).collect()
}

/// The server ties an item that has an id to the reasoning before it, so either all go back with ids or none does.
fn outputs(pieces: Vec<Piece>) -> Vec<Value> {
    let can_return = |piece: &Piece| piece.data.contains_key("encrypted_content") || piece.data.contains_key("plain");
    let is_whole = pieces.iter().all(|piece| !piece.is_reasoning() || can_return(piece));
    let item = |Piece { said, mut data }| {
        let mut item = match said {
            Said::Reasoning(_) if !is_whole => return None,
            Said::Reasoning(text) if data.shift_remove("plain").is_some() => {
                json!({ "type": "reasoning", "summary": [], "content": [{ "type": "reasoning_text", "text": text }] })
            }
            Said::Reasoning(text) => {
                let summary = (!text.is_empty()).then(|| json!({ "type": "summary_text", "text": text }));
                json!({ "type": "reasoning", "summary": Value::from_iter(summary) })
            }
            Said::Text(text) => {
                let content = json!({ "type": "output_text", "text": text, "annotations": [] });
                json!({ "type": "message", "role": "assistant", "status": "completed", "content": [content] })
            }
            Said::Call(call) => {
                json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments })
            }
        };
        data.retain(|key, _| is_whole || key != "id");
        merge(&mut item, &data.into());
        Some(item)
    };
    pieces.into_iter().filter_map(item).collect()
}

fn result(ToolResult { call_id, content, .. }: ToolResult) -> Value {
    let output = if Content::is_all_text(&content) { Content::join_text(&content).into() } else { parts(&content) };
    json!({ "type": "function_call_output", "call_id": call_id, "output": output })
}
