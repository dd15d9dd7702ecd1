//! The requests that a client makes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tenon_front::{Launch, Listed, creation, with_scratch, workspace};
use tenon_rpc::content::{self, Content};
use tenon_rpc::{Request, Thread, command, followed};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::llm::models;
use tenon_sdk::messages::CallConfig;
use tenon_sdk::session::status::State;
use tenon_sdk::sessions::{self, Creation, Seed, Selection};
use tenon_sdk::{Error, Result, Scope, Session};

use crate::client::{self, Capabilities};
use crate::progress::{self, Progress};

const DEFAULTS: &str = "defaults";
/// Fixed by the protocol.
const SERVER_NAME: &str = "deepseek-harness-sdk-runtime";
const OPTIONS: [&str; 9] =
    ["preset", "tools", "permission", "plan", "allowNetwork", "addDirs", "maxSteps", "maxTokens", "timeoutMs"];

pub fn handle(request: &Request) -> Result<Option<Value>> {
    let done = |()| json!({});
    let session = || open(&request.params::<Named>()?.session_id);
    Ok(Some(match request.method.as_str() {
        "initialize" => initialize(request.params()?)?,
        "session/prompt" => return prompt(request, Delivery::Followup).map(|()| None),
        "session/steer" => return prompt(request, Delivery::Steer).map(|()| None),
        "session/command" => return run_command(request).map(|()| None),
        "session/resume" => resume(&request.params::<Named>()?.session_id).map(|_| json!({}))?,
        "session/cancel" => cancel(request.params()?).map(done)?,
        "session/fork" => fork(request.params()?)?,
        "session/close" => close(request.params()?).map(done)?,
        "session/list" => list(request.params()?)?,
        "session/working-directory/get" => json!({ "cwd": session()?.info().cwd }),
        "session/working-directory/set" => set_directory(&session()?, request.params()?)?,
        "tools/register" => client::register(request.params()?).map(done)?,
        "shutdown" => tenon_rpc::stop().map(done)?,
        method => return Err(tenon_rpc::unknown_method(method)),
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    session_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Initialize {
    cwd: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    reasoning_effort: Option<String>,
    /// Of each reply.
    max_tokens: Option<std::num::NonZeroU32>,
    options: Map<String, Value>,
    capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    provider_aliases: BTreeMap<String, String>,
}

/// What sessions are opened with.
#[derive(Serialize, Deserialize)]
struct Defaults {
    cwd: String,
    preset: Option<String>,
    options: String,
}

impl Defaults {
    fn current() -> Result<Self> {
        Scope::Row.kept(DEFAULTS)?.map_or_else(|| Self::chosen(Initialize::default()), Ok)
    }

    /// The client's choices, on top of the command line's.
    fn chosen(asked: Initialize) -> Result<Self> {
        if let Some(key) = asked.options.keys().find(|key| !OPTIONS.contains(&key.as_str())) {
            let message = format!("there is no option {key}; the options are {}", OPTIONS.join(", "));
            return Err(Error::invalid("INVALID_OPTIONS", message));
        }
        let mut merged: Map<String, Value> = Scope::Row.kept(crate::COMMAND_LINE)?.unwrap_or_default();
        merged.extend(asked.options.into_iter().filter(|(_, value)| !value.is_null()));
        let mut launch: Launch = serde_json::from_value(merged.into())?;
        let aliases = tenon_sdk::config::<Config>()?.provider_aliases;
        let route = asked.provider.map(|provider| aliases.get(&provider).cloned().unwrap_or(provider));
        launch.model = match (route, asked.model) {
            (Some(route), Some(model)) => Some(format!("{route}/{model}")),
            (route, model) => route.or(model).or(launch.model),
        };
        launch.reasoning_effort = asked.reasoning_effort.or(launch.reasoning_effort);
        if launch.model.is_some() || launch.reasoning_effort.is_some() {
            models::resolve(&CallConfig {
                reasoning_effort: launch.reasoning_effort.clone(),
                ..CallConfig::named(launch.model.as_deref().unwrap_or_default())
            })?;
        }
        launch.add_dirs = launch.add_dirs.into_iter().map(|path| workspace(Some(path))).collect::<Result<_>>()?;
        let mut options: Value = serde_json::from_str(&launch.agent_options())?;
        options["maxOutputTokens"] = json!(asked.max_tokens);
        Ok(Self { cwd: workspace(asked.cwd)?, preset: launch.preset, options: options.to_string() })
    }
}

fn initialize(mut asked: Initialize) -> Result<Value> {
    let capabilities = std::mem::take(&mut asked.capabilities);
    let has_options = !asked.options.is_empty();
    let defaults = Defaults::chosen(asked)?;
    if has_options {
        // A wrong one should fail here, not in every prompt.
        with_scratch(defaults.cwd.clone(), |scratch| agents::configure(scratch, &defaults.options))?;
    }
    Scope::Row.keep(DEFAULTS, &defaults)?;
    capabilities.keep()?;
    Ok(json!({ "serverInfo": { "name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION"), "title": "tenon" } }))
}

/// The live session of this id, or the stored one, or a new one.
fn open(id: &str) -> Result<Session> {
    match resume(id) {
        Err(error) if error.code == "SESSION_NOT_FOUND" => {
            let Defaults { cwd, preset, options } = Defaults::current()?;
            follow(agents::create(&Creation { id: Some(id.into()), preset, ..creation(cwd) }, &options)?, 0)
        }
        resumed => resumed,
    }
}

fn resume(id: &str) -> Result<Session> {
    if let Some(session) = followed(id) {
        return Ok(session);
    }
    let session = agents::resume(id, &Defaults::current()?.options)?;
    let end = session.position().next_seq;
    follow(session, end)
}

fn follow(session: Session, start: u64) -> Result<Session> {
    Thread::<Progress>::with(&session, |thread| {
        thread.follow(start);
        Ok(())
    })?;
    Ok(session)
}

fn prompt(request: &Request, delivery: Delivery) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Prompt {
        session_id: String,
        content_blocks: Vec<Content>,
    }
    let Prompt { session_id, content_blocks } = request.params()?;
    let session = open(&session_id)?;
    let content = content::blocks(&session, content_blocks)?;
    Thread::<Progress>::with(&session, |thread| {
        thread.follow(session.position().next_seq);
        thread.catch_up()?;
        let message_id = agents::prompt(&session, &content, delivery)?;
        thread.out.respond(&request.id, Ok(json!({ "messageId": message_id })));
        // The receipt goes first, since clients discard what comes before it.
        thread.advance(1)?;
        progress::begin(thread);
        Ok(())
    })
}

fn run_command(request: &Request) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Command {
        session_id: String,
        line: String,
    }
    let Command { session_id, line } = request.params()?;
    let session = open(&session_id)?;
    if !command::is_named(&session, &line)? {
        let names: String = agents::commands(&session)?.iter().map(|entry| format!(" /{}", entry.name)).collect();
        return Err(Error::not_found("NO_COMMAND", format!("the line names no command; there are{names}")));
    }
    Thread::<Progress>::with(&session, |thread| command::start(thread, &request.id, &line))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    session_id: String,
    #[serde(default)]
    keep_inbox: bool,
}

fn cancel(Cancel { session_id, keep_inbox }: Cancel) -> Result<()> {
    let Some(session) = followed(&session_id) else { return Ok(()) };
    command::cancel_all(&session, keep_inbox)?;
    // A job that was only waiting to start has no status of its own to report.
    progress::settle(&session)
}

fn close(Named { session_id }: Named) -> Result<()> {
    let Some(session) = followed(&session_id) else { return Ok(()) };
    sessions::close(&session)?;
    // A closing session waits only so long for its listeners, and a client that is slow to read holds this one up.
    progress::report(&session, State::Closed)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fork {
    session_id: String,
    new_session_id: Option<String>,
    through_seq: Option<u64>,
}

fn fork(Fork { session_id, new_session_id: id, through_seq: through }: Fork) -> Result<Value> {
    let parent = sessions::inspect(&session_id)?.info();
    let seed = Some(Seed { session: session_id, through });
    let creation = Creation { id, seed, preset: parent.preset, ..creation(parent.cwd) };
    let fork = agents::create(&creation, &Defaults::current()?.options)?;
    fork.commit()?;
    let start = fork.info().seed_length;
    Ok(json!({ "sessionId": follow(fork, start)?.id() }))
}

#[derive(Deserialize)]
struct List {
    cwd: Option<String>,
    start: Option<u32>,
    limit: Option<u32>,
}

fn list(List { cwd, start, limit }: List) -> Result<Value> {
    let among = Selection { cwd, ids: Vec::new(), top_level: true, extra: None };
    let found = sessions::list(&among, start.unwrap_or(0), limit.unwrap_or(100).min(1000))?;
    Ok(json!({ "sessions": Vec::from_iter(found.iter().map(Listed::from)) }))
}

#[derive(Deserialize)]
struct Directory {
    path: String,
}

/// A session's directory is what its permissions are about, so it stays.
fn set_directory(session: &Session, Directory { path }: Directory) -> Result<Value> {
    let cwd = session.info().cwd;
    if tenon_sdk::exec::fs::resolve(session, &path)?.path != cwd {
        let message =
            format!("a session keeps its directory, here {cwd}; to work in {path}, initialize with it as cwd");
        return Err(Error::invalid("DIRECTORY_FIXED", message));
    }
    Ok(json!({ "cwd": cwd }))
}
