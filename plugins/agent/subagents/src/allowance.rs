//! What a child gets from its parent: the parent's options, and what is left of its budgets.
//!
//! A budget is for a turn. Here the turns that only children caused count with the turn before them, or an agent
//! could go on for ever by handing work to them.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Map, Value};
use tenon_sdk::agent::agents;
use tenon_sdk::log::Event;
use tenon_sdk::logged::{Message, Usage};
use tenon_sdk::{AgentOptions, EventData, Result, Session};

use crate::spell::{FROM_CHILD, USAGE};

const DEFAULT_STEPS: u32 = 1000;
/// A turn starts with the runtime context and the like, and then what caused it.
const OPENING_MESSAGES: u32 = 1024;

/// None where there is no budget.
#[derive(Default)]
pub struct Left {
    pub tokens: Option<u64>,
    pub milliseconds: Option<u64>,
}

impl Left {
    pub fn is_spent(&self) -> bool {
        self.tokens == Some(0) || self.milliseconds == Some(0)
    }
}

pub fn left(agent: &Session) -> Result<Left> {
    let AgentOptions { max_tokens, timeout_ms, .. } = agent.options()?;
    let Some(origin) = max_tokens.or(timeout_ms).map(|_| origin(agent)).transpose()?.flatten() else {
        return Ok(Left { tokens: max_tokens, milliseconds: timeout_ms });
    };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let tokens = max_tokens.map(|max| tokens_since(agent, origin.seq).map(|used| max.saturating_sub(used)));
    let milliseconds = timeout_ms.map(|max| max.saturating_sub(now.saturating_sub(origin.time)));
    Ok(Left { tokens: tokens.transpose()?, milliseconds })
}

/// Whether a child's news may give the agent another turn.
pub fn may_wake(agent: &Session) -> Result<bool> {
    let Some(origin) = origin(agent)? else { return Ok(true) };
    let max_steps = agent.options()?.max_steps.unwrap_or(DEFAULT_STEPS);
    let steps = agent.read(origin.seq, &["step/start".into()], max_steps)?.len();
    Ok(steps < max_steps as usize && !left(agent)?.is_spent())
}

/// The changes that make a child's options its parent's. It keeps its own model.
pub fn options(parent: &Session, child: Option<&Session>) -> Result<Map<String, Value>> {
    let all = |session: &Session| -> Result<Map<String, Value>> {
        Ok(session.last(AgentOptions::TYPE)?.map(|event| event.parse()).transpose()?.unwrap_or_default())
    };
    let mut options = child.map(all).transpose()?.unwrap_or_default();
    options.values_mut().for_each(|value| *value = Value::Null);
    options.extend(all(parent)?);
    options.remove("model");
    let Left { tokens, milliseconds } = left(parent)?;
    for (key, left) in [("maxTokens", tokens), ("timeoutMs", milliseconds)] {
        options.extend(left.map(|left| (key.into(), left.max(1).into())));
    }
    Ok(options)
}

pub fn pass_on(parent: &Session, child: &Session) -> Result<()> {
    agents::configure(child, &Value::from(options(parent, Some(child))?).to_string())
}

/// The one that the agent was told to use, else the one that it has used.
pub fn model(agent: &Session) -> Result<Option<String>> {
    let route = agent.last("request/context")?.filter(|event| event.author.is_some());
    let route: Value = route.map(|event| event.parse()).transpose()?.unwrap_or_default();
    let used = route["provider"].as_str().zip(route["model"].as_str()).map(|(route, model)| format!("{route}/{model}"));
    Ok(agent.options()?.model.or(used))
}

/// The start of the latest turn that had a cause other than children.
fn origin(agent: &Session) -> Result<Option<Event>> {
    let mut end = agent.position().next_seq;
    while let Some(turn) = agent.read_back(end, &["turn/start".into()], 1)?.pop() {
        let asked = agent.read(turn.seq, &["request/sent".into()], 1)?.pop().map_or(end, |request| request.seq);
        let messages = agent.read(turn.seq, &["user/message".into()], OPENING_MESSAGES)?;
        let opening = messages.iter().filter(|event| event.seq < asked.min(end));
        let sources = Vec::from_iter(opening.filter_map(|event| Some(event.parse::<Message>().ok()?.source)));
        let has = |fact| sources.iter().any(|source| source.facts.contains_key(fact));
        // An older notice may have waited for a turn that something else began.
        let other_cause = sources.iter().any(|source| source.kind == "user") || has(crate::spell::FROM_PARENT);
        if other_cause || !has(FROM_CHILD) {
            return Ok(Some(turn));
        }
        end = turn.seq;
    }
    Ok(None)
}

fn tokens_since(agent: &Session, start: u64) -> Result<u64> {
    #[derive(Deserialize)]
    struct Reply {
        usage: Usage,
    }
    let replies = agent.read(start, &["assistant/message".into(), USAGE.into()], u32::MAX)?;
    let counts = replies.iter().filter_map(|event| event.parse().ok()).flat_map(|Reply { usage }| {
        [usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens]
    });
    Ok(counts.fold(0, u64::saturating_add))
}
