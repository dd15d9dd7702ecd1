//! Reading a log: in pages, as an export, and as the request that a model was sent.

use serde_json::{Value, json};
use tenon_sdk::log::Event;
use tenon_sdk::streams::{self, Buffer, Writer};
use tenon_sdk::{Error, Parcel, Result, Session, sessions};
use tenon_web_kit::{WebRequest, WebResponse, json_text, json_value, parameter, respond};

pub const EXPORT_TASK: &str = "export";
const MAX_PAGE: u32 = 5000;
/// A page ends early once it is this large.
const PAGE_BYTES: usize = 8 << 20;
const BATCH: u32 = 128;

pub fn types(query: &str) -> Result<Vec<String>> {
    Ok(parameter::<String>(query, "types")?.as_deref().unwrap_or("*").split(',').map(String::from).collect())
}

/// With `from`, the first events of the range; without, the last.
pub fn page(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let (session, query) = (sessions::inspect(&path[0])?, &request.query);
    let (types, limit) = (types(query)?, parameter(query, "limit")?.unwrap_or(500).clamp(1, MAX_PAGE) as usize);
    let (from, before) = (parameter::<u64>(query, "from")?, parameter(query, "before")?.unwrap_or(u64::MAX));
    let (mut page, mut bytes, mut more) = (Vec::<Event>::new(), 0, false);
    'pages: loop {
        let edge = page.last().map(|event| event.seq);
        let batch = match from {
            Some(from) => session.read(edge.map_or(from, |seq| seq + 1), &types, BATCH)?,
            None => session.read_back(edge.unwrap_or(before), &types, BATCH)?.into_iter().rev().collect(),
        };
        let is_last = batch.is_empty() || batch.iter().any(|event| event.seq >= before);
        for event in batch.into_iter().filter(|event| event.seq < before) {
            more = page.len() == limit || bytes > PAGE_BYTES;
            if more {
                break 'pages;
            }
            bytes += event.data.len();
            page.push(event);
        }
        if is_last {
            break;
        }
    }
    page.sort_by_key(|event| event.seq);
    let mut text = format!(r#"{{"more":{more},"events":["#);
    for (position, event) in page.iter().enumerate() {
        text.push_str(if position > 0 { "," } else { "" });
        tenon_front::event_json(event, &mut text);
    }
    Ok(json_text(&(text + "]}")))
}

pub fn export(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let first = sessions::export(&path[0], 0)?;
    let rest = first.next.map(|next| streams::produce_bytes(EXPORT_TASK, Parcel::json(&(&path[0], next))?));
    Ok(WebResponse { rest: rest.transpose()?, ..respond("application/jsonl", Buffer::new(first.text.as_bytes())) })
}

pub fn write_export(input: &Parcel) -> Result<()> {
    let ((id, mut next), writer): ((String, Option<u64>), Writer) = (input.parse()?, input.last()?);
    while let Some(start) = next {
        let page = sessions::export(&id, start)?;
        writer.write(page.text.as_bytes())?;
        next = page.next;
    }
    Ok(())
}

pub fn request(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let session = sessions::inspect(&path[0])?;
    let missing = || Error::not_found("NO_REQUEST", format!("there is no request/sent event at seq {}", path[1]));
    let seq: u64 = path[1].parse().map_err(|_| missing())?;
    let sent = session.read(seq, &["request/sent".into()], 1)?.pop().filter(|event| event.seq == seq);
    let mut sent: Value = sent.ok_or_else(missing)?.parse()?;
    let logged = session.read_back(seq, &["request/header".into()], 1)?.pop().map(|event| event.parse::<Value>());
    let header = match sent["header"].take() {
        Value::Null => logged.transpose()?.unwrap_or_default()["header"].take(),
        own => own,
    };
    let kept = surface(&session, seq)?.into_iter().take(sent["keep"].as_u64().unwrap_or(0) as usize);
    let added = sent["add"].as_array().cloned().unwrap_or_default();
    let messages = Vec::from_iter(kept.map(|(_, message)| message).chain(added));
    Ok(json_value(json!({ "hash": sent["hash"], "purpose": sent["purpose"], "header": header, "messages": messages })))
}

/// The messages that were on the surface just before `end`, each with its seq.
fn surface(session: &Session, end: u64) -> Result<Vec<(u64, Value)>> {
    let types = ["user/message", "assistant/message", "tool/result"].map(String::from);
    let (mut nodes, mut start) = (Vec::<(u64, Value)>::new(), 0);
    while start < end {
        let batch = session.read(start, &types, BATCH)?;
        start = batch.last().map_or(end, |event| event.seq + 1);
        for event in batch.iter().filter(|event| event.seq < end) {
            let mut data: Value = event.parse()?;
            let message = if event.type_ == "user/message" { data } else { data["message"].take() };
            if event.is_replacement() {
                let envelope: Value = serde_json::from_str(event.extra.as_deref().unwrap_or_default())?;
                let position = |key| nodes.iter().position(|(seq, _)| envelope["surfaceOp"][key] == *seq);
                if let Some((first, last)) =
                    position("start").zip(position("end")).filter(|(first, last)| first <= last)
                {
                    nodes.splice(first..=last, [(event.seq, message)]);
                }
            } else if event.type_ != "assistant/message" || message["content"] != json!([]) {
                nodes.push((event.seq, message));
            }
        }
    }
    Ok(nodes)
}
