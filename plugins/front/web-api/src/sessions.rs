//! Sessions as wholes: finding, making, renaming, forking, rewinding and deleting them.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenon_front::text::one_line;
use tenon_front::{Listed, creation, header_json, workspace};
use tenon_sdk::agent::agents;
use tenon_sdk::exec::rewind;
use tenon_sdk::log::LogEntry;
use tenon_sdk::sessions::{self, Creation, Query, Seed, Selection};
use tenon_sdk::{Error, Result, Session, jobs};
use tenon_web_kit::{WebRequest, WebResponse, json_body, json_value, parameter};

use crate::{bell, done, live, state};

const MAX_TITLE: usize = 200;
const MAX_LISTED: u32 = 1000;

fn selection(query: &str) -> Result<Selection> {
    let top_level = !parameter(query, "subagents")?.unwrap_or(false);
    Ok(Selection { cwd: parameter(query, "cwd")?, ids: Vec::new(), top_level, extra: None })
}

pub fn list(WebRequest { query, .. }: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let (start, limit) = (parameter(query, "offset")?.unwrap_or(0), parameter(query, "limit")?.unwrap_or(100));
    let limit = MAX_LISTED.min(limit);
    let found = sessions::list(&selection(query)?, start, limit + 1)?;
    let listed = Vec::from_iter(found.iter().take(limit as usize).map(Listed::from));
    Ok(json_value(json!({ "sessions": listed, "more": found.len() > listed.len() })))
}

pub fn search(WebRequest { query, .. }: &WebRequest, _: &[String]) -> Result<WebResponse> {
    let (text, max) = (parameter(query, "q")?.unwrap_or_default(), parameter(query, "limit")?.unwrap_or(20));
    let query = Query { text, among: selection(query)?, types: Vec::new(), per_session: 3, max: MAX_LISTED.min(max) };
    Ok(json_value(json!({ "hits": Vec::from_iter(sessions::search(&query)?.iter().map(tenon_front::Found::from)) })))
}

pub fn create(request: &WebRequest, _: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        id: Option<String>,
        cwd: Option<String>,
        preset: Option<String>,
        #[serde(default)]
        options: Map<String, Value>,
    }
    let Body { id, cwd, preset, options } = json_body(request)?;
    let creation = Creation { id, preset, ..creation(workspace(cwd)?) };
    created(&live::create(&creation, &Value::Object(options).to_string())?)
}

fn created(session: &Session) -> Result<WebResponse> {
    bell::announce()?;
    Ok(WebResponse { status: 201, ..describe(session)? })
}

pub fn show(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    describe(&live::view(&path[0])?)
}

fn describe(session: &Session) -> Result<WebResponse> {
    let position = session.position();
    let step = session.read_back(position.next_seq, &["step/start".into()], 1)?.pop().filter(|_| position.in_step);
    let mut described: Value = serde_json::from_str(&header_json(&session.info()))?;
    described["events"] = position.next_seq.into();
    described["streamFrom"] = step.map_or(position.next_seq, |start| start.seq).into();
    described["state"] = state::of(session, jobs::running(session))?;
    Ok(json_value(described))
}

pub fn amend(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        title: Option<String>,
        options: Option<Map<String, Value>>,
    }
    let Body { title, options } = json_body(request)?;
    let title = title.map(|title| one_line(&title, MAX_TITLE));
    if title.as_ref().is_some_and(String::is_empty) {
        return Err(Error::invalid("EMPTY_TITLE", "the title is empty"));
    }
    let session = live::open(&path[0])?;
    if let Some(options) = options {
        agents::configure(&session, &Value::Object(options).to_string())?;
    }
    if let Some(title) = title {
        let data = json!({ "title": title, "messageSeqs": [], "source": { "kind": "user" } });
        session.append(&[LogEntry::custom("session/title", &data)?], None)?;
    }
    session.commit()?;
    bell::announce()?;
    describe(&session)
}

pub fn delete(_: &WebRequest, path: &[String]) -> Result<WebResponse> {
    tenon_front::delete_session(&path[0])?;
    bell::ring(&path[0]).and(bell::announce()).map(|()| done())
}

pub fn fork(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        through: Option<u64>,
    }
    let seed = Some(Seed { session: path[0].clone(), through: json_body::<Body>(request)?.through });
    let parent = sessions::inspect(&path[0])?.info();
    let fork = live::create(&Creation { seed, preset: parent.preset, ..creation(parent.cwd) }, "{}")?;
    fork.sync()?;
    created(&fork)
}

pub fn plan_rewind(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    let turn =
        parameter(&request.query, "turn")?.ok_or_else(|| Error::invalid("INVALID_PARAMETER", "give a `turn`"))?;
    Ok(json_value(json!(rewind::plan(&live::open(&path[0])?, turn)?)))
}

pub fn rewind(request: &WebRequest, path: &[String]) -> Result<WebResponse> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        turn: u32,
        state: String,
        #[serde(default)]
        overwrite: bool,
    }
    let Body { turn, state, overwrite } = json_body(request)?;
    let rewound = rewind::apply(&live::open(&path[0])?, turn, &state, overwrite)?;
    bell::announce().map(|()| json_value(json!(rewound)))
}
