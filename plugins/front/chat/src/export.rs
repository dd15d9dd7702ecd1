//! `/export`: the session as Markdown, or its log. The session's own permissions decide where it may go.

use std::fmt::Write;

use tenon_front::Item;
use tenon_front::text::scrub;
use tenon_sdk::exec::fs_write;
use tenon_sdk::file_types::Expected;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{ErrorKind, Result, Session, sessions};

use crate::types;

/// Returns what to tell the user.
pub fn write(session: &Session, path: &str) -> Result<String> {
    let id = session.id();
    if session.position().turn == 0 {
        return Err("there is nothing to export yet".into());
    }
    let short: String = id.chars().filter(char::is_ascii_alphanumeric).take(8).collect();
    let path = if path.is_empty() { format!("tenon-{short}.md") } else { path.into() };
    let text = if path.to_ascii_lowercase().ends_with(".jsonl") { log(session)? } else { markdown(session)? };
    match fs_write::write(session, &path, &Buffer::new(text.as_bytes()), &Expected::Absent, None) {
        Ok(_) => Ok(format!("Wrote {path}")),
        Err(error) if error.kind == ErrorKind::Conflict => {
            Err(format!("{path} exists already; name another file").into())
        }
        Err(error) if error.kind == ErrorKind::Denied => Err(format!(
            "this session may not write {path}; name a file in the workspace, or run `tenon session export {id}`"
        )
        .into()),
        Err(error) => Err(error),
    }
}

fn log(session: &Session) -> Result<String> {
    session.commit()?;
    let (mut text, mut next) = (String::new(), Some(0));
    while let Some(start) = next {
        let page = sessions::export(&session.id(), start)?;
        text += &page.text;
        next = page.next;
    }
    Ok(text)
}

fn markdown(session: &Session) -> Result<String> {
    let wanted = types(&["user/message", "assistant/message", "tool/call", "tool/result"]);
    let (mut out, mut start) = (format!("# Session {}\n", session.id()), 0);
    loop {
        let events = session.read(start, &wanted, 256)?;
        let Some(last) = events.last() else { return Ok(scrub(&out).into()) };
        start = last.seq + 1;
        for item in events.iter().filter_map(Item::of) {
            let _ = match item {
                Item::User { text } => write!(out, "\n## You\n\n{text}\n\n## Agent\n"),
                Item::Assistant { text, .. } if !text.trim().is_empty() => write!(out, "\n{}\n", text.trim_end()),
                Item::Call { name, arguments, .. } => {
                    write!(out, "\n{}", fenced("call", &format!("{name} {arguments}")))
                }
                Item::Result { text, meta, is_error, .. } => match meta.as_ref().and_then(|meta| meta["diff"].as_str())
                {
                    Some(diff) => write!(out, "\n{}", fenced("diff", diff)),
                    None => write!(out, "\n{}", fenced(if is_error { "error" } else { "result" }, &text)),
                },
                _ => Ok(()),
            };
        }
    }
}

fn fenced(label: &str, text: &str) -> String {
    let text = scrub(text);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{label}\n{}\n{fence}\n", text.trim_end())
}
