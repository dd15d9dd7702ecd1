//! Slash commands: the same for every front end, logged, and never shown to the model.

use serde_json::json;
use tenon_sdk::log::LogEntry;
use tenon_sdk::registry::{self, EntryInfo};
use tenon_sdk::{Result, Session, user::command};

const KIND: &str = "user/command";

pub fn list() -> Vec<EntryInfo> {
    registry::entries(KIND)
}

pub fn run(session: &Session, line: &str) -> Result<Option<String>> {
    let Some(line) = line.trim().strip_prefix('/') else { return Ok(None) };
    let (name, input) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let Some(entry) = registry::find(KIND, name) else { return Ok(None) };
    let input = input.trim_start();

    let run = session.append(&[LogEntry::custom("command/run", &json!({ "name": name, "input": input }))?], None)?;
    let result = command::run(&entry, session, input);
    let done = match &result {
        Ok(text) => json!({ "name": name, "runSeq": run, "text": text }),
        Err(error) => json!({ "name": name, "runSeq": run, "error": { "code": error.code, "message": error.message } }),
    };
    session.append(&[LogEntry::custom("command/done", &done)?], None)?;
    result.map(Some)
}
