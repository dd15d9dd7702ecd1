//! The `subagents` service. A child works in spells; `spell` is the task that watches over one, and `family` reads
//! who is whose child from the logs.

mod allowance;
mod family;
mod spell;
mod tools;

use std::hash::{BuildHasher, RandomState};

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::agent::subagents::{self, Assignment, Child, Ending};
use tenon_sdk::agent::{agents, subagent_setup};
use tenon_sdk::log::LogEntry;
use tenon_sdk::sessions::{self, Creation, Seed};
use tenon_sdk::tasks::Task;
use tenon_sdk::types::Signal;
use tenon_sdk::{Error, Result, Session, jobs, registry, tool};

use family::Started;

pub struct Plugin;
tenon_sdk::export!(Plugin: lifecycle, worker, tools::tool, agent::subagents, agent::subagent_setup);

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    max_depth: u32,
    max_running: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_depth: 3, max_running: 20 }
    }
}

impl subagents::Guest for Plugin {
    fn run(parent: &Session, assignment: Assignment) -> Result<Ending> {
        create(parent, assignment, false)?.1.join()?.parse()
    }

    fn start(parent: &Session, assignment: Assignment) -> Result<String> {
        create(parent, assignment, true).map(|(id, _)| id)
    }

    fn message(parent: &Session, id: String, text: String) -> Result<()> {
        let first = family::child(parent, &id)?;
        check_prompt(&text)?;
        let _lock = spell::lock(parent)?;
        if spell::running(&parent.id())?.iter().any(|(running, _)| *running == id) {
            return spell::tell(&sessions::inspect(&id)?, &text);
        }
        check_room(parent)?;
        let child = agents::resume(&id, "{}")?;
        begin(parent, &child, Started { background: true, call_id: None, ..first }, &text, None).map(drop)
    }

    fn children(parent: &Session, descendants: bool) -> Result<Vec<Child>> {
        let (parent_id, mut listed) = (parent.id(), Vec::new());
        let running = spell::running(&parent_id)?;
        for Started { child_session_id: id, label, .. } in family::children(parent)? {
            let session = descendants.then(|| family::inspect(parent, &id).ok()).flatten();
            let running = running.iter().any(|(running, _)| *running == id);
            listed.push(Child { id, parent: parent_id.clone(), label, running, extra: None });
            listed.extend(session.map(|child| Self::children(&child, true)).transpose()?.into_iter().flatten());
        }
        Ok(listed)
    }

    fn stop(ancestor: &Session, id: Option<String>) -> Result<bool> {
        Ok(!spell::stop(&ancestor.id(), id.as_deref())?.is_empty())
    }

    fn outstanding(session: &Session) -> Result<Vec<Signal>> {
        loop {
            let seq = session.position().next_seq;
            if jobs::running(session) {
                return Ok(vec![jobs::idle(session)]);
            }
            let signals = Vec::from_iter(spell::running(&session.id())?.iter().map(|(_, task)| task.ready()));
            // A child that ended meanwhile has woken the agent, which may have started others.
            if !signals.is_empty() || !jobs::running(session) && session.position().next_seq == seq {
                return Ok(signals);
            }
        }
    }

    fn recover(parent: &Session) -> Result<()> {
        family::unfinished(parent)?.iter().try_for_each(|started| spell::end_abandoned(parent, started))
    }
}

fn create(parent: &Session, assignment: Assignment, background: bool) -> Result<(String, Task)> {
    let Assignment { label, prompt, fork, model, schema, call_id, .. } = assignment;
    let (info, max_depth) = (parent.info(), tenon_sdk::config::<Config>()?.max_depth);
    if info.depth >= max_depth {
        let message = format!("subagents nest at most {max_depth} deep; do this yourself");
        return Err(Error::limit("SUBAGENT_DEPTH", message));
    }
    check_prompt(&prompt)?;
    let _lock = spell::lock(parent)?;
    check_room(parent)?;
    // Short, since the model has to repeat it.
    let id = format!("{:012x}", RandomState::new().hash_one(&info.id) >> 16);
    let creation = Creation {
        id: Some(id.clone()),
        cwd: info.cwd,
        seed: fork.then(|| Seed { session: info.id.clone(), through: None }),
        parent: Some(info.id),
        depth: info.depth + 1,
        preset: info.preset,
        extra: info.extra,
    };
    let mut options = allowance::options(parent, None)?;
    options.extend(model.or(allowance::model(parent)?).map(|model| ("model".into(), model.into())));
    let child = agents::create(&creation, &Value::from(options).to_string())?;
    let provider = if fork { "fork" } else { "spawn" };
    child
        .append(&[LogEntry::custom("subagent/descriptor", &json!({ "label": label, "provider": provider }))?], None)?;

    let started = Started { child_session_id: id.clone(), label, provider: provider.into(), background, call_id };
    let brief = format!("{}\n\n{prompt}", preamble(fork, schema.is_some()));
    Ok((id, begin(parent, &child, started, &brief, schema.as_deref())?))
}

/// Starts a spell of a live child, or closes the child.
fn begin(parent: &Session, child: &Session, started: Started, prompt: &str, schema: Option<&str>) -> Result<Task> {
    let visible = Vec::from_iter(registry::entries(tool::KIND).into_iter().map(|entry| entry.name));
    allowance::pass_on(parent, child)
        .and_then(|()| subagent_setup::equip(child, &visible, started.background, schema))
        .and_then(|()| spell::start(parent, child, started, prompt, schema.is_some()))
        .inspect_err(|_| drop(sessions::close(child)))
}

fn preamble(fork: bool, has_schema: bool) -> String {
    let origin = match fork {
        true => "You are now a subagent, forked from the agent of the conversation above, if any. Do only this task.",
        false => "You are a subagent, and another agent gave you this task.",
    };
    let answer = match has_schema {
        true => "Finish by calling structured_output.",
        false => "That agent sees only your final message, so put all that it needs there.",
    };
    format!("[{origin} Nobody can answer questions or approve anything. {answer}]")
}

fn check_prompt(text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid("EMPTY_MESSAGE", "the text for the subagent is empty; say what it should do"));
    }
    Ok(())
}

fn check_room(parent: &Session) -> Result<()> {
    let max = tenon_sdk::config::<Config>()?.max_running;
    if spell::running(&parent.id())?.len() >= max {
        return Err(Error::limit("SUBAGENT_LIMIT", format!("{max} subagents are running; wait for one to finish")));
    }
    if allowance::left(parent)?.is_spent() {
        return Err(Error::limit("BUDGET_SPENT", "no tokens or time are left in the budget for a subagent"));
    }
    Ok(())
}
