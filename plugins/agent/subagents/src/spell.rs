//! One spell of a child's work, and the task that watches it: it keeps the child within what the parent has, counts
//! its usage as the parent's, and closes it.
//!
//! Running spells are in the row's `keep`, where any call can find them. They start and end under their parent's lock.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::agent::inbox::{self, Delivery};
use tenon_sdk::agent::subagents::{Ending, Guest as _};
use tenon_sdk::agent::{agents, usage};
use tenon_sdk::log::{Event, Feed, LogEntry};
use tenon_sdk::logged::{EndReason, TurnEnd};
use tenon_sdk::messages::Block;
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::types::Lock;
use tenon_sdk::{AgentOptions, EventData, Parcel, Result, Scope, Session, context, keep, sessions, worker};

use crate::family::{self, FINISHED, Started};
use crate::{Plugin, allowance};

pub const USAGE: &str = "subagent/usage";
pub const OUTPUT: &str = "subagent/output";
/// Facts in a message's source. Each holds the id of the sender.
pub const FROM_CHILD: &str = "subagent";
pub const FROM_PARENT: &str = "parentAgent";
const GRACE_MS: u64 = 3000;
const NOTICE_BYTES: usize = 50_000;

#[derive(Serialize, Deserialize)]
struct Spell {
    started: Started,
    prompt: String,
    wants_value: bool,
    /// Where the two logs stood when it began.
    parent_seq: u64,
    child_seq: u64,
}

pub fn lock(parent: &Session) -> Result<Lock> {
    keep::acquire(Scope::Row, &parent.id())
}

/// The caller holds the [`lock`].
pub fn start(parent: &Session, child: &Session, started: Started, prompt: &str, wants_value: bool) -> Result<Task> {
    let owner = if started.background { Owner::Session } else { Owner::Handle };
    let (parent_seq, child_seq) = (parent.position().next_seq, child.position().next_seq);
    let spell = Spell { started, prompt: prompt.into(), wants_value, parent_seq, child_seq };
    let task = tasks::spawn("spell", Parcel::json(&spell)?.with(parent).with(child), owner)?;
    keep::put(Scope::Row, &key(&parent.id(), &child.id()), Some(Parcel::empty().with(&task)), None)?;
    parent.record(&spell.started)?;
    Ok(task)
}

/// By the child's id.
pub fn running(parent: &str) -> Result<Vec<(String, Task)>> {
    let (prefix, mut spells) = (key(parent, ""), Vec::new());
    for key in keep::keys(Scope::Row, &prefix)? {
        let Some(kept) = keep::get(Scope::Row, &key)? else { continue };
        spells.push((key[prefix.len()..].to_owned(), kept.value.get::<Task>(0)?));
    }
    // A task that trapped has left its key behind.
    while !spells.is_empty() {
        let signals = Vec::from_iter(spells.iter().map(|(_, task)| task.ready()));
        let Ok(Some(ended)) = tasks::wait(&Vec::from_iter(&signals), Some(0)) else { break };
        spells.remove(ended as usize);
    }
    Ok(spells)
}

/// Returns the spells that are now ending.
pub fn stop(ancestor: &str, only: Option<&str>) -> Result<Vec<Task>> {
    let mut stopped = Vec::new();
    for (id, task) in running(ancestor)? {
        if only.is_none_or(|only| only == id) {
            task.cancel("parent");
            stopped.push(task);
        } else {
            stopped.extend(stop(&id, only)?);
        }
    }
    Ok(stopped)
}

/// Gives a child its next turn.
pub fn tell(child: &Session, text: &str) -> Result<()> {
    let source = json!({ FROM_PARENT: child.info().parent }).to_string();
    inbox::send(child, &[Block::Text(text.into())], Some(&source), Delivery::Followup).map(drop)
}

/// Tells a parent what its child has to say. Unless `wakes`, or once its budget is spent, that waits for a step.
pub fn notify(parent: &Session, child: &str, heading: &str, text: &str, wakes: bool) -> Result<()> {
    let shown = &text[..text.floor_char_boundary(NOTICE_BYTES)];
    let rest = if shown.len() < text.len() { "\n[The rest is cut; ask for it with send_message]" } else { "" };
    let body = shown.replace("</subagent", "<\\/subagent");
    let notice = format!("<subagent id=\"{child}\">\n{heading}\n\n{body}{rest}\n</subagent>");
    let wakes = wakes && allowance::may_wake(parent)? && context::cancelled().is_none();
    let delivery = if wakes { Delivery::Steer } else { Delivery::Inject };
    inbox::send(parent, &[Block::Text(notice)], Some(&json!({ FROM_CHILD: child }).to_string()), delivery).map(drop)
}

