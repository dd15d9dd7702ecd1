//! `host/registry`.

use tenon_compose::{Key, Restriction};
use wasmtime::component::Resource;

use super::methods;
use super::wit::registry::{self, EntryInfo};
use super::wit::types::Scope;
use crate::Result;
use crate::call::Guest;
use crate::plugin::Registration;
use crate::tree::Entry;

fn describe(entry: &Entry) -> EntryInfo {
    let (name, data) = (entry.registration.name.clone(), entry.registration.data.clone());
    EntryInfo { name, data, row: entry.owner.row.id.clone(), grant: entry.owner.version.grant_json().to_owned() }
}

impl registry::Host for Guest {
    fn entries(&mut self, kind: String) -> wasmtime::Result<Vec<EntryInfo>> {
        Ok(self.kernel().tree().entries(&self.frame().scope, &kind, None).values().map(describe).collect())
    }

    fn find(&mut self, kind: String, name: String) -> wasmtime::Result<Option<Resource<Entry>>> {
        let found = self.kernel().tree().entries(&self.frame().scope, &kind, Some(&name)).pop_first();
        Ok(found.map(|(_, entry)| self.give(entry)).transpose()?)
    }

    fn generation(&mut self) -> wasmtime::Result<u64> {
        Ok(self.kernel().tree().generation(&self.frame().scope))
    }

    fn publish(&mut self, scope: Scope, group: String, registrations: Vec<registry::Registration>) -> Result<()> {
        let registrations =
            registrations.into_iter().map(|new| Registration { kind: new.kind, name: new.name, data: new.data });
        let agent = if scope == Scope::Session { Some(self.agent()?) } else { None };
        self.kernel().publish(&self.frame().mount, agent, &group, registrations.collect())
    }

    fn restrict(&mut self, kind: String, restriction: Option<registry::Restriction>) -> Result<()> {
        self.check(Key::Restrict, &kind)?;
        let restriction = restriction.map(|new| Restriction { allow: new.allow, deny: new.deny });
        self.kernel().restrict(&self.frame().mount, self.agent()?, &kind, restriction)
    }
}

impl registry::HostEntry for Guest {
    fn name(&mut self, this: Resource<Entry>) -> wasmtime::Result<String> {
        Ok(self.get(&this)?.registration.name.clone())
    }

    fn info(&mut self, this: Resource<Entry>) -> wasmtime::Result<EntryInfo> {
        Ok(describe(&*self.get(&this)?))
    }

    methods!(Entry: share, from_shared, drop);
}
