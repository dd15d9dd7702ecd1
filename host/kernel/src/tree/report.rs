//! Says what state each row is in, and why.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use tenon_compose::{PluginRef, Row};

use super::layer::{Slot, provided, realm};
use super::{Layer, Level, State, Tree};
use crate::Kernel;
use crate::plugin::{Registration, Version};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowStatus {
    Active,
    Pending,
    Failed,
    Disabled,
}

pub struct RowReport {
    pub spec: Arc<Row>,
    pub preset: Option<String>,
    pub status: RowStatus,
    /// Why it is not active, or why an earlier version is serving.
    pub reason: Option<String>,
    pub version: Option<Arc<Version>>,
    pub can_roll_back: bool,
    /// Its entries in every scope, declared and published.
    pub entries: Vec<Arc<Registration>>,
    pub calls: u64,
    pub failures: u64,
    pub busy_ns: u64,
    pub waiting_ns: u64,
}

impl Kernel {
    /// The global rows in their order, then each mounted preset's.
    pub fn rows(&self) -> Vec<RowReport> {
        self.report(&self.tree())
    }

    pub(crate) fn report(&self, tree: &Tree) -> Vec<RowReport> {
        let agents = self.agents();
        let report = |level: Level, layer: &Layer, slot: &Slot| {
            let id = &slot.spec.id;
            let mount = layer.active.get(id);
            let stat = |pick: fn(&super::Stats) -> &std::sync::atomic::AtomicU64| {
                mount.map_or(0, |mount| pick(&mount.row.stats).load(Relaxed))
            };
            let mut entries: Vec<_> =
                slot.running().into_iter().flat_map(|version| &version.registrations).cloned().collect();
            entries.extend(layer.published.read().of_row(id).cloned());
            agents.iter().for_each(|agent| entries.extend(agent.shelf.read().of_row(id).cloned()));
            RowReport {
                spec: slot.spec.clone(),
                preset: layer.preset.as_ref().map(|preset| preset.name.clone()),
                status: match slot.state {
                    State::Active => RowStatus::Active,
                    State::Pending(_) => RowStatus::Pending,
                    State::Failed(_) => RowStatus::Failed,
                    State::Disabled => RowStatus::Disabled,
                },
                reason: tree.trouble(level, slot).or_else(|| Some(mount?.row.rejected.lock().clone()?.1)),
                version: slot.version.clone(),
                can_roll_back: mount.is_some_and(|mount| mount.previous.is_some()),
                entries,
                calls: stat(|stats| &stats.calls),
                failures: stat(|stats| &stats.failures),
                busy_ns: stat(|stats| &stats.busy_ns),
                waiting_ns: stat(|stats| &stats.waiting_ns),
            }
        };
        tree.layers
            .iter()
            .flat_map(|(level, layer)| layer.slots.iter().map(|slot| report(*level, layer, slot)))
            .collect()
    }
}

impl Tree {
    /// Why an enabled row is not active.
    pub(super) fn trouble(&self, level: Level, slot: &Slot) -> Option<String> {
        match &slot.state {
            State::Active | State::Disabled => None,
            State::Failed(error) => Some(failure(&slot.spec, error)),
            State::Pending(service) => {
                Some(format!("plugin `{}` needs {}", slot.spec.id, self.absence(level, &slot.spec, service)))
            }
        }
    }

    /// Follows parked providers to the row that is the cause, and names that.
    fn absence<'a>(&'a self, level: Level, mut spec: &'a Row, mut service: &'a str) -> String {
        let slots = || self.chain(level).flat_map(|layer| &layer.slots);
        for _ in slots() {
            let wanted = (service, realm(spec, service));
            let offers = |slot: &&Slot| {
                slot.version.as_ref().is_some_and(|version| provided(version).any(|offer| offer == wanted))
            };
            let Some(provider) = slots().filter(offers).min_by_key(|slot| slot.spec.disabled) else { break };
            match &provider.state {
                State::Pending(next) => (spec, service) = (&provider.spec, next),
                State::Failed(error) => return format!("`{service}`, but {}", failure(&provider.spec, error)),
                _ => {
                    return format!(
                        "`{service}`, but its provider, row `{}`, is disabled; enable it or give it another plugin",
                        provider.spec.id
                    );
                }
            }
        }
        // A row whose file did not load cannot say what it would have provided.
        match slots()
            .find(|slot| slot.version.is_none() && !slot.spec.disabled)
            .and_then(|slot| self.trouble(level, slot))
        {
            Some(unloaded) => format!("`{service}`, which no row provides: {unloaded}"),
            None => format!("`{service}`, which no row provides; add a plugin that exports it"),
        }
    }
}

fn failure(spec: &Row, error: &crate::Error) -> String {
    match &spec.plugin {
        PluginRef::File(path) => format!("plugin `{}` ({}) {error}", spec.id, path.display()),
        PluginRef::Shipped(name) if *name != spec.id => format!("plugin `{}` ({name}) {error}", spec.id),
        PluginRef::Shipped(_) => format!("plugin `{}` {error}", spec.id),
    }
}
