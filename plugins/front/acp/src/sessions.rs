//! Opening, listing and closing sessions.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_front::{Launch, creation, workspace};
use tenon_rpc::{Request, followed};
use tenon_sdk::agent::agents;
use tenon_sdk::sessions::{self, Creation, Selection, Summary};
use tenon_sdk::{Error, Result, Scope, Session};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::{Conversation, choices, updates};

const FIRST_PAGE: u32 = 100;
const PAGE_GROWTH: u32 = 4;
const LARGEST_PAGE: u32 = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    pub session_id: String,
}

/// A session that the client has opened.
pub fn find(id: &str) -> Result<Session> {
    followed(id).ok_or_else(|| {
        Error::not_found("SESSION_NOT_FOUND", format!("the session {id:.200} is not open; use session/load first"))
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    cwd: String,
    additional_directories: Option<Vec<String>>,
    mcp_servers: Option<Vec<McpServer>>,
}

/// Serves `session/new`, `session/load`, which replays the conversation, and `session/resume`, which does not.
pub fn open(request: &Request) -> Result<()> {
    let Opening { cwd, additional_directories, mcp_servers } = request.params()?;
    let (cwd, servers) = (folder(cwd)?, mcp_config(mcp_servers.unwrap_or_default())?);
    let mut launch: Launch = Scope::Row.kept(crate::COMMAND_LINE)?.unwrap_or_default();
    for directory in additional_directories.unwrap_or_default() {
        launch.add_dirs.push(folder(directory)?);
    }
    let is_new = request.method == "session/new";
    let session = if is_new {
        agents::create(&Creation { preset: launch.preset.clone(), ..creation(cwd) }, &launch.agent_options())?
    } else {
        resume(&request.params::<Named>()?.session_id, &cwd, &launch)?
    };
    add_servers(&session, servers, is_new)?;
    let commands = commands(&session)?;
    Conversation::with(&session, |conversation| {
        conversation.follow(session.position().next_seq);
        if request.method == "session/load" {
            updates::replay(conversation)?;
        }
        let mut result = choices::describe(conversation)?;
        if is_new {
            result["sessionId"] = session.id().into();
        }
        conversation.out.respond(&request.id, Ok(result));
        updates::send(conversation, "available_commands_update", json!({ "availableCommands": commands }));
        Ok(())
    })
}

fn folder(path: String) -> Result<String> {
    if !path.starts_with('/') {
        return Err(Error::invalid("INVALID_CWD", format!("a folder must be an absolute path, not {path:?}")));
    }
    workspace(Some(path))
}

/// The editor shows one project, so the agent must not be at work in another.
fn resume(id: &str, cwd: &str, launch: &Launch) -> Result<Session> {
    let among = Selection { cwd: None, ids: vec![id.into()], top_level: false, extra: None };
    if let Some(Summary { info, .. }) = sessions::list(&among, 0, 1)?.pop().filter(|found| found.info.cwd != cwd) {
        return Err(Error::invalid("INVALID_CWD", format!("the session {id} works in {}; open it there", info.cwd)));
    }
    match followed(id) {
        // It keeps the mode that the user chose, which may be narrower than the command line's.
        Some(session) => {
            agents::configure(&session, &json!({ "addDirs": launch.add_dirs }).to_string()).map(|()| session)
        }
        None => agents::resume(id, &launch.agent_options()),
    }
}

fn commands(session: &Session) -> Result<Vec<Value>> {
    let described = agents::commands(session)?.into_iter().map(|entry| {
        let data: Value = serde_json::from_str(&entry.data).unwrap_or_default();
        let input = data["hint"].as_str().map(|hint| json!({ "hint": hint }));
        json!({ "name": entry.name, "description": data["description"].as_str().unwrap_or_default(), "input": input })
    });
    Ok(described.collect())
}

#[derive(Deserialize)]
struct McpServer {
    name: String,
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    url: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Pair>,
    #[serde(default)]
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

/// The servers as the usual `mcpServers` map.
fn mcp_config(servers: Vec<McpServer>) -> Result<Map<String, Value>> {
    let map = |pairs: Vec<Pair>| Map::from_iter(pairs.into_iter().map(|pair| (pair.name, pair.value.into())));
    let entry =
        |McpServer { name, transport, command, url, args, env, headers }| match (transport.as_deref(), command, url) {
            (None | Some("stdio"), Some(command), _) => {
                Ok((name, json!({ "command": command, "args": args, "env": map(env) })))
            }
            (Some("http"), _, Some(url)) => Ok((name, json!({ "url": url, "headers": map(headers) }))),
            _ => Err(Error::invalid(
                "INVALID_PARAMS",
                format!("the MCP server {name} must have a command, or the type http and a url"),
            )),
        };
    servers.into_iter().map(entry).collect()
}

fn add_servers(session: &Session, servers: Map<String, Value>, is_new: bool) -> Result<()> {
    if servers.is_empty() && is_new {
        return Ok(());
    }
    let (is_empty, config) = (servers.is_empty(), Value::from(servers).to_string());
    match crate::tenon::mcp::servers::add(session, &config) {
        Err(error) if error.is_no_provider() && is_empty => {}
        Err(error) if error.is_cancelled() => return Err(error),
        // The session is of use without them.
        Err(error) => tenon_sdk::warn(error.context("the editor's MCP servers were not added")),
        Ok(()) => {}
    }
    Ok(())
}

#[derive(Deserialize)]
pub struct Listing {
    cwd: Option<String>,
    cursor: Option<String>,
}

pub fn list(Listing { cwd, cursor }: Listing) -> Result<Value> {
    let start: u32 = cursor.as_deref().unwrap_or("0").parse().map_err(|_| {
        Error::invalid("INVALID_PARAMS", "the cursor is not one that session/list gave; start again without one")
    })?;
    // A folder that is gone may still have sessions.
    let cwd = cwd.map(|cwd| folder(cwd.clone()).unwrap_or(cwd));
    // Each page costs a sort of all sessions, so a client that goes on gets larger ones.
    let size = start.saturating_mul(PAGE_GROWTH).clamp(FIRST_PAGE, LARGEST_PAGE);
    let found = sessions::list(&Selection { cwd, ids: Vec::new(), top_level: true, extra: None }, start, size + 1)?;
    let described = found.iter().take(size as usize).map(|Summary { info, title, updated_at, .. }| {
        let updated = OffsetDateTime::from_unix_timestamp((updated_at / 1000) as i64).ok();
        let updated = updated.and_then(|time| time.format(&Rfc3339).ok());
        json!({ "sessionId": info.id, "cwd": info.cwd, "title": title, "updatedAt": updated })
    });
    let mut page = json!({ "sessions": Vec::from_iter(described) });
    if found.len() > size as usize {
        page["nextCursor"] = start.saturating_add(size).to_string().into();
    }
    Ok(page)
}

pub fn close(Named { session_id }: Named) -> Result<()> {
    let Some(session) = followed(&session_id) else { return Ok(()) };
    tenon_rpc::command::cancel_all(&session, false)?;
    sessions::close(&session)?;
    // A closing session waits only so long for its listeners, and a client that is slow to read holds this one up.
    let_go(&session)
}

/// For a session that has closed.
pub fn let_go(session: &Session) -> Result<()> {
    Conversation::with(session, crate::turn::abandon).and(Conversation::forget(session))
}

pub fn delete(named: Named) -> Result<()> {
    let id = named.session_id.clone();
    close(named)?;
    tenon_front::delete_session(&id)
        .or_else(|error| if error.code == "SESSION_NOT_FOUND" { Ok(()) } else { Err(error) })
}
