//! The host's side of one instance: the call that it serves, and the objects that it holds.
//!
//! All objects are let go when the call ends, whatever the guest did with its handles.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_compose::{Grant, Key};
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::deadline::Deadlines;
use super::meter::{MemoryLimit, Meter};
use super::{Cancel, Frame, Object, Parcel};
use crate::imports::output::Output;
use crate::imports::wit::types;
use crate::live::{Agent, Part};
use crate::tree::Mount;
use crate::{Error, Kernel, Kind, Result};

/// What one call may keep alive in the host, counted by `Object::weight`.
const MAX_HELD: usize = 1 << 30;

pub struct Guest {
    frame: Option<Arc<Frame>>,
    /// Keys are never used twice, so a handle from an earlier call cannot name a new object.
    objects: BTreeMap<u32, Object>,
    last_rep: u32,
    held: usize,
    pub(super) meter: Arc<Meter>,
    pub(super) memory: MemoryLimit,
    pub(super) output: Output,
    wasi: WasiCtx,
    wasi_table: ResourceTable,
}

impl Guest {
    pub(super) fn new(mount: &Mount) -> Self {
        let output = Output::new(&mount.row.id);
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).stdout(output.clone()).stderr(output.clone());
        let mut wasi_table = ResourceTable::new();
        wasi_table.set_max_capacity(1024);
        Self {
            frame: None,
            objects: BTreeMap::new(),
            last_rep: 0,
            held: 0,
            meter: Arc::default(),
            memory: MemoryLimit::new((mount.spec().limits.memory_mib as usize) << 20, &mount.row),
            output,
            wasi: wasi.build(),
            wasi_table,
        }
    }

    pub(super) fn enter(&mut self, frame: Arc<Frame>) {
        self.frame = Some(frame);
    }

    /// Ends the call, and returns how many handles the guest had not dropped.
    pub(super) fn leave(&mut self) -> usize {
        self.frame = None;
        self.held = 0;
        std::mem::take(&mut self.objects).len()
    }

    pub(super) fn worn_out(&self) -> bool {
        self.last_rep > u32::MAX / 2
    }

    pub(crate) fn frame(&self) -> &Arc<Frame> {
        self.frame.as_ref().expect("guest code runs only within a call")
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.frame().kernel
    }

    pub(crate) fn row(&self) -> &str {
        &self.frame().mount.row.id
    }

    pub(crate) fn grant(&self) -> &Grant {
        &self.frame().mount.spec().grant
    }

    /// Fails, with the line that would allow it, unless the grant lists `name` under `key`.
    pub(crate) fn check(&self, key: Key, name: &str) -> Result<()> {
        self.grant().check(key, name).map_err(|denial| self.denied(denial))
    }

    pub(crate) fn denied(&self, denial: impl std::fmt::Display) -> Error {
        Error::denied(self.row(), denial)
    }

    /// Fails in a replay, which must leave nothing behind. `act` continues "cannot ...".
    pub(crate) fn check_effect(&self, act: &str) -> Result<()> {
        if self.frame().scope.agent.as_ref().is_some_and(|agent| agent.log.info().is_replay()) {
            let remedy = "it should do nothing where the session's `extra` has `replayOf`";
            let message = format!("plugin `{}` cannot {act} in a replay; {remedy}", self.row());
            return Err(Error::new(Kind::Denied, "IN_REPLAY", message));
        }
        Ok(())
    }

    /// The session that the call is for.
    pub(crate) fn agent(&self) -> Result<&Arc<Agent>> {
        let missing = || Error::new(Kind::Invalid, "NO_SESSION", "this call is not for a session");
        self.frame().scope.agent.as_ref().ok_or_else(missing)
    }

    pub(crate) fn part(&self, scope: types::Scope) -> Result<Arc<Part>> {
        let row = &self.frame().mount.row;
        match scope {
            types::Scope::Row => Ok(row.part.clone()),
            types::Scope::Session => self.agent()?.part(row),
        }
    }

    /// What cancels this call's waits and callees now: its newest deadline, else its caller.
    pub(crate) fn cancel(&self) -> Cancel {
        self.deadlines().newest().map_or_else(|| self.frame().cancel.clone(), |deadline| deadline.cancel.clone())
    }

    /// Every wait of a host function goes through here, so that cancellation ends it.
    pub(crate) fn wait<F: Future>(&self, work: F) -> impl Future<Output = Result<F::Output>> + use<F> {
        let cancel = self.cancel();
        async move { cancel.run(work).await }
    }

    pub(crate) fn deadlines(&self) -> &Deadlines {
        &self.meter.deadlines
    }

    /// The object behind a handle.
    pub(crate) fn get<T: Any + Send + Sync>(&self, handle: &Resource<T>) -> Result<Arc<T>> {
        self.object(handle.rep()).ok_or_else(Self::stale)?.downcast()
    }

    /// The object behind a handle that the guest has given up.
    pub(crate) fn take<T: Any + Send + Sync>(&mut self, handle: Resource<T>) -> Result<Arc<T>> {
        self.release(handle.rep()).ok_or_else(Self::stale)?.downcast()
    }

    /// A new handle for the guest.
    pub(crate) fn give<T: Any + Send + Sync>(&mut self, value: impl Into<Arc<T>>) -> Result<Resource<T>> {
        self.hold(Object::new(value.into())).map(Resource::new_own)
    }

    pub(crate) fn take_parcel(&mut self, parcel: types::Parcel) -> Result<Parcel> {
        let objects = parcel.handles.into_iter().map(|handle| Ok(Object::clone(&*self.take(handle)?)));
        Ok(Parcel::new(parcel.data, objects.collect::<Result<_>>()?))
    }

    pub(crate) fn give_parcel(&mut self, parcel: Parcel) -> Result<types::Parcel> {
        let handles = parcel.objects.into_iter().map(|object| self.give(object));
        Ok(types::Parcel { handles: handles.collect::<Result<_>>()?, data: parcel.data })
    }

    pub(super) fn hold(&mut self, object: Object) -> Result<u32> {
        let held = self.held + object.weight();
        let rep = self.last_rep.checked_add(1).filter(|_| held <= MAX_HELD).ok_or_else(|| {
            Error::new(Kind::Limit, "HANDLE_LIMIT", "one call holds more than 1 GiB of buffers or 16,384 handles")
        })?;
        (self.held, self.last_rep) = (held, rep);
        self.objects.insert(rep, object);
        Ok(rep)
    }

    pub(crate) fn release(&mut self, rep: u32) -> Option<Object> {
        self.objects.remove(&rep).inspect(|object| self.held -= object.weight())
    }

    pub(super) fn object(&self, rep: u32) -> Option<&Object> {
        self.objects.get(&rep)
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    pub(super) fn stale() -> Error {
        Error::new(Kind::Invalid, "STALE_HANDLE", "a handle was used after its call ended; put it in `keep` instead")
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.wasi_table }
    }
}
