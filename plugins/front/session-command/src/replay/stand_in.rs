//! The listeners that answer from the recording. The row is outermost, and its `stream` and `execute` never go on
//! to the rest, so no model is asked and no tool's body runs.

use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::{agents, inbox, request, turn_stopping, types::Delivery};
use tenon_sdk::log::Request;
use tenon_sdk::messages::{Block, CallConfig, Chunk, FinishReason, Message, Source};
use tenon_sdk::registry::{self, Restriction};
use tenon_sdk::streams::{self, Reply, ReplyWriter};
use tenon_sdk::tools::pre_execute::{self, Decision};
use tenon_sdk::tools::{execute, post_execute};
use tenon_sdk::{Call, Entry, Error, Next, Outcome, Parcel, Result, Scope, Session, context, llm, tool, worker};

use super::recording::{Step, reply};
use crate::SessionCommand;

pub const HIDDEN_TOOLS: &str = "hidden-tools";

/// Wakes the agent with the last message of `input`. The others join it before the step.
pub fn deliver(session: &Session, input: &[Message], delivery: Delivery) -> Result<()> {
    match input.last() {
        Some(Message { source: Source::User, content, .. }) => agents::prompt(session, content, delivery).map(drop),
        Some(Message { content, .. }) => inbox::send(session, content, None, delivery).map(drop),
        None => Ok(()),
    }
}

fn unrecorded(what: &str) -> Error {
    Error::failed("NOT_RECORDED", format!("the recording has no {what} here"))
}

impl pre_step::Guest for SessionCommand {
    fn intercept(next: &Next, session: &Session, admission: Admission) -> Result<Admission> {
        let (step, Admission::Enter(mut claimed)) = (Step::at(session, 1)?, admission) else {
            return Err(unrecorded("refusal"));
        };
        if session.position().step == 0 {
            let deny = Scope::Row.kept(HIDDEN_TOOLS)?.unwrap_or_default();
            registry::restrict(tool::KIND, Some(&Restriction { allow: None, deny }))?;
        }
        if step.never_reached {
            return Ok(Admission::Reject("the recorded turn was interrupted here".into()));
        }
        let mut entered = Vec::new();
        for recorded in step.input {
            let again = claimed.iter().position(|message| message.content == recorded.content);
            entered.push(again.map_or(recorded, |at| claimed.remove(at)));
        }
        pre_step::intercept(next, session, &Admission::Enter([entered, claimed].concat()))
    }
}

impl turn_stopping::Guest for SessionCommand {
    fn consult(session: &Session) -> Result<Option<bool>> {
        let step = Step::at(session, 1)?;
        let goes_on = step.started && !step.input.is_empty();
        goes_on.then(|| deliver(session, &step.input, Delivery::Steer).map(|()| true)).transpose()
    }
}

impl request::Guest for SessionCommand {
    fn intercept(next: &Next, session: &Session, config: CallConfig) -> Result<CallConfig> {
        let (config, recorded) = (request::intercept(next, session, &config)?, Step::at(session, 0)?.config);
        let [provider, model] = ["provider", "model"].map(|key| recorded[key].as_str().unwrap_or_default().to_owned());
        let max_tokens = recorded["maxTokens"].as_u64().map(|tokens| tokens as u32);
        Ok(CallConfig { provider, model, max_tokens, reasoning_effort: None, ..config })
    }
}

impl llm::stream::Guest for SessionCommand {
    fn intercept(_next: &Next, request: &Request) -> Result<Reply> {
        let session = context::current_session().ok_or_else(|| unrecorded("request"))?;
        let (at, purpose) = (session.position(), request.purpose());
        let ahead = u32::from(!at.in_step);
        let (step, key) = (Step::at(&session, ahead)?, format!("{}/{}/{purpose:?}", at.turn, at.step + ahead));
        let used: usize = Scope::Session.kept(&key)?.unwrap_or(0);
        Scope::Session.keep(&key, &(used + 1))?;
        let chunks = match purpose.as_deref() {
            None => step.attempts.into_iter().nth(used),
            Some("compaction") => step
                .summaries
                .into_iter()
                .nth(used)
                .map(|text| reply(vec![Block::Text(text)], None, FinishReason::Stop)),
            Some(_) => None,
        };
        streams::produce_reply("play", Parcel::json(&chunks.ok_or_else(|| unrecorded("reply"))?)?)
    }
}

impl worker::Guest for SessionCommand {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        input.last::<ReplyWriter>()?.write(&input.parse::<Vec<Chunk>>()?).map(|()| Parcel::empty())
    }
}

impl pre_execute::Guest for SessionCommand {
    /// The user's answer is in the recorded result.
    fn intercept(next: &Next, session: &Session, tool: &Entry, call: &Call, decision: Decision) -> Result<Decision> {
        Ok(match pre_execute::intercept(next, session, tool, call, &decision)? {
            Decision::Ask(_) if Step::at(session, 0)?.asked.contains(&call.id()) => Decision::Allow,
            decision => decision,
        })
    }
}

impl execute::Guest for SessionCommand {
    fn intercept(_next: &Next, session: &Session, _tool: &Entry, call: &Call) -> Result<Outcome> {
        let mut step = Step::at(session, 0)?;
        let was_denied = |outcome: &Outcome| outcome.error.as_ref().is_some_and(|error| error.code == "TOOL_DENIED");
        let outcome =
            step.results.remove(&call.id()).filter(|outcome| !was_denied(outcome) || step.asked.contains(&call.id()));
        Ok(outcome.unwrap_or_else(|| Outcome::text("(this call was allowed to run)")))
    }
}

impl post_execute::Guest for SessionCommand {
    /// The recorded result has been reviewed once already. A listener that adds what the result already starts or
    /// ends with is doing the same again, which is no difference.
    fn intercept(next: &Next, session: &Session, call: &Call, outcome: Outcome) -> Result<Outcome> {
        let reviewed = post_execute::intercept(next, session, call, &outcome)?;
        let (before, after) = (Block::join_text(&outcome.content), Block::join_text(&reviewed.content));
        let is_repeat =
            after.split_once(&before).is_some_and(|(head, tail)| before.starts_with(head) && before.ends_with(tail));
        Ok(if is_repeat && before != after { Outcome { content: outcome.content, ..reviewed } } else { reviewed })
    }
}
