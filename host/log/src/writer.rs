//! Moves appended events to the store. Whoever commits takes every waiting session along, so under
//! load many commits share one transaction, and many syncs share one flush of the disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use crate::store::Store;
use crate::{Error, ErrorKind, Result, Session};

/// How long an event may wait for someone to commit it.
const WINDOW: Duration = Duration::from_millis(200);
/// Up to this size a write is quicker than handing it to another thread and back.
const SMALL_BYTES: usize = 64 << 10;

pub(crate) struct Writer {
    pub store: Arc<dyn Store>,
    waiting: Mutex<Vec<Arc<Session>>>,
    timer_set: AtomicBool,
    writing: Arc<tokio::sync::Mutex<()>>,
    /// How many writes there have been, and how many of them are on the disk.
    written: AtomicU64,
    synced: tokio::sync::Mutex<u64>,
}

impl Writer {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        let (waiting, timer_set, writing, written, synced) = Default::default();
        Arc::new(Self { store, waiting, timer_set, writing, written, synced })
    }

    pub fn enqueue(self: &Arc<Self>, session: Arc<Session>) {
        self.waiting.lock().push(session);
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.timer_set.swap(true, SeqCst)
        {
            let writer = self.clone();
            runtime.spawn(async move {
                tokio::time::sleep(WINDOW).await;
                writer.timer_set.store(false, SeqCst);
                // A failure is reported by the session's next commit, which tries again.
                let _ = writer.flush(None).await;
            });
        }
    }

    pub async fn commit(self: &Arc<Self>, session: Arc<Session>) -> Result<()> {
        let end = session.next_seq();
        if session.stored() >= end { Ok(()) } else { self.flush(Some((session, end))).await }
    }

    /// Stores what is waiting. With a session and a seq, it is that session's failure that counts.
    pub async fn flush(self: &Arc<Self>, wanted: Option<(Arc<Session>, u64)>) -> Result<()> {
        let turn = self.writing.clone().lock_owned().await;
        if wanted.as_ref().is_some_and(|(session, end)| session.stored() >= *end) {
            return Ok(());
        }
        let mut group = std::mem::take(&mut *self.waiting.lock());
        group.extend(wanted.iter().map(|(session, _)| session.clone()));
        group.sort_by_key(Arc::as_ptr);
        group.dedup_by_key(|session| Arc::as_ptr(session));

        if group.iter().map(|session| session.unstored_weight()).sum::<usize>() <= SMALL_BYTES {
            let (sessions, batches) = batches(&group);
            if batches.is_empty() || self.store.try_append(&batches) {
                sessions.iter().zip(&batches).for_each(|(session, batch)| self.settle(session, batch.seqs.end));
                return outcome(wanted, Vec::new());
            }
        }
        // The turn goes with the write, which finishes even if the caller stops waiting.
        let writer = self.clone();
        blocking(move || {
            let (_turn, (sessions, batches)) = (turn, batches(&group));
            let mut failures = Vec::new();
            for ((session, batch), result) in sessions.into_iter().zip(&batches).zip(writer.store.append(&batches)) {
                match result {
                    Ok(()) => writer.settle(session, batch.seqs.end),
                    Err(error) => failures.push((session.clone(), error)),
                }
            }
            outcome(wanted, failures)
        })
        .await
    }

    fn settle(&self, session: &Session, end: u64) {
        self.wrote();
        session.settle(end);
    }

    pub fn wrote(&self) {
        self.written.fetch_add(1, SeqCst);
    }

    pub async fn sync(&self) -> Result<()> {
        let needed = self.written.load(SeqCst);
        let mut synced = self.synced.lock().await;
        if *synced < needed {
            let (store, written) = (self.store.clone(), self.written.load(SeqCst));
            blocking(move || store.sync()).await?;
            *synced = written;
        }
        Ok(())
    }
}

fn batches(group: &[Arc<Session>]) -> (Vec<&Arc<Session>>, Vec<crate::store::Batch>) {
    group.iter().filter_map(|session| Some((session, session.batch()?))).unzip()
}

fn outcome(wanted: Option<(Arc<Session>, u64)>, failures: Vec<(Arc<Session>, Error)>) -> Result<()> {
    let mut failures = failures.into_iter();
    match wanted {
        None => failures.next().map_or(Ok(()), |(_, error)| Err(error)),
        Some((session, end)) if session.stored() >= end => Ok(()),
        Some((session, _)) => {
            let own = failures.find(|(failed, _)| Arc::ptr_eq(failed, &session));
            Err(own.map_or_else(|| session.closed(), |(_, error)| error))
        }
    }
}

/// Runs work that waits for the disk away from the async runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let stopped = |cause| Error::new(ErrorKind::Failed, "STORE_FAILED", format!("the session store stopped: {cause}"));
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}
