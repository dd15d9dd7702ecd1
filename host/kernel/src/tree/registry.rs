//! Named entries in scopes. Each records its row, which is all that undoing it takes.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tenon_compose::{Key, Restriction};

use super::layer::check_name;
use super::{Mount, RowState, Tree, grants};
use crate::call::Scope;
use crate::live::Agent;
use crate::plugin::Registration;
use crate::{Error, Kernel, Kind, Result};

/// An entry, with the version that serves it.
pub struct Entry {
    pub(crate) registration: Arc<Registration>,
    pub(crate) owner: Arc<Mount>,
}

impl Entry {
    /// An entry leads to its plugin only through the interface that it was registered for.
    pub(crate) fn owner_for(&self, interface: &str) -> Result<Arc<Mount>> {
        let Registration { kind, name, .. } = &*self.registration;
        let wrong = || {
            Error::new(Kind::Invalid, "WRONG_ENTRY", format!("`{name}` is an entry of `{kind}`, not of `{interface}`"))
        };
        (kind == interface).then(|| self.owner.clone()).ok_or_else(wrong)
    }
}

struct Record {
    row: Arc<RowState>,
    group: String,
    registration: Arc<Registration>,
}

/// The entries and restrictions of one scope.
#[derive(Default)]
pub(crate) struct Shelf {
    /// By kind and name. Of several with one name, the last serves.
    records: HashMap<String, BTreeMap<String, Vec<Record>>>,
    /// With the serial of the row that set each, or zero for the preset's own.
    restrictions: Vec<(u64, String, Restriction)>,
    /// New with each change, and zero while there has been none.
    stamp: u64,
}

impl Shelf {
    pub fn add(&mut self, row: &Arc<RowState>, group: &str, registrations: impl Iterator<Item = Arc<Registration>>) {
        for registration in registrations {
            let named = self
                .records
                .entry(registration.kind.clone())
                .or_default()
                .entry(registration.name.clone())
                .or_default();
            named.push(Record { row: row.clone(), group: group.to_owned(), registration });
        }
        self.stamp = crate::serial();
    }

    pub fn restrict(&mut self, row: u64, kind: &str, restriction: Option<Restriction>) {
        self.restrictions.retain(|(owner, restricted, _)| !(*owner == row && restricted == kind));
        self.restrictions.extend(restriction.map(|restriction| (row, kind.to_owned(), restriction)));
        self.stamp = crate::serial();
    }

    pub fn remove_row(&mut self, row: &Arc<RowState>) {
        self.remove(|record| Arc::ptr_eq(&record.row, row));
        self.restrictions.retain(|(owner, ..)| *owner != row.serial);
    }

    /// What this row has here, entry by entry.
    pub fn of_row<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Arc<Registration>> {
        self.all().filter(move |record| record.row.id == id).map(|record| &record.registration)
    }

    fn all(&self) -> impl Iterator<Item = &Record> {
        self.records.values().flat_map(BTreeMap::values).flatten()
    }

    fn remove(&mut self, unwanted: impl Fn(&Record) -> bool) {
        for names in self.records.values_mut() {
            names.retain(|_, records| {
                records.retain(|record| !unwanted(record));
                !records.is_empty()
            });
        }
    }

    fn hide(&self, kind: &str, entries: &mut BTreeMap<String, Entry>, is_inherited: impl Fn(&Entry) -> bool) {
        for (_, _, Restriction { allow, deny }) in
            self.restrictions.iter().filter(|(_, restricted, _)| restricted == kind)
        {
            // `deny: [Bash]` must not leave `bash` on.
            let is_denied = |name: &str| deny.iter().any(|denied| denied.eq_ignore_ascii_case(name));
            let passes =
                |name: &String| !is_denied(name) && allow.as_ref().is_none_or(|allowed| allowed.contains(name));
            entries.retain(|name, entry| !is_inherited(entry) || passes(name));
        }
    }

    fn show(&self, tree: &Tree, kind: &str, only: Option<&str>, visible: &mut BTreeMap<String, Entry>) {
        let Some(names) = self.records.get(kind) else { return };
        let chosen = match only {
            Some(name) => names.range::<str, _>((std::ops::Bound::Included(name), std::ops::Bound::Included(name))),
            None => names.range::<str, _>(..),
        };
        for record in chosen.flat_map(|(_, records)| records) {
            let Some(owner) = tree.mount_of(&record.row) else { continue };
            // Whoever was granted a name keeps it from the row that it was taken from.
            let name = &record.registration.name;
            let granted = |mount: &Mount| mount.spec().grant.check(Key::Names, name).is_ok();
            if visible.get(name).is_none_or(|earlier| granted(owner) || !granted(&earlier.owner)) {
                visible.insert(name.clone(), Entry { registration: record.registration.clone(), owner: owner.clone() });
            }
        }
    }
}

