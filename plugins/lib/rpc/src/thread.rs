//! A session as the client has seen it so far.
//!
//! Whatever speaks about a session takes its lock, and can first bring the client up to date. So the client gets each
//! event once and in order, whichever call happens to send it.

use tenon_sdk::log::Event;
use tenon_sdk::{Parcel, Result, Scope, Session, keep};

use crate::{Outbox, Protocol};

const PAGE: u32 = 512;

pub struct Thread<'a, P> {
    pub session: &'a Session,
    pub id: String,
    pub state: P,
    /// The seq of the first event that has not been relayed, once that is known.
    pub cursor: Option<u64>,
    /// The state of a session that is not followed is not kept.
    pub is_followed: bool,
    pub out: Outbox,
}

/// The session, if it is followed.
pub fn followed(id: &str) -> Option<Session> {
    keep::get(Scope::Row, &key(id)).ok()??.value.get(0).ok()
}

impl<'a, P: Protocol> Thread<'a, P> {
    /// Does `work` under the session's lock. Also if that fails, the state is kept and the outbox is sent.
    pub fn with<T>(session: &'a Session, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let id = session.id();
        let key = key(&id);
        let _lock = crate::despite_swap(|| keep::acquire(Scope::Row, &key))?;
        let kept = Scope::Row.kept(&key)?;
        let is_followed = kept.is_some();
        let (cursor, state) = kept.unwrap_or_default();
        let mut thread = Self { session, id, state, cursor, is_followed, out: Outbox::default() };
        let outcome = work(&mut thread);
        if thread.is_followed {
            keep::put(Scope::Row, &key, Some(Parcel::json(&(thread.cursor, &thread.state))?.with(session)), None)?;
        }
        thread.out.send().and(outcome)
    }

    /// For a `session/event` listener.
    pub fn hear(session: &Session, events: &[Event]) {
        let relayed = Thread::<P>::with(session, |thread| {
            thread.take(events);
            Ok(())
        });
        relayed.unwrap_or_else(tenon_sdk::warn);
    }

    /// Follows the session from the seq `start`, unless events have been relayed already.
    pub fn follow(&mut self, start: u64) {
        self.is_followed = true;
        self.cursor.get_or_insert(start);
    }

    /// Call it when the session has closed.
    pub fn forget(session: &Session) -> Result<()> {
        let key = key(&session.id());
        let _lock = keep::acquire(Scope::Row, &key)?;
        keep::put(Scope::Row, &key, None, None)
    }

    /// Relays those of the events that are new.
    fn take(&mut self, events: &[Event]) {
        let events = &events[events.partition_point(|event| Some(event.seq) < self.cursor)..];
        if let Some(last) = events.last().filter(|_| self.is_followed) {
            self.cursor = Some(last.seq + 1);
            P::relay(self, events);
        }
    }

    /// Relays the next `max` events of the log at most, and says how many there were.
    pub fn advance(&mut self, max: u32) -> Result<u32> {
        let Some(cursor) = self.cursor else { return Ok(0) };
        let events = self.session.read(cursor, &Vec::from_iter(P::TYPES.iter().map(|name| name.to_string())), max)?;
        self.take(&events);
        Ok(events.len() as u32)
    }

    pub fn catch_up(&mut self) -> Result<()> {
        let end = self.session.position().next_seq;
        while self.cursor < Some(end) && self.advance(PAGE)? > 0 {
            self.out.send()?;
        }
        Ok(())
    }
}

fn key(id: &str) -> String {
    format!("session/{id}")
}
