//! The model's tools for looking into sessions. They reach only those that have the caller's folder.

mod read;
mod search;

use serde_json::{Value, json};
use tenon_sdk::sessions::{self, Selection, Summary};
use tenon_sdk::{Call, Error, Outcome, Result, Session};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use read::{EventRead, EventTrace, Trace};
use search::{EventSearch, Search};

tenon_sdk::export_tools!(Search, EventSearch, Trace, EventTrace, EventRead);

const MAX_HITS: usize = 100;

/// The sessions in the caller's folder, or those of them that `ids` names.
fn nearby(call: &Call, ids: Vec<String>) -> Result<Selection> {
    Ok(Selection { cwd: Some(call.session()?.info().cwd), ids, top_level: false, extra: None })
}

/// The session with this id, by default the caller's. One in another folder is as if it did not exist.
fn target(call: &Call, id: Option<String>) -> Result<Session> {
    let Some(id) = id else { return call.session() };
    if sessions::list(&nearby(call, vec![id.clone()])?, 0, 1)?.is_empty() {
        let message = format!("there is no session {id:?} in this folder; session_search gives ids");
        return Err(Error::not_found("SESSION_NOT_FOUND", message));
    }
    sessions::inspect(&id)
}

/// Whether the model of that session sees the event now, once did, or never did.
fn surface(session: &Session, kind: &str, seq: u64) -> &'static str {
    match kind {
        "user/message" | "assistant/message" | "tool/result" if session.on_surface(seq) => "current",
        "user/message" | "assistant/message" | "tool/result" => "shadowed",
        _ => "log-only",
    }
}

fn describe(session: &Summary) -> Value {
    json!({ "session_id": session.info.id, "title": session.title, "created_at": date(session.info.created_at) })
}

fn date(milliseconds: u64) -> Option<String> {
    OffsetDateTime::from_unix_timestamp((milliseconds / 1000) as i64).ok()?.format(&Rfc3339).ok()
}

/// A test for times between two dates, both included.
fn period(from: &Option<String>, to: &Option<String>) -> Result<impl Fn(u64) -> bool + use<>> {
    let parse = |date: &String| {
        let wrong =
            |_| Error::invalid("INVALID_ARGS", format!("{date:?} is no time; write it like 2026-01-31T09:00:00Z"));
        OffsetDateTime::parse(date, &Rfc3339).map(OffsetDateTime::unix_timestamp).map_err(wrong)
    };
    let seconds = from.as_ref().map_or(Ok(i64::MIN), parse)?..=to.as_ref().map_or(Ok(i64::MAX), parse)?;
    Ok(move |milliseconds| seconds.contains(&((milliseconds / 1000) as i64)))
}

/// A line of JSON for each item.
fn lines(mut items: Vec<Value>, if_none: &str) -> Result<Outcome> {
    let more = (items.len() > MAX_HITS).then(|| format!("(only the first {MAX_HITS}; narrow the request)"));
    items.truncate(MAX_HITS);
    let lines: Vec<_> = items.iter().map(Value::to_string).chain(more).collect();
    Outcome::text(if lines.is_empty() { if_none.into() } else { lines.join("\n") }).with_value(&items)
}
