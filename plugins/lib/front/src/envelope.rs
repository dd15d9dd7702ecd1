//! Sessions and events as JSON, in the shapes that an export has.

use std::fmt::Write;

use serde_json::{Value, json};
use tenon_sdk::log::{Event, SessionInfo};

pub fn header_json(info: &SessionInfo) -> String {
    let mut header = json!({
        "type": "session",
        "id": info.id,
        "createdAt": info.created_at,
        "cwd": info.cwd,
        "parentSession": info.parent,
        "delegationDepth": info.depth,
        "agentPreset": info.preset,
    });
    if let Value::Object(fields) = &mut header {
        fields.retain(|_, value| !value.is_null());
    }
    header.to_string()
}

/// Adds the event to `out`. Its data is copied, not parsed, since a reply can be 100,000 events.
pub fn event_json(event: &Event, out: &mut String) {
    // The log accepts no type that would need escaping.
    let _ =
        write!(out, r#"{{"type":"{}","seq":{},"time":{},"data":{}"#, event.type_, event.seq, event.time, event.data);
    if let Some(author) = &event.author {
        let _ = write!(out, r#","author":{}"#, Value::from(author.as_str()));
    }
    match event.extra.as_deref().and_then(|extra| extra.strip_prefix('{')).filter(|keys| *keys != "}") {
        Some(keys) => out.extend([",", keys]),
        None => out.push('}'),
    }
}
