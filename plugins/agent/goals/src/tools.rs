//! The model's side of goals. It can finish one by itself, but starts or widens one only when the user has spoken.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool, logged};

use crate::goal::{self, Goal, Phase, ROUNDS_BEFORE_BLOCKED};

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    /// What must be true at the end.
    objective: String,
    max_goal_rounds: Option<u32>,
}

impl Tool for Create {
    const NAME: &str = "create_goal";
    const DESCRIPTION: &str = "Set a goal, and be given turn after turn until you complete it. Only for long work that \
        the user wants carried on without them; never for an ordinary task.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, rounds) = (call.session()?, self.max_goal_rounds.filter(|rounds| *rounds > 0));
        require_user(&session)?;
        goal::change(&session, |slot| show(Some(goal::create(&session, slot, &self.objective, rounds)?)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Get {}

impl Tool for Get {
    const NAME: &str = "get_goal";
    const DESCRIPTION: &str = "Show the goal, with its id and revision.";

    fn run(self, call: &Call) -> Result<Outcome> {
        goal::change(&call.session()?, |goal| show(goal.as_ref()))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Update {
    goal_id: String,
    revision: u32,
    action: Action,
    objective: Option<String>,
    max_goal_rounds: Option<u32>,
    blocked_reason: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Complete,
    Blocked,
    Edit,
    Pause,
    Resume,
}

impl Tool for Update {
    const NAME: &str = "update_goal";
    const DESCRIPTION: &str = "Mark the goal complete or blocked. Edit, pause or resume it only when the user asks.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        // Models fill the parameters that they do not mean with "" and 0.
        let [objective, reason] =
            [self.objective, self.blocked_reason].map(|text| text.filter(|text| !text.trim().is_empty()));
        let rounds = self.max_goal_rounds.filter(|rounds| *rounds > 0);
        let invalid = |message: &str| Error::invalid("INVALID_ARGS", message);
        goal::change(&session, |slot| {
            let goal = goal::unfinished(slot)?;
            if (&goal.id, goal.revision) != (&self.goal_id, self.revision) {
                return Err(Error::conflict(
                    "STALE_GOAL",
                    "the goal has changed; call get_goal for its id and revision",
                ));
            }
            match (self.action, require_user(&session)) {
                (Action::Complete, _) => goal.enter(Phase::Complete),
                (Action::Blocked, Err(_)) if goal.round < ROUNDS_BEFORE_BLOCKED => {
                    let message =
                        format!("a goal cannot be blocked before round {ROUNDS_BEFORE_BLOCKED}; try another way");
                    return Err(Error::denied("TOO_EARLY", message));
                }
                (Action::Blocked, _) => {
                    goal.block(reason.ok_or_else(|| invalid("say what is in the way, in blocked_reason"))?)
                }
                (_, Err(refusal)) => return Err(refusal),
                (Action::Edit, _) if objective.is_none() && rounds.is_none() => {
                    return Err(invalid("an edit needs objective or max_goal_rounds"));
                }
                (Action::Edit, _) => goal.edit(objective.as_deref(), rounds),
                (Action::Pause, _) => goal.enter(Phase::Paused),
                (Action::Resume, _) => goal.resume(),
            }
            let outcome = show(Some(goal))?;
            Ok(match self.action {
                Action::Complete | Action::Blocked => outcome.with_context(
                    "The goal has ended. Tell the user what was done, how you checked it, and what is left.",
                ),
                _ => outcome,
            })
        })
    }
}

fn show(goal: Option<&Goal>) -> Result<Outcome> {
    let value = serde_json::json!({ "goal": goal });
    Outcome::text(value.to_string()).with_value(&value)
}

fn require_user(session: &Session) -> Result<()> {
    let start = session.last("turn/start")?.map_or(0, |event| event.seq);
    let messages = session.read(start, &["user/message".into()], u32::MAX)?;
    let mut messages = messages.iter().filter_map(|event| event.parse::<logged::Message>().ok());
    if session.info().depth == 0 && messages.any(|message| message.source.kind == "user") {
        return Ok(());
    }
    Err(Error::denied("NEEDS_USER", "only the user can ask for that, and they have not spoken in this turn"))
}
