//! The Model Context Protocol client. Each session has servers of its own, which start in the background.
//!
//! `sources` and `config` say which servers there are, `link` talks to one over `stdio` or `http`, `catalog` turns
//! what it offers into tools, and `calls` runs those. This file starts and stops servers.

mod calls;
mod catalog;
mod command;
mod config;
mod form;
mod http;
mod link;
mod sources;
mod stdio;

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tenon_sdk::tasks::{self, Owner, Task};
use tenon_sdk::{Call, Entry, Error, Outcome, Parcel, Registration, Result, Scope, Session};
use tenon_sdk::{agent::setup, context, keep, lifecycle, prompt::fact, tools::tool, user, worker};

use config::Server;
use link::{Link, key};

tenon_sdk::bind!("tenon:mcp/provider@0.1.0" in ["../../sdk/wit", "wit"]);

const SERVERS: &str = "servers";
const FIRST_WAIT_MS: u64 = 3000;
/// Lets a burst of changes end before the tools are listed again.
const SETTLE_MS: u64 = 200;

struct Mcp;
tenon_sdk::export!(Mcp: lifecycle, worker, agent::setup, prompt::fact, tools::tool, user::command);
export!(Mcp);

impl lifecycle::Guest for Mcp {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        let data = json!({ "description": "Show the MCP servers, restart them, or trust the workspace's", "hint": command::USAGE });
        Ok(vec![Registration::new("user/command", "mcp", data)])
    }
}

impl setup::Guest for Mcp {
    /// Nothing about a server is a reason to refuse a session.
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        let info = session.info();
        let extra: Value = serde_json::from_str(info.extra.as_deref().unwrap_or("null")).unwrap_or_default();
        if extra["replayOf"].is_null() {
            let notices = apply(session).unwrap_or_else(|error| vec![format!("the MCP servers are left out: {error}")]);
            notices.into_iter().filter(|_| info.depth == 0).for_each(tenon_sdk::warn);
        }
        Ok(None)
    }
}

impl exports::tenon::mcp::servers::Guest for Mcp {
    fn add(session: &Session, servers: String) -> Result<()> {
        let servers = config::parse(&serde_json::from_str(&servers)?, "the client", &|text| Ok(text.into()))?;
        share(session, &servers.into_iter().collect::<Result<Vec<_>>>()?)?;
        apply(session).map(drop)
    }
}

impl tool::Guest for Mcp {
    fn invoke(tool: &Entry, call: &Call) -> Result<Outcome> {
        calls::invoke(tool, call)
    }
}

impl user::command::Guest for Mcp {
    fn run(_: &Entry, session: &Session, input: String) -> Result<String> {
        command::run(session, &input)
    }
}

impl fact::Guest for Mcp {
    /// There is such a fact only while a server starts for the first time. It says nothing, but a step asks for facts
    /// before it asks for tools, so this is where the first request gives the server a moment.
    fn describe(entry: &Entry, _: &Session) -> Result<Option<String>> {
        let (name, until): (String, u64) =
            serde_json::from_value(serde_json::from_str::<Value>(&entry.info().data)?["wait"].take())?;
        let server = server_named(&name)?;
        let Some(starting) = starting(&server)? else { return Ok(None) };
        if tasks::wait(&[&starting.ready()], Some(until.saturating_sub(now())))?.is_none()
            && catalog::recall(&server)?.is_none()
        {
            catalog::remember(&server, None)?;
        }
        Ok(None)
    }
}

impl worker::Guest for Mcp {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        match name.as_str() {
            "start" => connect(&input.parse()?)?,
            "refresh" => tasks::sleep(SETTLE_MS).and_then(|()| catalog::refresh(&input.parse()?))?,
            "form" => Link::unpack_with(&input).and_then(|(link, request)| form::run(&link, &request))?,
            "listen-http" => http::listen(&Link::unpack(&input)?),
            "listen-stdio" => return stdio::listen(&Link::unpack(&input)?, &input.last()?).map(Parcel::text),
            "exchange" => {
                let (mut link, request) = Link::unpack_with(&input)?;
                let response = if link.stdin.is_some() {
                    stdio::exchange(&link, &request)
                } else {
                    http::exchange(&mut link, &request)
                };
                return Parcel::json(&(response?, link.http_session));
            }
            _ => {
                // Only the end of the session cancels this.
                while tasks::sleep(u32::MAX.into()).is_ok() {}
                keep::put(Scope::Row, &input.data, None, None)?;
            }
        }
        Ok(Parcel::empty())
    }
}

