//! A waiting message in the shape that the log gives to `user/message`.

use serde_json::{Map, Value, json};
use tenon_sdk::messages::{Block, Image, Message, Source};
use tenon_sdk::{Error, Result};

/// Refuses what a provider would refuse, since a logged message is sent with every later request.
pub fn encode(message: Message) -> Result<Value> {
    let content =
        message.content.into_iter().filter(|block| block.as_text().is_none_or(|text| !text.trim().is_empty()));
    let content = content.map(encode_block).collect::<Result<Vec<_>>>()?;
    if content.is_empty() {
        return Err(Error::invalid("EMPTY_MESSAGE", "the message is empty"));
    }
    let mut source: Map<String, Value> = serde_json::from_str(message.extra.as_deref().unwrap_or("{}"))?;
    match message.source {
        Source::Plugin(row) => source.extend([("kind".into(), "plugin".into()), ("plugin".into(), row.into())]),
        _ => source.extend([("kind".into(), "user".into())]),
    }
    Ok(json!({ "id": "", "role": "user", "content": content, "source": source }))
}

fn encode_block(block: Block) -> Result<Value> {
    let refusal =
        || Error::invalid("INVALID_MESSAGE", "a message to the agent cannot hold reasoning, calls or results");
    match block {
        Block::Text(text) => Ok(json!({ "type": "text", "text": text })),
        Block::Image(image) => Ok(
            json!({ "type": "image", "attachment": { "attachmentId": image.attachment, "mediaType": image.media_type } }),
        ),
        Block::Other(json) => {
            let block: Value = serde_json::from_str(&json)?;
            match block["type"].as_str() {
                None | Some("text" | "image" | "reasoning" | "tool-call" | "tool-result") => Err(refusal()),
                Some(_) => Ok(block),
            }
        }
        Block::Reasoning(_) | Block::ToolCall(_) => Err(refusal()),
    }
}

pub fn decode(message: &Value) -> Message {
    let mut facts = message["source"].as_object().cloned().unwrap_or_default();
    let (kind, row) = (facts.shift_remove("kind").unwrap_or_default(), facts.shift_remove("plugin"));
    Message {
        id: text(&message["id"]),
        source: if kind == "user" { Source::User } else { Source::Plugin(text(&row.unwrap_or(kind))) },
        content: message["content"].as_array().into_iter().flatten().map(decode_block).collect(),
        extra: (!facts.is_empty()).then(|| Value::Object(facts).to_string()),
    }
}

fn decode_block(block: &Value) -> Block {
    let attachment = &block["attachment"];
    match block["type"].as_str() {
        Some("text") => Block::Text(text(&block["text"])),
        Some("image") => Block::Image(Image {
            attachment: text(&attachment["attachmentId"]),
            media_type: text(&attachment["mediaType"]),
            extra: None,
        }),
        _ => Block::Other(block.to_string()),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
