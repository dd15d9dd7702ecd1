//! A row: one plugin, mounted with its configuration and grant.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Place;
use crate::grant::Grant;
use crate::yaml::Node;

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub id: String,
    pub plugin: PluginRef,
    /// The hash that the plugin must have, in lower-case hexadecimal.
    pub sha256: Option<String>,
    /// With variables filled in; an empty object if none is given.
    pub config: Value,
    /// With the baseline included.
    pub grant: Grant,
    pub disabled: bool,
    pub required: bool,
    pub order: i32,
    /// If there are any, the row listens only while one of these files exists. A relative path is in the workspace.
    pub when: Vec<PathBuf>,
    pub limits: Limits,
    /// The realm in which the row provides and finds each isolated interface.
    pub realms: BTreeMap<String, String>,
    /// What the row hides, by registry kind.
    pub restrict: BTreeMap<String, Restriction>,
    pub origin: Origin,
}

impl Row {
    /// An enabled row with no configuration and no grant.
    pub fn new(id: &str, plugin: PluginRef) -> Self {
        Self {
            id: id.into(),
            plugin,
            sha256: None,
            config: Value::Object(Default::default()),
            grant: Grant::default(),
            disabled: false,
            required: false,
            order: 0,
            when: Vec::new(),
            limits: Limits::default(),
            realms: BTreeMap::new(),
            restrict: BTreeMap::new(),
            origin: Origin::default(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum PluginRef {
    /// A name as written, such as `agent-loop`.
    Shipped(String),
    /// An absolute path.
    File(PathBuf),
}

impl fmt::Display for PluginRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shipped(name) => name.fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// What one call of the plugin may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u32,
    #[serde(rename = "cpuMs")]
    pub cpu_ms: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mib: 256, cpu_ms: 10_000 }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restriction {
    /// When given, every other name is hidden.
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
}

/// Where a row was written. Moving a row does not change it, so all origins are equal.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// Where it was inserted, then each patch that changed it.
    pub(crate) places: Vec<Place>,
    pub(crate) config: Option<Arc<Node>>,
    pub(crate) unfilled_config: Option<Value>,
    /// The user's file in which a further patch would have the last word.
    pub patch_file: Option<PathBuf>,
}

impl Origin {
    /// The row's configuration with no variable's value in it, so that it can be shown.
    pub fn written_config(&self) -> Value {
        self.unfilled_config.clone().unwrap_or_else(|| Value::Object(Default::default()))
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.places.last() {
            Some(place) => place.fmt(f),
            None => f.write_str("no file"),
        }
    }
}

/// Whether `name` can be the id of a row, or the name of a profile, bundle or preset.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_')
}

pub(crate) const NAME_FORM: &str = "use up to 64 lower-case letters, digits, `-` and `_`";
