//! A component, known by its hash: what it imports and exports, and its compiled code.
//!
//! Nothing is compiled or mapped until a call needs it.

mod cache;
mod contract;
mod link;
mod loader;
mod signature;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub use contract::{Contract, Interface, Shape, WIT_VERSION};
pub(crate) use link::Linked;
pub(crate) use loader::Loader;
pub use loader::{OnCompile, Shipped};

use crate::Result;

// The exports that the host itself calls.
pub(crate) const LIFECYCLE: &str = "host/lifecycle";
pub(crate) const WORKER: &str = "host/worker";
pub(crate) const APP: &str = "host/app";
pub(crate) const JOB: &str = "session/job";
pub(crate) const SESSION_EVENT: &str = "session/event";
pub(crate) const SESSION_STATUS: &str = "session/status";

/// Where a component's bytes are.
#[derive(Clone)]
pub enum Source {
    Embedded(tenon_pack::Packed),
    File(PathBuf),
}

pub struct Plugin {
    pub sha256: String,
    pub contract: Contract,
    source: Source,
    linked: OnceCell<Linked>,
}

impl Plugin {
    pub(crate) async fn linked(self: &Arc<Self>, loader: &Arc<Loader>) -> Result<&Linked> {
        self.linked.get_or_try_init(|| loader.link(self)).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub kind: String,
    pub name: String,
    pub data: String,
}

/// A plugin with a row's configuration, activated and ready to mount.
pub struct Version {
    pub spec: Arc<tenon_compose::Row>,
    pub plugin: Arc<Plugin>,
    pub registrations: Vec<Arc<Registration>>,
    /// Changes with the plugin's file and with the configuration.
    pub(crate) key: String,
    pub(crate) config: String,
    grant_json: OnceLock<String>,
}

impl Version {
    pub fn shipped(&self) -> bool {
        matches!(self.spec.plugin, tenon_compose::PluginRef::Shipped(_))
    }

    pub(crate) fn grant_json(&self) -> &str {
        self.grant_json.get_or_init(|| serde_json::to_string(&self.spec.grant).unwrap_or_default())
    }
}
