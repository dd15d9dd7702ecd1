//! A recorded request, with a view of its conversation that is the same for every protocol.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use serde_json::Value;

use super::{anthropic, chat, responses};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Chat,
    Anthropic,
    Responses,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Anthropic, Self::Responses];

    /// A route's `api`.
    pub fn api(self) -> &'static str {
        match self {
            Self::Chat => "openai-completions",
            Self::Anthropic => "anthropic-messages",
            Self::Responses => "openai-responses",
        }
    }

    fn of(path: &str) -> Option<Self> {
        let endings = ["/chat/completions", "/messages", "/responses"];
        endings.iter().position(|ending| path.ends_with(ending)).map(|found| Self::ALL[found])
    }
}

#[derive(Debug)]
pub struct Request {
    /// Its place among the server's requests, from zero.
    pub index: usize,
    /// None for any other path, which is answered unchecked: the server can stand in for any site.
    pub protocol: Option<Protocol>,
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    /// Null if the body is not JSON.
    pub json: Value,
    /// The conversation, with the system prompt first and each tool result by itself.
    pub messages: Vec<Message>,
    /// When its last byte arrived.
    pub received: Instant,
    pub delivery: Arc<Delivery>,
}

/// How the reply to a request went.
#[derive(Debug, Default)]
pub struct Delivery {
    pub began: OnceLock<Instant>,
    /// When all of it was handed to the connection.
    pub finished: OnceLock<Instant>,
    /// When the connection let go of it, finished or not.
    pub closed: OnceLock<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub role: Role,
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<Call>,
    /// The call that a tool message answers.
    pub call_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl Request {
    pub(super) fn new(index: usize, head: http::request::Parts, body: Bytes, json: Value, received: Instant) -> Self {
        let protocol = Protocol::of(head.uri.path());
        let messages = match protocol {
            Some(Protocol::Chat) => chat::messages(&json),
            Some(Protocol::Anthropic) => anthropic::messages(&json),
            Some(Protocol::Responses) => responses::messages(&json),
            None => Vec::new(),
        };
        let (method, path, headers) = (head.method.to_string(), head.uri.to_string(), head.headers);
        Self { index, protocol, method, path, headers, body, json, messages, received, delivery: Arc::default() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text of each message with this role.
    pub fn texts(&self, role: Role) -> Vec<&str> {
        self.messages.iter().filter(|message| message.role == role).map(|message| message.text.as_str()).collect()
    }

    pub fn system(&self) -> String {
        self.texts(Role::System).join("\n")
    }

    /// The text of each tool result, oldest first. Their number says how far a task has come.
    pub fn results(&self) -> Vec<&str> {
        self.texts(Role::Tool)
    }

    #[track_caller]
    pub fn last_result(&self) -> &str {
        self.results().pop().expect("the request holds no tool result")
    }

    /// Whether any message has `text` in it.
    pub fn mentions(&self, text: &str) -> bool {
        self.messages.iter().any(|message| message.text.contains(text))
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        let tools = list(&self.json["tools"]).iter();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// Returns once the reply is over, which for a stalled one means that the client hung up.
    #[track_caller]
    pub fn wait_closed(&self) {
        crate::wait_until("the client to hang up", || self.delivery.closed.get());
    }
}

impl Message {
    pub(super) fn new(role: Role, content: &Value) -> Self {
        Self { role, text: text(content), ..Self::default() }
    }

    pub(super) fn result(call_id: &Value, content: &Value) -> Self {
        Self { call_id: text(call_id), ..Self::new(Role::Tool, content) }
    }
}

impl Role {
    pub(super) fn of(message: &Value) -> Self {
        match message["role"].as_str() {
            Some("system" | "developer") => Self::System,
            Some("assistant") => Self::Assistant,
            Some("tool") => Self::Tool,
            _ => Self::User,
        }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text of a list of blocks.
pub(super) fn text(content: &Value) -> String {
    let blocks = || list(content).iter().filter_map(|block| block["text"].as_str()).collect();
    content.as_str().map_or_else(blocks, str::to_owned)
}
