//! Log events as `session/update` notifications.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_front::Item;
use tenon_sdk::Result;
use tenon_sdk::agent::usage;
use tenon_sdk::log::Event;

use crate::{Client, Conversation, calls, choices};

const TEXT: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";
const METER_EVERY_MS: u64 = 1000;
const PAGE: u32 = 256;

/// The attempt at a reply that is streaming.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// That of its first event. A retry is another message, since the protocol cannot take text back.
    seq: Option<u64>,
    has_text: bool,
    has_thought: bool,
}

/// `update` is an object with at least one key.
pub fn send(conversation: &mut Conversation, kind: &str, update: impl Serialize) {
    let (id, update) = (to_json(&conversation.id), to_json(&update));
    let keys = update.strip_prefix('{').unwrap_or("}");
    let params = format_args!(r#"{{"sessionId":{id},"update":{{"sessionUpdate":"{kind}",{keys}}}"#);
    conversation.out.notify("session/update", params);
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The updates of every step are types, as building a `Value` would cost more than the rest of relaying them.
#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
pub struct Text<'a> {
    pub text: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    message_id: String,
    content: Text<'a>,
}

/// Text from tenon itself, such as a command's.
pub fn say(conversation: &mut Conversation, text: &str) {
    chunk(conversation, TEXT, conversation.session.position().next_seq, text);
}

fn chunk(conversation: &mut Conversation, kind: &str, seq: u64, text: &str) {
    if !text.is_empty() {
        let message_id = format!("{}-{seq}", if kind == THOUGHT { "thought" } else { "message" });
        send(conversation, kind, Chunk { message_id, content: Text { text } });
    }
}

pub fn relay(conversation: &mut Conversation, events: &[Event]) {
    // Deltas that arrived together go out as one chunk.
    let (mut kind, mut run) = (TEXT, String::new());
    for event in events {
        // A reply that has only calls shows as those.
        let is_wordless = event.type_ == "assistant/message" && !event.data.contains(r#""text""#);
        let item = if is_wordless { None } else { Item::of(event) };
        let delta = match &item {
            Some(Item::TextDelta(text)) => Some((TEXT, text)),
            Some(Item::ReasoningDelta(text)) => Some((THOUGHT, text)),
            _ => None,
        };
        if delta.is_none_or(|(next, _)| next != kind) {
            stream(conversation, kind, &std::mem::take(&mut run));
        }
        match delta {
            Some((next, text)) => {
                conversation.state.reply.seq.get_or_insert(event.seq);
                (kind, run) = (next, run + text);
            }
            None => show(conversation, event, item).unwrap_or_else(tenon_sdk::warn),
        }
        if matches!(&*event.type_, "assistant/message" | "llm/retry" | "compaction/start" | "turn/end") {
            conversation.state.reply = Reply::default();
        }
    }
    stream(conversation, kind, &run);
    let is_due = |event: &&Event| match event.type_.as_str() {
        "assistant/message" => event.time >= conversation.state.metered_at + METER_EVERY_MS,
        kind => matches!(kind, "turn/end" | "compaction/end"),
    };
    if let Some(event) = events.iter().rfind(is_due) {
        conversation.state.metered_at = event.time;
        meter(conversation);
    }
}

fn stream(conversation: &mut Conversation, kind: &str, text: &str) {
    let reply = &mut conversation.state.reply;
    *(if kind == TEXT { &mut reply.has_text } else { &mut reply.has_thought }) |= !text.is_empty();
    chunk(conversation, kind, conversation.state.reply.seq.unwrap_or_default(), text);
}

/// Sends the conversation up to the cursor.
pub fn replay(conversation: &mut Conversation) -> Result<()> {
    let types = ["user/message", "assistant/message", "tool/*", "todo/write", "turn/start"].map(String::from);
    let (mut start, end) = (0, conversation.cursor.unwrap_or_default());
    let streaming = std::mem::take(&mut conversation.state.reply);
    while start < end {
        let events = conversation.session.read(start, &types, PAGE)?;
        start = events.last().map_or(end, |last| last.seq + 1);
        for event in events.iter().filter(|event| event.seq < end) {
            show(conversation, event, Item::of(event)).unwrap_or_else(tenon_sdk::warn);
        }
        conversation.out.send()?;
    }
    // The client has nothing of a reply that is under way, so it gets that whole when it ends.
    conversation.state.reply = Reply { seq: streaming.seq, ..Reply::default() };
    meter(conversation);
    Ok(())
}

fn show(conversation: &mut Conversation, event: &Event, item: Option<Item>) -> Result<()> {
    match (item, event.type_.as_str()) {
        (Some(Item::User { text }), _) => chunk(conversation, "user_message_chunk", event.seq, &text),
        (Some(Item::Assistant { text, reasoning, .. }), _) => {
            let Reply { seq, has_text, has_thought } = conversation.state.reply;
            let seq = seq.unwrap_or(event.seq);
            chunk(conversation, THOUGHT, seq, if has_thought { "" } else { &reasoning });
            chunk(conversation, TEXT, seq, if has_text { "" } else { &text });
        }
        (Some(Item::Call { id, name, arguments }), _) => {
            calls::begin(
                conversation,
                &id,
                &name,
                &tenon_sdk::parse_bounded(&arguments).unwrap_or_else(|_| arguments.clone().into()),
            );
        }
        (Some(Item::Result { id, is_error, text, meta }), _) => {
            calls::end(conversation, &id, is_error, &text, &meta.unwrap_or_default());
        }
        (Some(Item::Notice(text)), _) if Client::current().notices => {
            send(conversation, "notice", json!({ "severity": "info", "title": text }));
        }
        (Some(Item::Notice(text)), _) => chunk(conversation, THOUGHT, event.seq, &format!("({text})\n")),
        (_, "tool/code-dispatch-start" | "tool/code-dispatch") => calls::nested(conversation, event)?,
        (_, "todo/write") => plan(conversation, event.parse::<Todos>()?.todos),
        (_, "turn/start") if conversation.state.has_plan => plan(conversation, Vec::new()),
        (_, "session/title") => {
            send(conversation, "session_info_update", json!({ "title": event.parse::<Value>()?["title"].as_str() }));
        }
        (_, "agent/options") => choices::announce(conversation)?,
        _ => {}
    }
    Ok(())
}

#[derive(Deserialize)]
struct Todos {
    todos: Vec<Todo>,
}

#[derive(Deserialize)]
struct Todo {
    content: String,
    status: String,
}

fn plan(conversation: &mut Conversation, todos: Vec<Todo>) {
    conversation.state.has_plan = !todos.is_empty();
    let entry = |Todo { content, status }| json!({ "content": content, "status": status, "priority": "medium" });
    send(conversation, "plan", json!({ "entries": Vec::from_iter(todos.into_iter().map(entry)) }));
}

fn meter(conversation: &mut Conversation) {
    let session = conversation.session;
    let Ok(usage::Occupancy { tokens, window: Some(window), .. }) = usage::context(session) else { return };
    let mut update = json!({ "used": tokens, "size": window });
    if let Some(cost) = usage::spent(session).ok().and_then(|spent| spent.session.cost) {
        update["cost"] = json!({ "amount": cost, "currency": "USD" });
    }
    send(conversation, "usage_update", update);
}
