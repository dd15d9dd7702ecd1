//! What the host stamps on a call: whose it is, for whom, and what cancels it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::Cancel;
use crate::Kernel;
use crate::live::Agent;
use crate::tree::{Level, Mount};

const USUAL_DEPTH: u32 = 24;

/// Where a call stands in the chain agent, preset, global.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub agent: Option<Arc<Agent>>,
    pub level: Level,
}

impl Scope {
    pub fn of(agent: &Arc<Agent>) -> Self {
        Self { agent: Some(agent.clone()), level: agent.level }
    }
}

pub(crate) struct Frame {
    pub kernel: Arc<Kernel>,
    pub mount: Arc<Mount>,
    pub scope: Scope,
    pub caller: Option<Arc<Mount>>,
    pub cancel: Cancel,
    pub depth: u32,
    /// The rows that called on the way here from `USUAL_DEPTH` on, among which a runaway cycle lies.
    pub deep_callers: BTreeSet<String>,
    /// Tasks and front ends may run for ever, so their CPU budget starts again after each wait.
    pub long_lived: bool,
    excuses: Arc<AtomicU32>,
}

/// While one exists, its call is not blamed for outliving its cancellation.
pub(crate) struct Excuse(Arc<AtomicU32>);

impl Drop for Excuse {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Frame {
    /// A call that the host makes.
    pub fn root(kernel: &Arc<Kernel>, mount: Arc<Mount>, scope: Scope, cancel: Cancel) -> Self {
        let (kernel, deep_callers, excuses) = (kernel.clone(), BTreeSet::new(), Arc::default());
        Self { kernel, mount, scope, caller: None, cancel, depth: 0, deep_callers, long_lived: false, excuses }
    }

    pub fn child(&self, mount: Arc<Mount>, scope: Scope, cancel: Cancel) -> Self {
        let root = Self::root(&self.kernel, mount, scope, cancel);
        let mut deep_callers = self.deep_callers.clone();
        deep_callers.extend((self.depth >= USUAL_DEPTH).then(|| self.mount.row.id.to_string()));
        Self { caller: Some(self.mount.clone()), depth: self.depth + 1, deep_callers, ..root }
    }

    pub fn called_by(self, caller: Option<Arc<Mount>>) -> Self {
        Self { caller, ..self }
    }

    pub fn long_lived(self) -> Self {
        Self { long_lived: true, ..self }
    }

    pub fn excuse(&self) -> Excuse {
        self.excuses.fetch_add(1, Relaxed);
        Excuse(self.excuses.clone())
    }

    pub fn is_excused(&self) -> bool {
        self.excuses.load(Relaxed) > 0
    }

    /// Resolves when a cancelled call has had its time. A call that waits for a callee is excused,
    /// so leaves are stopped first and their callers live to log what happened.
    pub async fn overdue(&self) {
        const TICK: Duration = Duration::from_millis(50);
        const OWN_TICKS: u32 = 10;
        const ALL_TICKS: u32 = 90;
        self.cancel.cancelled().await;
        let mut own = 0;
        for _ in 0..ALL_TICKS {
            tokio::time::sleep(TICK).await;
            own = if self.is_excused() { 0 } else { own + 1 };
            if own == OWN_TICKS {
                return;
            }
        }
    }
}
