//! Between the WIT's typed conversation and the JSON that the log stores.
//!
//! A record's `extra` is spread into its stored object, and whatever an object has beyond the known
//! keys comes back as `extra`.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use tenon_log::{Chunk, DeltaOf, Entry, ErrorKind, Message};

use super::wit::{log, messages as wit};
use crate::{Error, Kind, Result};

impl From<tenon_log::Error> for Error {
    fn from(error: tenon_log::Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Invalid => Kind::Invalid,
            ErrorKind::NotFound => Kind::NotFound,
            ErrorKind::Conflict => Kind::Conflict,
            ErrorKind::Unavailable => Kind::Unavailable,
            ErrorKind::Limit => Kind::Limit,
            ErrorKind::Failed => Kind::Failed,
        };
        Self::new(kind, error.code, error.message)
    }
}

impl From<tenon_log::Event> for log::Event {
    fn from(event: tenon_log::Event) -> Self {
        let (type_, data, author) =
            (event.kind.to_string(), event.data.get().into(), event.author.as_deref().map(Into::into));
        Self { seq: event.seq, time: event.time, type_, data, author, extra: event.extra() }
    }
}

impl From<tenon_log::Info> for log::SessionInfo {
    fn from(
        tenon_log::Info { id, created_at, cwd, parent, seed_length, depth, preset, extra, .. }: tenon_log::Info,
    ) -> Self {
        Self { id, created_at, cwd, parent, seed_length, depth, preset, extra: extra.map(|extra| extra.to_string()) }
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(what: &str, json: &'a str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Error::new(Kind::Invalid, "INVALID_JSON", format!("{what} is not valid: {cause}")))
}

fn optional<'a, T: Deserialize<'a>>(what: &str, json: &'a Option<String>) -> Result<Option<T>> {
    json.as_deref().map(|json| parse(what, json)).transpose()
}

/// An object of the fields that are not null, and then of those in `extra` under other names.
fn object<const N: usize>(fields: [(&str, Value); N], extra: &Option<String>) -> Result<Value> {
    let mut extra: Map<String, Value> = optional("an `extra` object", extra)?.unwrap_or_default();
    extra.retain(|key, _| fields.iter().all(|(known, _)| known != key));
    let known = fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value));
    Ok(Value::Object(known.chain(extra).collect()))
}

/// A stored object that is being taken apart.
struct Fields(Map<String, Value>);

impl Fields {
    fn of(value: Value) -> Self {
        Self(if let Value::Object(fields) = value { fields } else { Map::new() })
    }

