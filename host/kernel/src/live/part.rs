//! What a row owns, by itself or within one session. It outlasts the row's versions, and ending it
//! lets go of everything in it.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::mailbox::Mailbox;
use crate::call::{Cancel, Parcel};
use crate::{Error, Kind, Result};

const MAX_KEPT: usize = 1 << 30;
const MAX_TASKS: usize = 1024;

pub(crate) struct Part {
    pub cancel: Cancel,
    pub task_slots: Arc<Semaphore>,
    pub mailbox: Mutex<Mailbox>,
    /// The bytes that it has put on the disk without a grant.
    pub spent: std::sync::atomic::AtomicUsize,
    kept: Mutex<Kept>,
    locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

#[derive(Default)]
struct Kept {
    parcels: BTreeMap<String, (Parcel, u64)>,
    last_revision: u64,
    weight: usize,
}

/// Holds something exclusively until it is dropped.
pub struct Lock(#[expect(dead_code, reason = "held for its drop")] pub(crate) Box<dyn Any + Send + Sync>);

fn weight(key: &str, parcel: &Parcel) -> usize {
    key.len() + parcel.weight()
}

impl Part {
    pub fn new(cancel: Cancel) -> Arc<Self> {
        let task_slots = Arc::new(Semaphore::new(MAX_TASKS));
        Arc::new(Self {
            cancel,
            task_slots,
            mailbox: Mutex::default(),
            spent: 0.into(),
            kept: Mutex::default(),
            locks: Mutex::default(),
        })
    }

    pub fn get(&self, key: &str) -> Option<(Parcel, u64)> {
        self.kept.lock().parcels.get(key).cloned()
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let kept = self.kept.lock();
        kept.parcels
            .range(prefix.to_owned()..)
            .map(|(key, _)| key)
            .take_while(|key| key.starts_with(prefix))
            .cloned()
            .collect()
    }

    pub fn put(&self, key: String, value: Option<Parcel>, if_revision: Option<u64>) -> Result<()> {
        let mut kept = self.kept.lock();
        // A call that outlives the part must not leave anything behind in it.
        if let (Some(cause), Some(_)) = (self.cancel.cause(), &value) {
            return Err(Error::cancelled(cause));
        }
        let old = kept.parcels.get(&key);
        if if_revision.is_some_and(|expected| expected != old.map_or(0, |(_, revision)| *revision)) {
            return Err(Error::new(Kind::Conflict, "STALE_REVISION", format!("`{key}` has changed")));
        }
        let total = kept.weight - old.map_or(0, |(old, _)| weight(&key, old))
            + value.as_ref().map_or(0, |new| weight(&key, new));
        if total > MAX_KEPT {
            return Err(Error::new(Kind::Limit, "KEEP_LIMIT", "a row can keep at most 1 GiB in a scope"));
        }
        kept.weight = total;
        kept.last_revision += 1;
        let revision = kept.last_revision;
        let _replaced = match value {
            Some(parcel) => kept.parcels.insert(key, (parcel, revision)),
            None => kept.parcels.remove(&key),
        };
        drop(kept);
        Ok(())
    }

    pub async fn acquire(&self, key: String) -> Lock {
        let mutex = {
            let mut locks = self.locks.lock();
            locks.retain(|_, mutex| mutex.strong_count() > 0);
            let mutex = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&mutex));
            mutex
        };
        Lock(Box::new(mutex.lock_owned().await))
    }

    pub fn end(&self) {
        self.cancel.cancel("disposed");
        let _kept = std::mem::take(&mut *self.kept.lock());
        let _mail = std::mem::take(&mut *self.mailbox.lock());
    }
}
