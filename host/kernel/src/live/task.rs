//! A task is a call with an owner.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SetOnce};
use wasmtime::component::Val;

use crate::call::{Cancel, Frame, Parcel, Payload, invoke};
use crate::imports::wit::tasks::Owner;
use crate::plugin::WORKER;
use crate::{Error, Kind, Result};

pub struct Task {
    pub(crate) cancel: Cancel,
    outcome: Arc<SetOnce<Result<Parcel>>>,
    owner: Owner,
}

impl Task {
    /// Calls the `worker` export of the frame's own plugin. The frame's cancellation is the task's.
    pub(crate) fn start(frame: Frame, name: String, input: Parcel, owner: Owner) -> Result<Self> {
        let (mount, agent, cancel) = (frame.mount.clone(), frame.scope.agent.clone(), frame.cancel.clone());
        if !mount.version.plugin.contract.exports_function(WORKER, "run") {
            let message = format!("plugin `{}` must export `{WORKER}` to start a task", mount.row.id);
            return Err(Error::new(Kind::Invalid, "NO_WORKER", message));
        }
        let part =
            agent.as_ref().and_then(|agent| agent.part(&mount.row).ok()).unwrap_or_else(|| mount.row.part.clone());
        let slot = part.task_slots.clone().try_acquire_owned().map_err(|_| {
            Error::new(Kind::Limit, "TASK_LIMIT", format!("plugin `{}` has too many tasks", mount.row.id))
        })?;
        let tracked = match (owner, &agent) {
            (Owner::Row, _) => Some(mount.tasks.token()),
            (Owner::Session, Some(agent)) => Some(agent.tasks.token()),
            _ => None,
        };
        let outcome = Arc::new(SetOnce::new());
        let result = outcome.clone();
        tokio::spawn(async move {
            let arguments = Payload::default().value(Val::String(name.clone())).parcel(input);
            let call = invoke(frame.long_lived(), WORKER, "run", arguments);
            let ended =
                in_turns(&mount.row.turns, call).await.and_then(|ended| ended.into_parcel()?.charged_to(&mount.row));
            let unheard = tracked.is_some() && Arc::strong_count(&result) == 1;
            if let Err(error) = &ended
                && unheard
                && error.kind != Kind::Cancelled
            {
                tracing::warn!("the task `{name}` of plugin `{}` failed: {error}", mount.row.id);
            }
            let _ = result.set(ended);
            drop((slot, tracked));
        });
        Ok(Self { cancel, outcome, owner })
    }

    /// Waits for the outcome without owning the task.
    pub(crate) fn outcome(&self) -> impl Future<Output = Result<Parcel>> + use<> {
        let outcome = self.outcome.clone();
        async move { outcome.wait().await.clone() }
    }
}

/// However many of a row's tasks are busy, only a few are in the runtime's queue, ahead of other rows' work.
async fn in_turns<T>(turns: &Semaphore, mut call: impl Future<Output = T> + Unpin) -> T {
    const BUSY: Duration = Duration::from_millis(2);
    loop {
        let (turn, started) = (turns.acquire().await, Instant::now());
        if let Poll::Ready(outcome) = futures::poll!(&mut call) {
            return outcome;
        }
        if started.elapsed() > BUSY {
            tokio::task::yield_now().await;
        } else {
            drop(turn);
            futures::pending!();
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // Streams that a finished task returned live on under its cancellation.
        if self.owner == Owner::Handle && !self.outcome.initialized() {
            self.cancel.cancel("disposed");
        }
    }
}
