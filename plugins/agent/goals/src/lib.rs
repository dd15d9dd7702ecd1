//! Goals: an objective that the agent works on for turn after turn. This file has what drives the rounds, and `/goal`.

mod goal;
mod tools;

use serde_json::json;
use tenon_sdk::agent::turn_stopping;
use tenon_sdk::log::Event;
use tenon_sdk::{Entry, Error, Registration, Result, Session, logged, session::event, user::command};

use goal::Phase;

const USAGE: &str = "[objective] | edit <text> | pause | resume | clear";

struct Goals;
tenon_sdk::export_tools!(
    Goals: agent::turn_stopping, session::event, user::command => tools::Create, tools::Get, tools::Update; also = entries
);

fn entries(_config: &str) -> Result<Vec<Registration>> {
    let command = json!({ "description": "Have the agent keep working until a goal is reached", "hint": USAGE });
    Ok(vec![Registration::new("user/command", "goal", command)])
}

impl turn_stopping::Guest for Goals {
    /// The next round is queued before this one ends, so that no front end takes the agent for finished in between.
    fn consult(session: &Session) -> Result<Option<bool>> {
        goal::change(session, |goal| goal.iter_mut().try_for_each(|goal| goal.go_on(session))).map(|()| None)
    }
}

impl event::Guest for Goals {
    fn notify(session: &Session, events: Vec<Event>) {
        if let Err(error) = events.iter().try_for_each(|end| after_turn(session, end)) {
            tenon_sdk::warn(error.context("the goal cannot go on"));
        }
    }
}

fn after_turn(session: &Session, end: &Event) -> Result<()> {
    let Some(last_change) = session.last("goal/change")? else { return Ok(()) };
    let logged::TurnEnd { turn, reason } = end.parse()?;
    goal::change(session, |goal| {
        match (goal.as_mut().filter(|goal| goal.phase == Phase::Active), reason.kind.as_str()) {
            // The goal may have been set after the turn was found to be stopping.
            (Some(goal), "completed" | "max-tokens") if session.position().turn == turn => goal.go_on(session)?,
            (None, _) | (_, "completed" | "max-tokens") => {}
            (Some(goal), _) if last_change.seq < end.seq => goal.enter(Phase::Paused),
            (Some(_), _) => {}
        }
        Ok(())
    })
}

impl command::Guest for Goals {
    fn run(_: &Entry, session: &Session, input: String) -> Result<String> {
        let input = input.trim();
        let (word, rest) = input.split_once(char::is_whitespace).unwrap_or((input, ""));
        goal::change(session, |slot| {
            match (word.to_ascii_lowercase().as_str(), rest) {
                ("", _) => {}
                ("clear", "") => *slot = None,
                ("pause", "") => goal::unfinished(slot)?.enter(Phase::Paused),
                ("resume", "") => goal::unfinished(slot)?.resume(),
                ("edit", "") => return Err(Error::invalid("INVALID_ARGS", format!("use /goal {USAGE}"))),
                ("edit", text) if goal::unfinished(slot).is_ok() => goal::unfinished(slot)?.edit(Some(text), None),
                _ => drop(goal::create(session, slot, input, None)?),
            }
            let Some(goal) = slot else { return Ok(format!("There is no goal. Use /goal {USAGE}")) };
            if !input.is_empty() && !session.position().in_turn {
                goal.go_on(session)?;
            }
            Ok(goal.to_string())
        })
    }
}
