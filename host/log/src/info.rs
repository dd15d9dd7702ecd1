//! A session's header: what is fixed when it is made.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, ErrorKind, Result};

/// The version of the stored and exported format.
pub const FORMAT_VERSION: u32 = 1;
pub(crate) const REPLAY_OF: &str = "replayOf";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, tag = "type", rename = "session", rename_all = "camelCase")]
pub struct Info {
    pub version: u32,
    pub id: String,
    pub created_at: u64,
    pub cwd: String,
    #[serde(rename = "parentSession", skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub seed_length: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(rename = "delegationDepth")]
    pub depth: u32,
    #[serde(rename = "agentPreset", skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<Value>,
}

impl Info {
    /// The header line, without its ending.
    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("a header has only string keys")
    }

    /// Whether the session plays another's events again, and so must have no effect outside itself.
    pub fn is_replay(&self) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.get(REPLAY_OF).is_some())
    }

    /// The version is checked first, since a newer header may have any shape.
    pub(crate) fn parse(id: &str, line: &str) -> Result<Self> {
        let damaged = |cause| Error::damaged(id, 0, format!("its header cannot be read ({cause})"));
        let header: Value = serde_json::from_str(line).map_err(damaged)?;
        if header["version"] != FORMAT_VERSION {
            return Err(Error::unsupported(format!("the session {id:?}"), &header["version"], FORMAT_VERSION));
        }
        Ok(Self { id: id.into(), ..serde_json::from_value(header).map_err(damaged)? })
    }

    pub(crate) fn check(&self) -> Result<()> {
        let invalid = |code, message: String| Err(Error::new(ErrorKind::Invalid, code, message));
        if self.id.trim().is_empty() || self.id.len() > 200 || self.id.contains(char::is_control) {
            let id: String = self.id.chars().take(40).collect();
            return invalid("INVALID_SESSION_ID", format!("{id:?} is no session id; use 1 to 200 bytes of plain text"));
        }
        if !std::path::Path::new(&self.cwd).is_absolute() {
            return invalid("INVALID_CWD", format!("a session's folder must be an absolute path, not {:?}", self.cwd));
        }
        let line = self.line();
        if line.len() > 1 << 20 || Self::parse(&self.id, &line).is_err() {
            return invalid("INVALID_HEADER", "a session's header is too large or too deeply nested".into());
        }
        Ok(())
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
