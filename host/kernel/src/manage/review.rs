//! What a component offers and asks for, read without compiling or running it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tenon_compose::{Composition, Grant, Key, PluginRef, Row};

use super::words::{describe_grant, is_plain_kind};
use crate::plugin::{LIFECYCLE, WORKER};
use crate::{Contract, Error, Kernel, Result, Shape};

#[derive(Clone, Serialize, Deserialize)]
pub struct Review {
    pub name: String,
    pub version: String,
    pub description: String,
    pub sha256: String,
    pub bytes: usize,
    /// Whether tenon would refuse to start without it.
    pub required: bool,
    /// The interfaces that it exports, and the services that it cannot start without.
    pub offers: Vec<String>,
    pub needs: Vec<String>,
    /// The grant that its row needs, beyond what every row has.
    pub asks: Grant,
    /// All that it could then do, in words.
    pub powers: Vec<String>,
    /// The JSON Schema of its configuration.
    pub config: Option<Value>,
    /// Against a row: what it asks for beyond that row's grant, and what that grant allows.
    pub widens: Vec<String>,
    pub granted: Vec<String>,
}

impl Kernel {
    pub(super) fn review(&self, component: &[u8], composition: &Composition, row: Option<&Row>) -> Result<Review> {
        let contract = Contract::read(component).map_err(|fault| Error::bad_plugin(format!("the file {fault}")))?;
        let wanted = wanted(&contract, &composition.baseline);
        let declared = self.declared_powers(&contract, &composition.rows);
        let words = |grant: &Grant| describe_grant(grant, &self.home, &declared);
        Ok(Review {
            sha256: hex::encode(Sha256::digest(component)),
            bytes: component.len(),
            required: contract.manifest.required,
            offers: contract.exports.keys().filter(|name| *name != LIFECYCLE && *name != WORKER).cloned().collect(),
            needs: contract.needs().map(String::from).collect(),
            asks: wanted.without(&composition.baseline),
            powers: words(&wanted),
            widens: row.map(|row| words(&wanted.without(&row.grant))).unwrap_or_default(),
            granted: row.map(|row| words(&row.grant)).unwrap_or_default(),
            name: contract.manifest.name,
            version: contract.manifest.version,
            description: contract.manifest.description,
            config: contract.manifest.config,
        })
    }

    /// Only installed plugins are believed, or a newcomer could describe its own powers as harmless.
    fn declared_powers(&self, contract: &Contract, rows: &[Row]) -> BTreeMap<String, String> {
        let is_foreign = |name: &String| name.contains(':');
        if !contract.imports.keys().chain(contract.exports.keys()).any(is_foreign) {
            return BTreeMap::new();
        }
        let files = rows.iter().filter(|row| matches!(row.plugin, PluginRef::File(_)));
        let contracts = files.filter_map(|row| Contract::read(&self.source(&row.plugin).ok()?.read().ok()?).ok());
        contracts.flat_map(|contract| contract.manifest.powers).filter(|(name, _)| is_foreign(name)).collect()
    }
}

fn wanted(contract: &Contract, baseline: &Grant) -> Grant {
    let addressed = contract.exports.iter().filter(|(_, export)| export.shape == Some(Shape::Addressed));
    let registers = contract.exports.contains_key(LIFECYCLE) || contract.imports.contains_key("host/registry");
    let plain = baseline.provide.iter().filter(|kind| registers && is_plain_kind(kind));
    let kinds = addressed.map(|(kind, _)| kind).chain(plain).map(|kind| (Key::Provide, kind.as_str()));
    let mut wanted = Grant::default();
    for (key, name) in kinds.chain(contract.required_grants()) {
        wanted.list_mut(key).push(name.into());
    }
    wanted.extend(&contract.manifest.asks.without(&wanted));
    wanted
}
