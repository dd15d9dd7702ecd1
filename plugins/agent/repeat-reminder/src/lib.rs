//! Counts equal tool calls in a row, and tells the model at a few counts. It never blocks or edits a result.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_sdk::{Call, Next, Outcome, Result, Scope, Session, logged, tools::post_execute};

const RUN: &str = "run";
const SHOWN_BYTES: usize = 500;

struct Reminder;
tenon_sdk::export!(Reminder: tools::post_execute);

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    thresholds: Vec<u32>,
    include: Vec<String>,
    exclude: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self { thresholds: vec![3, 5, 8], include: Vec::new(), exclude: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
struct Run {
    call: u64,
    count: u32,
    /// Where the log stood at the last call.
    seq: u64,
}

impl post_execute::Guest for Reminder {
    fn intercept(next: &Next, session: &Session, call: &Call, outcome: Outcome) -> Result<Outcome> {
        let mut outcome = post_execute::intercept(next, session, call, &outcome)?;
        // A program may well repeat a call, and the model cannot act on a reminder while it runs.
        if call.parent().is_none() {
            outcome.contexts.splice(..0, remind(session, call)?);
        }
        Ok(outcome)
    }
}

fn remind(session: &Session, call: &Call) -> Result<Option<String>> {
    let (config, name) = (tenon_sdk::config::<Config>()?, call.name());
    let lists = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, &name));
    if lists(&config.exclude) || !config.include.is_empty() && !lists(&config.include) {
        return Ok(None);
    }
    let arguments = call.parse::<Value>().map_or_else(
        |_| call.arguments(),
        |mut value| {
            value.sort_all_objects();
            value.to_string()
        },
    );
    let mut hasher = DefaultHasher::new();
    (&name, &arguments).hash(&mut hasher);
    let count = match Scope::Session.kept::<Run>(RUN)? {
        Some(run) if run.call == hasher.finish() && !user_spoke_since(session, run.seq)? => run.count + 1,
        _ => 1,
    };
    Scope::Session.keep(RUN, &Run { call: hasher.finish(), count, seq: session.position().next_seq })?;

    Ok(config.thresholds.contains(&count).then(|| {
        if config.thresholds.iter().min() == Some(&count) {
            return format!(
                "That was the same call {count} times in a row. Use the result that you have, or try something else."
            );
        }
        let shown = &arguments[..arguments.floor_char_boundary(SHOWN_BYTES)];
        format!(
            "You have now called {name} {count} times in a row with these arguments: {shown}\n\
             Repeating it is unlikely to help. Change your approach, or stop and tell the user what is in the way."
        )
    }))
}

fn user_spoke_since(session: &Session, seq: u64) -> Result<bool> {
    let messages = session.read(seq, &["user/message".into()], u32::MAX)?;
    Ok(messages.iter().any(|event| event.parse::<logged::Message>().is_ok_and(|message| message.source.kind == "user")))
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_circumfix(first, last);
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}
