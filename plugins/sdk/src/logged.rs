//! The data of the log's own events, for reading with [`Event::parse`](crate::log::Event::parse). Keys that a
//! type does not name are skipped, and unknown kinds read as `Other`.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The data of `user/message`, and the `message` of the other two events on the surface.
#[derive(Clone, Debug, Deserialize)]
pub struct Message {
    pub id: String,
    pub content: Vec<Block>,
    pub source: Source,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Source {
    /// `user`, `plugin`, `model` or `tool`.
    pub kind: String,
    /// `plugin`; `provider` and `model`; or `callId`. Also the message's further facts.
    #[serde(flatten)]
    pub facts: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Block {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Image {
        attachment: Value,
    },
    ToolCall {
        id: String,
        name: String,
        arguments: String,
    },
    ToolResult {
        tool_call_id: String,
        content: Vec<Block>,
        #[serde(default)]
        is_error: bool,
    },
    #[serde(other)]
    Other,
}

impl Message {
    /// The text blocks, also those of a tool's result, a line each.
    pub fn text(&self) -> String {
        fn texts(blocks: &[Block]) -> Vec<&str> {
            let nested = blocks.iter().flat_map(|block| match block {
                Block::Text { text } => vec![text.as_str()],
                Block::ToolResult { content, .. } => texts(content),
                _ => Vec::new(),
            });
            nested.collect()
        }
        texts(&self.content).join("\n")
    }
}

/// `assistant/chunk`.
#[derive(Clone, Debug, Deserialize)]
pub struct AssistantChunk {
    pub turn: u32,
    pub step: u32,
    pub chunk: Chunk,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Chunk {
    TextDelta {
        index: u32,
        text: String,
    },
    ReasoningDelta {
        index: u32,
        text: String,
    },
    ToolCallDelta {
        index: u32,
        id: String,
        name: Option<String>,
        arguments_delta: String,
    },
    BlockEnd {
        index: u32,
        block: Block,
    },
    Usage {
        usage: Usage,
    },
    Finish {
        reason: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
}

/// `assistant/message`.
#[derive(Clone, Debug, Deserialize)]
pub struct AssistantMessage {
    pub turn: u32,
    pub step: u32,
    pub message: Message,
    pub usage: Option<Usage>,
}

/// `tool/call`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub turn: u32,
    pub step: u32,
    pub call_id: String,
    pub name: String,
    pub arguments: String,
}

/// `tool/result`.
#[derive(Clone, Debug, Deserialize)]
pub struct ToolResult {
    pub turn: u32,
    pub step: u32,
    pub message: Message,
    pub error: Option<Failure>,
    pub meta: Option<Value>,
}

impl ToolResult {
    pub fn call_id(&self) -> &str {
        self.message.source.facts.get("callId").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_error(&self) -> bool {
        matches!(self.message.content.first(), Some(Block::ToolResult { is_error: true, .. }))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// `turn/end`.
#[derive(Clone, Debug, Deserialize)]
pub struct TurnEnd {
    pub turn: u32,
    pub reason: EndReason,
}

#[derive(Clone, Debug, Deserialize)]
pub struct EndReason {
    /// `completed`, `blocked`, `max-tokens`, `aborted`, `error` or `interrupted`; a loop may have more.
    pub kind: String,
    /// Why the turn was aborted or blocked.
    pub reason: Option<Value>,
    pub error: Option<Failure>,
}
