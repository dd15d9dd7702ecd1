//! Works out one level's routes from its rows. It is a pure function of the rows, their order and
//! the level above, so timing decides nothing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use tenon_compose::{Key, Row};

use super::presets::Preset;
use super::{Level, Mount, RowState, Shelf};
use crate::plugin::{Interface, LIFECYCLE, Shape, Version, WORKER};
use crate::{Error, Kind};

#[derive(Clone)]
pub(crate) struct Slot {
    pub spec: Arc<Row>,
    /// The row's plugin, if it was loaded, whether or not it may run.
    pub version: Option<Arc<Version>>,
    /// Why it may not run whatever the other rows are.
    pub fault: Option<Error>,
    pub state: State,
}

#[derive(Clone, PartialEq)]
pub(crate) enum State {
    Disabled,
    Failed(Error),
    /// Parked until this service has a provider.
    Pending(String),
    Active,
}

#[derive(Default)]
pub(crate) struct Layer {
    pub preset: Option<Arc<Preset>>,
    pub slots: Vec<Slot>,
    pub active: HashMap<String, Arc<Mount>>,
    /// By interface, with the realm of each. A waterfall's provider is its default.
    providers: HashMap<String, Vec<(String, Arc<Mount>)>>,
    pub listeners: HashMap<String, Vec<Arc<Mount>>>,
    /// What the active rows declared, and what they have published since.
    pub declared: Shelf,
    pub published: Arc<RwLock<Shelf>>,
    /// The row that has each kind and name, running or not.
    pub names: HashMap<(String, String), String>,
}

impl Slot {
    pub fn running(&self) -> Option<&Arc<Version>> {
        self.version.as_ref().filter(|_| self.state == State::Active)
    }
}

impl Layer {
    pub fn for_preset(preset: Option<Arc<Preset>>) -> Self {
        Self { preset, ..Self::default() }
    }

    pub fn provider(&self, interface: &str, realm: &str) -> Option<&Arc<Mount>> {
        self.providers.get(interface)?.iter().find(|(label, _)| label == realm).map(|(_, mount)| mount)
    }

    /// Rows that are as they were in `old` keep their mounts.
    pub fn resolve(level: Level, mut slots: Vec<Slot>, old: &Layer, parent: Option<&Layer>) -> Self {
        for slot in &mut slots {
            slot.state = match &slot.fault {
                _ if slot.spec.disabled => State::Disabled,
                Some(fault) => State::Failed(fault.clone()),
                None => State::Active,
            };
        }
        let names = admit(&mut slots, old, parent);
        park(&mut slots, parent);
        let mut layer = Self { preset: old.preset.clone(), published: old.published.clone(), names, ..Self::default() };
        for (kind, restriction) in old.preset.iter().flat_map(|preset| &preset.restrict) {
            layer.declared.restrict(0, kind, Some(restriction.clone()));
        }
        for slot in &slots {
            let Some(version) = slot.running() else { continue };
            layer.add(match old.active.get(&slot.spec.id) {
                Some(mount) if Arc::ptr_eq(&mount.version, version) => mount.clone(),
                // Going back is final: there is nothing to go back to from there.
                Some(mount) if mount.previous.as_ref().is_some_and(|previous| Arc::ptr_eq(previous, version)) => {
                    Mount::new(mount.row.clone(), version.clone(), None)
                }
                Some(mount) => Mount::new(mount.row.clone(), version.clone(), Some(mount.version.clone())),
                None => Mount::new(RowState::new(&slot.spec.id, level), version.clone(), None),
            });
        }
        layer.listeners.values_mut().for_each(|listeners| listeners.sort_by_key(|mount| mount.spec().order));
        Self { slots, ..layer }
    }

