//! Facts that change, as one message that is added whenever the model would otherwise see other facts, or none.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::messages::Message;
use tenon_sdk::prompt::fact;
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Next, RegistryCache, Result, Scope, Session, context, keep, logged, registry};

use crate::{Config, Plugin};

const KIND: &str = "prompt/fact";
const LAST_SENT: &str = "last-sent";
const FACT_TIMEOUT_MS: u64 = 30_000;
const EVENTS_PER_READ: u32 = 64;

impl pre_step::Guest for Plugin {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        let mut admission = pre_step::intercept(next, session, &admission)?;
        // A turn that has nothing to start with ends at once, and facts are no reason to run it.
        if let Admission::Enter(messages) = &mut admission
            && (!messages.is_empty() || session.position().step > 0)
            && let Some(text) = update(session)?
        {
            messages.insert(0, Message::from_plugin(text));
        }
        Ok(admission)
    }
}

/// The text to send, if there is news.
fn update(session: &Session) -> Result<Option<String>> {
    let facts = facts(session)?;
    let body =
        if facts.is_empty() { "Nothing that was listed here applies any longer.".into() } else { facts.join("\n\n") };
    let text = format!(
        "<runtime-context>\nThe present state of this session, in place of any given before.\n\n{}\n</runtime-context>",
        body.replace("</runtime-context", "<\\/runtime-context")
    );
    let is_known = match last_sent(session)?.filter(|sent| session.on_surface(sent.seq)) {
        Some(sent) => sent.text == text,
        None => facts.is_empty(),
    };
    if is_known {
        return Ok(None);
    }
    // The step may yet be refused, so only the log can say whether this was sent.
    keep::put(Scope::Session, LAST_SENT, None, None)?;
    Ok(Some(text))
}

fn facts(session: &Session) -> Result<Vec<String>> {
    static NAMES: RegistryCache<Vec<String>> = RegistryCache::new();
    static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| tenon_sdk::config::<Config>().ok()?.fact_timeout_ms);
    let (mut facts, limit) = (Vec::new(), LIMIT.unwrap_or(FACT_TIMEOUT_MS));
    for name in NAMES.get(|| registry::entries(KIND).into_iter().map(|info| info.name).collect()).iter() {
        let Some(entry) = registry::find(KIND, name) else { continue };
        // Any plugin may offer a fact, so none may hold up every step for ever.
        let deadline = Deadline::new(limit);
        let described = fact::describe(&entry, session);
        let is_late = deadline.expired();
        drop(deadline);
        match described {
            Ok(text) => facts.extend(text.filter(|text| !text.trim().is_empty())),
            Err(error) if context::cancelled().is_some() => return Err(error),
            Err(_) if is_late => {
                tenon_sdk::warn(format!(
                    "the fact {name} of {} is left out, as it took over {limit} ms",
                    entry.info().row
                ));
            }
            Err(error) => tenon_sdk::warn(format!("the fact {name} is left out: {error}")),
        }
    }
    Ok(facts)
}

#[derive(Serialize, Deserialize)]
struct Sent {
    seq: u64,
    text: String,
}

fn last_sent(session: &Session) -> Result<Option<Sent>> {
    if let Some(known) = Scope::Session.kept(LAST_SENT)? {
        return Ok(known);
    }
    let found = search_log(session)?;
    Scope::Session.keep(LAST_SENT, &found)?;
    Ok(found)
}

fn search_log(session: &Session) -> Result<Option<Sent>> {
    let (row, start) = (context::row(), session.oldest_on_surface());
    let mut end = session.position().next_seq;
    while end > start {
        let events = session.read_back(end, &["user/message".into()], EVENTS_PER_READ)?;
        let Some(oldest) = events.first() else { break };
        end = oldest.seq;
        for event in events.iter().rev() {
            if let Ok(message) = event.parse::<logged::Message>()
                && message.source.facts.get("plugin").is_some_and(|plugin| *plugin == row)
            {
                return Ok(Some(Sent { seq: event.seq, text: message.text() }));
            }
        }
    }
    Ok(None)
}
