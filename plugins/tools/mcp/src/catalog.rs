//! What a server offers, as entries of the session's registry.
//!
//! The last list is stored, so that a session has its tools from the start and never waits for a server that it knows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Parcel, Registration, Result, Scope, keep, registry, store, tool};

use crate::config::Server;
use crate::link::{Link, key};

const MAX_TOOLS: usize = 1000;
const MAX_PAGES: usize = 100;
const DESCRIPTION_CHARACTERS: usize = 4000;

/// What an entry stands for; the `mcp` key of its data.
#[derive(Serialize, Deserialize)]
pub struct Target {
    pub server: String,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    Call(String),
    ListResources,
    ReadResource,
    Connect,
}

#[derive(Serialize, Deserialize)]
pub struct Remembered {
    /// Of the server's configuration, which may hold keys.
    digest: String,
    /// None for a server that was once waited for in vain.
    pub entries: Option<Vec<Registration>>,
}

fn store_key(server: &Server) -> String {
    format!("catalog {}", crate::digest(&key(&server.origin, server)))
}

pub fn recall(server: &Server) -> Result<Option<Remembered>> {
    let stored =
        store::get(Scope::Row, &store_key(server))?.and_then(|stored| serde_json::from_str(&stored.value).ok());
    let digest = crate::digest(&serde_json::to_string(server)?);
    Ok(stored.filter(|stored: &Remembered| stored.digest == digest))
}

pub fn remember(server: &Server, entries: Option<Vec<Registration>>) -> Result<()> {
    let text = serde_json::to_string(&Remembered { digest: crate::digest(&serde_json::to_string(server)?), entries })?;
    let before = store::get(Scope::Row, &store_key(server))?;
    if before.is_some_and(|before| before.value == text) {
        Ok(())
    } else {
        store::put(Scope::Row, &store_key(server), Some(&text), None)
    }
}

pub fn publish(server: &Server, entries: &[Registration]) -> Result<()> {
    registry::publish(Scope::Session, &key("server", server), entries)
}

/// Lists the server's tools, and publishes all of them or none.
pub fn discover(link: &Link) -> Result<()> {
    let server = &link.server;
    let offers = |what: &str| link.greeting["capabilities"].get(what).is_some_and(|offer| !offer.is_null());
    let mut tools = BTreeMap::new();
    if offers("resources") {
        let name = &server.name;
        let text = |key: &str| json!({ "type": "object", "properties": { key: { "type": "string" } } });
        let mut uri = text("uri");
        uri["required"] = json!(["uri"]);
        let list = format!("List the resources of the MCP server {name}, and its templates for URIs.");
        tools.insert("list_resources".into(), own_tool(Action::ListResources, server, list, text("cursor")));
        tools.insert(
            "read_resource".into(),
            own_tool(Action::ReadResource, server, format!("Read a resource of the MCP server {name}."), uri),
        );
    }
    for listed in if offers("tools") { list_tools(link)? } else { Vec::new() } {
        tools.extend(
            listed["name"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map(|name| (name.to_owned(), describe(server, name, &listed))),
        );
    }
    tools.retain(|name, _| {
        !server.exclude_tools.contains(name) && server.include_tools.as_ref().is_none_or(|only| only.contains(name))
    });

    let mut entries = Vec::from_iter(tools.into_iter().map(|(name, data)| entry(server, &name, data)));
    if let Some(advice) = link.greeting["instructions"].as_str().map(shortened).filter(|text| !text.is_empty()) {
        let text = format!("The MCP server {} says this of its tools:\n{advice}", server.name);
        entries.push(Registration::section(format!("mcp:{}", server.name), 190, &text));
    }
    publish(server, &entries)?;
    // A list too large to store only costs the next session a wait.
    let _ = remember(server, Some(entries));
    Ok(())
}

fn list_tools(link: &Link) -> Result<Vec<Value>> {
    let (mut tools, mut parameters) = (Vec::new(), json!({}));
    for _ in 0..MAX_PAGES {
        let page = link.request("tools/list", parameters)?;
        tools.extend(page["tools"].as_array().ok_or("its list of tools is not a list")?.iter().cloned());
        match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
            _ if tools.len() > MAX_TOOLS => break,
            Some(cursor) => parameters = json!({ "cursor": cursor }),
            None => return Ok(tools),
        }
    }
    Err(format!("it lists more than {MAX_TOOLS} tools, or more than {MAX_PAGES} pages of them").into())
}

fn describe(server: &Server, name: &str, listed: &Value) -> Value {
    // Providers refuse the whole request for one tool whose parameters are not an object with properties.
    let mut parameters = listed["inputSchema"].as_object().cloned().unwrap_or_default();
    parameters.insert("type".into(), "object".into());
    if !parameters.get("properties").is_some_and(Value::is_object) {
        parameters.insert("properties".into(), json!({}));
    }
    parameters.retain(|_, value| !value.is_null());
    let read_only = listed["annotations"]["readOnlyHint"] == true;
    json!({
        "description": shortened(listed["description"].as_str().or(listed["title"].as_str()).unwrap_or(name)),
        "parameters": parameters,
        "output": listed["outputSchema"].as_object(),
        "parallel": read_only,
        "readOnly": read_only,
        "closedWorld": listed["annotations"]["openWorldHint"] == false,
        "mcp": Target { server: server.name.clone(), action: Action::Call(name.into()) },
    })
}

fn own_tool(action: Action, server: &Server, description: String, parameters: Value) -> Value {
    let target = Target { server: server.name.clone(), action };
    json!({ "description": description, "parameters": parameters, "parallel": true, "readOnly": true, "mcp": target })
}

fn entry(server: &Server, name: &str, data: Value) -> Registration {
    Registration::new(tool::KIND, format!("mcp__{}__{name}", server.name), data)
}

/// Stands in for the tools of a server that has never listed any.
pub fn placeholder(server: &Server) -> Registration {
    let description = format!(
        "The MCP server {} is still starting. Call this to wait for its tools, if the task may need them.",
        server.name
    );
    entry(
        server,
        "connect",
        own_tool(Action::Connect, server, description, json!({ "type": "object", "properties": {} })),
    )
}

fn shortened(text: &str) -> String {
    text.trim().chars().take(DESCRIPTION_CHARACTERS).collect()
}

/// However often a server says that its tools have changed, one task waits to list them.
pub fn mark_stale(server: &Server) -> Result<()> {
    keep::put(Scope::Session, &key("stale", server), Some(Parcel::empty()), Some(0))?;
    tasks::spawn("refresh", Parcel::json(server)?, Owner::Session).map(drop)
}

/// Once this returns, the session has every change that the server has announced.
pub fn refresh(server: &Server) -> Result<()> {
    let _lock = keep::acquire(Scope::Session, &key("link", server))?;
    if keep::get(Scope::Session, &key("stale", server))?.is_none() {
        return Ok(());
    }
    keep::put(Scope::Session, &key("stale", server), None, None)?;
    match Link::live(server)?.map(|link| discover(&link)) {
        Some(Err(error)) if !error.is_cancelled() => {
            tenon_sdk::warn(format!("the MCP server {} keeps its earlier tools: {error}", server.name))
        }
        _ => {}
    }
    Ok(())
}
