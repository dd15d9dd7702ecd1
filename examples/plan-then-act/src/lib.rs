//! Each turn's first step offers no tools and asks for a plan; the later ones carry it out.
//!
//! The loop keeps nothing in memory. The log says which step is next, so it can be swapped in the middle of a turn.

use serde_json::json;
use tenon_sdk::agent::claims;
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{CallConfig, Header, Message, ToolCall, ToolSchema};
use tenon_sdk::{Next, Result, Session, llm::models, prompt::system, session::job, tools::runtime};

const PLAN: &str = "Before you act, write a short numbered plan.";
const ACT: &str = "Now carry out your plan.";

pub struct PlanThenAct;

impl job::Guest for PlanThenAct {
    fn step(session: &Session) -> Result<bool> {
        let position = session.position();
        let planning = !position.in_turn;
        let mut messages = claims::claim(session, planning)?;
        if planning && messages.is_empty() {
            return Ok(false);
        }
        if planning {
            session.append(&[LogEntry::TurnStart], None)?;
            messages.push(Message::from_plugin(PLAN));
        } else if position.step == 1 {
            messages.push(Message::from_plugin(ACT));
        }
        let Admission::Enter(messages) = pre_step::intercept(&Next::new(), session, &Admission::Enter(messages))?
        else {
            return end_turn(session, "blocked").map(|()| false);
        };

        session.append(&[LogEntry::StepStart], None)?;
        session.append(&messages.into_iter().map(LogEntry::UserMessage).collect::<Vec<_>>(), None)?;
        let calls = ask(session, if planning { Vec::new() } else { runtime::schemas(session)? })?;
        if planning && !calls.is_empty() {
            return Err("the model called a tool before it had a plan".into());
        }
        let concluded = calls.is_empty() || runtime::run_step(session, &calls)?;
        session.append(&[LogEntry::StepEnd], None)?;
        if concluded && !planning {
            end_turn(session, "completed")?;
        }
        Ok(true)
    }
}

/// Logs a request and its answer, and returns the calls in it.
fn ask(session: &Session, tools: Vec<ToolSchema>) -> Result<Vec<ToolCall>> {
    let append = |entry| session.append(&[entry], None).map(drop);
    let config = models::resolve(&CallConfig::named(&session.options()?.model.unwrap_or_default()))?.config;
    let system = system::render(session, &config)?;
    append(LogEntry::RequestHeader(Header { config: config.clone(), system, tools }))?;
    let reply = models::send(&session.request(None)?);
    let answer = tenon_reply::receive(reply, |chunks| append(LogEntry::Chunks(chunks)))??;
    let calls = answer.calls();
    append(LogEntry::AssistantMessage(answer.into_message(&config)))?;
    Ok(calls)
}

fn end_turn(session: &Session, kind: &str) -> Result<()> {
    session.append(&[LogEntry::TurnEnd(json!({ "kind": kind }).to_string())], None)?;
    session.sync()
}

tenon_sdk::export!(PlanThenAct: session::job);
