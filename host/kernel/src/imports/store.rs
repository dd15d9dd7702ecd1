//! `host/store`, and the bound on what a plugin can write to the disk without a grant.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tenon_compose::Key;
use tenon_log::Owner;

use super::wit::store::{self, Stored};
use super::wit::types::Scope;
use crate::call::Guest;
use crate::live::Agent;
use crate::{Error, Kind, Result};

/// For a row in one live session, and for the row itself while the process runs.
const MAX_UNGRANTED_BYTES: usize = 1 << 30;

pub(super) fn over_limit(limit: &str, denial: Error) -> Error {
    Error::new(Kind::Limit, "WRITE_LIMIT", format!("past {limit}, {denial}"))
}

impl Guest {
    pub(super) fn spend(&self, agent: Option<&Arc<Agent>>, bytes: usize) -> Result<()> {
        const OVERHEAD: usize = 256;
        let row = &self.frame().mount.row;
        let part = agent.map_or_else(|| Ok(row.part.clone()), |agent| agent.part(row))?;
        if part.spent.fetch_add(bytes + OVERHEAD, Relaxed) + bytes <= MAX_UNGRANTED_BYTES {
            return Ok(());
        }
        self.check(Key::Append, &format!("{}/*", row.id)).map_err(|denial| over_limit("1 GiB of writes", denial))
    }

    fn owner(&self, scope: Scope) -> Result<(Owner, Option<&Arc<Agent>>)> {
        let agent = (scope == Scope::Session).then(|| self.agent()).transpose()?;
        Ok((Owner { row: self.row().into(), session: agent.map(|agent| agent.log.id().into()) }, agent))
    }
}

impl store::Host for Guest {
    async fn get(&mut self, scope: Scope, key: String) -> Result<Option<Stored>> {
        let (sessions, owner) = (self.kernel().sessions.clone(), self.owner(scope)?.0);
        let stored = sessions.get(owner, key).await?;
        Ok(stored
            .map(|stored| Stored { value: String::from_utf8_lossy(&stored.bytes).into(), revision: stored.revision }))
    }

    async fn put(&mut self, scope: Scope, key: String, value: Option<String>, if_revision: Option<u64>) -> Result<()> {
        let (sessions, (owner, agent)) = (self.kernel().sessions.clone(), self.owner(scope)?);
        if scope == Scope::Row {
            self.check_effect("change its store")?;
        }
        self.spend(agent, value.as_ref().map_or(0, |value| key.len() + value.len()))?;
        Ok(sessions.put(owner, key, value.map(Into::into), if_revision).await?)
    }

    async fn keys(&mut self, scope: Scope, prefix: String) -> Result<Vec<String>> {
        let (sessions, owner) = (self.kernel().sessions.clone(), self.owner(scope)?.0);
        Ok(sessions.keys(owner, prefix).await?)
    }
}
