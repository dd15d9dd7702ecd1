//! When to compact: under pressure before a step, after a request overflowed, and on `/compact`.
//!
//! Compaction only appends replacements, so the log keeps the whole transcript.

mod summary;
mod surface;

use serde::Deserialize;
use serde_json::json;
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::request_error::{self, Failure};
use tenon_sdk::agent::usage;
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::Message;
use tenon_sdk::{Entry, Error, Next, Registration, Result, Scope, Session, context, jobs, lifecycle, user::command};

use surface::Prunable;

const OVERFLOW: &str = "CONTEXT_WINDOW_EXCEEDED";
const BYTES_PER_TOKEN: u64 = 4;
/// How many steps in a row may start over the threshold and get a summary.
const MAX_STRIKES: u32 = 3;
const MAX_RECOVERIES: u32 = 2;
const STRIKES: &str = "strikes";
const RECOVERIES: &str = "recoveries";

struct Compaction;
tenon_sdk::export!(Compaction: lifecycle, agent::pre_step, agent::request_error, user::command);

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    threshold: f64,
    keep: f64,
    summary_tokens: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { threshold: 0.8, keep: 0.16, summary_tokens: 8192 }
    }
}

impl lifecycle::Guest for Compaction {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![Registration::command(
            "compact",
            "Replace the conversation so far with a summary; say what it should keep",
        )])
    }
}

impl pre_step::Guest for Compaction {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        // Before the other listeners, so that they can repeat what has left the surface.
        if let Admission::Enter(entering) = &admission
            && session.position().surface_length > 0
            && let Err(error) = relieve(session, entering)
        {
            if context::cancelled().is_some() {
                return Err(error);
            }
            tenon_sdk::warn(format!("compaction failed: {error}"));
        }
        pre_step::intercept(next, session, &admission)
    }
}

/// Takes ever stronger measures until the next request is under the threshold.
fn relieve(session: &Session, entering: &[Message]) -> Result<()> {
    let config: Config = tenon_sdk::config()?;
    let entering = entering.iter().map(|message| message.text().len() as u64).sum::<u64>() / BYTES_PER_TOKEN;
    let is_over = || {
        let now = usage::context(session)?;
        let limit = now.window.map(|window| (f64::from(window) * config.threshold) as u64);
        Result::<_>::Ok(limit.is_some_and(|limit| now.tokens.saturating_add(entering) >= limit))
    };
    let strikes = Scope::Session.kept(STRIKES)?.unwrap_or(0);
    if !is_over()? {
        return if strikes > 0 { Scope::Session.keep(STRIKES, &0) } else { Ok(()) };
    }
    if strikes > MAX_STRIKES || surface::prune(session, Prunable::SeenResults)? > 0 && !is_over()? {
        return Ok(());
    }
    Scope::Session.keep(STRIKES, &(strikes + 1))?;
    if strikes == MAX_STRIKES {
        return pause(session);
    }
    let summarize = || summary::replace_head(session, &config, config.keep, "").map(|outcome| outcome.is_ok());
    let summarized = summarize()?;
    if is_over()? {
        surface::prune(session, Prunable::Results)?;
    }
    if summarized && is_over()? {
        summarize()?;
    }
    Ok(())
}

fn pause(session: &Session) -> Result<()> {
    let last_error = session.last("compaction/end")?.and_then(|end| end.parse::<summary::End>().ok()?.error);
    let cause =
        last_error.unwrap_or("the system prompt, tools and newest messages alone fill most of the window".into());
    let reason = format!(
        "compaction is paused, since {MAX_STRIKES} attempts in a row made too little room: {cause}; \
         use /compact, a model with a larger window, or a new session"
    );
    tenon_sdk::warn(&reason);
    session.append(&[LogEntry::custom("compaction/paused", &json!({ "reason": reason }))?], None).map(drop)
}

impl request_error::Guest for Compaction {
    fn intercept(next: &Next, session: &Session, failure: Failure, retry: bool) -> Result<bool> {
        if failure.error.code == OVERFLOW && recover(session)? {
            return Ok(true);
        }
        request_error::intercept(next, session, &failure, retry)
    }
}

/// Whether there is now less to send.
fn recover(session: &Session) -> Result<bool> {
    let before = session.position();
    let step = (before.turn, before.step);
    let earlier = Scope::Session.kept::<((u32, u32), u32)>(RECOVERIES)?.filter(|(at, _)| *at == step);
    let count = earlier.map_or(0, |(_, count)| count);
    if count >= MAX_RECOVERIES {
        return Ok(false);
    }
    Scope::Session.keep(RECOVERIES, &(step, count + 1))?;
    surface::prune(session, Prunable::Results)?;
    if summary::replace_head(session, &tenon_sdk::config()?, 0.0, "")?.is_err_and(|error| error.code == OVERFLOW) {
        // One message that no request can hold would otherwise spoil the session for good.
        surface::prune(session, Prunable::EarlierInput)?;
    }
    Ok(session.position().generation > before.generation)
}

impl command::Guest for Compaction {
    fn run(_command: &Entry, session: &Session, focus: String) -> Result<String> {
        let busy =
            |_| Error::conflict("AGENT_BUSY", "the agent is working; stop it or let it finish, then use /compact");
        let _idle = jobs::hold(session).map_err(busy)?;
        let before = usage::context(session)?.tokens;
        let outcome = summary::replace_head(session, &tenon_sdk::config()?, 0.0, &focus)?;
        session.sync()?;
        let replaced = outcome.map_err(|error| error.context("nothing was compacted"))?;
        let after = usage::context(session)?.tokens;
        Ok(format!("Summarized {replaced} messages: the context went from about {before} to {after} tokens"))
    }
}
