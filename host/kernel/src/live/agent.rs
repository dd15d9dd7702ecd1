//! A session in the tree: its log, its job, and the effects that rows have in its scope.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tenon_log::TypeFilter;
use tokio::sync::{Notify, watch};
use tokio_util::task::TaskTracker;
use wasmtime::component::Val;

use super::job::Job;
use super::{Part, mailbox};
use crate::call::{Cancel, Payload, Scope};
use crate::plugin::{SESSION_EVENT, SESSION_STATUS};
use crate::tree::{Level, RowState, Shelf};
use crate::{Error, Kernel, Kind, Result};

pub struct Agent {
    pub(crate) log: Arc<tenon_log::Session>,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) serial: u64,
    pub(crate) level: Level,
    pub(crate) activity: watch::Sender<Activity>,
    pub(crate) shelf: RwLock<Shelf>,
    /// Ends when the session starts to close.
    pub(crate) cancel: Cancel,
    pub(crate) tasks: TaskTracker,
    pub(super) deliveries: TaskTracker,
    pub(super) job: Mutex<Job>,
    /// By the row's serial. None once the session is closed.
    parts: Mutex<Option<HashMap<u64, Arc<Part>>>>,
    /// Listeners have been told of every event before this seq.
    announced: Mutex<u64>,
    followers: Mutex<Vec<Weak<Follower>>>,
}

/// Is woken by events of its types, and by no others.
pub(crate) struct Follower {
    pub types: TypeFilter,
    pub news: Notify,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Activity {
    pub running: bool,
    /// How often the job has started, so that a watcher misses no short run.
    pub runs: u64,
    pub closed: bool,
}

impl Agent {
    pub(super) fn new(kernel: &Arc<Kernel>, log: Arc<tenon_log::Session>, level: Level) -> Arc<Self> {
        Arc::new(Self {
            announced: Mutex::new(log.next_seq()),
            followers: Mutex::default(),
            log,
            kernel: kernel.clone(),
            serial: crate::serial(),
            level,
            activity: watch::Sender::default(),
            shelf: RwLock::default(),
            cancel: Cancel::default(),
            tasks: TaskTracker::new(),
            deliveries: TaskTracker::new(),
            job: Mutex::default(),
            parts: Mutex::new(Some(HashMap::new())),
        })
    }

    pub(crate) fn part(&self, row: &RowState) -> Result<Arc<Part>> {
        let mut parts = self.parts.lock();
        let parts = parts.as_mut().ok_or_else(|| self.closed())?;
        if row.part.cancel.is_cancelled() {
            return Err(Error::new(Kind::Unavailable, "INACTIVE_EFFECT", format!("row `{}` is not loaded", row.id)));
        }
        Ok(parts.entry(row.serial).or_insert_with(|| Part::new(self.cancel.child())).clone())
    }

    pub(crate) fn closed(&self) -> Error {
        Error::new(Kind::Unavailable, "SESSION_CLOSED", format!("session {} is not live", self.log.id()))
    }

    pub(crate) fn remove_row(&self, row: &Arc<RowState>) {
        let part = self.parts.lock().as_mut().and_then(|parts| parts.remove(&row.serial));
        part.inspect(|part| part.end());
        self.shelf.write().remove_row(row);
    }

    pub(super) fn remove_rows(&self) {
        let parts = self.parts.lock().take();
        parts.into_iter().flatten().for_each(|(_, part)| part.end());
        *self.shelf.write() = Shelf::default();
    }

    pub(crate) fn follower(&self, types: TypeFilter) -> Arc<Follower> {
        let (follower, mut followers) = (Arc::new(Follower { types, news: Notify::new() }), self.followers.lock());
        followers.retain(|earlier| earlier.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        follower
    }

    /// Tells listeners of new events. Whatever appends to the log calls this afterwards.
    pub(crate) fn announce(self: &Arc<Self>) {
        let mut announced = self.announced.lock();
        let first = std::mem::replace(&mut *announced, self.log.next_seq());
        for follower in self.followers.lock().iter().filter_map(Weak::upgrade) {
            if self.log.has_since(first, &follower.types) {
                follower.news.notify_waiters();
            }
        }
        for listener in self.kernel.tree().listeners(&Scope::of(self), SESSION_EVENT) {
            if self.log.has_since(first, &listener.events) {
                mailbox::follow(self, &listener.row, first);
            }
        }
    }

    pub(super) fn tell_status(self: &Arc<Self>, state: &str) {
        let arguments = Payload::default().borrow(self.clone()).value(Val::Enum(state.into()));
        mailbox::emit(&self.kernel, &Scope::of(self), None, &SESSION_STATUS.into(), &arguments);
    }
}
