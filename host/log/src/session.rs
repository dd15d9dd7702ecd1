//! One session's log. Appending is synchronous and touches only memory; the writer stores it.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::entry::Draft;
use crate::error::require;
use crate::event::{Record, now, overlap};
use crate::frame::{self, Batch};
use crate::history::{History, Search};
use crate::state::State;
use crate::store::{Direction, Lease};
use crate::writer::{Writer, blocking};
use crate::{Entry, Error, ErrorKind, Event, Info, Node, Position, Request, Result, SideRequest, TypeFilter};

pub(crate) const ATTACHMENTS: &str = "attachment/";
/// What a cursor takes at once, and what one read may ask for.
const PAGE_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 128 << 20;
/// Each type costs the session memory, and time at every append, for good.
const TYPES_IN_NAMESPACE: usize = 256;

pub struct Session {
    info: Info,
    me: Weak<Self>,
    pub(crate) writer: Arc<Writer>,
    state: Mutex<Inner>,
    /// Held from before the log is read until its last event is stored.
    lease: Mutex<Option<Lease>>,
    /// The stored page that a reader stopped in, so that its next read does not decode it again.
    page: Mutex<Option<Page>>,
}

struct Inner {
    log: State,
    writable: bool,
    has_header: bool,
    /// Whether the writer knows that there is something to store.
    queued: bool,
}

struct Page {
    span: Range<u64>,
    filter: TypeFilter,
    records: VecDeque<Record>,
}

/// Holds while the last event of this type is the one at `seq`, or while there is none.
#[derive(Clone, Debug)]
pub struct Precondition {
    pub kind: String,
    pub seq: Option<u64>,
}

