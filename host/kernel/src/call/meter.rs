//! Counts the time that a call spends running, as opposed to waiting or inside its callees, and
//! holds its memory to the row's limit.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use wasmtime::{ResourceLimiter, UpdateDeadline};

use super::Frame;
use super::deadline::Deadlines;
use crate::tree::RowState;
use crate::{Error, Kind};

/// A guest gives way far sooner, so anything more is time for which the process was stopped or starved.
const LONGEST_POLL_NS: u64 = 250_000_000;

thread_local! {
    /// Nanoseconds that callees took within the poll in progress. A callee is polled by its caller.
    static IN_CALLEES: Cell<u64> = const { Cell::new(0) };
}

#[derive(Default)]
pub(super) struct Meter {
    busy_ns: AtomicU64,
    yielded: AtomicBool,
    waited: AtomicBool,
    pub deadlines: Deadlines,
}

impl Meter {
    pub async fn measure<T>(self: Arc<Self>, frame: &Frame, mut call: Pin<&mut impl Future<Output = T>>) -> T {
        self.busy_ns.store(0, Relaxed);
        self.waited.store(true, Relaxed);
        let (mut waiting_since, mut alarm) = (None, None);
        poll_fn(|context| {
            let outer = IN_CALLEES.replace(0);
            let start = Instant::now();
            if let Some(since) = waiting_since.take() {
                frame.mount.row.stats.waiting_ns.fetch_add(start.duration_since(since).as_nanos() as u64, Relaxed);
            }
            let poll = call.as_mut().poll(context);
            if poll.is_pending() {
                self.deadlines.watch(&mut alarm, context);
            }
            let elapsed = start.elapsed().as_nanos() as u64;
            let own = elapsed.saturating_sub(IN_CALLEES.replace(outer + elapsed));
            self.busy_ns.fetch_add(own.min(LONGEST_POLL_NS), Relaxed);
            frame.mount.row.stats.busy_ns.fetch_add(own, Relaxed);
            if !self.yielded.swap(false, Relaxed) {
                self.waited.store(true, Relaxed);
                waiting_since = (poll.is_pending() && !frame.is_excused()).then(Instant::now);
                if frame.long_lived {
                    self.busy_ns.store(0, Relaxed);
                }
            }
            poll
        })
        .await
    }

    /// What a running guest does when the epoch advances.
    pub fn on_epoch(&self, budget_ms: u64) -> wasmtime::Result<UpdateDeadline> {
        if self.busy_ns.load(Relaxed) / 1_000_000 >= budget_ms {
            let message = format!("used more than its {budget_ms} ms of CPU in one call (the row's `limits.cpuMs`)");
            return Err(Error::new(Kind::Trapped, "CPU_LIMIT", message).into());
        }
        // The epoch may have passed during a wait, which is no reason to give way.
        if self.waited.swap(false, Relaxed) {
            return Ok(UpdateDeadline::Continue(1));
        }
        self.yielded.store(true, Relaxed);
        // A plain `Yield` reschedules at once, and starves timers and I/O.
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }
}

/// What each instance has without drawing on its row, and how many full instances a row may have at once.
const OWN_MEMORY: usize = 2 << 20;
const FULL_INSTANCES: usize = 16;

/// One limit over all of an instance's memories and tables, and one over all of its row's instances.
pub(super) struct MemoryLimit {
    limit: usize,
    pub used: usize,
    row: Arc<RowState>,
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        self.row.memory.fetch_sub(self.used.saturating_sub(OWN_MEMORY), Relaxed);
    }
}

impl MemoryLimit {
    pub fn new(limit: usize, row: &Arc<RowState>) -> Self {
        Self { limit, used: 0, row: row.clone() }
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if self.used.saturating_add(bytes) > self.limit {
            let message =
                format!("needs more than its {} MiB of memory (the row's `limits.memoryMiB`)", self.limit >> 20);
            return Err(Error::new(Kind::Trapped, "MEMORY_LIMIT", message).into());
        }
        let drawn = (self.used + bytes).saturating_sub(OWN_MEMORY.max(self.used));
        self.used += bytes;
        let shared = self.limit * FULL_INSTANCES;
        if drawn > 0 && self.row.memory.fetch_add(drawn, Relaxed) + drawn > shared {
            let message = format!(
                "needs more than {} MiB of memory for all its calls ({FULL_INSTANCES} times the row's `limits.memoryMiB`)",
                shared >> 20
            );
            return Err(Error::new(Kind::Trapped, "MEMORY_LIMIT", message).into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    // Each memory takes address space and mappings, which all instances share.
    fn memories(&self) -> usize {
        4
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        256
    }
}