    fn take<T: serde::de::DeserializeOwned + Default>(&mut self, key: &str) -> T {
        self.0.shift_remove(key).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    fn rest(self) -> Option<String> {
        (!self.0.is_empty()).then(|| Value::Object(self.0).to_string())
    }
}

pub(super) fn entry(entry: log::LogEntry) -> Result<Entry> {
    use log::LogEntry as Given;
    Ok(match entry {
        Given::TurnStart => Entry::TurnStart,
        Given::TurnEnd(reason) => Entry::TurnEnd(parse("the reason for a turn's end", &reason)?),
        Given::StepStart => Entry::StepStart,
        Given::StepEnd => Entry::StepEnd,
        Given::UserMessage(given) => Entry::UserMessage(message(given)?),
        Given::Chunks(chunks) => Entry::Chunks(chunks.into_iter().map(chunk).collect::<Result<_>>()?),
        Given::AssistantMessage(reply) => {
            Entry::AssistantMessage { message: message(reply.message)?, usage: reply.usage.map(usage).transpose()? }
        }
        Given::ToolCall(wit::ToolCall { id, name, arguments }) => {
            Entry::ToolCall(tenon_log::ToolCall { id, name, arguments })
        }
        Given::ToolResult(result) => {
            let meta = optional("a result's `meta`", &result.meta)?;
            Entry::ToolResult { message: message(result.message)?, error_code: result.error_code, meta }
        }
        Given::RequestHeader(given) => Entry::RequestHeader(header(given)?),
        Given::Replace(span) => Entry::Replace { first: span.first, last: span.last, message: message(span.message)? },
        Given::Custom(custom) => Entry::Custom { data: parse("an event's data", &custom.data)?, kind: custom.type_ },
    })
}

pub(super) fn message(wit::Message { id, source, content, extra }: wit::Message) -> Result<Message> {
    let content = content.into_iter().map(block).collect::<Result<_>>()?;
    let message = match source {
        wit::Source::User => Message::new(object([("kind", "user".into())], &extra)?, content),
        wit::Source::Plugin(row) => {
            Message::new(object([("kind", "plugin".into()), ("plugin", row.into())], &extra)?, content)
        }
        wit::Source::Model(wit::ModelSource { provider, model, replay }) => {
            let replay = optional("a message's `replay`", &replay)?.unwrap_or_default();
            let fields = [
                ("kind", "model".into()),
                ("provider", provider.into()),
                ("model", model.into()),
                ("replayState", replay),
            ];
            Message::new(object(fields, &extra)?, content)
        }
        wit::Source::Tool(wit::ToolSource { call_id, is_error }) => {
            let result = Message::tool_result(&call_id, content, is_error);
            Message { source: object([("kind", "tool".into()), ("callId", call_id.into())], &extra)?, ..result }
        }
    };
    Ok(Message { id, ..message })
}

impl From<Message> for wit::Message {
    fn from(Message { id, mut content, source, role }: Message) -> Self {
        let mut fields = Fields::of(source);
        let source = match &*fields.take::<String>("kind") {
            _ if role == tenon_log::Role::Assistant => {
                let replay = fields.take::<Option<Value>>("replayState").map(|replay| replay.to_string());
                wit::Source::Model(wit::ModelSource {
                    provider: fields.take("provider"),
                    model: fields.take("model"),
                    replay,
                })
            }
            "user" => wit::Source::User,
            "plugin" => wit::Source::Plugin(fields.take("plugin")),
            "tool" => {
                let mut result = Fields::of(content.pop().unwrap_or_default());
                content = result.take("content");
                wit::Source::Tool(wit::ToolSource { call_id: fields.take("callId"), is_error: result.take("isError") })
            }
            // In an imported log, a plugin may have a kind of its own.
            other => wit::Source::Plugin(other.into()),
        };
        Self { id, source, content: content.into_iter().map(typed_block).collect(), extra: fields.rest() }
    }
}

fn block(block: wit::Block) -> Result<Value> {
    match block {
        wit::Block::Text(text) => object([("type", "text".into()), ("text", text.into())], &None),
        wit::Block::Reasoning(text) => object([("type", "reasoning".into()), ("text", text.into())], &None),
        wit::Block::Image(image) => {
            let fields = [("attachmentId", image.attachment.into()), ("mediaType", image.media_type.into())];
            Ok(json!({"type": "image", "attachment": object(fields, &image.extra)?}))
        }
        wit::Block::ToolCall(call) => {
            Ok(json!({"type": "tool-call", "id": call.id, "name": call.name, "arguments": call.arguments}))
        }
        wit::Block::Other(json) => parse("a block", &json),
    }
}

fn typed_block(block: Value) -> wit::Block {
    let kind = ["text", "reasoning", "image", "tool-call"].into_iter().find(|kind| block["type"] == *kind);
    let Some(kind) = kind else { return wit::Block::Other(block.to_string()) };
    let mut fields = Fields::of(block);
    match kind {
        "text" => wit::Block::Text(fields.take("text")),
        "reasoning" => wit::Block::Reasoning(fields.take("text")),
        "image" => {
            let mut image = Fields::of(fields.take("attachment"));
            wit::Block::Image(wit::Image {
                attachment: image.take("attachmentId"),
                media_type: image.take("mediaType"),
                extra: image.rest(),
            })
        }
        _ => wit::Block::ToolCall(wit::ToolCall {
            id: fields.take("id"),
            name: fields.take("name"),
            arguments: fields.take("arguments"),
        }),
    }
}

fn usage(usage: wit::Usage) -> Result<Value> {
    let fields = [
        ("inputTokens", usage.input_tokens.into()),
        ("outputTokens", usage.output_tokens.into()),
        ("cacheReadTokens", usage.cache_read_tokens.into()),
        ("cacheWriteTokens", usage.cache_write_tokens.into()),
        ("reasoningTokens", usage.reasoning_tokens.into()),
    ];
    object(fields, &usage.extra)
}

fn chunk(chunk: wit::Chunk) -> Result<Chunk> {
    Ok(match chunk {
        wit::Chunk::Text(wit::Delta { index, text }) => Chunk::Delta { of: DeltaOf::Text, index, text },
        wit::Chunk::Reasoning(wit::Delta { index, text }) => Chunk::Delta { of: DeltaOf::Reasoning, index, text },
        wit::Chunk::ToolCall(wit::CallDelta { index, id, name, arguments }) => {
            Chunk::Delta { of: DeltaOf::Call { id, name }, index, text: arguments }
        }
        wit::Chunk::BlockEnd(end) => {
            Chunk::Other(json!({"type": "block-end", "index": end.index, "block": block(end.block)?}))
        }
        wit::Chunk::Usage(given) => Chunk::Other(json!({"type": "usage", "usage": usage(given)?})),
        wit::Chunk::Finish(finish) => {
            let reason = match finish.reason {
                wit::FinishReason::Stop => json!({"kind": "stop"}),
                wit::FinishReason::ToolCalls => json!({"kind": "tool-calls"}),
                wit::FinishReason::MaxTokens => json!({"kind": "max-tokens"}),
                wit::FinishReason::Error(error) => {
                    let failure =
                        object([("message", error.message.into()), ("code", error.code.into())], &error.details)?;
                    json!({"kind": if error.kind == Kind::Cancelled { "aborted" } else { "error" }, "failure": failure})
                }
            };
            let replay = optional("a finish's `replay`", &finish.replay)?.unwrap_or_default();
            Chunk::Other(object([("type", "finish".into()), ("reason", reason), ("replayState", replay)], &None)?)
        }
        wit::Chunk::Other(json) => Chunk::Other(parse("a chunk", &json)?),
    })
}

/// Schemas stay text, so they cost little at each step and reach the model as they were written.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Header<'a> {
    config: Value,
    #[serde(skip_serializing_if = "String::is_empty")]
    system: String,
    #[serde(borrow, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Tool<'a> {
    name: String,
    description: String,
    #[serde(borrow)]
    parameters: &'a RawValue,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    extra: Option<&'a RawValue>,
}

