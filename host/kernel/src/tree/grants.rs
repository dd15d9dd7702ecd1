//! Which grants a plugin's imports, exports and registrations need.

use tenon_compose::Key;

use crate::imports::is_open;
use crate::plugin::{Contract, LIFECYCLE, Registration, SESSION_EVENT, Shape, Version, WORKER};
use crate::{Error, Kind, Result};

const MAX_REGISTRATIONS: usize = 10_000;
const MAX_REGISTERED_BYTES: usize = 16 << 20;

impl Contract {
    /// The grants without which the plugin does not load, as far as its interfaces tell.
    pub fn required_grants(&self) -> Vec<(Key, &str)> {
        // A listener imports its waterfall only to pass `next` on. Dispatching is checked when done.
        let passes_on = |name: &str| {
            matches!(self.exports.get(name).and_then(|export| export.shape), Some(Shape::Waterfall { .. }))
        };
        let calls = self
            .imports
            .keys()
            .filter(|name| !is_open(name) && !passes_on(name))
            .map(|name| (Key::Call, name.as_str()));
        let offers = self.exports.iter().filter_map(|(name, export)| match export.shape? {
            _ if name == LIFECYCLE || name == WORKER => None,
            Shape::Addressed => None,
            Shape::Service => Some((Key::Provide, name.as_str())),
            Shape::Waterfall { .. } if self.is_default_of(name) => Some((Key::Provide, name.as_str())),
            Shape::Waterfall { .. } | Shape::Serial | Shape::Emit => Some((Key::Listen, name.as_str())),
        });
        let events = self.manifest.events.iter().filter(|_| self.exports.contains_key(SESSION_EVENT));
        calls.chain(offers).chain(events.map(|kind| (Key::Read, kind.as_str()))).collect()
    }
}

pub(crate) fn check(version: &Version) -> Result<()> {
    let kinds = version
        .registrations
        .iter()
        .filter(|entry| entry.kind != WORKER)
        .map(|entry| (Key::Provide, entry.kind.as_str()));
    let required = version.plugin.contract.required_grants().into_iter().chain(kinds);
    version.spec.grant.check_all(required).map_err(|denial| Error::new(Kind::Denied, "NOT_GRANTED", denial))
}

pub(crate) fn check_size<'a>(registrations: impl IntoIterator<Item = &'a Registration>) -> Result<()> {
    let sizes = registrations.into_iter().map(|entry| entry.kind.len() + entry.name.len() + entry.data.len());
    let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
    if count > MAX_REGISTRATIONS || bytes > MAX_REGISTERED_BYTES {
        return Err(Error::new(Kind::Limit, "REGISTRY_LIMIT", "registers more than 10,000 entries or 16 MiB"));
    }
    Ok(())
}