impl Tree {
    /// The entries of a kind that a scope sees, or `only` the one of that name.
    pub fn entries(&self, scope: &Scope, kind: &str, only: Option<&str>) -> BTreeMap<String, Entry> {
        let mut visible = BTreeMap::new();
        self.each_shelf(scope, |shelf| {
            shelf.hide(kind, &mut visible, |_| true);
            shelf.show(self, kind, only, &mut visible);
        });
        // A row outside a preset does not get past its restrictions by publishing to one session.
        if let Some(preset) = self.layers.get(&scope.level) {
            preset.declared.hide(kind, &mut visible, |entry| entry.owner.row.level != scope.level);
        }
        visible
    }

    pub fn generation(&self, scope: &Scope) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.each_shelf(scope, |shelf| shelf.stamp.hash(&mut hasher));
        hasher.finish()
    }

    fn each_shelf(&self, scope: &Scope, mut visit: impl FnMut(&Shelf)) {
        for layer in self.chain(scope.level) {
            visit(&layer.declared);
            visit(&layer.published.read());
        }
        if let Some(agent) = &scope.agent {
            visit(&agent.shelf.read());
        }
    }

    /// The row, other than `row`, that has this name anywhere in the scope, hidden or not.
    fn holder(&self, scope: &Scope, row: &str, new: &Registration) -> Option<String> {
        let key = (new.kind.clone(), new.name.clone());
        let mut holders: Vec<_> = self.chain(scope.level).filter_map(|layer| layer.names.get(&key).cloned()).collect();
        self.each_shelf(scope, |shelf| {
            let records = shelf.records.get(&new.kind).and_then(|names| names.get(&new.name));
            holders.extend(records.into_iter().flatten().map(|record| record.row.id.clone()));
        });
        holders.into_iter().find(|holder| holder != row)
    }
}

impl Kernel {
    /// Replaces a group of the row's run-time entries, for one session or at the row's own level.
    pub(crate) fn publish(
        &self,
        mount: &Arc<Mount>,
        agent: Option<&Arc<Agent>>,
        group: &str,
        registrations: Vec<Registration>,
    ) -> Result<()> {
        let (tree, row) = (self.tree(), &mount.row);
        let blame = |error: Error| Error { message: format!("plugin `{}` {error}", row.id), ..error };
        let scope = agent.map_or_else(|| Scope { agent: None, level: row.level }, Scope::of);
        for new in &registrations {
            mount.spec().grant.check(Key::Provide, &new.kind).map_err(|denial| Error::denied(&row.id, denial))?;
            if let Some(holder) = tree.holder(&scope, &row.id, new) {
                check_name(mount.spec(), &new.name, &holder).map_err(blame)?;
            }
        }
        self.edit_shelf(mount, agent, |shelf| {
            let replaced = |record: &Record| Arc::ptr_eq(&record.row, row) && record.group == group;
            let staying = shelf.all().filter(|record| Arc::ptr_eq(&record.row, row) && !replaced(record));
            grants::check_size(staying.map(|record| &*record.registration).chain(&registrations)).map_err(blame)?;
            shelf.remove(replaced);
            shelf.add(row, group, registrations.into_iter().map(Arc::new));
            Ok(())
        })
    }

    pub(crate) fn restrict(
        &self,
        mount: &Arc<Mount>,
        agent: &Arc<Agent>,
        kind: &str,
        restriction: Option<Restriction>,
    ) -> Result<()> {
        self.edit_shelf(mount, Some(agent), |shelf| {
            shelf.restrict(mount.row.serial, kind, restriction);
            Ok(())
        })
    }

    fn edit_shelf(
        &self,
        mount: &Mount,
        agent: Option<&Arc<Agent>>,
        edit: impl FnOnce(&mut Shelf) -> Result<()>,
    ) -> Result<()> {
        let tree = self.tree();
        let inactive =
            || Error::new(Kind::Unavailable, "INACTIVE_EFFECT", format!("row `{}` is not loaded", mount.row.id));
        let mut shelf = match agent {
            Some(agent) => agent.shelf.write(),
            None => tree.layers.get(&mount.row.level).ok_or_else(inactive)?.published.write(),
        };
        // Unloading cancels the row before it sweeps, so nothing slips in behind the sweep.
        if mount.row.part.cancel.is_cancelled() {
            return Err(inactive());
        }
        edit(&mut shelf)
    }
}
