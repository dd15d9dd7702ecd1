//! A row as it lasts, and one version of it as it serves.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tenon_log::TypeFilter;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::TaskTracker;

use super::Level;
use crate::call::{Cancel, Pool};
use crate::live::Part;
use crate::plugin::Version;
use crate::{Error, Kind, Result};

/// How long after a swap a version is watched, and how many traps in that time undo the swap.
const PROBATION: Duration = Duration::from_secs(120);
const PROBATION_TRAPS: u32 = 3;
const MAX_PARKED: usize = 1 << 30;

/// What outlasts a swap. It ends when the row is unloaded.
pub(crate) struct RowState {
    pub id: String,
    pub level: Level,
    /// Tells this row from an earlier one of the same id.
    pub serial: u64,
    pub part: Arc<Part>,
    pub stats: Stats,
    /// Its share of what all rows draw on: instances, their memory, and turns of its tasks on the processors.
    pub instances: Arc<Semaphore>,
    pub memory: AtomicUsize,
    pub turns: Semaphore,
    /// Bytes that it may leave in the host for others to read.
    parked: Arc<Semaphore>,
    /// The key of a version that was rolled back, and why. A reload does not bring it back.
    pub rejected: Mutex<Option<(String, String)>>,
}

#[derive(Default)]
pub struct Stats {
    pub calls: AtomicU64,
    /// Calls that the host ended, not those that returned an error.
    pub failures: AtomicU64,
    /// Time spent running and waiting. Neither counts the time in callees.
    pub busy_ns: AtomicU64,
    pub waiting_ns: AtomicU64,
}

impl RowState {
    pub fn new(id: &str, level: Level) -> Arc<Self> {
        let part = Part::new(Cancel::default());
        Arc::new(Self {
            id: id.to_owned(),
            level,
            serial: crate::serial(),
            part,
            stats: Stats::default(),
            instances: Arc::new(Semaphore::new(crate::MAX_INSTANCES / 2)),
            memory: AtomicUsize::new(0),
            turns: Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers()),
            parked: Arc::new(Semaphore::new(MAX_PARKED)),
            rejected: Mutex::default(),
        })
    }

    /// Counts bytes against the row until the charge is dropped.
    pub fn charge(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        self.parked.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX)).map_err(|_| {
            let message = format!("plugin `{}` has more than 1 GiB waiting in channels, streams and tasks", self.id);
            Error::new(Kind::Limit, "QUEUE_LIMIT", message)
        })
    }
}

pub(crate) struct Mount {
    pub row: Arc<RowState>,
    pub version: Arc<Version>,
    /// What a rollback returns to.
    pub previous: Option<Arc<Version>>,
    pub pool: Pool,
    /// Cancels, and `tasks` counts, the work that this version does for its row.
    pub background: Cancel,
    pub tasks: TaskTracker,
    /// The log events that it listens to.
    pub events: TypeFilter,
    since: Instant,
    traps: AtomicU32,
}

impl Mount {
    pub fn new(row: Arc<RowState>, version: Arc<Version>, previous: Option<Arc<Version>>) -> Arc<Self> {
        let (background, events) = (row.part.cancel.child(), TypeFilter::new(&version.plugin.contract.manifest.events));
        let (pool, tasks, since) = (Pool::default(), TaskTracker::new(), Instant::now());
        Arc::new(Self { row, version, previous, pool, background, tasks, events, since, traps: AtomicU32::new(0) })
    }

    pub fn spec(&self) -> &tenon_compose::Row {
        &self.version.spec
    }

    /// Only new code is on probation. By trapping, a plugin must not win back a grant or a limit that the user took.
    pub fn on_probation(&self) -> bool {
        let may_return = |previous: &Arc<Version>| {
            let (then, now) = (&previous.spec, self.spec());
            previous.plugin.sha256 != self.version.plugin.sha256 && then.grant.without(&now.grant).is_empty()
        };
        self.since.elapsed() < PROBATION && self.previous.as_ref().is_some_and(may_return)
    }

    /// Counts a trap. True for the one that fails the probation.
    pub fn strike(&self) -> bool {
        self.on_probation() && self.traps.fetch_add(1, Relaxed) + 1 == PROBATION_TRAPS
    }
}
