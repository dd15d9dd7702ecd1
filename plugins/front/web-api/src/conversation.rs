//! Talking to an agent: messages and their images, the queue, slash commands, and the files to mention.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_front::image::{MAX_IMAGE_BYTES, MAX_IMAGES, image_type};
use tenon_front::{with_scratch, workspace};
use tenon_sdk::agent::{agents, inbox, subagents, types::Delivery};
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::GlobQuery;
use tenon_sdk::messages::{Block, Image};
use tenon_sdk::{Error, Result, Session, registry, sessions};
use tenon_web_kit::{WebRequest, WebResponse, json_body, json_value, parameter, respond};

use crate::{done, live};

const MAX_FILES: u32 = 30;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Message {
    text: String,
    /// Attachment ids.
    images: Vec<String>,
    steer: bool,
}

pub fn send(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let Message { text, images, steer } = json_body(request)?;
    if images.len() > MAX_IMAGES {
        return Err(Error::invalid("TOO_MANY_IMAGES", format!("a message has at most {MAX_IMAGES} images")));
    }
    if let Some(parent) = live::parent_of(&path[0])? {
        if !images.is_empty() {
            return Err(Error::invalid("TOO_MANY_IMAGES", "a subagent takes only text"));
        }
        subagents::message(&parent, &path[0], &text)?;
        return Ok(WebResponse { status: 202, ..json_value(json!({ "id": "" })) });
    }
    let session = live::open(&path[0])?;
    let images = images.into_iter().map(|attachment| {
        let media_type = image_type(&session.attachment(&attachment)?)?.into();
        Ok(Block::Image(Image { attachment, media_type, extra: None }))
    });
    let content = images.chain([Ok(Block::Text(text))]).collect::<Result<Vec<_>>>()?;
    deliver(&session, &content, if steer { Delivery::Steer } else { Delivery::Followup })
}

/// Answers once the message would survive the end of this process.
fn deliver(session: &Session, content: &[Block], delivery: Delivery) -> Result<WebResponse> {
    let id = agents::prompt(session, content, delivery)?;
    session.commit()?;
    Ok(WebResponse { status: 202, ..json_value(json!({ "id": id })) })
}

fn not_queued() -> Error {
    Error::conflict("NOT_QUEUED", "the message no longer waits; the agent may have taken it")
}

pub fn withdraw(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    agents::withdraw(&live::open(&path[0])?, &path[1])?.then(done).ok_or_else(not_queued)
}

/// Moves a message from the next turn to the next step.
pub fn promote(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let session = live::open(&path[0])?;
    match inbox::pending(&session)?.next_turn.into_iter().find(|message| message.id == path[1]) {
        Some(message) if agents::withdraw(&session, &message.id)? => {
            deliver(&session, &message.content, Delivery::Steer)
        }
        _ => Err(not_queued()),
    }
}

pub fn cancel(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
    struct Body {
        keep_queue: bool,
    }
    let Body { keep_queue } = json_body(request)?;
    match live::parent_of(&path[0])? {
        Some(parent) => subagents::stop(&parent, Some(&path[0])).map(|_| done()),
        None => agents::cancel(&live::open(&path[0])?, "user", keep_queue).map(|()| done()),
    }
}

pub fn commands(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let entries = match parameter::<String>(&request.query, "session")? {
        Some(id) => agents::commands(&sessions::inspect(&id)?)?,
        None => registry::entries("user/command"),
    };
    let commands = entries.iter().map(|entry| {
        let data: Value = serde_json::from_str(&entry.data).unwrap_or_default();
        json!({ "name": entry.name, "description": data["description"].as_str(), "hint": data["hint"].as_str() })
    });
    Ok(json_value(json!({ "commands": Vec::from_iter(commands) })))
}

pub fn command(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        line: String,
    }
    let Body { line } = json_body(request)?;
    let text = agents::command(&live::open(&path[0])?, &line)?;
    let text = text.ok_or_else(|| Error::not_found("NO_COMMAND", "the line names no command; see /api/commands"))?;
    Ok(json_value(json!({ "text": text })))
}

pub fn attach(WebRequest { body, .. }: &WebRequest, path: &[String]) -> Result<WebResponse> {
    if body.size() > MAX_IMAGE_BYTES {
        return Err(Error::limit("BODY_TOO_LARGE", "an image has at most 5 MiB; scale it down"));
    }
    let media_type = image_type(body)?;
    let id = live::open(&path[0])?.attach(body)?;
    Ok(WebResponse { status: 201, ..json_value(json!({ "id": id, "mediaType": media_type })) })
}

pub fn attachment(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let bytes = sessions::inspect(&path[0])?.attachment(&path[1])?;
    Ok(respond(image_type(&bytes).unwrap_or("application/octet-stream"), bytes))
}

/// The workspace's files whose path holds the text, in any letter case.
pub fn files(WebRequest { query, .. }: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let text: String = parameter(query, "q")?.unwrap_or_default();
    let literal = text.chars().take(200).map(|c| match c {
        '/' => "*/**/*".into(),
        _ if c.is_ascii_alphabetic() => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.to_string(),
    });
    let mut pattern = format!("**/*{}", String::from_iter(literal));
    pattern.push_str(if pattern.ends_with('*') { "" } else { "*" });
    let paths = with_scratch(workspace(parameter(query, "cwd")?)?, |scratch| {
        let root = format!("{}/", fs::locate(scratch)?.workspace.trim_end_matches('/'));
        let found = fs::glob(scratch, &GlobQuery { path: ".".into(), pattern, max_paths: MAX_FILES, extra: None })?;
        Ok(Vec::from_iter(found.paths.iter().map(|path| path.trim_prefix(&root).to_owned())))
    })?;
    Ok(json_value(json!({ "files": paths })))
}
