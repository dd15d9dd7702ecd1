//! Who in this process has which session. Whoever opens, makes, closes or deletes one holds its id
//! meanwhile, and others wait for that. So a lease that is refused is always another process's.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Session;

#[derive(Default)]
pub(crate) struct Live {
    /// Every id that is held, with its session once there is one.
    held: Mutex<HashMap<String, Weak<Session>>>,
    changed: Notify,
}

/// Goes with the work that it is for, which finishes even if its caller stops waiting.
pub(crate) struct Hold(Arc<Live>, String);

pub(crate) enum Claim {
    Live(Arc<Session>),
    Free(Hold),
}

impl Live {
    pub async fn claim(self: &Arc<Self>, id: &str) -> Claim {
        loop {
            let changed = self.changed.notified();
            if let Some(session) = self.get(id) {
                return Claim::Live(session);
            }
            if let Entry::Vacant(free) = self.held.lock().entry(id.into()) {
                free.insert(Weak::new());
                return Claim::Free(Hold(self.clone(), id.into()));
            }
            changed.await;
        }
    }

    /// The session's lease must own the hold on its id.
    pub fn enter(&self, session: &Arc<Session>) {
        self.held.lock().insert(session.id().into(), Arc::downgrade(session));
        self.changed.notify_waiters();
    }

    pub fn get(&self, id: &str) -> Option<Arc<Session>> {
        // The lock is let go first, since dropping a session takes it.
        let session = self.held.lock().get(id)?.upgrade();
        session.filter(|session| session.is_live())
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        let mut all: Vec<_> = self.held.lock().values().filter_map(Weak::upgrade).collect();
        all.retain(|session| session.is_live());
        all
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
        self.0.changed.notify_waiters();
    }
}
