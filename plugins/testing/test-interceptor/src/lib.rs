//! Listens to every waterfall, and leaves in each a mark that a test can see from outside. Marks hold
//! the row's `tag`, so two rows show how listeners nest.

use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::agent::request;
use tenon_sdk::agent::request_error::{self, Failure};
use tenon_sdk::llm::stream;
use tenon_sdk::messages::{Block, CallConfig, Chunk, Message};
use tenon_sdk::prompt::{assemble, section::Section};
use tenon_sdk::streams::{self, Reply, ReplyWriter};
use tenon_sdk::tools::pre_execute::{self, Decision};
use tenon_sdk::tools::{execute, post_execute};
use tenon_sdk::{Call, Entry, Next, Outcome, Parcel, Result, Session, log, worker};

struct Interceptor;

#[derive(serde::Deserialize)]
struct Config {
    tag: String,
}

fn mark(waterfall: &str) -> Result<String> {
    Ok(format!("<{waterfall} {}>", tenon_sdk::config::<Config>()?.tag))
}

/// Adds a message to those that start a turn, and rejects a step whose messages ask for that.
impl pre_step::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, mut admission: Admission) -> Result<Admission> {
        let mark = mark("pre-step")?;
        if let Admission::Enter(messages) = &mut admission {
            if messages.iter().any(|message| message.text() == "reject me") {
                return Ok(Admission::Reject(mark));
            }
            if !messages.is_empty() {
                messages.push(Message::from_plugin(mark));
            }
        }
        pre_step::intercept(next, session, &admission)
    }
}

impl assemble::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, mut sections: Vec<Section>) -> Result<Vec<Section>> {
        let mark = mark("assemble")?;
        sections.push(Section { name: mark.clone(), order: 500, text: mark });
        assemble::intercept(next, session, &sections)
    }
}

impl request::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, config: CallConfig) -> Result<CallConfig> {
        request::intercept(next, session, &CallConfig { stop: vec![mark("request")?], ..config })
    }
}

/// Repeats a request whose error asks for that.
impl request_error::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, failure: Failure, retry: bool) -> Result<bool> {
        Ok(failure.error.message.contains("retry me") || request_error::intercept(next, session, &failure, retry)?)
    }
}

/// Puts its mark after each `!` in the reply's text, as that streams by.
impl stream::Guest for Interceptor {
    fn intercept(next: &Next, request: &log::Request) -> Result<Reply> {
        streams::produce_reply("rewrite", Parcel::empty().with(&stream::intercept(next, request)?))
    }
}

impl worker::Guest for Interceptor {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let (reply, writer, mark) = (input.get::<Reply>(0)?, input.last::<ReplyWriter>()?, mark("stream")?);
        loop {
            let mut chunks = reply.read()?;
            if chunks.is_empty() {
                return Ok(Parcel::empty());
            }
            for chunk in &mut chunks {
                let text = match chunk {
                    Chunk::Text(delta) => &mut delta.text,
                    Chunk::BlockEnd(tenon_sdk::messages::BlockEnd { block: Block::Text(text), .. }) => text,
                    _ => continue,
                };
                *text = text.replace('!', &format!("!{mark}"));
            }
            writer.write(&chunks)?;
        }
    }
}

/// Denies a call, or traps, if the arguments ask for that.
impl pre_execute::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, tool: &Entry, call: &Call, decision: Decision) -> Result<Decision> {
        assert!(!call.arguments().contains("trap on me"), "this panic is deliberate");
        if call.arguments().contains("deny me") {
            return Ok(Decision::Deny(mark("pre-execute")?));
        }
        pre_execute::intercept(next, session, tool, call, &decision)
    }
}

/// Answers in the tool's place, or runs the rest of the chain twice, if the arguments ask for that.
impl execute::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, tool: &Entry, call: &Call) -> Result<Outcome> {
        if call.arguments().contains("answer me") {
            return Ok(mark("execute")?.into());
        }
        if call.arguments().contains("repeat me") {
            execute::intercept(next, session, tool, call)?;
        }
        execute::intercept(next, session, tool, call)
    }
}

impl post_execute::Guest for Interceptor {
    fn intercept(next: &Next, session: &Session, call: &Call, outcome: Outcome) -> Result<Outcome> {
        let mut outcome = post_execute::intercept(next, session, call, &outcome)?;
        outcome.content.push(Block::Text(mark("post-execute")?));
        Ok(outcome)
    }
}

tenon_sdk::export!(
    Interceptor: worker, agent::pre_step, agent::request, agent::request_error, prompt::assemble, llm::stream,
    tools::pre_execute, tools::execute, tools::post_execute
);
