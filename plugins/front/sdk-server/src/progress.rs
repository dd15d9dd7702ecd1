//! When sessions and subagents start and stop.
//!
//! A client takes `idle` as the end of its run. Status events can arrive late, so `idle` is sent only if the job is
//! idle now, and after the session's events.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_rpc::{Thread, followed};
use tenon_sdk::agent::subagents;
use tenon_sdk::log::Event;
use tenon_sdk::session::status::State;
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::types::Signal;
use tenon_sdk::{Parcel, Result, Session, jobs};

use crate::client::Capabilities;

/// The name of the task that runs [`watch`].
pub const WATCH: &str = "watch";

/// What the client has been told of a session.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    running: bool,
    /// The last turn that `idle` was sent after.
    turn: u32,
    /// Whether a task waits for the session's subagents.
    watched: bool,
}

pub fn report(session: &Session, state: State) -> Result<()> {
    match state {
        State::Opened => Thread::with(session, announce),
        State::Running => Thread::with(session, |thread: &mut Thread<Progress>| {
            if thread.is_followed && (jobs::running(session) || session.position().turn > thread.state.turn) {
                begin(thread);
            }
            Ok(())
        }),
        State::Idle => settle(session).and(Thread::with(session, watch_subagents)),
        State::Closed => Thread::with(session, |thread| end(thread, true)).and(Thread::<Progress>::forget(session)),
    }
}

/// A subagent is live for one spell of work, and this comes before any of its events.
fn announce(thread: &mut Thread<Progress>) -> Result<()> {
    let info = thread.session.info();
    let extra: Value = serde_json::from_str(info.extra.as_deref().unwrap_or("{}"))?;
    // A scratch session is nobody's conversation.
    thread.is_followed |= extra["ephemeral"] != true;
    if let Some(parent) = info.parent.filter(|_| info.depth > 0) {
        thread.out.notify("subagent.started", json!({ "parentSessionId": parent, "childSessionId": info.id }));
    }
    Ok(())
}

pub fn begin(thread: &mut Thread<Progress>) {
    if !std::mem::replace(&mut thread.state.running, true) {
        thread.out.notify("session.status", json!({ "sessionId": thread.id, "status": "running" }));
    }
}

pub fn settle(session: &Session) -> Result<()> {
    Thread::with(session, |thread| end(thread, !jobs::running(session) && outstanding(session)?.is_empty()))
}

fn end(thread: &mut Thread<Progress>, is_idle: bool) -> Result<()> {
    let turn = thread.session.position().turn;
    thread.catch_up()?;
    if thread.state.running && is_idle {
        (thread.state.running, thread.state.turn) = (false, turn);
        thread.out.notify("session.status", json!({ "sessionId": thread.id, "status": "idle" }));
    }
    Ok(())
}

/// What may yet wake the agent, if the client counts that as running.
fn outstanding(session: &Session) -> Result<Vec<Signal>> {
    if !Capabilities::offered()?.await_subagents {
        return Ok(Vec::new());
    }
    subagents::outstanding(session).or_else(|error| if error.is_no_provider() { Ok(Vec::new()) } else { Err(error) })
}

/// A subagent can end without waking its parent, and then no status event comes.
fn watch_subagents(thread: &mut Thread<Progress>) -> Result<()> {
    if thread.state.running && !thread.state.watched && Capabilities::offered()?.await_subagents {
        // It fails only for a session that is closing.
        thread.state.watched = tasks::spawn(WATCH, Parcel::empty().with(thread.session), Owner::Session).is_ok();
    }
    Ok(())
}

pub fn watch(session: &Session) -> Result<()> {
    loop {
        let signals = Thread::with(session, |thread: &mut Thread<Progress>| {
            let signals = outstanding(session)?;
            thread.state.watched = !signals.is_empty();
            Ok(signals)
        })?;
        if signals.is_empty() {
            return settle(session);
        }
        tasks::wait(&Vec::from_iter(&signals), None)?;
    }
}

/// `event` is the parent's `subagent/finished`. The child's own events go first.
pub fn finish_subagent(parent: &mut Thread<Progress>, event: &Event) -> Result<()> {
    let mut params: serde_json::Map<String, Value> = event.parse()?;
    let child_id = params.get("childSessionId").cloned().unwrap_or_default();
    if let Some(child) =
        child_id.as_str().and_then(followed).filter(|child| child.info().depth > parent.session.info().depth)
    {
        settle(&child)?;
    }
    params.extend([("parentSessionId".into(), parent.id.as_str().into()), ("agentId".into(), child_id)]);
    parent.out.notify("subagent.finished", Value::from(params));
    Ok(())
}