/// For a spell whose process died. Opening the child answers its open calls, and does the same for its children.
pub fn end_abandoned(parent: &Session, started: &Started) -> Result<()> {
    let id = &started.child_session_id;
    if let Ok(child) = family::inspect(parent, id).and_then(|_| agents::resume(id, "{}")) {
        agents::cancel(&child, "parent", false)?;
        sessions::close(&child)?;
    }
    let failure = Some("tenon ended while it was working".into());
    let ending = Ending { id: id.clone(), failure, text: String::new(), value: None, extra: None };
    finish(parent, &Started { background: true, ..started.clone() }, &ending, "aborted", false)
}

impl worker::Guest for Plugin {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let (spell, parent, child): (Spell, Session, Session) = (input.parse()?, input.get(0)?, input.get(1)?);
        let mut watch = Watch { spell: &spell, parent: &parent, child: &child, counted: tally(&child) };
        let (watched, _grace, _lock) = match watch.until_done() {
            Ok(lock) => (Ok(()), None, Some(lock)),
            Err(error) => {
                let grace = Deadline::grace(GRACE_MS);
                let lock = stop_child(&child).and_then(|()| lock(&parent));
                (Err(error), Some(grace), lock.ok())
            }
        };
        let ended = watch.count_usage().and_then(|()| spell.conclude(&parent, &child, watched));
        keep::put(Scope::Row, &key(&parent.id(), &child.id()), None, None)?;
        Parcel::json(&ended?)
    }
}

struct Watch<'a> {
    spell: &'a Spell,
    parent: &'a Session,
    child: &'a Session,
    /// What the parent's log has been told of.
    counted: ([u64; 5], f64),
}

impl Watch<'_> {
    /// Returns with the lock, so that no message reaches a child that is about to close.
    fn until_done(&mut self) -> Result<Lock> {
        // Whoever started the spell has logged that by now.
        drop(lock(self.parent)?);
        let from_parent = self.parent.follow(self.spell.parent_seq, &["turn/end".into(), AgentOptions::TYPE.into()])?;
        let from_child = self.child.follow(self.spell.child_seq, &["assistant/message".into(), USAGE.into()])?;
        // The options may have changed since they were copied.
        allowance::pass_on(self.parent, self.child)?;
        tell(self.child, &self.spell.prompt)?;
        loop {
            let work = Plugin::outstanding(self.child)?;
            if work.is_empty() {
                let lock = lock(self.parent)?;
                if Plugin::outstanding(self.child)?.is_empty() {
                    return Ok(lock);
                }
                continue;
            }
            let left = allowance::left(self.parent)?;
            if left.is_spent() {
                return Err("the budget that it shares with its parent is used up".into());
            }
            let news = [from_parent.ready(), from_child.ready()];
            match tasks::wait(&Vec::from_iter(news.iter().chain(&work)), left.milliseconds)? {
                Some(0) => self.obey(&from_parent)?,
                Some(1) => from_child.read(256).and_then(|_| self.count_usage())?,
                _ => {}
            }
        }
    }

    fn obey(&self, from_parent: &Feed) -> Result<()> {
        for event in from_parent.read(256)?.events {
            if event.type_ == AgentOptions::TYPE {
                allowance::pass_on(self.parent, self.child)?;
            } else if stops_children(&event) {
                return Err(tenon_sdk::Error::cancelled("ABORTED", "its parent was stopped"));
            }
        }
        Ok(())
    }

    fn count_usage(&mut self) -> Result<()> {
        let ((now, cost), (before, cost_before)) = (tally(self.child), self.counted);
        if now == before {
            return Ok(());
        }
        self.counted = (now, cost);
        let names = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens"];
        let usage = Value::from_iter((0..names.len()).map(|at| (names[at], now[at].saturating_sub(before[at]))));
        let cost = (cost > 0.0).then_some(cost - cost_before);
        let data = json!({ "childSessionId": self.child.id(), "usage": usage, "cost": cost });
        self.parent.append(&[LogEntry::custom(USAGE, &data)?], None).map(drop)
    }
}

