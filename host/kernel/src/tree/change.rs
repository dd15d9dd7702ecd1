//! Changes to the tree, one at a time and as transactions: prepare beside what runs, judge the
//! result, switch in one step, and only then stop the old and start the new.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tenon_compose::{Composer, PluginRef, Row, Stamp};

use super::layer::Slot;
use super::presets::Preset;
use super::{Layer, Level, Mount, RowState, State, Tree, grants};
use crate::call::{Frame, Parcel, Scope};
use crate::imports::processes::pin_exposed_files;
use crate::imports::wit::tasks::Owner;
use crate::live::Task;
use crate::plugin::{APP, Version, WORKER};
use crate::{Error, Kernel, Kind, Result};

const STOP_TIME: Duration = Duration::from_secs(5);

/// What a change does about an optional row that will not run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// Names it, and starts the rest.
    Start,
    /// Refuses the change, unless the row had failed in the same way before.
    Live,
}

impl Kernel {
    /// Makes these the global rows, and patches the presets' rows. On any failure, all stays as it was.
    pub async fn apply(self: &Arc<Self>, rows: Vec<Row>) -> Result<()> {
        self.apply_from(&self.composer, rows).await
    }

    pub(crate) async fn apply_from(self: &Arc<Self>, composer: &Composer, rows: Vec<Row>) -> Result<()> {
        let _changing = self.changing.lock().await;
        self.switch(self.revise(&self.tree(), composer, rows).await?).await;
        Ok(())
    }

    /// What applying the rows makes of a tree.
    pub(crate) async fn revise(self: &Arc<Self>, tree: &Tree, composer: &Composer, rows: Vec<Row>) -> Result<Tree> {
        pin_exposed_files(self)?;
        let mut next = self.plan(tree, Level::Global, None, rows, Occasion::Live).await;
        for (level, layer) in &tree.layers {
            // The rows of an earlier generation are in no file any more.
            let Some(preset) = layer.preset.as_ref().filter(|preset| preset.is_current(composer)) else { continue };
            let rows = composer.preset(&preset.name)?.rows;
            if !rows.iter().eq(layer.slots.iter().map(|slot| &*slot.spec)) {
                next = self.plan(&next, *level, None, rows, Occasion::Live).await;
            }
        }
        next.judge(tree, Level::Global, Occasion::Live).map(|()| next)
    }

    /// Returns a row to the version that served before its last swap.
    pub async fn roll_back(self: &Arc<Self>, row: &str) -> Result<()> {
        let mount = self.tree().layers.get(&Level::Global).and_then(|layer| layer.active.get(row).cloned());
        let mount = mount.ok_or_else(|| Error::new(Kind::NotFound, "NO_ROW", format!("no row `{row}` is active")))?;
        self.undo_swap(&mount, "it was rolled back by hand".into()).await
    }

    pub(crate) fn note_trap(self: &Arc<Self>, mount: &Arc<Mount>, trap: &Error) {
        if mount.strike() {
            let (kernel, mount, reason) = (self.clone(), mount.clone(), format!("it kept trapping: {trap}"));
            tokio::spawn(async move { kernel.retreat(&mount, reason).await });
        }
    }

    pub(crate) async fn undo_swap(self: &Arc<Self>, mount: &Arc<Mount>, reason: String) -> Result<()> {
        let _changing = self.changing.lock().await;
        let (tree, row) = (self.tree(), &mount.row);
        let serving = tree.mount_of(row).is_some_and(|serving| Arc::ptr_eq(serving, mount));
        let previous = mount.previous.clone().filter(|_| serving).ok_or_else(|| {
            Error::new(
                Kind::Conflict,
                "NO_EARLIER_VERSION",
                format!("row `{}` has no earlier version to go back to", row.id),
            )
        })?;
        let mut slots = tree.layers[&row.level].slots.clone();
        slots.iter_mut().filter(|slot| slot.spec.id == row.id).for_each(|slot| slot.version = Some(previous.clone()));
        let next = tree.with(row.level, None, slots);
        next.judge(&tree, row.level, Occasion::Live)?;
        let reason = format!("the new version of plugin `{}` was replaced by the one before, as {reason}", row.id);
        tracing::warn!("{reason}");
        *row.rejected.lock() = Some((mount.version.key.clone(), reason));
        self.switch(next).await;
        Ok(())
    }

    /// Adds a level. The caller holds `changing`.
    pub(crate) async fn change(
        self: &Arc<Self>,
        level: Level,
        preset: Option<Arc<Preset>>,
        rows: Vec<Row>,
        occasion: Occasion,
    ) -> Result<()> {
        pin_exposed_files(self)?;
        let tree = self.tree();
        let next = self.plan(&tree, level, preset, rows, occasion).await;
        next.judge(&tree, level, occasion)?;
        self.switch(next).await;
        Ok(())
    }