pub(super) fn header(wit::Header { config, system, tools }: wit::Header) -> Result<Box<RawValue>> {
    let fields = [
        ("provider", config.provider.into()),
        ("model", config.model.into()),
        ("reasoningEffort", config.reasoning_effort.into()),
        ("temperature", config.temperature.into()),
        ("maxTokens", config.max_tokens.into()),
        ("stop", Some(config.stop).filter(|stop| !stop.is_empty()).into()),
    ];
    let tools = tools.iter().map(|tool| {
        let parameters = parse("a tool's schema", &tool.parameters)?;
        let extra = optional("a tool's `extra`", &tool.extra)?;
        Ok(Tool { name: tool.name.clone(), description: tool.description.clone(), parameters, extra })
    });
    let header = Header { config: object(fields, &config.extra)?, system, tools: tools.collect::<Result<_>>()? };
    Ok(to_raw_value(&header).map_err(tenon_log::Error::from)?)
}

pub(super) fn typed_header(request: &tenon_log::Request) -> wit::Header {
    let Header { system, tools, .. } = serde_json::from_str(request.header().get()).unwrap_or_default();
    let schema = |Tool { name, description, parameters, extra }| wit::ToolSchema {
        name,
        description,
        parameters: parameters.get().into(),
        extra: extra.map(|extra| extra.get().into()),
    };
    wit::Header { config: typed_config(request), system, tools: tools.into_iter().map(schema).collect() }
}

pub(super) fn typed_config(request: &tenon_log::Request) -> wit::CallConfig {
    let mut fields = Fields::of(request.config().clone());
    wit::CallConfig {
        provider: fields.take("provider"),
        model: fields.take("model"),
        reasoning_effort: fields.take("reasoningEffort"),
        temperature: fields.take("temperature"),
        max_tokens: fields.take("maxTokens"),
        stop: fields.take("stop"),
        extra: fields.rest(),
    }
}
