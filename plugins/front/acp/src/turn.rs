//! A prompt, from its request to its answer, which follows all of its updates.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenon_front::Ending;
use tenon_rpc::content::{self, Content};
use tenon_rpc::{Id, command, followed};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::logged::TurnEnd;
use tenon_sdk::messages::Block;
use tenon_sdk::{Error, Result, jobs};

use crate::sessions::{self, Named};
use crate::{Conversation, updates};

/// A request that waits for its answer.
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    id: Id,
    /// The seq of the first event that it is the cause of.
    start: u64,
    cancelled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    session_id: String,
    prompt: Vec<Content>,
}

pub fn prompt(id: &Id, Message { session_id, prompt }: Message) -> Result<()> {
    let session = sessions::find(&session_id)?;
    let content = content::blocks(&session, prompt)?;
    let line = Block::join_text(&content);
    let is_command = command::is_named(&session, &line)?;
    Conversation::with(&session, |conversation| {
        if conversation.state.prompt.is_some() {
            return Err(Error::conflict("AGENT_BUSY", "the session has a prompt in hand; wait for it, or cancel it"));
        }
        let start = session.position().next_seq;
        if is_command {
            command::start(conversation, id, &line)?;
        } else {
            agents::prompt(&session, &content, Delivery::Followup)?;
        }
        conversation.state.prompt = Some(Prompt { id: id.clone(), start, cancelled: false });
        Ok(())
    })
}

pub fn cancel(Named { session_id }: Named) -> Result<()> {
    let Some(session) = followed(&session_id) else { return Ok(()) };
    Conversation::with(&session, |conversation| {
        command::cancel_all(&session, false)?;
        conversation.state.prompt.iter_mut().for_each(|prompt| prompt.cancelled = true);
        settle(conversation)
    })
}

/// A command may have started a turn, which the prompt then waits for.
pub fn command_done(conversation: &mut Conversation, outcome: Result<String>) -> Result<()> {
    match outcome {
        Ok(text) => updates::say(conversation, &text),
        Err(error) => {
            if let Some(prompt) = conversation.state.prompt.take_if(|prompt| !prompt.cancelled) {
                conversation.out.respond(&prompt.id, Err(error));
            }
        }
    }
    settle(conversation)
}

/// Answers the prompt, if its work is over.
pub fn settle(conversation: &mut Conversation) -> Result<()> {
    if jobs::running(conversation.session) || command::is_running(&conversation.id) {
        return Ok(());
    }
    answer(conversation)
}

/// The session is closing.
pub fn abandon(conversation: &mut Conversation) -> Result<()> {
    conversation.state.prompt.iter_mut().for_each(|prompt| prompt.cancelled = true);
    answer(conversation)
}

fn answer(conversation: &mut Conversation) -> Result<()> {
    let Some(prompt) = conversation.state.prompt.take() else { return Ok(()) };
    let reason = conversation.catch_up().and_then(|()| stop_reason(conversation, &prompt));
    conversation.out.respond(&prompt.id, reason.map(|reason| json!({ "stopReason": reason })));
    Ok(())
}

fn stop_reason(conversation: &mut Conversation, prompt: &Prompt) -> Result<&'static str> {
    if prompt.cancelled {
        return Ok("cancelled");
    }
    let session = conversation.session;
    let Some(end) = session.last("turn/end")?.filter(|end| end.seq >= prompt.start) else { return Ok("end_turn") };
    let TurnEnd { reason, .. } = end.parse()?;
    let (kind, code) = (reason.kind.clone(), reason.error.as_ref().map(|error| error.code.clone()));
    match (kind.as_str(), Ending::of(reason)) {
        (_, Ending::Completed) => Ok("end_turn"),
        (_, Ending::Stopped) => Ok("cancelled"),
        ("max-tokens", _) => Ok("max_tokens"),
        // Not `refusal`, which has clients drop a prompt that the log keeps.
        ("blocked" | "aborted", Ending::Failed(cause)) => {
            updates::say(conversation, &format!("\n\n({cause})"));
            Ok("max_turn_requests")
        }
        (_, Ending::Failed(cause)) => Err(Error::failed(code.as_deref().unwrap_or("TURN_FAILED"), cause)),
    }
}