    /// The tree that a start would give, with a session on `preset`. Nothing in it is started.
    pub(crate) async fn rehearse(self: &Arc<Self>, preset: Option<&str>) -> Result<Tree> {
        let tree =
            self.plan(&Tree::default(), Level::Global, None, self.composer.compose()?.rows, Occasion::Start).await;
        let Some(name) = preset else { return Ok(tree) };
        let (level, identity, rows) = self.compose_preset(name)?;
        Ok(self.plan(&tree, level, Some(identity), rows, Occasion::Start).await)
    }

    async fn plan(
        self: &Arc<Self>,
        tree: &Tree,
        level: Level,
        preset: Option<Arc<Preset>>,
        rows: Vec<Row>,
        occasion: Occasion,
    ) -> Tree {
        let old = tree.layers.get(&level).cloned().unwrap_or_default();
        let known: HashMap<_, _> = old.slots.iter().map(|slot| (&slot.spec.id, slot)).collect();
        let slots = rows.into_iter().map(|spec| {
            let (known, mount) = (known.get(&spec.id).copied(), old.active.get(&spec.id));
            self.prepare(spec, known, mount, occasion)
        });
        let mut slots = join_all(slots).await;
        // Rows that are off cost nothing, unless they own a stranger's name or explain a parked row.
        let mut versions = slots.iter().flat_map(|slot| &slot.version);
        if !versions.any(|version| !version.shipped() && !version.registrations.is_empty()) {
            let next = tree.with(level, preset.clone(), slots.clone());
            if !next.layers[&level].slots.iter().any(|slot| matches!(slot.state, State::Pending(_))) {
                return next;
            }
        }
        let off =
            slots.iter_mut().filter(|slot| slot.spec.disabled && matches!(slot.spec.plugin, PluginRef::Shipped(_)));
        join_all(off.map(|slot| async {
            slot.version = self.loader.version(self, &slot.spec, slot.version.as_ref()).await.ok()
        }))
        .await;
        tree.with(level, preset, slots)
    }

    async fn prepare(
        self: &Arc<Self>,
        spec: Row,
        known: Option<&Slot>,
        mount: Option<&Arc<Mount>>,
        occasion: Occasion,
    ) -> Slot {
        let current = known.and_then(|slot| slot.version.as_ref());
        let mut slot = Slot { spec: Arc::new(spec), version: None, fault: None, state: State::Disabled };
        if slot.spec.disabled {
            return Slot { version: current.cloned(), ..slot };
        }
        let mut version = match self.trusted_version(&slot.spec, current).await {
            Ok(version) => version,
            Err(error) => return Slot { fault: Some(error), ..slot },
        };
        if let Some(mount) = mount {
            let mut rejected = mount.row.rejected.lock();
            // What was rolled back stays out until its file or configuration changes.
            if rejected.as_ref().is_some_and(|(key, _)| *key == version.key)
                && known.is_some_and(|known| known.spec == slot.spec)
            {
                version = mount.version.clone();
            }
            rejected.take_if(|_| !Arc::ptr_eq(&version, &mount.version));
        }
        slot.fault = grants::check(&version).err();
        if occasion == Occasion::Live
            && slot.fault.is_none()
            && current.is_none_or(|current| !Arc::ptr_eq(current, &version))
        {
            slot.fault = version.plugin.linked(&self.loader).await.err();
            // The old version must stay loadable once its file is gone, in case of a rollback.
            if let Some(mount) = mount {
                let _ = mount.version.plugin.linked(&self.loader).await;
            }
        }
        Slot { version: Some(version), ..slot }
    }

    /// The row's version, unless a sandboxed program may have written its file.
    async fn trusted_version(
        self: &Arc<Self>,
        spec: &Arc<Row>,
        current: Option<&Arc<Version>>,
    ) -> Result<Arc<Version>> {
        let (PluginRef::File(file), None) = (&spec.plugin, &spec.sha256) else {
            return self.loader.version(self, spec, current).await;
        };
        let stamp = Stamp::of(file);
        let version = self.loader.version(self, spec, current).await?;
        let checked = self.home.check_pin(file, || version.plugin.sha256.clone());
        checked.map_err(|error| Error::bad_plugin(error.to_string()))?;
        // A program that puts the file back and ends, while its own version compiles, leaves no pin to fail.
        if stamp != Stamp::of(file) {
            return Err(Error::bad_plugin("changed while it was being loaded; try again"));
        }
        Ok(version)
    }

