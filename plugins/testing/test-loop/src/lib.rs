//! Another agent loop: every turn is a draft and then a revision, with a prompt of its own and no tools.

use tenon_sdk::agent::claims;
use tenon_sdk::llm::models;
use tenon_sdk::log::{AssistantMessage, LogEntry};
use tenon_sdk::messages::{Block, CallConfig, Chunk, Header, Message, ModelSource, Source};
use tenon_sdk::{Result, Session, session::job};

struct DraftThenRevise;

impl job::Guest for DraftThenRevise {
    fn step(session: &Session) -> Result<bool> {
        if session.position().in_turn {
            ask(session, vec![Message::from_plugin("Revise your draft.")])?;
            session.append(&[LogEntry::TurnEnd(r#"{"kind":"completed"}"#.into())], None)?;
            return session.sync().map(|()| false);
        }
        session.append(&[LogEntry::TurnStart], None)?;
        ask(session, claims::claim(session, true)?)?;
        Ok(true)
    }
}

/// One step: logs `messages`, and then the model's answer.
fn ask(session: &Session, messages: Vec<Message>) -> Result<()> {
    let (provider, model, stop) = Default::default();
    let unset =
        CallConfig { provider, model, stop, reasoning_effort: None, temperature: None, max_tokens: None, extra: None };
    let config = models::resolve(&unset)?.config;
    let source = ModelSource { provider: config.provider.clone(), model: config.model.clone(), replay: None };
    let mut entries = vec![LogEntry::StepStart];
    entries.extend(messages.into_iter().map(LogEntry::UserMessage));
    entries.push(LogEntry::RequestHeader(Header { config, system: "Draft, then revise.".into(), tools: Vec::new() }));
    session.append(&entries, None)?;

    let reply = models::send(&session.request(None)?)?;
    let mut text = String::new();
    while let chunks @ [_, ..] = reply.read()?.as_slice() {
        text.extend(
            chunks.iter().filter_map(|chunk| if let Chunk::Text(delta) = chunk { Some(&*delta.text) } else { None }),
        );
        session.append(&[LogEntry::Chunks(chunks.to_vec())], None)?;
    }
    let message = Message::new(Source::Model(source), vec![Block::Text(text)]);
    session.append(
        &[LogEntry::AssistantMessage(AssistantMessage { message, usage: None, extra: None }), LogEntry::StepEnd],
        None,
    )?;
    Ok(())
}

tenon_sdk::export!(DraftThenRevise: session::job);
