//! Log events as Rust types, and the agent's options.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::log::{Custom, Event, LogEntry};
use crate::{Error, Result, Session};

/// The data of one type of event.
pub trait EventData: Serialize + DeserializeOwned {
    const TYPE: &'static str;
}

impl Event {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let place = || format!("cannot read the {} event at seq {}", self.type_, self.seq);
        serde_json::from_str(&self.data).map_err(|error| Error::from(error).context(place()))
    }

    /// Whether this message took the place of others on the surface. A transcript leaves it out.
    pub fn is_replacement(&self) -> bool {
        self.extra.as_deref().is_some_and(|extra| extra.contains(r#""surfaceOp":{"#))
    }
}

impl LogEntry {
    pub fn custom(event_type: impl Into<String>, data: &impl Serialize) -> Result<Self> {
        Ok(Self::Custom(Custom { type_: event_type.into(), data: serde_json::to_string(data)? }))
    }

    pub fn of<T: EventData>(data: &T) -> Result<Self> {
        Self::custom(T::TYPE, data)
    }
}

impl Session {
    /// Appends one event, and returns its seq.
    pub fn record<T: EventData>(&self, data: &T) -> Result<u64> {
        self.append(&[LogEntry::of(data)?], None)
    }

    /// The data of the last event of a type.
    pub fn latest<T: EventData>(&self) -> Result<Option<T>> {
        self.last(T::TYPE)?.map(|event| event.parse()).transpose()
    }

    /// The grant must list `agent/options` under `read`.
    pub fn options(&self) -> Result<AgentOptions> {
        Ok(self.latest()?.unwrap_or_default())
    }
}

/// The choices made for one session. Each is read by the plugin that it concerns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentOptions {
    /// `ROUTE/MODEL`.
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    /// `read-only`, `workspace-write` or `danger-full-access`.
    pub permission: Option<String>,
    pub allow_network: bool,
    pub add_dirs: Vec<String>,
    /// `native`, `code` or `both`.
    pub tools: Option<String>,
    pub max_steps: Option<u32>,
    pub max_tokens: Option<u64>,
    pub timeout_ms: Option<u64>,
}

impl EventData for AgentOptions {
    const TYPE: &'static str = "agent/options";
}
