//! Stored sessions: a long one, and many short ones.

use anyhow::{Result, ensure};
use serde_json::Value;
use tenon_log::{Chunk, Creation, DeltaOf, Entry, Message, Session, Sessions, StoreKind, ToolCall};
use tenon_tests::{Client, Tenon, json};

use super::{Turn, command, timed, typical};
use crate::table::{Figure, Target};
use crate::workload::words;

const TARGET: Target = Target::Under(100.0);
pub const LONG: &str = "long";
const EVENTS_A_STEP: usize = 10;
/// After so many steps a summary replaces the conversation.
const WINDOW: usize = 1500;
pub const LAST_WORDS: &str = "The last words";

pub fn long_session(machine: &Tenon) -> Result<Vec<Figure>> {
    store_long(machine, 100_000)?;
    Ok(vec![
        ("Open a session of 100,000 events over ACP (ms)", TARGET, open(machine)?),
        ("Resume it for one reply, start to exit (ms)", TARGET, resume(machine)?),
    ])
}

pub fn many_sessions(machine: &Tenon) -> Result<Vec<Figure>> {
    store_many(machine, 10_000)?;
    Ok(vec![
        ("List 10,000 sessions, start to exit (ms)", TARGET, list(machine, 10_000)?),
        ("Search them for a word that one has (ms)", TARGET, search(machine, "ticket-432.", 1)?),
        ("Search them for a word that all have (ms)", TARGET, search(machine, "ticket", 20)?),
        ("Search them for two letters that none has (ms)", TARGET, search(machine, "=>", 0)?),
    ])
}

pub fn resume(machine: &Tenon) -> Result<f64> {
    typical(|| {
        let turn = Turn::run(machine, &["--session", LONG], Vec::new())?;
        ensure!(turn.requests[0].mentions(LAST_WORDS), "its request lacks the stored conversation");
        Ok(turn.millis)
    })
}

fn open(machine: &Tenon) -> Result<f64> {
    typical(|| {
        let mut client = Client::new(machine.spawn(&["acp"]));
        client.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": {} }));
        let session = json!({ "sessionId": LONG, "cwd": machine.workspace(), "mcpServers": [] });
        let (millis, _) = timed(|| client.call("session/resume", session));
        client.process.wait().success();
        Ok(millis)
    })
}

pub fn show(machine: &Tenon) -> Result<f64> {
    typical(|| {
        let (millis, transcript) = command(machine, &["session", "show", LONG])?;
        ensure!(transcript.contains(LAST_WORDS), "the transcript is not whole");
        Ok(millis)
    })
}

pub fn list(machine: &Tenon, sessions: usize) -> Result<f64> {
    typical(|| {
        let (millis, table) = command(machine, &["session", "list"])?;
        ensure!(table.matches("Ticket ").count() == sessions, "it did not list every session");
        Ok(millis)
    })
}

pub fn search(machine: &Tenon, text: &str, hits: usize) -> Result<f64> {
    typical(|| {
        let (millis, found) = command(machine, &["session", "search", "--json", text])?;
        let found: Vec<Value> = serde_json::from_str(&found)?;
        ensure!(found.len() == hits, "it found `{text}` {} times, not {hits}", found.len());
        Ok(millis)
    })
}

/// Turns of ten steps that each read a small file.
pub fn store_long(machine: &Tenon, events: usize) -> Result<()> {
    storing(machine, async |sessions| {
        let session = create(machine, sessions, Some(LONG)).await?;
        let append = |entries: Vec<Entry>| session.append(entries, None, None);
        for turn in 0..events / EVENTS_A_STEP / 10 {
            append(vec![Entry::TurnStart, Entry::UserMessage(said(&prose(turn, 20)))])?;
            for step in turn * 10..turn * 10 + 10 {
                append(read_step(&format!("call-{step}"), &prose(step, 20)))?;
                if (step + 1) % WINDOW == 0 {
                    let nodes = session.surface(0, usize::MAX);
                    let (first, last) = (nodes[0].seq, nodes[nodes.len() - 1].seq);
                    append(vec![Entry::Replace { first, last, message: said(&prose(step, 500)) }])?;
                }
            }
            append(vec![completed()])?;
            session.commit().await?;
        }
        append(exchange("Is that all?", LAST_WORDS))?;
        ensure!(session.next_seq() >= events as u64, "the session has only {} events", session.next_seq());
        Ok(session.close().await?)
    })
}

/// Sessions of two questions and answers, with the index up to date.
pub fn store_many(machine: &Tenon, count: usize) -> Result<()> {
    storing(machine, async |sessions| {
        for number in 0..count {
            let session = create(machine, sessions, None).await?;
            let mut entries = exchange(&format!("ticket-{number}. {}", prose(number, 20)), &prose(number + count, 100));
            entries.push(Entry::custom("session/title", &json!({ "title": format!("Ticket {number}") })));
            entries.extend(exchange(&prose(number + 2 * count, 20), &prose(number + 3 * count, 100)));
            session.append(entries, None, None)?;
            session.close().await?;
        }
        sessions.search(tenon_log::Query { text: "anything".into(), ..Default::default() }).await?;
        Ok(())
    })
}

fn storing(machine: &Tenon, work: impl AsyncFnOnce(&Sessions) -> Result<()>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let sessions = Sessions::new(&machine.home(), StoreKind::default());
        work(&sessions).await?;
        Ok(sessions.shutdown().await?)
    })
}

async fn create(machine: &Tenon, sessions: &Sessions, id: Option<&str>) -> Result<std::sync::Arc<Session>> {
    let (id, cwd) = (id.map(Into::into), machine.workspace().display().to_string());
    Ok(sessions.create(Creation { id, cwd, ..Creation::default() }).await?)
}

fn read_step(id: &str, result: &str) -> Vec<Entry> {
    let (name, arguments) = ("read", r#"{"file_path":"src/main.rs"}"#);
    let deltas = ["Let ", "me ", "look ", "at ", "it."];
    let call = json!({ "type": "tool-call", "id": id, "name": name, "arguments": arguments });
    let message = Message::tool_result(id, vec![text(result)], false);
    vec![
        Entry::StepStart,
        Entry::Chunks(deltas.map(|text| Chunk::Delta { of: DeltaOf::Text, index: 0, text: text.into() }).into()),
        reply(vec![text(&deltas.concat()), call]),
        Entry::ToolCall(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }),
        Entry::ToolResult { message, error_code: None, meta: None },
        Entry::StepEnd,
    ]
}

fn exchange(question: &str, answer: &str) -> Vec<Entry> {
    let (question, answer) = (Entry::UserMessage(said(question)), reply(vec![text(answer)]));
    vec![Entry::TurnStart, Entry::StepStart, question, answer, Entry::StepEnd, completed()]
}

fn reply(content: Vec<Value>) -> Entry {
    let message = Message::new(json!({ "kind": "model", "provider": "deepseek", "model": "model" }), content);
    Entry::AssistantMessage { message, usage: Some(json!({ "inputTokens": 1000, "outputTokens": 10 })) }
}

fn completed() -> Entry {
    Entry::TurnEnd(json!({ "kind": "completed" }))
}

fn said(words: &str) -> Message {
    Message::new(json!({ "kind": "user" }), vec![text(words)])
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn prose(seed: usize, length: usize) -> String {
    words(seed as u64).take(length).collect()
}
