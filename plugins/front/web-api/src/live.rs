//! Which sessions this server has made live, which of them run, and closing those that nobody uses.
//!
//! Reading a session does not make it live, so looking at one never takes it from another process.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use tenon_sdk::agent::agents;
use tenon_sdk::exec::background;
use tenon_sdk::log::Event;
use tenon_sdk::session::{event, status};
use tenon_sdk::sessions::{self, Creation, Selection, Summary};
use tenon_sdk::{Result, Scope, Session, jobs, keep, tasks, warn};

use crate::{Api, bell, prompts, pump};

/// Under it, the time that each session was last used.
const OPEN: &str = "open/";
const RUNNING: &str = "running/";
const LONGEST_PAUSE_MS: u64 = 5000;

pub fn create(creation: &Creation, options: &str) -> Result<Session> {
    let session = agents::create(creation, options)?;
    mark_used(&session.id()).map(|()| session)
}

/// The session, live and ready to be changed.
pub fn open(id: &str) -> Result<Session> {
    let _lock = keep::acquire(Scope::Row, id)?;
    let session = if last_used(id)?.is_some() { sessions::open(id)? } else { agents::resume(id, "{}")? };
    mark_used(id).map(|()| session)
}

/// The session, to be read. One that a crash left in a turn is repaired first, unless another process is at work.
pub fn view(id: &str) -> Result<Session> {
    let session = sessions::inspect(id)?;
    if session.position().in_turn && session.info().depth == 0 && !jobs::running(&session) {
        return Ok(open(id).unwrap_or(session));
    }
    Ok(session)
}

/// Without reading the log.
pub fn summary(id: &str) -> Result<Option<Summary>> {
    let among = Selection { cwd: None, ids: vec![id.into()], top_level: false, extra: None };
    Ok(sessions::list(&among, 0, 1)?.pop())
}

/// If the session is a subagent's, its parent, through which it must be reached to keep within its rights.
pub fn parent_of(id: &str) -> Result<Option<Session>> {
    let info = summary(id)?.map(|summary| summary.info);
    info.filter(|info| info.depth > 0).and_then(|info| info.parent).map(|parent| open(&parent)).transpose()
}

/// Puts off closing a session that is open.
pub fn touch(id: &str) -> Result<()> {
    let key = format!("{OPEN}{id}");
    if let Some(kept) = keep::get(Scope::Row, &key)? {
        // It fails only if the session has been used or closed since.
        let _ = keep::put(Scope::Row, &key, Some(tenon_sdk::Parcel::json(&now())?), Some(kept.revision));
    }
    Ok(())
}

pub fn running() -> Result<Vec<String>> {
    ids_under(RUNNING)
}

pub fn ids_under(prefix: &str) -> Result<Vec<String>> {
    Ok(keep::keys(Scope::Row, prefix)?.iter().map(|key| key[prefix.len()..].into()).collect())
}

fn mark_used(id: &str) -> Result<()> {
    Scope::Row.keep(&format!("{OPEN}{id}"), &now())
}

fn last_used(id: &str) -> Result<Option<u64>> {
    Scope::Row.kept(&format!("{OPEN}{id}"))
}

fn forget(prefix: &str, id: &str) -> Result<()> {
    keep::put(Scope::Row, &format!("{prefix}{id}"), None, None)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub fn keep_house() -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Config {
        idle_ms: Option<u64>,
    }
    let idle_ms = tenon_sdk::config::<Config>()?.idle_ms.unwrap_or(30 * 60_000);
    loop {
        // Not only at the start: a request that was in flight on the old version may leave a stream later.
        pump::adopt_all()?;
        tasks::sleep(LONGEST_PAUSE_MS.min(idle_ms / 2))?;
        match close_idle(idle_ms) {
            Err(error) if !error.is_cancelled() => warn(error.context("cannot close an idle session")),
            outcome => outcome?,
        }
    }
}

fn close_idle(idle_ms: u64) -> Result<()> {
    let is_stale = |time: u64| now().saturating_sub(time) > idle_ms;
    let mut parents_of_running = None;
    for id in ids_under(OPEN)? {
        let _lock = keep::acquire(Scope::Row, &id)?;
        if !last_used(&id)?.is_some_and(is_stale) {
            continue;
        }
        let parents = parents_of_running.get_or_insert_with(|| {
            let running = sessions::live().into_iter().filter(jobs::running);
            HashSet::<String>::from_iter(
                running.map(|child| child.info()).filter(|it| it.depth > 0).flat_map(|it| it.parent),
            )
        });
        match sessions::inspect(&id) {
            Ok(session) if parents.contains(&id) || has_work(&session) => mark_used(&id)?,
            Ok(session) => forget(OPEN, &id).and_then(|()| sessions::close(&session))?,
            Err(_) => forget(OPEN, &id)?,
        }
    }
    Ok(())
}

/// Closing would end a turn or a background job.
fn has_work(session: &Session) -> bool {
    jobs::running(session) || background::jobs(session).is_ok_and(|jobs| jobs.iter().any(|job| job.exit.is_none()))
}

impl status::Guest for Api {
    fn notify(session: &Session, state: status::State) {
        let id = session.id();
        let note = || {
            match state {
                status::State::Opened => return bell::ring(&id),
                status::State::Running => Scope::Row.keep(&format!("{RUNNING}{id}"), &())?,
                status::State::Idle => forget(RUNNING, &id).and(touch(&id))?,
                status::State::Closed => forget(RUNNING, &id).and(forget(OPEN, &id)).and(prompts::drop_all(&id))?,
            }
            bell::announce()
        };
        // It fails only once the row is being unloaded.
        let _ = note();
    }
}

impl event::Guest for Api {
    fn notify(_: &Session, _titles: Vec<Event>) {
        let _ = bell::announce();
    }
}
