//! A preset is mounted once and joined by many sessions. A changed file starts a new generation
//! for later sessions, and an old one goes with its last session.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_compose::{Restriction, Stamp};

use super::change::Occasion;
use super::{Layer, Level, Tree};
use crate::{Kernel, Result};

pub(crate) struct Preset {
    pub name: String,
    stamp: Stamp,
    /// What its sessions do not inherit, by registry kind.
    pub restrict: BTreeMap<String, Restriction>,
}

impl Kernel {
    /// The level of the preset as its file is now. The caller holds `changing`.
    pub(crate) async fn mount_preset(self: &Arc<Self>, name: &str) -> Result<Level> {
        let stamp = self.composer.preset_stamp(name);
        let current =
            |layer: &Layer| layer.preset.as_ref().is_some_and(|preset| preset.name == name && preset.stamp == stamp);
        if let Some((level, _)) = self.tree().layers.iter().find(|(_, layer)| current(layer)) {
            return Ok(*level);
        }
        let preset = self.composer.preset(name)?;
        let identity = Some(Arc::new(Preset { name: name.to_owned(), stamp: preset.stamp, restrict: preset.restrict }));
        let level = Level::Preset(crate::serial());
        let mounted = self.change(level, identity, preset.rows, Occasion::Start).await;
        mounted.map_err(|error| crate::Error {
            message: format!("the preset `{name}` cannot be used: {error}"),
            ..error
        })?;
        self.unmount_outdated_presets().await;
        Ok(level)
    }

    /// The caller holds `changing`.
    pub(crate) async fn unmount_outdated_presets(self: &Arc<Self>) {
        let tree = self.tree();
        let name = |level: &Level| tree.layers[level].preset.as_ref().map(|preset| &preset.name);
        let outdated = |level: &Level| tree.layers.keys().any(|later| later > level && name(later) == name(level));
        let mut next = Tree::clone(&tree);
        next.layers.retain(|level, _| !outdated(level) || self.agents().iter().any(|agent| agent.level == *level));
        if next.layers.len() < tree.layers.len() {
            self.switch(next).await;
        }
    }
}
