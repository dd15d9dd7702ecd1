//! Runs one call in an instance of its own, and keeps idle instances for later calls.
//!
//! A failure costs only that instance: it is dropped, and with it all that the call held.

use std::collections::{BTreeSet, VecDeque};
use std::fmt::Write;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::Val;
use wasmtime::{AsContextMut, Store, Trap, WasmBacktrace};

use super::{Frame, Guest, Payload, payload};
use crate::plugin::Linked;
use crate::tree::Mount;
use crate::{Error, Kind, MAX_INSTANCES, Result};

const MAX_DEPTH: u32 = 48;
/// How many idle instances a version keeps for good, and how many for a short time after a burst.
const LASTING_IDLE: usize = 32;
const MAX_IDLE: usize = 256;
const IDLE_TIME: Duration = Duration::from_millis(250);
/// Memory never shrinks, so an instance that has grown by more is not kept.
const MAX_IDLE_GROWTH: usize = 8 << 20;
const MAX_LEAKED_HANDLES: usize = 4096;
const TRACE_FRAMES: usize = 16;

struct Instance {
    store: Store<Guest>,
    component: Option<wasmtime::component::Instance>,
    /// The only session that it may serve, unless its plugin is shipped.
    session: Option<u64>,
    initial_memory: usize,
    leaked: usize,
    _slots: [OwnedSemaphorePermit; 2],
}

#[derive(Default)]
pub(crate) struct Pool {
    /// Each with the time since when, the longest idle first.
    idle: Mutex<VecDeque<(Instance, Instant)>>,
    is_shrinking: AtomicBool,
}

impl Pool {
    fn take(&self, session: Option<u64>) -> Option<Instance> {
        let mut idle = self.idle.lock();
        let position = idle.iter().rposition(|(instance, _)| instance.session == session)?;
        idle.remove(position).map(|(instance, _)| instance)
    }

    fn put(Frame { mount, kernel, .. }: &Frame, instance: Instance) {
        let has_room = kernel.instances.available_permits() > MAX_INSTANCES / 2;
        let mut idle = mount.pool.idle.lock();
        idle.push_back((instance, Instant::now()));
        let _evicted = (idle.len() > if has_room { MAX_IDLE } else { LASTING_IDLE }).then(|| idle.pop_front());
        if idle.len() > LASTING_IDLE && !mount.pool.is_shrinking.swap(true, Relaxed) {
            tokio::spawn(Self::shrink(Arc::downgrade(mount)));
        }
        drop(idle);
    }

    async fn shrink(mount: Weak<Mount>) {
        loop {
            tokio::time::sleep(IDLE_TIME).await;
            let Some(mount) = mount.upgrade() else { return };
            let mut idle = mount.pool.idle.lock();
            let spare = idle.len().saturating_sub(LASTING_IDLE);
            let stale = idle.iter().take(spare).take_while(|(_, since)| since.elapsed() >= IDLE_TIME).count();
            let _evicted = Vec::from_iter(idle.drain(..stale));
            mount.pool.is_shrinking.store(stale < spare, Relaxed);
            drop(idle);
            if stale == spare {
                return;
            }
        }
    }

    pub fn forget(&self, session: u64) {
        self.idle.lock().retain(|(instance, _)| instance.session != Some(session));
    }
}

/// Calls an export of the frame's plugin. An error here is the host's verdict on the call; the
/// plugin's own errors are values in the payload.
pub(crate) fn invoke<'a>(
    frame: Frame,
    interface: &'a str,
    function: &'a str,
    arguments: Payload,
) -> BoxFuture<'a, Result<Payload>> {
    Box::pin(async move {
        let frame = Arc::new(frame);
        let stats = &frame.mount.row.stats;
        stats.calls.fetch_add(1, Relaxed);
        let outcome = attempt(&frame, interface, function, arguments).await;
        if let Err(error) = &outcome {
            stats.failures.fetch_add(1, Relaxed);
            if error.kind == Kind::Trapped {
                frame.kernel.note_trap(&frame.mount, error);
            }
        }
        outcome
    })
}