    pub(crate) async fn switch(self: &Arc<Self>, next: Tree) {
        let next = Arc::new(next);
        let old = std::mem::replace(&mut *self.tree.write(), next.clone());
        let absent_from =
            |tree: &Tree, mount: &Arc<Mount>| tree.mount_of(&mount.row).is_none_or(|other| !Arc::ptr_eq(other, mount));
        let retired: Vec<_> = old.mounts().filter(|mount| absent_from(&next, mount)).collect();
        for mount in &retired {
            match next.mount_of(&mount.row) {
                Some(successor) => self.hand_over(mount, successor),
                None => self.unload(&old, &mount.row),
            }
            mount.tasks.close();
        }
        let _ = tokio::time::timeout(STOP_TIME, join_all(retired.iter().map(|mount| mount.tasks.wait()))).await;
        next.mounts().filter(|mount| absent_from(&old, mount)).for_each(|mount| self.start_workers(mount));
        if !retired.is_empty() {
            tokio::task::spawn_blocking(tenon_os::memory::release);
        }
    }

    fn hand_over(&self, old: &Mount, new: &Mount) {
        old.background.cancel("swapped");
        let (from, to) = (&old.version.plugin.sha256, &new.version.plugin.sha256);
        if from == to {
            return;
        }
        let swapped = tenon_log::Entry::custom("plugin/swapped", &json!({ "row": old.row.id, "from": from, "to": to }));
        let affected = |level| old.row.level == Level::Global || old.row.level == level;
        // A session with no events is not stored, and a swap is no reason to store it.
        for agent in self.agents().iter().filter(|agent| affected(agent.level) && agent.log.next_seq() > 0) {
            if agent.log.append(vec![swapped.clone()], None, None).is_ok() {
                agent.announce();
            }
        }
    }

    /// Undoes every effect of the row, in every scope.
    fn unload(&self, tree: &Tree, row: &Arc<RowState>) {
        row.part.end();
        tree.layers[&row.level].published.write().remove_row(row);
        self.agents().iter().for_each(|agent| agent.remove_row(row));
    }

    fn start_workers(self: &Arc<Self>, mount: &Arc<Mount>) {
        for worker in mount.version.registrations.iter().filter(|entry| entry.kind == WORKER) {
            let scope = Scope { agent: None, level: mount.row.level };
            let frame = Frame::root(self, mount.clone(), scope, mount.background.child());
            let input = Parcel::new(worker.data.clone(), Vec::new());
            if let Err(error) = Task::start(frame, worker.name.clone(), input, Owner::Row) {
                tracing::warn!("{error}");
            }
        }
    }
}

impl Tree {
    /// This tree with other rows at one level. Presets follow a change of the global level.
    fn with(&self, level: Level, preset: Option<Arc<Preset>>, slots: Vec<Slot>) -> Self {
        let mut layers = self.layers.clone();
        let old = layers.remove(&level).unwrap_or_else(|| Arc::new(Layer::for_preset(preset)));
        let layer = Arc::new(Layer::resolve(level, slots, &old, layers.get(&Level::Global).map(Arc::as_ref)));
        if level == Level::Global {
            layers.iter_mut().for_each(|(level, below)| {
                *below = Arc::new(Layer::resolve(*level, below.slots.clone(), below, Some(&layer)))
            });
        }
        layers.insert(level, layer);
        Self { layers }
    }

    /// Refuses a tree that must not serve, and warns of the rows that it will do without.
    fn judge(&self, old: &Tree, level: Level, occasion: Occasion) -> Result<()> {
        let mut warnings = Vec::new();
        for (at, layer) in self.layers.iter().filter(|(at, _)| level == Level::Global || **at == level) {
            let before: HashMap<_, _> =
                old.layers.get(at).iter().flat_map(|layer| &layer.slots).map(|slot| (&slot.spec.id, slot)).collect();
            // The front end's trouble goes first, since it names the cause and the loss together.
            let is_app = |slot: &Slot| {
                slot.version.as_ref().is_some_and(|version| version.plugin.contract.exports.contains_key(APP))
            };
            let mut troubled: Vec<_> =
                layer.slots.iter().filter_map(|slot| Some((slot, self.trouble(*at, slot)?))).collect();
            troubled.sort_by_key(|(slot, _)| !is_app(slot));
            for (slot, trouble) in troubled {
                let known = before.get(&slot.spec.id).is_some_and(|before| before.state == slot.state);
                let (failed, starting) = (matches!(slot.state, State::Failed(_)), occasion == Occasion::Start);
                let app_lost = is_app(slot) && self.provider(Level::Global, APP, "").is_err();
                if slot.spec.required
                    || app_lost
                    || (failed && !known && !starting)
                    || (starting && *at != Level::Global)
                {
                    return Err(Error::bad_plugin(trouble));
                }
                if !known {
                    warnings.push(format!("{trouble}\ntenon runs without it. To turn it off, add to your patch.yml: - {{id: {}, disabled: true}}", slot.spec.id));
                }
            }
        }
        if old.provider(Level::Global, APP, "").is_ok() && self.provider(Level::Global, APP, "").is_err() {
            return Err(Error::bad_plugin(
                "the change would remove the front end that is running; start tenon again to apply it",
            ));
        }
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(())
    }
}
