//! A session's one goal, which is its last `goal/change` event.
//!
//! Only the process that made a goal active drives it. That mark is in `keep`, so a resume, a fork or an import finds
//! the goal paused, and never starts to spend unasked.

use std::fmt;

use serde::{Deserialize, Serialize};
use tenon_sdk::agent::inbox::{self, Delivery};
use tenon_sdk::messages::Block;
use tenon_sdk::{Error, EventData, Result, Scope, Session, keep};

const DEFAULT_ROUNDS: u32 = 256;
/// One failed attempt is no proof that a goal cannot be reached.
pub const ROUNDS_BEFORE_BLOCKED: u32 = 3;
const ARMED: &str = "armed";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub id: String,
    /// Grows with each change but a new round.
    pub revision: u32,
    pub objective: String,
    pub phase: Phase,
    pub round: u32,
    pub max_rounds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Active,
    Paused,
    Blocked,
    Complete,
}

#[derive(Serialize, Deserialize)]
struct Change {
    goal: Option<Goal>,
}

impl EventData for Change {
    const TYPE: &str = "goal/change";
}

/// Runs `edit` on the goal, and logs it if it then differs.
pub fn change<T>(session: &Session, edit: impl FnOnce(&mut Option<Goal>) -> Result<T>) -> Result<T> {
    let _lock = keep::acquire(Scope::Session, ARMED)?;
    // An imported log may have a goal of another shape.
    let logged = session.last(Change::TYPE)?.and_then(|event| event.parse::<Change>().ok()?.goal);
    let mut goal = logged.clone();
    if let Some(goal) = goal.as_mut().filter(|goal| goal.phase == Phase::Active)
        && Scope::Session.kept(ARMED)? != Some(true)
    {
        goal.enter(Phase::Paused);
    }
    let result = edit(&mut goal)?;
    if goal != logged {
        Scope::Session.keep(ARMED, &goal.as_ref().is_some_and(|goal| goal.phase == Phase::Active))?;
        session.record(&Change { goal })?;
    }
    Ok(result)
}

pub fn create<'a>(
    session: &Session,
    slot: &'a mut Option<Goal>,
    objective: &str,
    rounds: Option<u32>,
) -> Result<&'a mut Goal> {
    if slot.as_ref().is_some_and(|goal| goal.phase != Phase::Complete) {
        return Err(Error::conflict(
            "GOAL_EXISTS",
            "there is an unfinished goal; edit or resume it, or the user can enter /goal clear",
        ));
    }
    if objective.trim().is_empty() {
        return Err(Error::invalid("INVALID_ARGS", "a goal needs an objective"));
    }
    Ok(slot.insert(Goal {
        id: format!("goal-{}", session.position().next_seq),
        revision: 1,
        objective: objective.trim().into(),
        phase: Phase::Active,
        round: 0,
        max_rounds: rounds.unwrap_or(DEFAULT_ROUNDS),
        blocked_reason: None,
    }))
}

pub fn unfinished(goal: &mut Option<Goal>) -> Result<&mut Goal> {
    let goal = goal.as_mut().filter(|goal| goal.phase != Phase::Complete);
    goal.ok_or_else(|| Error::not_found("NO_GOAL", "there is no unfinished goal"))
}

impl Goal {
    pub fn enter(&mut self, phase: Phase) {
        (self.phase, self.blocked_reason, self.revision) = (phase, None, self.revision.saturating_add(1));
    }

    pub fn block(&mut self, reason: String) {
        self.enter(Phase::Blocked);
        self.blocked_reason = Some(reason);
    }

    /// A goal that has used its rounds gets as many again.
    pub fn resume(&mut self) {
        self.enter(Phase::Active);
        if self.round >= self.max_rounds {
            self.round = 0;
        }
    }

    pub fn edit(&mut self, objective: Option<&str>, max_rounds: Option<u32>) {
        self.objective = objective.unwrap_or(&self.objective).trim().into();
        self.max_rounds = max_rounds.unwrap_or(self.max_rounds);
        self.revision = self.revision.saturating_add(1);
    }

    /// Queues the next round, unless other input waits: that goes first, and its turn's end leads here again.
    pub fn go_on(&mut self, session: &Session) -> Result<()> {
        if self.phase != Phase::Active || !inbox::pending(session)?.next_turn.is_empty() {
            return Ok(());
        }
        if self.round >= self.max_rounds {
            self.block(format!("it has used its {} rounds", self.max_rounds));
            tenon_sdk::warn(format!("the goal has used its {} rounds; to go on, enter /goal resume", self.max_rounds));
            return Ok(());
        }
        self.round += 1;
        let Self { id, revision, round, max_rounds, .. } = &self;
        let text = format!(
            "<goal id=\"{id}\" revision=\"{revision}\" round=\"{round} of {max_rounds}\">\n{}\n</goal>\n\
             Go on working toward this goal, from the workspace as it is now. When you have checked that all of it is \
             done, call update_goal with \"complete\". If the same obstacle has stopped you for \
             {ROUNDS_BEFORE_BLOCKED} rounds, report \"blocked\". Otherwise another round follows this one.",
            self.objective.replace("</goal", "<\\/goal")
        );
        let extra = serde_json::json!({ "goalId": id, "round": round }).to_string();
        inbox::send(session, &[Block::Text(text)], Some(&extra), Delivery::Followup).map(drop)
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.phase {
            Phase::Active => "active".into(),
            Phase::Paused => "paused".into(),
            Phase::Blocked => format!("blocked: {}", self.blocked_reason.as_deref().unwrap_or_default()),
            Phase::Complete => "complete".into(),
        };
        write!(formatter, "Goal: {}\nRound {} of {}; {state}", self.objective, self.round, self.max_rounds)
    }
}