    fn add(&mut self, mount: Arc<Mount>) {
        let version = &mount.version;
        for (interface, realm) in provided(version) {
            self.providers.entry(interface.to_owned()).or_default().push((realm.to_owned(), mount.clone()));
        }
        for (name, export) in &version.plugin.contract.exports {
            if matches!(export.shape, Some(Shape::Waterfall { .. } | Shape::Serial | Shape::Emit))
                && !version.plugin.contract.is_default_of(name)
            {
                self.listeners.entry(name.clone()).or_default().push(mount.clone());
            }
        }
        self.declared.add(&mount.row, "", version.registrations.iter().cloned());
        for (kind, restriction) in &version.spec.restrict {
            self.declared.restrict(mount.row.serial, kind, Some(restriction.clone()));
        }
        self.active.insert(mount.row.id.clone(), mount);
    }
}

pub(super) fn realm<'a>(spec: &'a Row, interface: &str) -> &'a str {
    spec.realms.get(interface).map_or("", String::as_str)
}

/// The services and waterfall defaults that a version provides, with their realms.
pub(super) fn provided(version: &Version) -> impl Iterator<Item = (&str, &str)> {
    let contract = &version.plugin.contract;
    contract.exports.iter().filter_map(|(name, export)| match export.shape? {
        Shape::Service if name != LIFECYCLE && name != WORKER => Some((name.as_str(), realm(&version.spec, name))),
        Shape::Waterfall { .. } if contract.is_default_of(name) => Some((name.as_str(), "")),
        _ => None,
    })
}

/// What the rows admitted so far have settled.
#[derive(Default)]
struct Claims<'a> {
    uses: HashMap<&'a str, Vec<Use<'a>>>,
    providers: HashMap<(&'a str, &'a str), &'a str>,
    names: HashMap<(String, String), String>,
}

struct Use<'a> {
    row: &'a str,
    interface: &'a Interface,
    exported: bool,
}

/// Fails each row that clashes with one before it. Shipped rows go first, then those that are
/// running already, so that a newcomer never displaces what works.
fn admit(slots: &mut [Slot], old: &Layer, parent: Option<&Layer>) -> HashMap<(String, String), String> {
    let mut versions: Vec<_> =
        slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.version.clone()?))).collect();
    let running = |version: &Arc<Version>| {
        old.active.get(&version.spec.id).is_some_and(|mount| Arc::ptr_eq(&mount.version, version))
    };
    versions.sort_by_key(|(index, version)| {
        (slots[*index].state != State::Active && !version.shipped(), !version.shipped(), !running(version))
    });
    let mut claims =
        Claims { names: parent.map(|parent| parent.names.clone()).unwrap_or_default(), ..Claims::default() };
    parent.iter().flat_map(|parent| parent.active.values()).for_each(|mount| claims.note_uses(&mount.version));
    // A shipped row that is off keeps its names from strangers, but not from its shipped alternatives.
    let first_stranger = versions.partition_point(|(_, version)| version.shipped());
    for group in [&versions[..first_stranger], &versions[first_stranger..]] {
        for (index, version) in group {
            if slots[*index].state == State::Active
                && let Err(error) = claims.admit(version)
            {
                slots[*index].state = State::Failed(error);
            }
        }
        group.iter().for_each(|(_, version)| claims.note_names(version));
    }
    claims.names
}

impl<'a> Claims<'a> {
    fn admit(&mut self, version: &'a Version) -> Result<(), Error> {
        let row = version.spec.id.as_str();
        for (name, this) in uses(version) {
            self.uses.get(name).into_iter().flatten().try_for_each(|other| compare(name, &this, other))?;
        }
        if let Some(((interface, _), other)) =
            provided(version).find_map(|service| self.providers.get_key_value(&service))
        {
            let message = format!(
                "provides `{interface}`, as row `{other}` does; put it in that row instead, or disable that row"
            );
            return Err(Error::new(Kind::Conflict, "DUPLICATE_PROVIDER", message));
        }
        for entry in version.registrations.iter().filter(|entry| entry.kind != WORKER) {
            if let Some(owner) = self.names.get(&(entry.kind.clone(), entry.name.clone())).filter(|owner| *owner != row)
            {
                check_name(&version.spec, &entry.name, owner)?;
            }
        }
        self.providers.extend(provided(version).map(|service| (service, row)));
        self.note_uses(version);
        self.note_names(version);
        Ok(())
    }

