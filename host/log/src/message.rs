//! The conversation's vocabulary, in the shapes that it is stored in.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Blocks and sources are open shapes, so they stay JSON; docs/log-format.md lists the known ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// When empty, the log makes one.
    pub id: String,
    pub role: Role,
    pub content: Vec<Value>,
    pub source: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

impl Message {
    /// The role follows from the source's `kind`.
    pub fn new(source: Value, content: Vec<Value>) -> Self {
        let role = if source["kind"] == "model" { Role::Assistant } else { Role::User };
        Self { id: String::new(), role, content, source }
    }

    pub fn tool_result(call_id: &str, content: Vec<Value>, is_error: bool) -> Self {
        let mut block = json!({"type": "tool-result", "toolCallId": call_id, "content": [], "isError": is_error});
        block["content"] = content.into();
        Self::new(json!({"kind": "tool", "callId": call_id}), vec![block])
    }

    /// The call that this message is the result of.
    pub fn answers(&self) -> Option<&str> {
        self.source["callId"].as_str().filter(|_| self.source["kind"] == "tool")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

/// A piece of a streamed reply. Deltas are typed because runs of them are stored packed.
#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Delta {
        of: DeltaOf,
        index: u32,
        text: String,
    },
    /// An object with a `type`, such as `block-end`, `usage` or `finish`.
    Other(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeltaOf {
    Text,
    Reasoning,
    Call { id: String, name: Option<String> },
}
