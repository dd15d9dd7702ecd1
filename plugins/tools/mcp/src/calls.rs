//! A call of one of a server's tools, and its result as the model reads it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::messages::{Block, Image};
use tenon_sdk::streams::Buffer;
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Call, Entry, Error, Outcome, Result, Session};

use crate::catalog::{self, Action, Target};
use crate::config::Server;
use crate::http::EXPIRED;
use crate::link::Link;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    mcp: Target,
    parameters: Value,
    read_only: bool,
    #[serde(default)]
    closed_world: bool,
}

pub fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
    let (session, data) = (call.session()?, serde_json::from_str::<Data>(&tool.info().data)?);
    let server = crate::server_named(&data.mcp.server)?;
    let mut arguments = call.json()?;
    // Many models write null for a parameter that they mean to leave out.
    let takes_null = |name: &str| data.parameters["properties"][name].to_string().contains("\"null\"");
    arguments
        .as_object_mut()
        .into_iter()
        .for_each(|given| given.retain(|name, value| !value.is_null() || takes_null(name)));
    approve(&session, &server, call, &arguments, &data)?;

    let request = |method: &str, parameters: &Value| {
        let result = match Link::to(&server)?.request(method, parameters.clone()) {
            Err(error) if error.code == EXPIRED => Link::to(&server)?.request(method, parameters.clone()),
            result => result,
        };
        result.map_err(|error| error.context(format!("the MCP server {}", server.name)))
    };
    let outcome = match &data.mcp.action {
        Action::Call(name) => {
            result(&session, request("tools/call", &json!({ "name": name, "arguments": arguments }))?)
        }
        Action::ReadResource => {
            let read = request("resources/read", &arguments)?;
            Outcome::new(items(&read["contents"]).flat_map(|contents| resource(&session, contents)).collect())
        }
        Action::ListResources => {
            let listed = request("resources/list", &arguments)?;
            // Templates are optional, and belong with the first page.
            let templates = arguments["cursor"].is_null().then(|| request("resources/templates/list", &json!({})).ok());
            let templates = templates.flatten().unwrap_or_default();
            let lines = items(&listed["resources"]).chain(items(&templates["resourceTemplates"])).map(resource_line);
            let more =
                listed["nextCursor"].as_str().map(|cursor| format!("[There are more; give the cursor {cursor}]"));
            Outcome::text(Vec::from_iter(lines.chain(more)).join("\n"))
        }
        Action::Connect => {
            Link::to(&server).map(|_| Outcome::text("The server is ready, and its tools are now offered."))?
        }
    };
    // It fails only if the call is cancelled, and the result is worth keeping then too.
    let _ = catalog::refresh(&server);
    let is_empty = outcome.content.iter().all(|block| block.as_text().is_some_and(|text| text.trim().is_empty()));
    Ok(if is_empty {
        Outcome { content: vec![Block::Text("[The result is empty]".into())], ..outcome }
    } else {
        outcome
    })
}

