//! What a client needs beside the log: a session's state, and an overview of all sessions.

use serde_json::{Value, json};
use tenon_sdk::agent::{inbox, usage};
use tenon_sdk::exec::background;
use tenon_sdk::messages::{Block, Message, Source};
use tenon_sdk::{Parcel, Result, Scope, Session, keep, registry};
use tenon_web_kit::unguessable;

use crate::{bell, live, prompts};

const INSTANCE: &str = "instance";

/// Differs after a restart, when the last events that a client saw may not have been stored.
pub fn instance() -> Result<String> {
    if keep::get(Scope::Row, INSTANCE)?.is_none() {
        // If another call has made one meanwhile, that one counts.
        let _ = keep::put(Scope::Row, INSTANCE, Some(Parcel::text(&unguessable()?[..16])), Some(0));
    }
    Ok(keep::get(Scope::Row, INSTANCE)?.map(|kept| kept.value.data).unwrap_or_default())
}

pub fn overview() -> Result<Value> {
    Ok(json!({
        "instance": instance()?,
        "revision": bell::revision()?,
        "plugins": registry::generation().to_string(),
        "running": live::running()?,
        "waiting": prompts::waiting()?,
    }))
}

pub fn of(session: &Session, running: bool) -> Result<Value> {
    let last = |kind| Ok::<_, tenon_sdk::Error>(session.last(kind)?.and_then(|event| event.parse::<Value>().ok()));
    let queues = inbox::pending(session)?;
    let queue = waiting(&queues.next_step, "steer").chain(waiting(&queues.next_turn, "followup"));
    let jobs = background::jobs(session).unwrap_or_default().into_iter().filter(|job| job.exit.is_none());
    Ok(json!({
        "instance": instance()?,
        "running": running,
        "title": last("session/title")?.unwrap_or_default()["title"],
        "options": last("agent/options")?.unwrap_or_else(|| json!({})),
        "prompts": prompts::pending(&session.id())?,
        "queue": Vec::from_iter(queue),
        "jobs": Vec::from_iter(jobs.map(|job| json!({ "id": job.id, "label": job.label }))),
        "usage": meters(session).ok(),
    }))
}

fn waiting(messages: &[Message], delivery: &str) -> impl Iterator<Item = Value> {
    messages.iter().filter(|message| message.source == Source::User).map(move |message| {
        let images = message.content.iter().filter(|block| matches!(block, Block::Image(_))).count();
        json!({ "id": message.id, "delivery": delivery, "text": message.text(), "images": images })
    })
}

fn meters(session: &Session) -> Result<Value> {
    let (spent, context) = (usage::spent(session)?.session, usage::context(session)?);
    Ok(json!({
        "inputTokens": spent.input_tokens,
        "outputTokens": spent.output_tokens,
        "cacheReadTokens": spent.cache_read_tokens,
        "cacheWriteTokens": spent.cache_write_tokens,
        "cost": spent.cost,
        "contextTokens": context.tokens,
        "contextWindow": context.window,
    }))
}