impl Spell {
    fn conclude(&self, parent: &Session, child: &Session, watched: Result<()>) -> Result<Ending> {
        let own = |kind| child.last(kind).map(|last| last.filter(|event| event.seq >= self.child_seq));
        let end = own("turn/end")?;
        // The child was waiting for one of its own, whose ending did not wake it.
        let unread = own(FINISHED)?.filter(|event| end.as_ref().is_some_and(|end| end.seq < event.seq));
        let unread = unread.and_then(|event| event.parse::<Value>().ok());
        let end: Option<EndReason> = end.and_then(|end| Some(end.parse::<TurnEnd>().ok()?.reason));
        let value = own(OUTPUT)?.and_then(|output| Some(output.parse::<Value>().ok()?["value"].to_string()));
        let truncated = end.as_ref().is_some_and(|end| end.kind == "max-tokens");
        let (reason, failure) = match (&watched, end.map(tenon_front::Ending::of)) {
            (Err(error), _) if !error.is_cancelled() => ("error", Some(error.message.clone())),
            (Err(_), _) | (_, None | Some(tenon_front::Ending::Stopped)) => ("aborted", Some("it was stopped".into())),
            (_, Some(tenon_front::Ending::Failed(cause))) => {
                (if truncated { "max-tokens" } else { "error" }, Some(cause))
            }
            _ if unread.as_ref().is_some_and(|data| data["stopReason"] == "aborted") => {
                ("aborted", Some("a subagent that it waited for was stopped".into()))
            }
            _ if unread.is_some() => {
                ("error", Some("its budget was used up before it heard from its subagents".into()))
            }
            _ if self.wants_value && value.is_none() => ("error", Some("it did not call structured_output".into())),
            _ => ("completed", None),
        };
        let text = tenon_front::last_answer(child, self.child_seq)?;
        let ending = Ending { id: child.id(), failure, text, value, extra: None };
        let closed = sessions::close(child);
        // Whoever stopped the child or its parent does not want another turn.
        let parent_ends = parent.read(self.parent_seq, &["turn/end".into()], u32::MAX)?;
        let wakes = reason != "aborted" && !parent_ends.iter().any(stops_children);
        finish(parent, &self.started, &ending, reason, wakes)?;
        closed.map(|()| ending)
    }
}

fn finish(parent: &Session, started: &Started, ending: &Ending, reason: &str, wakes: bool) -> Result<()> {
    let mut data = json!({
        "childSessionId": ending.id,
        "provider": started.provider,
        "status": if ending.failure.is_none() { "ok" } else { "error" },
        "stopReason": reason,
        "failure": ending.failure,
        "lastAssistantMessage": (!ending.text.is_empty()).then(|| json!([{ "type": "text", "text": ending.text }])),
    });
    tenon_sdk::tool::drop_nulls(&mut data);
    parent.append(&[LogEntry::custom(FINISHED, &data)?], None)?;
    if !started.background {
        return Ok(());
    }
    let heading = match &ending.failure {
        None => format!("The subagent {:?} has finished. Its final message:", started.label),
        Some(cause) => {
            format!("The subagent {:?} did not finish: {cause}. send_message can continue it.", started.label)
        }
    };
    notify(parent, &ending.id, &heading, &ending.text, wakes)
}

/// A turn that failed may be tried again, so its children work on.
fn stops_children(end: &Event) -> bool {
    end.parse::<TurnEnd>().is_ok_and(|end| matches!(&*end.reason.kind, "aborted" | "blocked"))
}

fn stop_child(child: &Session) -> Result<()> {
    loop {
        agents::cancel(child, "parent", false)?;
        let work = Plugin::outstanding(child)?;
        if work.is_empty() {
            return Ok(());
        }
        tasks::wait(&Vec::from_iter(&work), None)?;
    }
}

/// Tokens of each kind, and their cost. Nothing, if no row counts them.
fn tally(child: &Session) -> ([u64; 5], f64) {
    let Ok(usage::Spending { session: it, .. }) = usage::spent(child) else { return Default::default() };
    let tokens = [it.input_tokens, it.output_tokens, it.cache_read_tokens, it.cache_write_tokens, it.reasoning_tokens];
    (tokens, it.cost.unwrap_or(0.0))
}

/// No id has a line break.
fn key(parent: &str, child: &str) -> String {
    format!("{parent}\n{child}")
}