async fn attempt(frame: &Arc<Frame>, interface: &str, function: &str, arguments: Payload) -> Result<Payload> {
    let mount = &frame.mount;
    let row = &mount.row.id;
    if frame.depth > MAX_DEPTH {
        // The plugin that meets the limit is often only a bystander.
        let suspects = BTreeSet::from_iter(frame.deep_callers.iter().map(String::as_str).chain([&**row]));
        let message = format!(
            "calls are nested more than {MAX_DEPTH} deep, through the plugins `{}`; one of them may be calling itself",
            Vec::from_iter(suspects).join("`, `")
        );
        return Err(Error::new(Kind::Limit, "DEPTH_LIMIT", message));
    }
    let linked = frame.cancel.try_run(mount.version.plugin.linked(&frame.kernel.loader));
    let linked = linked.await?.map_err(|error| Error { message: format!("plugin `{row}` {error}"), ..error })?;
    let session = frame.scope.agent.as_ref().filter(|_| !mount.version.shipped()).map(|agent| agent.serial);
    let mut instance = mount.pool.take(session).map_or_else(|| Instance::new(frame, session), Ok)?;
    instance.store.data_mut().enter(frame.clone());
    let meter = instance.store.data().meter.clone();
    let outcome = {
        let call = pin!(instance.call(linked, interface, function, arguments));
        tokio::select! {
            biased;
            outcome = meter.measure(frame, call) => outcome,
            () = frame.overdue() => {
                let message = format!("plugin `{row}` was stopped, as it ran on after it was cancelled");
                return Err(Error::new(Kind::Cancelled, "ABORTED", message));
            }
        }
    };
    let guest = instance.store.data_mut();
    instance.leaked += guest.leave();
    let printed = guest.output.finish();
    let results = outcome.map_err(|trap| describe(&trap, row, interface, &printed))?;
    let grown = guest.memory.used - instance.initial_memory;
    if grown <= MAX_IDLE_GROWTH && instance.leaked <= MAX_LEAKED_HANDLES && !guest.worn_out() {
        Pool::put(frame, instance);
    }
    Ok(results)
}

impl Instance {
    fn new(frame: &Frame, session: Option<u64>) -> Result<Self> {
        let full = |_| {
            let message = format!("plugin `{}` cannot be called now: too many calls are in flight", frame.mount.row.id);
            Error::new(Kind::Limit, "INSTANCE_LIMIT", message)
        };
        let slot = |slots: &Arc<Semaphore>| slots.clone().try_acquire_owned().map_err(full);
        let slots = [slot(&frame.mount.row.instances)?, slot(&frame.kernel.instances)?];
        let mut store = Store::new(&frame.kernel.loader.engine, Guest::new(&frame.mount));
        let budget_ms = frame.mount.spec().limits.cpu_ms;
        store.limiter(|guest| &mut guest.memory);
        store.epoch_deadline_callback(move |store| store.data().meter.on_epoch(budget_ms));
        Ok(Self { store, component: None, session, initial_memory: 0, leaked: 0, _slots: slots })
    }

    async fn call(
        &mut self,
        linked: &Linked,
        interface: &str,
        function: &str,
        arguments: Payload,
    ) -> wasmtime::Result<Payload> {
        let store = &mut self.store;
        store.set_epoch_deadline(1);
        let component = match self.component {
            Some(component) => component,
            None => {
                let component = linked.pre.instantiate_async(&mut *store).await?;
                self.initial_memory = store.data().memory.used;
                *self.component.insert(component)
            }
        };
        let missing = || wasmtime::format_err!("it does not export `{function}`");
        let (index, result_count) = linked.export(interface, function).ok_or_else(missing)?;
        let export = component.get_func(&mut *store, index).ok_or_else(missing)?;
        let (arguments, lent) = arguments.give(store.as_context_mut())?;
        let mut results = vec![Val::Bool(false); result_count];
        export.call_async(&mut *store, &arguments, &mut results).await?;
        let results = Payload::take(store.as_context_mut(), results)?;
        payload::reclaim(store.as_context_mut(), lent)?;
        Ok(results)
    }
}

/// Names the plugin and the cause, then what it printed last and where it was.
fn describe(trap: &wasmtime::Error, row: &str, interface: &str, printed: &str) -> Error {
    let (code, cause) = match (trap.downcast_ref::<Error>(), trap.downcast_ref::<Trap>()) {
        (Some(error), _) => (error.code.as_str(), error.message.clone()),
        (_, Some(Trap::StackOverflow)) => ("STACK_OVERFLOW", "overflowed its stack".into()),
        (_, Some(trap)) => ("TRAP", trap.to_string()),
        _ => ("TRAP", trap.root_cause().to_string()),
    };
    let mut message = format!("plugin `{row}` failed in `{interface}`: {cause}");
    for line in printed.lines().filter(|line| !line.trim().is_empty()) {
        let _ = write!(message, "\n  {line}");
    }
    let frames = trap.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames).unwrap_or_default();
    let mut names: Vec<String> = frames
        .iter()
        .map(|frame| match frame.func_name() {
            Some(name) => format!("{:#}", rustc_demangle::demangle(name)).chars().take(160).collect(),
            None => format!("function {}", frame.func_index()),
        })
        .skip_while(|name| {
            ["abort", "panic", "__rust", "rust_", "std::sys::backtrace"].iter().any(|noise| name.contains(noise))
        })
        .collect();
    names.dedup();
    for name in names.iter().take(TRACE_FRAMES) {
        let _ = write!(message, "\n    at {name}");
    }
    Error::new(Kind::Trapped, code, message)
}
