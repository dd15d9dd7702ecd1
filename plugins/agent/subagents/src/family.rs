//! An agent's children, as its log has them.

use serde::{Deserialize, Serialize};
use tenon_sdk::log::Event;
use tenon_sdk::{Error, EventData, Result, Session, sessions};

pub const FINISHED: &str = "subagent/finished";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Started {
    pub child_session_id: String,
    pub label: String,
    /// `spawn` or `fork`.
    pub provider: String,
    pub background: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

impl EventData for Started {
    const TYPE: &str = "subagent/started";
}

/// The first spell of each child.
pub fn children(parent: &Session) -> Result<Vec<Started>> {
    let mut spells =
        own_events(parent, &[Started::TYPE.into()])?.map(|event| event.parse()).collect::<Result<Vec<_>>>()?;
    let mut seen = std::collections::HashSet::new();
    spells.retain(|spell: &Started| seen.insert(spell.child_session_id.clone()));
    Ok(spells)
}

pub fn child(parent: &Session, id: &str) -> Result<Started> {
    let listed = children(parent)?.into_iter().find(|child| child.child_session_id == id);
    let first = listed.ok_or_else(|| unknown(id))?;
    inspect(parent, id).map(|_| first)
}

/// A child's session. Another may have been given its id since it was deleted.
pub fn inspect(parent: &Session, id: &str) -> Result<Session> {
    let child = sessions::inspect(id)?;
    let (info, parent) = (child.info(), parent.info());
    (info.parent == Some(parent.id) && info.depth > parent.depth).then_some(child).ok_or_else(|| unknown(id))
}

/// The spells that have started and not finished.
pub fn unfinished(parent: &Session) -> Result<Vec<Started>> {
    let mut open: Vec<Started> = Vec::new();
    for event in own_events(parent, &[Started::TYPE.into(), FINISHED.into()])? {
        let spell: Started = event.parse()?;
        open.retain(|earlier| earlier.child_session_id != spell.child_session_id);
        open.extend((event.type_ == Started::TYPE).then_some(spell));
    }
    Ok(open)
}

pub fn unknown(id: &str) -> Error {
    Error::not_found("UNKNOWN_SUBAGENT", format!("there is no subagent {id:?} of yours; list_agents gives their ids"))
}

/// The children of a fork's parent, and those that an imported log names, are not this agent's.
fn own_events(parent: &Session, types: &[String]) -> Result<impl Iterator<Item = Event>> {
    Ok(parent.read(parent.info().seed_length, types, u32::MAX)?.into_iter().filter(|event| event.author.is_some()))
}
