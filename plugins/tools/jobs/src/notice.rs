//! Tells the agent, once, that a job has ended.

use tenon_sdk::agent::inbox::{self, Delivery};
use tenon_sdk::messages::Block;
use tenon_sdk::{Parcel, Result, Scope, Session, context, logged, tasks, worker};

use crate::{Kept, Plugin, status};

/// Jobs start this many turns at most until the user speaks, so that they cannot keep an agent going for ever.
const MAX_WAKES: u32 = 3;

/// The key that marks a job as one that is being killed.
pub fn silenced(id: &str) -> String {
    format!("silenced/{id}")
}

impl worker::Guest for Plugin {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let id = &input.data;
        let session = context::current_session().ok_or("a job needs a session")?;
        tasks::wait(&[&Kept::load(id)?.process.ready()], None)?;
        Kept::update(id, |kept| {
            if std::mem::replace(&mut kept.state.reported, true)
                || Scope::Session.kept::<bool>(&silenced(id))?.is_some()
            {
                return Ok(());
            }
            let job = kept.job()?;
            let text =
                format!("Job {id} ({}) has ended: {}\nRead its output with job_output.", job.label, status(&job));
            match inbox::send(&session, &[Block::Text(text)], None, delivery(&session)?) {
                Err(error) if !error.is_no_provider() => Err(error),
                _ => Ok(()),
            }
        })?;
        Ok(Parcel::empty())
    }
}

fn delivery(session: &Session) -> Result<Delivery> {
    let position = session.position();
    if position.in_turn {
        return Ok(Delivery::Steer);
    }
    let (since, wakes): (u64, u32) = Scope::Session.kept("wakes")?.unwrap_or_default();
    let messages = session.read(since, &["user/message".into()], 1000)?;
    let spoke = messages.iter().any(|event| event.parse::<logged::Message>().is_ok_and(|it| it.source.kind == "user"));
    let wakes = if spoke { 1 } else { wakes + 1 };
    Scope::Session.keep("wakes", &(position.next_seq, wakes))?;
    Ok(if wakes <= MAX_WAKES { Delivery::Followup } else { Delivery::Inject })
}
