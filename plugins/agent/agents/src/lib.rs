//! The session operations that front ends share, and each agent's inbox.

mod command;
mod options;
mod queue;
mod stored;

use tenon_sdk::agent::types::Delivery;
use tenon_sdk::agent::{agents, claims, inbox, setup, subagents};
use tenon_sdk::messages::{Block, Message, Source};
use tenon_sdk::registry::EntryInfo;
use tenon_sdk::sessions::{self, Creation};
use tenon_sdk::{Error, Result, Session, context, jobs};

use queue::{Inbox, Target};

struct Agents;
tenon_sdk::export!(Agents: agent::agents, agent::inbox, agent::claims);

impl agents::Guest for Agents {
    fn create(creation: Creation, options: String) -> Result<Session> {
        let session = sessions::create(&creation)?;
        if let Err(error) = set_up(&session, &options, false) {
            // This also closes it. The refusal matters more than a failure to tidy up.
            let _ = sessions::delete(&session.id());
            return Err(error);
        }
        Ok(session)
    }

    fn resume(id: String, options: String) -> Result<Session> {
        let was_live = sessions::live().iter().any(|session| session.id() == id);
        let session = sessions::open(&id)?;
        if was_live {
            options::merge(&session, &options)?;
        } else if let Err(error) = set_up(&session, &options, true) {
            let _ = sessions::close(&session);
            return Err(error);
        }
        Ok(session)
    }

    fn configure(session: &Session, options: String) -> Result<()> {
        options::merge(session, &options)
    }

    fn prompt(session: &Session, content: Vec<Block>, delivery: Delivery) -> Result<String> {
        deliver(session, Message::new(Source::User, content), delivery)
    }

    fn cancel(session: &Session, cause: String, keep_inbox: bool) -> Result<()> {
        // First, so that none of them wakes the agent again.
        let stopped = if_it_delegated(session, || subagents::stop(session, None).map(drop));
        // In this order, no message that stays in the inbox by arriving in between loses its wake.
        jobs::cancel(session, &cause);
        if keep_inbox { stopped } else { Inbox::change(session, Inbox::clear).and(stopped) }
    }

    fn withdraw(session: &Session, id: String) -> Result<bool> {
        Inbox::change(session, |inbox| Ok(inbox.withdraw(&id)))
    }

    fn commands(_: &Session) -> Result<Vec<EntryInfo>> {
        Ok(command::list())
    }

    fn command(session: &Session, line: String) -> Result<Option<String>> {
        command::run(session, &line)
    }
}

impl inbox::Guest for Agents {
    fn send(session: &Session, content: Vec<Block>, extra: Option<String>, delivery: Delivery) -> Result<String> {
        let source = Source::Plugin(context::caller().unwrap_or_else(context::row));
        deliver(session, Message { extra, ..Message::new(source, content) }, delivery)
    }

    fn pending(session: &Session) -> Result<inbox::Queues> {
        let inbox = Inbox::read(session)?;
        Ok(inbox::Queues { next_step: inbox.messages(Target::NextStep), next_turn: inbox.messages(Target::NextTurn) })
    }
}

impl claims::Guest for Agents {
    fn claim(session: &Session, first_step: bool) -> Result<Vec<Message>> {
        if !first_step && Inbox::has_nothing_for_next_step(session)? {
            return Ok(Vec::new());
        }
        Inbox::change(session, |inbox| Ok(inbox.claim(first_step)))
    }

    fn give_back(session: &Session, messages: Vec<Message>) -> Result<()> {
        let messages = messages.into_iter().map(stored::encode).collect::<Result<Vec<_>>>()?;
        Inbox::change(session, |inbox| {
            inbox.put_first(messages.clone(), session.position().next_seq);
            Ok(())
        })
    }
}

fn set_up(session: &Session, options: &str, resumed: bool) -> Result<()> {
    options::merge(session, options)?;
    match setup::consult(session, resumed)? {
        Some(reason) => Err(Error::denied("AGENT_REFUSED", reason)),
        None if resumed => if_it_delegated(session, || subagents::recover(session)),
        None => Ok(()),
    }
}

/// Other sessions never load the provider of subagents.
fn if_it_delegated(session: &Session, call: impl FnOnce() -> Result<()>) -> Result<()> {
    match session.last("subagent/started")?.map(|_| call()) {
        Some(Err(error)) if !error.is_no_provider() => Err(error),
        _ => Ok(()),
    }
}

fn deliver(session: &Session, message: Message, delivery: Delivery) -> Result<String> {
    let message = stored::encode(message)?;
    let target = if delivery == Delivery::Followup { Target::NextTurn } else { Target::NextStep };
    // Each insertion moves the log on, so its position makes an id that is unique, and the same in a replay.
    let id = Inbox::change(session, |inbox| inbox.push(target, message.clone(), session.position().next_seq))?;
    if delivery != Delivery::Inject {
        jobs::wake(session)?;
    }
    Ok(id)
}

/// Repeats a read and its conditional append until nobody else has appended in between.
fn until_uncontested<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(error) if error.code == "PRECONDITION_FAILED" => {}
            result => return result,
        }
    }
}
