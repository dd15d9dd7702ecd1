//! Builders for entries, and a scratch home.
#![allow(dead_code)]

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tenon_log::{Chunk, Creation, DeltaOf, Entry, Message, Session, Sessions, StoreKind, ToolCall};

pub const ON_DISK: [StoreKind; 2] = [StoreKind::Sqlite, StoreKind::Jsonl];

pub struct Home(tempfile::TempDir, pub StoreKind);

impl Home {
    pub fn new(kind: StoreKind) -> Self {
        Self(tempfile::tempdir().unwrap(), kind)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Each call stands for another process.
    pub fn sessions(&self) -> Sessions {
        Sessions::new(self.path(), self.1)
    }

    /// Every file's bytes, one after another.
    pub fn bytes(&self) -> Vec<u8> {
        fn under(path: &Path) -> Vec<u8> {
            let Ok(entries) = std::fs::read_dir(path) else { return std::fs::read(path).unwrap() };
            let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
            paths.sort();
            paths.iter().flat_map(|path| under(path)).collect()
        }
        under(self.path())
    }
}

pub fn named(id: &str) -> Creation {
    Creation { id: Some(id.into()), cwd: "/project".into(), ..Creation::default() }
}

pub async fn create(sessions: &Sessions, id: &str) -> Arc<Session> {
    sessions.create(named(id)).await.unwrap()
}

#[track_caller]
pub fn append(session: &Session, entries: impl IntoIterator<Item = Entry>) -> u64 {
    session.append(entries.into_iter().collect(), None, Some("test")).unwrap()
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn said(words: &str) -> Message {
    Message::new(json!({"kind": "user"}), vec![text(words)])
}

pub fn user(words: &str) -> Entry {
    Entry::UserMessage(said(words))
}

pub fn reply(content: Vec<Value>) -> Entry {
    let message = Message::new(json!({"kind": "model", "provider": "p", "model": "m"}), content);
    Entry::AssistantMessage { message, usage: None }
}

pub fn call_block(id: &str) -> Value {
    json!({"type": "tool-call", "id": id, "name": "read", "arguments": "{}"})
}

pub fn call(id: &str) -> Entry {
    Entry::ToolCall(ToolCall { id: id.into(), name: "read".into(), arguments: "{}".into() })
}

pub fn result(id: &str, words: &str) -> Entry {
    Entry::ToolResult { message: Message::tool_result(id, vec![text(words)], false), error_code: None, meta: None }
}

pub fn deltas<T: Into<String>>(pieces: impl IntoIterator<Item = T>) -> Entry {
    Entry::Chunks(
        pieces.into_iter().map(|text| Chunk::Delta { of: DeltaOf::Text, index: 0, text: text.into() }).collect(),
    )
}

pub fn header(system: &str) -> Entry {
    let header = json!({"config": {"provider": "p", "model": "m"}, "system": system});
    Entry::RequestHeader(serde_json::value::to_raw_value(&header).unwrap())
}

pub fn turn_end() -> Entry {
    Entry::TurnEnd(json!({"kind": "completed"}))
}

/// A turn of six events: a question and its answer.
pub fn turn(question: &str, answer: &str) -> [Entry; 6] {
    [Entry::TurnStart, Entry::StepStart, user(question), reply(vec![text(answer)]), Entry::StepEnd, turn_end()]
}

pub async fn export(sessions: &Sessions, id: &str) -> String {
    let (mut text, mut next) = (String::new(), Some(0));
    while let Some(start) = next {
        let page = sessions.export(id, start).await.unwrap();
        text += &page.text;
        next = page.next;
    }
    text
}

/// The exported events, without the header.
pub async fn events(sessions: &Sessions, id: &str) -> Vec<Value> {
    export(sessions, id).await.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn types(events: &[Value]) -> String {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Words that compress about as well as prose does.
pub fn words(seed: u64) -> impl Iterator<Item = String> {
    let mix = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (seed << 32..).map(move |n| {
        let word = mix(mix(n) % (1 << ((mix(n + 7) >> 8) % 13))) >> 4;
        (0..2 + word % 5).map(|at| char::from(b'a' + ((word >> (8 + 5 * at)) % 26) as u8)).chain([' ']).collect()
    })
}
