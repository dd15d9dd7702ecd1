use serde_json::json;
use tenon_sdk::agent::claims;
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{CallConfig, Header};
use tenon_sdk::{Next, Result, Session, llm::models, prompt::system, session::job, tools::runtime};

pub struct Loop;

impl job::Guest for Loop {
    /// One step a call; true asks for another call. After an error the host ends the turn.
    fn step(session: &Session) -> Result<bool> {
        let first = !session.position().in_turn;
        let claimed = claims::claim(session, first)?;
        if first && claimed.is_empty() {
            return Ok(false);
        }
        let append = |entry| session.append(&[entry], None).map(drop);
        let end_turn = |kind| append(LogEntry::TurnEnd(json!({ "kind": kind }).to_string())).and(session.sync());
        if first {
            append(LogEntry::TurnStart)?;
        }
        let Admission::Enter(entered) = pre_step::intercept(&Next::new(), session, &Admission::Enter(claimed))? else {
            return end_turn("blocked").map(|()| false);
        };
        append(LogEntry::StepStart)?;
        entered.into_iter().map(LogEntry::UserMessage).try_for_each(append)?;

        let config = models::resolve(&CallConfig::named(&session.options()?.model.unwrap_or_default()))?.config;
        let (system, tools) = (system::render(session, &config)?, runtime::schemas(session)?);
        append(LogEntry::RequestHeader(Header { config: config.clone(), system, tools }))?;
        let reply = models::send(&session.request(None)?);
        let answer = tenon_reply::receive(reply, |chunks| append(LogEntry::Chunks(chunks)))??;

        let (calls, truncated) = (answer.calls(), answer.truncated);
        append(LogEntry::AssistantMessage(answer.into_message(&config)))?;
        let concluded = calls.is_empty() || runtime::run_step(session, &calls)?;
        append(LogEntry::StepEnd)?;
        if concluded {
            end_turn(if truncated { "max-tokens" } else { "completed" })?;
        }
        Ok(true)
    }
}

tenon_sdk::export!(Loop: session::job);
