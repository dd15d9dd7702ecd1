//! `host/keep`.

use wasmtime::component::Resource;

use super::wit::keep::{self, Kept};
use super::wit::types::{Parcel, Scope};
use crate::Result;
use crate::call::Guest;
use crate::live::Lock;

impl keep::Host for Guest {
    fn get(&mut self, scope: Scope, key: String) -> Result<Option<Kept>> {
        let Some((parcel, revision)) = self.part(scope)?.get(&key) else { return Ok(None) };
        Ok(Some(Kept { value: self.give_parcel(parcel)?, revision }))
    }

    fn put(&mut self, scope: Scope, key: String, value: Option<Parcel>, if_revision: Option<u64>) -> Result<()> {
        let value = value.map(|parcel| self.take_parcel(parcel)).transpose()?;
        self.part(scope)?.put(key, value, if_revision)
    }

    fn keys(&mut self, scope: Scope, prefix: String) -> Result<Vec<String>> {
        Ok(self.part(scope)?.keys(&prefix))
    }

    async fn acquire(&mut self, scope: Scope, key: String) -> Result<Resource<Lock>> {
        let lock = self.cancel().try_run(self.part(scope)?.acquire(key)).await?;
        self.give(lock)
    }
}
