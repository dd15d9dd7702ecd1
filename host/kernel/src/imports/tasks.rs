//! `host/tasks`.

use std::time::Duration;

use futures::FutureExt;
use futures::future::{pending, select_all};
use wasmtime::component::Resource;

use super::methods;
use super::wit::tasks::{self, Owner};
use super::wit::types;
use crate::call::{Cancel, Deadline, Guest, Parcel};
use crate::live::{Signal, Task};
use crate::{Error, Kind, Result};

const MAX_GRACE_MS: u64 = 3000;
const MAX_SIGNALS: usize = 16_384;

impl Guest {
    pub(super) fn start_task(&mut self, name: String, input: Parcel, owner: Owner) -> Result<Task> {
        let frame = self.frame();
        let cancel = match owner {
            Owner::Handle => self.cancel(),
            Owner::Session => self.part(types::Scope::Session)?.cancel.clone(),
            Owner::Row => frame.mount.background.clone(),
        };
        let mut task =
            frame.child(frame.mount.clone(), frame.scope.clone(), cancel.child()).called_by(frame.caller.clone());
        // Only a chain of tasks that own each other is nested.
        if owner != Owner::Handle {
            task.depth = 0;
        }
        Task::start(task, name, input, owner)
    }
}

impl tasks::Host for Guest {
    fn spawn(&mut self, name: String, input: types::Parcel, owner: Owner) -> Result<Resource<Task>> {
        let input = self.take_parcel(input)?;
        let task = self.start_task(name, input, owner)?;
        self.give(task)
    }

    async fn wait(&mut self, signals: Vec<Resource<Signal>>, timeout_ms: Option<u64>) -> Result<Option<u32>> {
        if signals.len() > MAX_SIGNALS {
            return Err(Error::new(Kind::Limit, "TOO_MANY_SIGNALS", "one wait takes at most 16,384 signals"));
        }
        let signals = signals.iter().map(|signal| Ok((self.get(signal)?.0)())).collect::<Result<Vec<_>>>()?;
        let first = async { if signals.is_empty() { pending().await } else { select_all(signals).await.1 as u32 } };
        match timeout_ms {
            // A timer would make a mere look wait for its next tick.
            Some(0) => Guest::wait(self, async { tokio::task::unconstrained(first).now_or_never() }).await,
            Some(ms) => Ok(Guest::wait(self, tokio::time::timeout(Duration::from_millis(ms), first)).await?.ok()),
            None => Guest::wait(self, first).await.map(Some),
        }
    }

    async fn sleep(&mut self, milliseconds: u64) -> Result<()> {
        Guest::wait(self, tokio::time::sleep(Duration::from_millis(milliseconds))).await
    }
}

impl tasks::HostTask for Guest {
    async fn join(&mut self, this: Resource<Task>) -> Result<types::Parcel> {
        let task = self.get(&this)?;
        let outcome = match Guest::cancel(self).try_run(task.outcome()).await {
            // A cancelled task ends soon, and its caller needs to know how.
            Err(_) if task.cancel.cause().is_some() => {
                let _excuse = self.frame().excuse();
                task.outcome().await
            }
            outcome => outcome?,
        };
        self.give_parcel(outcome?)
    }

    fn cancel(&mut self, this: Resource<Task>, cause: String) -> wasmtime::Result<()> {
        self.get(&this)?.cancel.cancel(&cause);
        Ok(())
    }

    fn ready(&mut self, this: Resource<Task>) -> wasmtime::Result<Resource<Signal>> {
        let outcome = self.get(&this)?.outcome().shared();
        Ok(self.give(Signal::new(outcome.into(), |outcome| async move { drop((*outcome).clone().await) }))?)
    }

    methods!(Task: share, from_shared, drop);
}

impl tasks::HostDeadline for Guest {
    fn new(&mut self, milliseconds: u64) -> wasmtime::Result<Resource<Deadline>> {
        let deadline = self.deadlines().push(Guest::cancel(self).child(), Duration::from_millis(milliseconds), None);
        Ok(self.give(deadline)?)
    }

    fn grace(&mut self, milliseconds: u64) -> wasmtime::Result<Resource<Deadline>> {
        let time = Duration::from_millis(milliseconds.min(MAX_GRACE_MS));
        let deadline = self.deadlines().push(Cancel::default(), time, Some(self.frame().excuse()));
        Ok(self.give(deadline)?)
    }

    fn expired(&mut self, this: Resource<Deadline>) -> wasmtime::Result<bool> {
        Ok(self.get(&this)?.cancel.fired())
    }

    methods!(Deadline: drop);
}