/// A call needs approval if it can do what the session's commands cannot, unless the server's entry says otherwise.
fn approve(session: &Session, server: &Server, call: &Call, arguments: &Value, tool: &Data) -> Result<()> {
    let options = session.options()?;
    let (name, stays_inside) = match &tool.mcp.action {
        Action::Call(name) => (name.as_str(), tool.closed_world),
        Action::ReadResource => ("read_resource", false),
        Action::ListResources => ("list_resources", arguments.as_object().is_none_or(|given| given.is_empty())),
        Action::Connect => ("connect", true),
    };
    let is_sealed = server.url.is_none() && !server.unconfined && !server.sandbox.network;
    let in_entry =
        || format!(r#""autoApprove": [{}] or "ask": false for {} in {}"#, json!(name), server.name, server.origin);
    let (why, remedy) = match (options.permission.as_deref(), server.ask) {
        (Some("read-only"), _) if !tool.read_only => {
            ("may change things, and the session is read-only", Some("--permission workspace-write".into()))
        }
        (Some("danger-full-access"), _) | (_, Some(false)) => return Ok(()),
        _ if server.auto_approve.iter().any(|approved| approved == name) => return Ok(()),
        (_, Some(true)) => ("is of a server that has `ask`", None),
        _ if is_sealed || tool.read_only && (stays_inside || options.allow_network) => return Ok(()),
        _ if tool.read_only => ("can reach the network", Some(format!("--allow-network, or {}", in_entry()))),
        _ => ("may change things outside the sandbox", Some(in_entry())),
    };
    let scope = if options.permission.as_deref() == Some("read-only") { " in a read-only session" } else { "" };
    let request = Request {
        tool: call.name(),
        call_id: Some(call.id()),
        reason: format!("the tool {why}"),
        preview: serde_json::to_string_pretty(arguments)?,
        rule: Some(format!("call {} with any arguments{scope}", call.name())),
        remedy,
        extra: Some(json!({ "format": "json" }).to_string()),
    };
    let denied = |cause| Error::denied("TOOL_DENIED", format!("the tool {why}; {cause}"));
    match approval::ask(session, &request) {
        Ok(Verdict::AllowedOnce | Verdict::AllowedForSession) => Ok(()),
        Ok(Verdict::Cancelled) => Err(Error::cancelled("ABORTED", "cancelled before the tool ran")),
        Err(error) if !error.is_no_provider() => Err(error),
        Ok(Verdict::Rejected) => Err(denied("the user did not approve the call")),
        _ => Err(denied("it needs approval, and nobody can be asked")),
    }
}

fn result(session: &Session, result: Value) -> Outcome {
    let mut content = Vec::from_iter(items(&result["content"]).flat_map(|block| blocks(session, block)));
    let value = result.get("structuredContent").filter(|value| !value.is_null()).map(Value::to_string);
    if !content.iter().any(|block| block.as_text().is_some()) {
        content.extend(value.clone().map(Block::Text));
    }
    let error = (result["isError"] == true).then(|| Error::failed("MCP_TOOL_ERROR", Block::join_text(&content)));
    if error.is_some() {
        content.insert(0, Block::Text("Error: the tool failed".into()));
    }
    Outcome { error, value, ..Outcome::new(content) }
}

fn blocks(session: &Session, block: &Value) -> Vec<Block> {
    match block["type"].as_str().unwrap_or("unknown") {
        "text" => {
            Vec::from_iter(block["text"].as_str().filter(|text| !text.is_empty()).map(|text| Block::Text(text.into())))
        }
        "image" => vec![picture(session, &block["data"])],
        "resource" => resource(session, &block["resource"]),
        "resource_link" => vec![Block::Text(format!("Resource: {}", resource_line(block)))],
        other => vec![Block::Text(format!("[Content of the type {other} was left out]"))],
    }
}

fn resource(session: &Session, contents: &Value) -> Vec<Block> {
    let media_type = contents["mimeType"].as_str().unwrap_or_default();
    let decoded = || String::from_utf8(decode(&contents["blob"])).ok().filter(|text| !text.contains('\0'));
    let body = match contents["text"].as_str() {
        Some(text) => Block::Text(text.into()),
        None if media_type.starts_with("image/") && !media_type.contains("svg") => picture(session, &contents["blob"]),
        None => Block::Text(decoded().unwrap_or("[Binary data was left out]".into())),
    };
    [Block::Text(format!("Resource: {}", resource_line(contents))), body]
        .into_iter()
        .filter(|block| block.as_text() != Some(""))
        .collect()
}

fn resource_line(resource: &Value) -> String {
    let facts = ["uri", "uriTemplate", "name", "mimeType", "description"].map(|key| resource[key].as_str());
    Vec::from_iter(facts.into_iter().flatten()).join(" | ").replace('\n', " ")
}

fn picture(session: &Session, data: &Value) -> Block {
    let bytes = decode(data);
    let attached = tenon_picture::examine(&bytes, bytes.len() as u64, "it").and_then(|picture| {
        Ok(Block::Image(Image {
            attachment: session.attach(&Buffer::new(&bytes))?,
            media_type: picture.media_type.into(),
            extra: None,
        }))
    });
    attached.unwrap_or_else(|error| Block::Text(format!("[An image was left out: {error}]")))
}

fn decode(data: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(data.as_str().unwrap_or_default()).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
