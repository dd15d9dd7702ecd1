//! The Context tree: which rows are active at each level, and so where each call goes.
//!
//! A tree is immutable. A change builds the next one beside it and switches in one step, and a
//! call keeps the mount that it was routed to.

pub(crate) mod change;
pub(crate) mod grants;
mod layer;
mod mount;
mod presets;
mod registry;
mod report;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::call::Scope;

pub(crate) use layer::{Layer, State};
pub use mount::Stats;
pub(crate) use mount::{Mount, RowState};
pub use registry::Entry;
pub(crate) use registry::Shelf;
pub use report::{RowReport, RowStatus};

use crate::{Error, Kind, Result};

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    #[default]
    Global,
    /// One generation of a preset, beneath the global level.
    Preset(u64),
    /// Outside the tree. A plugin that is being activated sees nothing.
    Activation,
}

#[derive(Clone, Default)]
pub(crate) struct Tree {
    pub layers: BTreeMap<Level, Arc<Layer>>,
}

impl Tree {
    /// The layers that a call at this level sees, outermost first.
    pub fn chain(&self, level: Level) -> impl DoubleEndedIterator<Item = &Arc<Layer>> {
        let levels = match level {
            Level::Global => [Some(Level::Global), None],
            Level::Preset(_) => [Some(Level::Global), Some(level)],
            Level::Activation => [None, None],
        };
        levels.into_iter().flatten().filter_map(|level| self.layers.get(&level))
    }

    pub fn provider(&self, level: Level, interface: &str, realm: &str) -> Result<Arc<Mount>> {
        let provider = self.chain(level).rev().find_map(|layer| layer.provider(interface, realm));
        provider
            .cloned()
            .ok_or_else(|| Error::new(Kind::Unavailable, "NO_PROVIDER", format!("no plugin provides `{interface}`")))
    }

    pub fn default_of(&self, level: Level, waterfall: &str) -> Option<&Arc<Mount>> {
        self.chain(level).rev().find_map(|layer| layer.provider(waterfall, ""))
    }

    pub fn listeners<'a>(&'a self, scope: &'a Scope, interface: &'a str) -> impl Iterator<Item = &'a Arc<Mount>> {
        let workspace = Path::new(scope.agent.as_ref().map_or("", |agent| &agent.log.info().cwd));
        let all = self.chain(scope.level).filter_map(move |layer| layer.listeners.get(interface)).flatten();
        all.filter(move |mount| {
            let files = &mount.spec().when;
            files.is_empty() || files.iter().any(|file| workspace.join(file).exists())
        })
    }

    /// The version that serves this row now, unless the row has been unloaded.
    pub fn mount_of(&self, row: &Arc<RowState>) -> Option<&Arc<Mount>> {
        self.layers.get(&row.level)?.active.get(&row.id).filter(|mount| Arc::ptr_eq(&mount.row, row))
    }

    pub fn mounts(&self) -> impl Iterator<Item = &Arc<Mount>> {
        self.layers.values().flat_map(|layer| layer.active.values())
    }
}
