//! Default options, which is how a preset chooses them.

use serde_json::{Map, Value};
use tenon_sdk::agent::{agents, setup};
use tenon_sdk::{AgentOptions, EventData, Result, Session};

struct Plugin;
tenon_sdk::export!(Plugin: agent::setup);

impl setup::Guest for Plugin {
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        // A subagent has its parent's.
        if session.info().depth > 0 {
            return Ok(None);
        }
        let own: Option<Map<String, Value>> =
            session.last(AgentOptions::TYPE)?.map(|event| event.parse()).transpose()?;
        let mut defaults: Map<String, Value> = tenon_sdk::config()?;
        defaults.retain(|key, _| own.as_ref().is_none_or(|own| !own.contains_key(key)));
        agents::configure(session, &Value::from(defaults).to_string()).map(|()| None)
    }
}
