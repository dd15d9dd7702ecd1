//! The agent loop: one step a call, with no state but the log.
//!
//! A turn that is open between two calls is due another step. That is all that a new version needs to know to
//! take over.

mod ask;
mod header;

use serde_json::{Value, json};
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::{claims, inbox, turn_stopping};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{Message, Source};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Error, Next, Result, Session, context, jobs, session::job, tools::runtime};

/// Marks a turn that goes on after a truncated reply, so that it still ends as `max-tokens`.
const TRUNCATED: &str = "agent/truncated";

struct AgentLoop;
tenon_sdk::export!(AgentLoop: session::job);

/// Where a step leaves its turn.
enum Turn {
    GoesOn,
    /// With whether input may wait for another.
    Ends {
        reason: Value,
        more: bool,
    },
    /// Whatever is queued waits for a new wake.
    Halts(Value),
}

impl job::Guest for AgentLoop {
    fn step(session: &Session) -> Result<bool> {
        let first = !session.position().in_turn;
        if first {
            let waiting = inbox::pending(session)?;
            if waiting.next_step.is_empty() && waiting.next_turn.is_empty() {
                return Ok(false);
            }
            session.append(&[LogEntry::TurnStart], None)?;
        }
        let turn = advance(session, first);
        if let Some(cause) = context::cancelled() {
            return end_turn(session, &json!({ "kind": "aborted", "reason": { "kind": cause } })).map(|()| false);
        }
        match turn {
            Ok(Turn::GoesOn) => Ok(true),
            Ok(Turn::Ends { reason, more }) => end_turn(session, &reason).map(|()| more),
            Ok(Turn::Halts(reason)) => halt(session, &reason).map(|()| false),
            // The log refuses the end while a call is unanswered. The host mends that, given the error.
            Err(error) => halt(session, &failure(&error)).map(|()| false).or(Err(error)),
        }
    }
}

fn advance(session: &Session, first: bool) -> Result<Turn> {
    let claimed = claims::claim(session, first)?;
    let entered = match pre_step::intercept(&Next::new(), session, &Admission::Enter(claimed.clone()))? {
        Admission::Enter(entered) => attribute(entered, claimed),
        Admission::Reject(reason) => return Ok(Turn::Halts(json!({ "kind": "blocked", "reason": reason }))),
    };
    if entered.is_empty() && (first || model_spoke_last(session)?) {
        let reason = json!({ "kind": "completed" });
        return Ok(if first { Turn::Halts(reason) } else { Turn::Ends { reason, more: true } });
    }
    if let Some(cause) = context::cancelled() {
        return Err(Error::cancelled("ABORTED", cause));
    }
    let opening = [LogEntry::StepStart].into_iter().chain(entered.into_iter().map(LogEntry::UserMessage));
    session.append(&opening.collect::<Vec<_>>(), None)?;

    let (answer, config) = ask::model(session)?;
    let (calls, truncated) = (answer.calls(), answer.truncated);
    session.append(&[LogEntry::AssistantMessage(answer.into_message(&config))], None)?;
    let concluded = calls.is_empty() || runtime::run_step(session, &calls)?;
    session.append(&[LogEntry::StepEnd], None)?;

    if concluded { stop(session, truncated) } else { Ok(Turn::GoesOn) }
}

/// Ends the turn, unless input has come for its next step or a listener sends some.
fn stop(session: &Session, truncated: bool) -> Result<Turn> {
    let mut waiting = inbox::pending(session)?;
    if waiting.next_step.is_empty() {
        turn_stopping::consult(session)?;
        waiting = inbox::pending(session)?;
    }
    let mark = json!({ "turn": session.position().turn });
    if !waiting.next_step.is_empty() {
        if truncated {
            session.append(&[LogEntry::custom(TRUNCATED, &mark)?], None)?;
        }
        return Ok(Turn::GoesOn);
    }
    let truncated = truncated || session.last(TRUNCATED)?.is_some_and(|last| last.parse::<Value>() == Ok(mark));
    let reason = json!({ "kind": if truncated { "max-tokens" } else { "completed" } });
    Ok(Turn::Ends { reason, more: !waiting.next_turn.is_empty() })
}

/// Only a claimed message that came through unchanged keeps its identity. Any other is a plugin's.
fn attribute(mut entered: Vec<Message>, mut claimed: Vec<Message>) -> Vec<Message> {
    for message in &mut entered {
        if let Some(position) = claimed.iter().position(|original| original == message) {
            claimed.remove(position);
            continue;
        }
        message.id.clear();
        if !matches!(message.source, Source::Plugin(_)) {
            message.source = Source::Plugin("agent/pre-step".into());
        }
    }
    entered
}

/// True when the input that kept the turn going was withdrawn or dropped, which leaves nothing to answer.
fn model_spoke_last(session: &Session) -> Result<bool> {
    let last = session.surface(session.position().surface_length.saturating_sub(1), 1)?;
    Ok(last.first().is_some_and(|node| matches!(node.message.source, Source::Model(_))))
}

fn failure(error: &Error) -> Value {
    let details = error.details.as_deref().and_then(|details| serde_json::from_str(details).ok());
    let mut facts: serde_json::Map<String, Value> = details.unwrap_or_default();
    facts.extend([("message".into(), error.message.as_str().into()), ("code".into(), error.code.as_str().into())]);
    json!({ "kind": "error", "error": facts })
}

fn halt(session: &Session, reason: &Value) -> Result<()> {
    end_open_step(session)?;
    // This forgets the wakes that came during the turn, but not one that answers its end.
    jobs::cancel(session, "halted");
    end_turn(session, reason)
}

fn end_open_step(session: &Session) -> Result<()> {
    if session.position().in_step {
        session.append(&[LogEntry::StepEnd], None)?;
    }
    Ok(())
}

fn end_turn(session: &Session, reason: &Value) -> Result<()> {
    end_open_step(session)?;
    session.append(&[LogEntry::TurnEnd(reason.to_string())], None)?;
    let _grace = context::cancelled().map(|_| Deadline::grace(3000));
    session.sync()
}
