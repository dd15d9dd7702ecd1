//! Deleting a conversation, which includes what its subagents were told.

use serde_json::Value;
use tenon_sdk::{Result, sessions};

pub fn delete_session(id: &str) -> Result<()> {
    // A log that cannot be read can still be deleted.
    let spells = sessions::inspect(id).and_then(|log| log.read(0, &["subagent/started".into()], u32::MAX));
    sessions::delete(id)?;
    for started in spells.iter().flatten().filter_map(|event| event.parse::<Value>().ok()) {
        let child = sessions::inspect(started["childSessionId"].as_str().unwrap_or_default()).map(|child| child.info());
        // A fork's log also names the children of its original.
        if let Some(child) = child.ok().filter(|child| child.depth > 0 && child.parent.as_deref() == Some(id)) {
            delete_session(&child.id)?;
        }
    }
    Ok(())
}
