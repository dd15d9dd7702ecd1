//! Slash commands. One can take as long as a model does, so it runs in a task while requests go on being read.

use tenon_sdk::agent::agents;
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, keep};

use crate::{Id, Protocol, Thread};

const PREFIX: &str = "command/";

/// Whether the line starts with a command that the session has.
pub fn is_named(session: &Session, line: &str) -> Result<bool> {
    let Some(name) = line.split_whitespace().next().and_then(|word| word.strip_prefix('/')) else { return Ok(false) };
    Ok(agents::commands(session)?.iter().any(|command| command.name == name))
}

/// The plugin's `worker` export must call [`run`].
pub fn start<P: Protocol>(thread: &Thread<P>, id: &Id, line: &str) -> Result<()> {
    if is_running(&thread.id) {
        return Err(Error::conflict("AGENT_BUSY", "a command is running in this session; wait for it, or cancel it"));
    }
    let task = tasks::spawn("command", Parcel::text(line).with(thread.session), Owner::Row)?;
    keep::put(Scope::Row, &key(&thread.id), Some(Parcel::json(id)?.with(&task).with(thread.session)), None)
}

pub fn run<P: Protocol>(input: &Parcel) -> Result<Parcel> {
    let session: Session = input.get(0)?;
    let outcome = agents::command(&session, &input.data).map(Option::unwrap_or_default);
    let _grace = context::cancelled().map(|_| Deadline::grace(crate::GRACE_MS));
    conclude::<P>(&session, outcome).map(|()| Parcel::empty())
}

pub fn is_running(session_id: &str) -> bool {
    matches!(keep::get(Scope::Row, &key(session_id)), Ok(Some(_)))
}

/// Stops the session's command and its turn, and discards its waiting messages unless `keep_inbox`.
pub fn cancel_all(session: &Session, keep_inbox: bool) -> Result<()> {
    if let Some(running) = keep::get(Scope::Row, &key(&session.id()))? {
        running.value.get::<Task>(0)?.cancel("user");
    }
    agents::cancel(session, "user", keep_inbox)
}

/// Answers for the tasks that a swap stopped before they could.
pub(crate) fn answer_interrupted<P: Protocol>() -> Result<()> {
    for key in keep::keys(Scope::Row, PREFIX)? {
        if let Some(left) = keep::get(Scope::Row, &key)? {
            let error = Error::cancelled("CANCELLED", "a swap of the front end stopped the command; run it again");
            conclude::<P>(&left.value.get(1)?, Err(error))?;
        }
    }
    Ok(())
}

fn conclude<P: Protocol>(session: &Session, outcome: Result<String>) -> Result<()> {
    Thread::<P>::with(session, |thread| {
        let Some(id) = Scope::Row.kept(&key(&thread.id))? else { return Ok(()) };
        keep::put(Scope::Row, &key(&thread.id), None, None)?;
        let outcome = thread.catch_up().and(outcome);
        P::command_done(thread, id, outcome)
    })
}

fn key(session_id: &str) -> String {
    format!("{PREFIX}{session_id}")
}