/// Keeps a client's servers where the session and its subagents find them, for as long as the session lasts.
fn share(session: &Session, servers: &[Server]) -> Result<()> {
    let slot = sources::added_key(&session.id());
    if keep::get(Scope::Row, &slot)?.is_none() {
        if servers.is_empty() {
            return Ok(());
        }
        tasks::spawn("forget", Parcel::text(&slot), Owner::Session)?;
    }
    Scope::Row.keep(&slot, &servers)
}

/// Makes the session's servers those that are configured now, and returns what there is to say of the configuration.
fn apply(session: &Session) -> Result<Vec<String>> {
    let _lock = keep::acquire(Scope::Session, SERVERS)?;
    let ((wanted, notices), running) = (sources::configured(session)?, servers()?);
    share(session, &sources::added(session)?)?;
    running.iter().filter(|server| !wanted.contains(server)).try_for_each(stop)?;
    Scope::Session.keep(SERVERS, &wanted)?;
    wanted.iter().filter(|server| !running.contains(server)).try_for_each(|server| start(session, server))?;
    Ok(notices)
}

fn start(session: &Session, server: &Server) -> Result<()> {
    let is_subagent = session.info().depth > 0;
    let entries = match catalog::recall(server)? {
        Some(known) => known.entries.unwrap_or_else(|| vec![catalog::placeholder(server)]),
        None if is_subagent => vec![catalog::placeholder(server)],
        None => {
            let wait = tenon_sdk::config::<Value>()?["firstWaitMs"].as_u64().unwrap_or(FIRST_WAIT_MS);
            let data = json!({ "wait": (&server.name, now().saturating_add(wait)) });
            vec![catalog::placeholder(server), Registration::new("prompt/fact", format!("mcp:{}", server.name), data)]
        }
    };
    catalog::publish(server, &entries)?;
    // Most subagents use no server, so theirs start with the first call.
    if !is_subagent {
        let task = tasks::spawn("start", Parcel::json(server)?, Owner::Session)?;
        keep::put(Scope::Session, &key("starting", server), Some(Parcel::empty().with(&task)), None)?;
    }
    Ok(())
}

/// Tools that are known stay on offer after a failure, since calling one tries again.
fn connect(server: &Server) -> Result<()> {
    if let Err(error) = Link::to(server)
        && context::cancelled().is_none()
    {
        tenon_sdk::warn(error);
        catalog::publish(server, &catalog::recall(server)?.and_then(|known| known.entries).unwrap_or_default())?;
    }
    Ok(())
}

fn starting(server: &Server) -> Result<Option<Task>> {
    keep::get(Scope::Session, &key("starting", server))?.map(|kept| kept.value.get(0)).transpose()
}

fn stop(server: &Server) -> Result<()> {
    starting(server)?.iter().for_each(|task| task.cancel("disposed"));
    let _lock = keep::acquire(Scope::Session, &key("link", server))?;
    Link::live(server)?.iter().for_each(Link::close);
    ["link", "fault"].iter().try_for_each(|what| keep::put(Scope::Session, &key(what, server), None, None))?;
    catalog::publish(server, &[])
}

fn stop_all() -> Result<()> {
    let _lock = keep::acquire(Scope::Session, SERVERS)?;
    servers()?.iter().try_for_each(stop)?;
    keep::put(Scope::Session, SERVERS, None, None)
}

fn servers() -> Result<Vec<Server>> {
    Ok(Scope::Session.kept(SERVERS)?.unwrap_or_default())
}

fn server_named(name: &str) -> Result<Server> {
    let server = servers()?.into_iter().find(|server| server.name == name);
    server.ok_or_else(|| Error::unavailable(link::BROKEN, format!("the MCP server {name} has been removed")))
}

fn session() -> Result<Session> {
    context::current_session().ok_or_else(|| "an MCP server needs a session".into())
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
