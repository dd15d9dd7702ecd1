//! Brings dsh's logs into tenon's format, for import.

mod later;

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::error::require;
use crate::{Error, ErrorKind, Result};
use later::Later;

const NEWEST_VERSION: u64 = 4;

pub(crate) struct Upgrade {
    session: String,
    /// The message id of each tool result, which a replacement keeps.
    result_ids: HashMap<u64, Value>,
    later: Option<Later>,
}

impl Upgrade {
    /// None unless the header is dsh's. From its version 2 on that has `isSeeded`, which tenon's never does.
    pub fn for_header(header: &Value, version: u64) -> Result<Option<Self>> {
        let later = header.get("isSeeded").map(|_| Later::default());
        if later.is_some() && version > NEWEST_VERSION {
            let message = format!(
                "the log has version {version} of dsh's format, and this tenon imports up to version {NEWEST_VERSION}; \
                 try a newer tenon"
            );
            return Err(Error::new(ErrorKind::Failed, "UNSUPPORTED_FORMAT", message));
        }
        let session = header["id"].as_str().unwrap_or_default().into();
        Ok((version == 0 || later.is_some()).then(|| Self { session, result_ids: HashMap::new(), later }))
    }

    /// How many events were inherited, if the lines say so and the header does not.
    pub fn seed_length(&self) -> Option<u64> {
        self.later.as_ref().map(|later| later.seed_length)
    }

    pub fn line(&mut self, line: &str) -> Result<String> {
        let mut event: Map<String, Value> = serde_json::from_str(&without_lone_surrogates(line))?;
        self.later.iter_mut().try_for_each(|later| later.convert(&mut event))?;
        let number = |pointer: Option<&Value>| pointer.and_then(Value::as_u64);
        let seq = number(event.get("seq")).unwrap_or_default();
        let replaced = number(event.get("surfaceOp").and_then(|op| op.get("start")));
        let id = json!(format!("legacy-message:{}:{seq}", self.session));
        if event.get("type").is_some_and(|kind| kind == "steering/message") {
            event.insert("type".into(), "user/message".into());
        }
        let kind = event.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let Some(Value::Object(data)) = event.get_mut("data") else { return Ok(Value::Object(event).to_string()) };
        let is_retired = matches!(&*kind, "request/header-delta" | "mode/set")
            || (kind == "request/header" && data.get("reason").is_some_and(|reason| reason == "fallback"));
        require!(!is_retired, "this form of {kind} comes from a dsh too old to import");
        match &*kind {
            "turn/start" => drop(data.shift_remove("trigger")),
            "turn/end" => data.get_mut("reason").and_then(Value::as_object_mut).into_iter().for_each(end_reason),
            "user/message" => {
                if let Some(Value::Object(message)) = data.shift_remove("message") {
                    *data = message;
                }
                data.shift_remove("turn");
                fill(data, id, "user");
            }
            "assistant/message" => {
                if !data.contains_key("message") {
                    let mut source = take(data, "provenance").as_object().cloned().unwrap_or_default();
                    source.insert("kind".into(), "model".into());
                    let message = json!({"content": take(data, "content"), "source": source});
                    data.insert("message".into(), message);
                }
                fill(message(data)?, id, "assistant");
            }
            "tool/result" => {
                if !data.contains_key("message") {
                    let (call, content, failed) = (take(data, "callId"), take(data, "content"), take(data, "isError"));
                    let block = json!({"type": "tool-result", "toolCallId": call, "content": content, "isError": failed == true});
                    data.insert(
                        "message".into(),
                        json!({"content": [block], "source": {"kind": "tool", "callId": call}}),
                    );
                }
                let message = message(data)?;
                fill(message, replaced.and_then(|seq| self.result_ids.get(&seq).cloned()).unwrap_or(id), "user");
                self.result_ids.insert(seq, message["id"].clone());
            }
            _ => {}
        }
        Ok(Value::Object(event).to_string())
    }
}

fn take(object: &mut Map<String, Value>, key: &str) -> Value {
    object.shift_remove(key).unwrap_or_default()
}

fn message(data: &mut Map<String, Value>) -> Result<&mut Map<String, Value>> {
    data.get_mut("message")
        .and_then(Value::as_object_mut)
        .ok_or_else(|| Error::ill_formed("`message` must be an object"))
}

fn fill(message: &mut Map<String, Value>, id: Value, role: &str) {
    message.entry("id").or_insert(id);
    message.entry("role").or_insert(role.into());
}

fn end_reason(reason: &mut Map<String, Value>) {
    match reason.get("kind").and_then(Value::as_str) {
        Some("aborted") => drop(reason.entry("reason").or_insert(json!({"kind": "legacy"}))),
        Some("disposed") => {
            reason.extend([("kind".into(), json!("aborted")), ("reason".into(), json!({"kind": "disposed"}))])
        }
        Some("error") if !reason.contains_key("error") => {
            let (message, code) = (take(reason, "message"), reason.shift_remove("code").unwrap_or(json!("UNKNOWN")));
            let error = reason.shift_remove("failure").unwrap_or(json!({"message": message, "code": code}));
            reason.insert("error".into(), error);
        }
        _ => {}
    }
}

/// JavaScript cuts strings between the halves of a character, and writes the half that is left as an escape.
fn without_lone_surrogates(line: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut clean, mut rest) = (String::with_capacity(line.len()), line);
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        let (length, keep) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, true),
            (Some(0xd800..0xe000), _) => (6, false),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, true),
        };
        clean.extend([&rest[..at], if keep { &escape[..length] } else { "\u{fffd}" }]);
        rest = &escape[length..];
    }
    clean + rest
}