impl Session {
    /// Without a lease it can only be read.
    pub(crate) fn new(info: Info, state: State, lease: Option<Lease>, writer: Arc<Writer>) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            info,
            me: me.clone(),
            writer,
            state: Mutex::new(Inner { log: state, writable: lease.is_some(), has_header: false, queued: false }),
            lease: Mutex::new(lease),
            page: Mutex::default(),
        })
    }

    pub fn id(&self) -> &str {
        &self.info.id
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    /// False once it is closed, and if it was only inspected.
    pub fn is_live(&self) -> bool {
        self.state.lock().writable
    }

    pub fn next_seq(&self) -> u64 {
        self.position().next_seq
    }

    pub fn position(&self) -> Position {
        self.state.lock().log.fold.at
    }

    /// Appends all entries or none, and returns the seq of the first.
    pub fn append(&self, entries: Vec<Entry>, only_if: Option<&Precondition>, author: Option<&str>) -> Result<u64> {
        self.write(author, |draft, history| {
            if let Some(Precondition { kind, seq }) = only_if
                && history.last(kind).map(|event| event.seq) != *seq
            {
                let message = format!("another {kind} event was appended first; read it and try again");
                return Err(Error::new(ErrorKind::Conflict, "PRECONDITION_FAILED", message));
            }
            let new: BTreeSet<_> =
                entries.iter().map(Entry::kind).filter(|kind| history.last(kind).is_none()).collect();
            for kind in &new {
                let fits = history.kin(kind) + new.len() <= TYPES_IN_NAMESPACE;
                require!(fits, "a namespace has at most {TYPES_IN_NAMESPACE} event types; put what varies in the data");
            }
            entries.into_iter().try_for_each(|entry| draft.add(entry))?;
            Ok(history.next_seq)
        })
    }

    /// Logs `request/sent`, and returns the snapshot once that is committed.
    pub async fn request(&self, side: Option<SideRequest>, author: Option<&str>) -> Result<Request> {
        let request = self.write(author, |draft, _| draft.request(side))?;
        self.commit().await?;
        Ok(request)
    }

    /// Answers open calls, and ends an open step and turn for `reason`. Returns whether there was any.
    pub fn repair(&self, reason: Value) -> bool {
        self.write(None, |draft, _| draft.repair(reason).map(|()| !draft.records.is_empty())).unwrap_or(false)
    }

    /// Closes what a crash left open, and marks where the stored events end. Nothing has happened in
    /// the session yet, so all of this takes the time of its last event.
    pub(crate) fn resume(&self) -> Result<()> {
        self.write(None, |draft, history| {
            draft.time = history.last_time;
            draft.repair(json!({"kind": "interrupted"}))?;
            let marked = history.last("session/end-seed").map_or(0, |event| event.seq + 1);
            if marked == draft.fold.at.next_seq { Ok(()) } else { draft.event("session/end-seed", &json!({})) }
        })
    }

    fn write<T>(&self, author: Option<&str>, fill: impl FnOnce(&mut Draft, &History) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        if !state.writable {
            return Err(self.closed());
        }
        let (fold, has_header, author) = (state.log.fold.clone(), state.has_header, author.map(Arc::from));
        let mut draft = Draft { fold, records: Vec::new(), has_header, time: now(), author };
        let result = fill(&mut draft, &state.log.history)?;
        if draft.records.is_empty() {
            return Ok(result);
        }
        (state.log.fold, state.has_header) = (draft.fold, draft.has_header);
        draft.records.into_iter().for_each(|record| state.log.remember(record));
        if !std::mem::replace(&mut state.queued, true) {
            self.writer.enqueue(self.shared());
        }
        Ok(result)
    }

    /// The error for using a session that is not live.
    pub fn closed(&self) -> Error {
        let message = format!("the session {:?} is closed or only inspected; open it first", self.id());
        Error::new(ErrorKind::Unavailable, "SESSION_CLOSED", message)
    }

    /// Returns once everything appended would survive the end of this process.
    pub async fn commit(&self) -> Result<()> {
        self.writer.commit(self.shared()).await
    }

    /// Returns once everything appended would survive the loss of power.
    pub async fn sync(&self) -> Result<()> {
        self.commit().await?;
        self.writer.sync().await
    }

    /// Commits, and lets another process have the session. It can still be read.
    pub async fn close(&self) -> Result<()> {
        self.state.lock().writable = false;
        let committed = self.commit().await;
        self.lease.lock().take();
        committed
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("a session is only reached through its Arc")
    }

    pub(crate) fn stored(&self) -> u64 {
        self.state.lock().log.history.stored
    }

    /// Roughly the size of its next batch.
    pub(crate) fn unstored_weight(&self) -> usize {
        let log = &self.state.lock().log;
        let checkpoint = if log.is_checkpoint_due() { log.fold.surface.bytes as usize } else { 0 };
        checkpoint + log.history.unstored().map(Record::weight).sum::<usize>()
    }

    /// What the store lacks. It stays here until `settle`, so a failed write is tried again.
    pub(crate) fn batch(&self) -> Option<Batch> {
        let leased = self.lease.lock().is_some();
        let mut state = self.state.lock();
        state.queued = false;
        state.log.history.seal();
        let mut batch = Batch::new(self.info.clone(), state.log.history.stored);
        state.log.history.unstored().for_each(|record| batch.push(record));
        state.log.checkpoint(&mut batch);
        drop(state);
        (leased && !batch.seqs.is_empty()).then(|| batch.finish())
    }

    pub(crate) fn settle(&self, end: u64) {
        self.state.lock().log.history.settle(end);
    }

    pub fn last(&self, kind: &str) -> Option<Event> {
        self.state.lock().log.history.last(kind).cloned()
    }

    /// Whether an event of these types is at `seq` or later.
    pub fn has_since(&self, seq: u64, filter: &TypeFilter) -> bool {
        self.state.lock().log.history.has_since(seq, filter)
    }

    /// At most `max` events of these types, from the seq `start` on.
    pub fn read(&self, start: u64, filter: &TypeFilter, max: usize) -> Result<Vec<Event>> {
        self.read_whole(start..self.next_seq(), filter, Direction::Forward, max)
    }

    /// Reads a page from `cursor`, and moves it past every event that was looked at. Large events make a page short.
    pub fn advance(&self, cursor: &mut u64, filter: &TypeFilter, max: usize) -> Result<Vec<Event>> {
        let end = self.next_seq().max(*cursor);
        let search = self.search(*cursor..end, filter, Direction::Forward, max, PAGE_BYTES)?;
        *cursor = if search.is_full() { search.found.last().map_or(*cursor, |event| event.seq + 1) } else { end };
        Ok(search.found)
    }

    /// The last `max` events of these types before the seq `end`, oldest first.
    pub fn read_back(&self, end: u64, filter: &TypeFilter, max: usize) -> Result<Vec<Event>> {
        let mut found = self.read_whole(0..end.min(self.next_seq()), filter, Direction::Backward, max)?;
        found.reverse();
        Ok(found)
    }

    /// A short answer would read as the end of the log, so too much is an error.
    fn read_whole(
        &self,
        range: Range<u64>,
        filter: &TypeFilter,
        direction: Direction,
        max: usize,
    ) -> Result<Vec<Event>> {
        let search = self.search(range, filter, direction, max, READ_BYTES)?;
        if search.room == 0 {
            let message = "one read may give at most 128 MiB of events; ask for fewer at a time";
            return Err(Error::new(ErrorKind::Limit, "TOO_LARGE", message));
        }
        Ok(search.found)
    }

    fn search<'a>(
        &self,
        range: Range<u64>,
        filter: &'a TypeFilter,
        direction: Direction,
        max: usize,
        room: usize,
    ) -> Result<Search<'a>> {
        let mut search = Search { range, filter, direction, max, room, found: Vec::new() };
        while !search.is_done() {
            let state = self.state.lock();
            let (span, records) = state.log.history.recent();
            let evicted = overlap(&state.log.history.evicted(filter), &search.range);
            let in_memory = !overlap(&span, &search.range).is_empty();
            if in_memory && (evicted.is_empty() || direction == Direction::Backward) {
                search.take(&span, records);
                continue;
            }
            drop(state);
            if evicted.is_empty() {
                break;
            }
            let seq = if direction == Direction::Forward { evicted.start } else { evicted.end - 1 };
            let page = self.page(seq, filter, direction)?;
            search.take(&overlap(&page.span, &evicted), &page.records);
            if search.is_full() {
                *self.page.lock() = Some(page);
            }
        }
        Ok(search)
    }

    fn page(&self, seq: u64, filter: &TypeFilter, direction: Direction) -> Result<Page> {
        if let Some(page) = self.page.lock().take_if(|page| page.span.contains(&seq) && page.filter == *filter) {
            return Ok(page);
        }
        let mut page = Page { span: seq..seq, filter: filter.clone(), records: VecDeque::new() };
        for frame in frame::page(&*self.writer.store, self.id(), seq, direction)? {
            page.span = page.span.start.min(frame.seqs.start)..frame.seqs.end;
            frame.records(self.id(), filter, |record| {
                page.records.push_back(record);
                Ok(())
            })?;
        }
        Ok(page)
    }

    /// At most `max` nodes from position `start`.
    pub fn surface(&self, start: usize, max: usize) -> Vec<Node> {
        self.state.lock().log.fold.surface.nodes(start, max)
    }

    /// The position, the number of messages on the surface and their size as JSON, all at one moment.
    pub fn extent(&self) -> (Position, usize, u64) {
        let fold = &self.state.lock().log.fold;
        (fold.at, fold.surface.len, fold.surface.bytes)
    }

    pub fn on_surface(&self, seq: u64) -> bool {
        // Only a replacement is out of order, so the quick search seldom misses.
        self.state.lock().log.fold.surface.view(|nodes| {
            nodes.binary_search_by_key(&seq, |node| node.seq).is_ok() || nodes.iter().any(|node| node.seq == seq)
        })
    }

    /// The lowest seq on the surface, or else the next seq.
    pub fn oldest_on_surface(&self) -> u64 {
        let fold = &self.state.lock().log.fold;
        fold.surface.view(|nodes| nodes.iter().map(|node| node.seq).min()).unwrap_or(fold.at.next_seq)
    }

    /// Stores bytes with the session and returns their SHA-256.
    pub async fn attach(&self, bytes: Vec<u8>) -> Result<String> {
        if !self.is_live() {
            return Err(self.closed());
        }
        if bytes.len() > 64 << 20 {
            return Err(Error::new(ErrorKind::Limit, "ATTACHMENT_TOO_LARGE", "an attachment may have at most 64 MiB"));
        }
        let session = self.shared();
        blocking(move || {
            let id = hex::encode(Sha256::digest(&bytes));
            session.writer.store.put(session.id(), &format!("{ATTACHMENTS}{id}"), Some(&bytes), None)?;
            Ok(id)
        })
        .await
    }

    pub async fn attachment(&self, id: &str) -> Result<Vec<u8>> {
        let (session, key) = (self.shared(), format!("{ATTACHMENTS}{id}"));
        let value = blocking(move || session.writer.store.get(session.id(), &key)).await?;
        let message = || format!("the session {:?} has no attachment {id:?}", self.id());
        value.map(|value| value.bytes).ok_or_else(|| Error::new(ErrorKind::NotFound, "ATTACHMENT_NOT_FOUND", message()))
    }
}
