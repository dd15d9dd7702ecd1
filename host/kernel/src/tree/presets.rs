//! A preset is mounted once and joined by many sessions. A changed file starts a new generation
//! for later sessions, and an old one goes with its last session.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_compose::{Composer, Restriction, Row, Stamp};

use super::change::Occasion;
use super::{Layer, Level, Tree};
use crate::{Kernel, Result};

pub(crate) struct Preset {
    pub name: String,
    stamp: Stamp,
    /// What its sessions do not inherit, by registry kind.
    pub restrict: BTreeMap<String, Restriction>,
}

impl Preset {
    pub fn is_current(&self, composer: &Composer) -> bool {
        self.stamp == composer.preset_stamp(&self.name)
    }
}

impl Kernel {
    /// A new generation.
    pub(super) fn compose_preset(&self, name: &str) -> Result<(Level, Arc<Preset>, Vec<Row>)> {
        let tenon_compose::Preset { stamp, restrict, rows, .. } = self.composer.preset(name)?;
        Ok((Level::Preset(crate::serial()), Arc::new(Preset { name: name.into(), stamp, restrict }), rows))
    }

    /// The level of the preset as its file is now. The caller holds `changing`.
    pub(crate) async fn mount_preset(self: &Arc<Self>, name: &str) -> Result<Level> {
        let current = |layer: &Layer| {
            layer.preset.as_ref().is_some_and(|preset| preset.name == name && preset.is_current(&self.composer))
        };
        if let Some((level, _)) = self.tree().layers.iter().find(|(_, layer)| current(layer)) {
            return Ok(*level);
        }
        let (level, identity, rows) = self.compose_preset(name)?;
        let mounted = self.change(level, Some(identity), rows, Occasion::Start).await;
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