    fn note_uses(&mut self, version: &'a Version) {
        for (name, this) in uses(version) {
            let known = self.uses.entry(name).or_default();
            let same = |other: &Use| {
                (other.exported, &other.interface.id, &other.interface.functions)
                    == (this.exported, &this.interface.id, &this.interface.functions)
            };
            if !known.iter().any(same) {
                known.push(this);
            }
        }
    }

    fn note_names(&mut self, version: &Version) {
        for entry in &version.registrations {
            self.names.entry((entry.kind.clone(), entry.name.clone())).or_insert_with(|| version.spec.id.clone());
        }
    }
}

pub(super) fn check_name(spec: &Row, name: &str, owner: &str) -> Result<(), Error> {
    let taken = |denial| {
        Error::new(Kind::Denied, "NAME_TAKEN", format!("takes the name `{name}` from row `{owner}`, and {denial}"))
    };
    spec.grant.check(Key::Names, name).map_err(taken)
}

fn uses(version: &Version) -> impl Iterator<Item = (&str, Use<'_>)> {
    let contract = &version.plugin.contract;
    let both = contract
        .imports
        .iter()
        .map(|import| (import, false))
        .chain(contract.exports.iter().map(|export| (export, true)));
    let routed = both.filter(|((_, interface), _)| interface.shape.is_some());
    routed.map(|((name, interface), exported)| (name.as_str(), Use { row: &version.spec.id, interface, exported }))
}

/// wasmtime checks a dynamic call only as it runs, so both sides are compared before that.
fn compare(name: &str, this: &Use, other: &Use) -> Result<(), Error> {
    let mismatch =
        |fault: String| Err(Error::new(Kind::Invalid, "TYPE_MISMATCH", format!("{fault}; build both on the same WIT")));
    let (mine, theirs, row) = (this.interface, other.interface, other.row);
    if !mine.compatible(theirs) {
        return mismatch(format!("uses `{}`, and row `{row}` uses `{}`", mine.id, theirs.id));
    }
    if let Some((function, _)) =
        mine.functions.iter().find(|(function, ty)| theirs.functions.get(*function).is_some_and(|other| other != *ty))
    {
        return mismatch(format!("gives `{function}` in `{name}` another type than row `{row}` does"));
    }
    // Only an earlier version of an interface has an excuse for lacking a function.
    let (caller, callee) = if this.exported { (other, this) } else { (this, other) };
    let lacking =
        caller.interface.functions.keys().find(|function| !callee.interface.functions.contains_key(*function));
    match lacking {
        Some(function)
            if !caller.exported && callee.exported && callee.interface.version >= caller.interface.version =>
        {
            mismatch(format!("does not agree with row `{row}` on whether `{name}` has `{function}`"))
        }
        _ => Ok(()),
    }
}

/// Parks rows until all that remain have their services. Rows may need each other in a circle,
/// since activation calls nobody.
fn park(slots: &mut [Slot], parent: Option<&Layer>) {
    loop {
        let offered: HashSet<_> =
            slots.iter().filter_map(Slot::running).flat_map(|version| provided(version)).collect();
        let missing = |version: &Version| {
            let mut needs = version.plugin.contract.needs().map(|service| (service, realm(&version.spec, service)));
            let found = |(service, realm)| {
                offered.contains(&(service, realm))
                    || parent.is_some_and(|parent| parent.provider(service, realm).is_some())
            };
            needs.find(|need| !found(*need)).map(|(service, _)| service.to_owned())
        };
        let parked: Vec<_> =
            slots.iter().enumerate().filter_map(|(index, slot)| Some((index, missing(slot.running()?)?))).collect();
        if parked.is_empty() {
            return;
        }
        parked.into_iter().for_each(|(index, service)| slots[index].state = State::Pending(service));
    }
}
