//! Log events as things to show a person. Their text is as logged: scrub or escape it where it is shown.

use serde::Deserialize;
use serde_json::Value;
use tenon_sdk::log::Event;
use tenon_sdk::logged::{self, Block, Chunk, EndReason, Usage};
use tenon_sdk::{Result, Session};

use crate::text::one_line;

#[derive(Clone, Debug)]
pub enum Item {
    User {
        text: String,
    },
    /// What a plugin told the model.
    Context {
        plugin: String,
        text: String,
    },
    /// A request went out. Deltas since the last `Assistant` belong to a failed attempt.
    Asking,
    TextDelta(String),
    ReasoningDelta(String),
    /// The whole reply, which takes the place of its deltas.
    Assistant {
        text: String,
        reasoning: String,
        calls_tools: bool,
        usage: Option<Usage>,
    },
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Result {
        id: String,
        is_error: bool,
        text: String,
        meta: Option<Value>,
    },
    /// Something that tenon did by itself, such as a retry, as a phrase.
    Notice(String),
    End(Ending),
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Completed,
    /// By the user, or with its parent or process.
    Stopped,
    /// With the cause, as a phrase.
    Failed(String),
}

impl Item {
    /// The types that `of` reads, for following a log.
    pub const TYPES: [&str; 9] = [
        "user/message",
        "request/sent",
        "assistant/*",
        "tool/call",
        "tool/result",
        "llm/retry",
        "compaction/start",
        "compaction/end",
        "turn/end",
    ];

    /// None for an event that a transcript leaves out, such as one that only replaces what the model sees.
    pub fn of(event: &Event) -> Option<Self> {
        Some(match event.type_.as_str() {
            // Most other chunks repeat a whole block, so they are not even parsed.
            "assistant/chunk" if !["text-delta", "reasoning-delta"].iter().any(|it| event.data.contains(it)) => {
                return None;
            }
            "assistant/chunk" => match event.parse::<logged::AssistantChunk>().ok()?.chunk {
                Chunk::TextDelta { text, .. } => Self::TextDelta(text),
                Chunk::ReasoningDelta { text, .. } => Self::ReasoningDelta(text),
                _ => return None,
            },
            "user/message" | "assistant/message" | "tool/result" if event.is_replacement() => return None,
            "user/message" => user(&event.parse().ok()?),
            "assistant/message" => assistant(&event.parse().ok()?),
            "tool/call" => {
                let logged::ToolCall { call_id, name, arguments, .. } = event.parse().ok()?;
                Self::Call { id: call_id, name, arguments }
            }
            "tool/result" => {
                let result: logged::ToolResult = event.parse().ok()?;
                let (id, is_error, text) = (result.call_id().into(), result.is_error(), result.message.text());
                Self::Result { id, is_error, text, meta: result.meta }
            }
            "request/sent" => event.parse::<Sent>().ok()?.purpose.is_none().then_some(Self::Asking)?,
            "turn/end" => Self::End(Ending::of(event.parse::<logged::TurnEnd>().ok()?.reason)),
            "llm/retry" => {
                let retry: Value = event.parse().ok()?;
                let (cause, delay) = (retry["failure"]["message"].as_str()?, retry["delayMs"].as_f64()? as u64);
                Self::Notice(format!("{cause}; trying again in {} s", delay.div_ceil(1000)))
            }
            "compaction/start" => Self::Notice("summarizing earlier messages to make room".into()),
            "compaction/end" => {
                Self::Notice(format!("nothing was compacted: {}", event.parse::<Value>().ok()?["error"].as_str()?))
            }
            _ => return None,
        })
    }
}

#[derive(Deserialize)]
struct Sent {
    purpose: Option<String>,
}

fn user(message: &logged::Message) -> Item {
    let (source, text) = (&message.source, message.text());
    if source.kind == "user" {
        return Item::User { text };
    }
    Item::Context { plugin: source.facts.get("plugin").and_then(Value::as_str).unwrap_or(&source.kind).into(), text }
}

fn assistant(reply: &logged::AssistantMessage) -> Item {
    let blocks = &reply.message.content;
    let thoughts =
        blocks.iter().filter_map(|block| if let Block::Reasoning { text } = block { Some(&**text) } else { None });
    Item::Assistant {
        text: reply.message.text(),
        reasoning: thoughts.collect::<Vec<_>>().join("\n"),
        calls_tools: blocks.iter().any(|block| matches!(block, Block::ToolCall { .. })),
        usage: reply.usage,
    }
}

impl Ending {
    pub fn of(end: EndReason) -> Self {
        let reason = end.reason.unwrap_or_default();
        let cause = reason.as_str().or(reason["kind"].as_str()).unwrap_or("no reason was given");
        Self::Failed(match (end.kind.as_str(), end.error) {
            ("completed", _) => return Self::Completed,
            ("aborted", _) if matches!(cause, "user" | "parent" | "disposed") => return Self::Stopped,
            ("aborted", _) if cause == "timeout" => "the turn ran out of time; allow more with --timeout".into(),
            ("aborted", _) => format!("the turn was cancelled: {cause}"),
            ("blocked", _) => format!("the turn was stopped: {cause}"),
            ("max-tokens", _) => "the reply was cut off at the model's output limit; ask it to continue".into(),
            ("interrupted", _) => "the turn was interrupted".into(),
            (_, Some(error)) => format!("{} ({})", error.message, error.code),
            (kind, None) => format!("the turn ended as {kind}"),
        })
    }
}

/// The last thing that the model said from the seq `start` on.
pub fn last_answer(session: &Session, start: u64) -> Result<String> {
    let (mut end, types) = (session.position().next_seq, ["assistant/message".to_owned()]);
    while let Some(event) = session.read_back(end, &types, 1)?.pop().filter(|last| last.seq >= start) {
        match Item::of(&event) {
            Some(Item::Assistant { text, .. }) if !text.trim().is_empty() => return Ok(text),
            _ => end = event.seq,
        }
    }
    Ok(String::new())
}

/// A call on one scrubbed line, such as `read src/main.rs`. It knows arguments, not tools, so it fits a stranger's.
pub fn summarize_call(name: &str, arguments: &str, max: usize) -> String {
    summarize_parsed_call(name, &tenon_sdk::parse_bounded(arguments).unwrap_or_default(), max)
}

pub fn summarize_parsed_call(name: &str, arguments: &Value, max: usize) -> String {
    const TELLING: [&str; 8] = ["command", "pattern", "query", "url", "file_path", "path", "description", "name"];
    let Value::Object(arguments) = arguments else { return one_line(name, max) };
    let mut telling = TELLING.iter().filter_map(|key| arguments.get(*key)).chain(arguments.values());
    let subject = telling.find_map(Value::as_str).unwrap_or_default();
    one_line(&format!("{name} {subject}"), max)
}
