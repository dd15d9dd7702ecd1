//! The sessions of one home.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::event::now;
use crate::frame::{Batch, scan};
use crate::live::{Claim, Hold, Live};
use crate::search::Index;
use crate::session::ATTACHMENTS;
use crate::state::State;
use crate::store::{IN_MEMORY, JsonlStore, Lease, Listing, Selection, SqliteStore, Store, Stored, find};
use crate::writer::{Writer, blocking};
use crate::{Error, ErrorKind, FORMAT_VERSION, Info, Result, Session, TypeFilter};

/// A cheap handle. Nothing on disk is opened or made before it is needed.
#[derive(Clone)]
pub struct Sessions(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub writer: Arc<Writer>,
    pub index: Index,
    live: Arc<Live>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoreKind {
    #[default]
    Sqlite,
    Jsonl,
    /// Nothing outlasts the process.
    Memory,
}

#[derive(Clone, Debug, Default)]
pub struct Creation {
    /// When none, the log makes one.
    pub id: Option<String>,
    /// A fork takes its parent's when this is empty.
    pub cwd: String,
    pub parent: Option<String>,
    pub seed: Option<Seed>,
    pub depth: u32,
    pub preset: Option<String>,
    /// With `"ephemeral": true` and no seed, the session is kept in memory only.
    pub extra: Option<Value>,
}

/// The events that a fork starts with.
#[derive(Clone, Debug)]
pub struct Seed {
    pub session: String,
    /// The last seq to copy, which must not lie in a turn. None copies all finished turns.
    pub through: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub info: Info,
    pub title: Option<String>,
    pub updated_at: u64,
    pub events: u64,
    pub live: bool,
}

/// Whose values these are: a row's, within one session or for the whole home.
#[derive(Clone, Debug)]
pub struct Owner {
    pub row: String,
    pub session: Option<String>,
}

impl Sessions {
    pub fn new(home: &Path, kind: StoreKind) -> Self {
        let dir = home.join("sessions");
        match kind {
            StoreKind::Sqlite => Self::with_store(Arc::new(SqliteStore::new(&dir)), &dir.join("search.db")),
            StoreKind::Jsonl => Self::with_store(Arc::new(JsonlStore::new(&dir)), &dir.join("search-jsonl.db")),
            StoreKind::Memory => Self::with_store(Arc::new(SqliteStore::in_memory()), Path::new(IN_MEMORY)),
        }
    }

    /// `index` is the file for the search index, which can be rebuilt from the store at any time.
    pub fn with_store(store: Arc<dyn Store>, index: &Path) -> Self {
        Self(Arc::new(Shared { writer: Writer::new(store), index: Index::new(index), live: Arc::default() }))
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.writer.store
    }

    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sessions = self.clone();
        blocking(move || work(&sessions)).await
    }

    /// Runs `work` on a store that has every event so far, unless the store is failing.
    pub(crate) async fn settled<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _ = self.0.writer.flush(None).await;
        self.blocking(work).await
    }

    /// A new live session. Nothing is stored until its first event.
    pub async fn create(&self, creation: Creation) -> Result<Arc<Session>> {
        let Creation { id, cwd, parent, seed, depth, preset, extra } = creation;
        let is_named = id.is_some();
        let id = id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let origin = (depth > 0).then(|| "subagent".into());
        let (version, created_at) = (FORMAT_VERSION, now());
        let info = Info { version, id, created_at, cwd, parent, seed_length: 0, origin, depth, preset, extra };
        if let Some(seed) = seed {
            return self.fork(info, seed).await;
        }
        info.check()?;
        let hold = self.hold_new(&info.id).await?;
        self.blocking(move |sessions| {
            if info.extra.as_ref().is_some_and(|extra| extra["ephemeral"] == true) {
                return sessions.enter_ephemeral(info, hold);
            }
            let lease = if is_named { sessions.claim(&info.id)? } else { sessions.store().lease(&info.id)? };
            sessions.enter(info, State::default(), lease, hold)
        })
        .await
    }

    pub(crate) async fn hold_new(&self, id: &str) -> Result<Hold> {
        match self.0.live.claim(id).await {
            Claim::Live(_) => Err(Error::taken(id)),
            Claim::Free(hold) => Ok(hold),
        }
    }

    /// The lease on an id that is not taken.
    pub(crate) fn claim(&self, id: &str) -> Result<Lease> {
        let lease = self
            .store()
            .lease(id)
            .map_err(|error| if error.kind == ErrorKind::Conflict { Error::taken(id) } else { error })?;
        find(self.store(), id)?.map_or(Ok(lease), |_| Err(Error::taken(id)))
    }

    async fn fork(&self, mut info: Info, seed: Seed) -> Result<Arc<Session>> {
        let source = self.inspect(&seed.session).await?;
        info.seed_length = seed_length(&source, seed.through)?;
        source.commit().await?;
        info.parent.get_or_insert(seed.session);
        if info.cwd.is_empty() {
            info.cwd = source.info().cwd.clone();
        }
        info.check()?;
        let hold = self.hold_new(&info.id).await?;
        self.blocking(move |sessions| {
            let (store, lease) = (sessions.store(), sessions.claim(&info.id)?);
            let (mut batch, mut state) = (Batch::new(info.clone(), 0), State::default());
            scan(store, source.id(), 0..info.seed_length, &TypeFilter::all(), |record| {
                batch.push(&record);
                state.absorb(record)
            })?;
            for key in store.keys(source.id(), ATTACHMENTS)? {
                store.put(&info.id, &key, store.get(source.id(), &key)?.map(|value| value.bytes).as_deref(), None)?;
            }
            state.checkpoint(&mut batch);
            sessions.insert(batch)?;
            sessions.enter(info, state, lease, hold)
        })
        .await
    }

    /// Stores a whole new session.
    pub(crate) fn insert(&self, batch: Batch) -> Result<()> {
        self.store().append(&[batch.finish()]).into_iter().collect::<Result<()>>()?;
        self.0.writer.wrote();
        Ok(())
    }

    /// Makes a stored session live and closes whatever a crash left open, or returns the one that is live here.
    pub async fn open(&self, id: &str) -> Result<Arc<Session>> {
        let hold = match self.0.live.claim(id).await {
            Claim::Live(session) => return Ok(session),
            Claim::Free(hold) => hold,
        };
        let id = id.to_owned();
        self.blocking(move |sessions| {
            let lease = sessions.store().lease(&id)?;
            let (info, state) = sessions.load(&id)?;
            sessions.enter(info, state, lease, hold)
        })
        .await
    }

    /// A session to read, which another process may have. A live one is returned as it is.
    pub async fn inspect(&self, id: &str) -> Result<Arc<Session>> {
        if let Some(session) = self.0.live.get(id) {
            return Ok(session);
        }
        let id = id.to_owned();
        let (info, state) = self.blocking(move |sessions| sessions.load(&id)).await?;
        Ok(Session::new(info, state, None, self.0.writer.clone()))
    }

    /// A stored session's header, and how many events it has.
    pub(crate) fn header(&self, id: &str) -> Result<(Info, u64)> {
        let listing = find(self.store(), id)?.ok_or_else(|| Error::no_session(id))?;
        Ok((Info::parse(id, &listing.header)?, listing.events))
    }

    fn load(&self, id: &str) -> Result<(Info, State)> {
        let (info, events) = self.header(id)?;
        Ok((info, State::load(self.store(), id, events)?))
    }

    fn enter(&self, info: Info, state: State, lease: Lease, hold: Hold) -> Result<Arc<Session>> {
        // A tuple drops in order, so whoever waits for the id finds the lease free.
        self.make_live(Session::new(info, state, Some(Box::new((lease, hold))), self.0.writer.clone()))
    }

    fn enter_ephemeral(&self, info: Info, hold: Hold) -> Result<Arc<Session>> {
        if find(self.store(), &info.id)?.is_some() {
            return Err(Error::taken(&info.id));
        }
        let writer = Writer::new(Arc::new(SqliteStore::in_memory()));
        self.make_live(Session::new(info, State::default(), Some(Box::new(hold)), writer))
    }

    fn make_live(&self, session: Arc<Session>) -> Result<Arc<Session>> {
        session.resume()?;
        self.0.live.enter(&session);
        Ok(session)
    }

    /// At most `max` sessions from position `start`, the most recently active first.
    pub async fn list(&self, among: Selection, start: usize, max: usize) -> Result<Vec<Summary>> {
        let listings = self.settled(move |sessions| sessions.store().list(&among, start, max)).await?;
        Ok(listings.into_iter().map(|listing| self.summary(listing)).collect())
    }

    pub(crate) fn summary(&self, Listing { id, header, title, updated_at, events }: Listing) -> Summary {
        let live = self.0.live.get(&id).is_some();
        let info = Info { id, ..serde_json::from_str(&header).unwrap_or_default() };
        Summary { info, title, updated_at, events, live }
    }

    /// Removes a session with its attachments, values and index entries. Forks have their own copies.
    /// `known` is the header of a session that was just closed, and may have stored values but no event.
    pub async fn delete(&self, id: &str, mut known: Option<Info>) -> Result<Info> {
        let hold = loop {
            match self.0.live.claim(id).await {
                Claim::Live(session) => {
                    known = Some(session.info().clone());
                    // What cannot be stored need not be.
                    let _ = session.close().await;
                }
                Claim::Free(hold) => break hold,
            }
        };
        let id = id.to_owned();
        self.blocking(move |sessions| {
            let _held = (sessions.store().lease(&id)?, hold);
            let stored = find(sessions.store(), &id)?.map(|listing| sessions.summary(listing).info);
            let info = stored.or(known).ok_or_else(|| Error::no_session(&id))?;
            sessions.store().delete(&id)?;
            sessions.0.index.forget(&id).map(|()| info)
        })
        .await
    }

    /// Commits every session, and tidies the store. Call it before the process ends.
    pub async fn shutdown(&self) -> Result<()> {
        let mut outcome = self.0.writer.flush(None).await;
        for session in self.0.live.all() {
            outcome = outcome.and(session.commit().await);
        }
        self.store().close();
        outcome
    }

    /// An ephemeral session's values are kept where its events are.
    fn writer_for(&self, owner: &Owner) -> Arc<Writer> {
        let session = owner.session.as_ref().and_then(|id| self.0.live.get(id));
        session.map_or_else(|| self.0.writer.clone(), |session| session.writer.clone())
    }

    pub async fn get(&self, owner: Owner, key: String) -> Result<Option<Stored>> {
        self.blocking(move |sessions| sessions.writer_for(&owner).store.get(owner.space(), &owner.key(&key))).await
    }

    /// Stores or removes a value. With `if_revision` the key must be at that revision; zero means absent.
    pub async fn put(&self, owner: Owner, key: String, value: Option<Vec<u8>>, if_revision: Option<u64>) -> Result<()> {
        if key.len() > 4096 || value.as_ref().is_some_and(|value| value.len() > 16 << 20) {
            return Err(Error::new(ErrorKind::Limit, "TOO_LARGE", "a key may have at most 4 KiB, and a value 16 MiB"));
        }
        self.blocking(move |sessions| {
            let writer = sessions.writer_for(&owner);
            writer.store.put(owner.space(), &owner.key(&key), value.as_deref(), if_revision)?;
            writer.wrote();
            Ok(())
        })
        .await
    }

    /// The keys that start with `prefix`, sorted.
    pub async fn keys(&self, owner: Owner, prefix: String) -> Result<Vec<String>> {
        let own = owner.key("");
        let keys = self
            .blocking(move |sessions| sessions.writer_for(&owner).store.keys(owner.space(), &owner.key(&prefix)))
            .await?;
        Ok(keys.iter().filter_map(|key| key.strip_prefix(&own)).map(Into::into).collect())
    }
}

impl Owner {
    fn space(&self) -> &str {
        self.session.as_deref().unwrap_or_default()
    }

    /// The length keeps one row's keys from being read as another's.
    fn key(&self, key: &str) -> String {
        format!("row/{}/{}/{key}", self.row.len(), self.row)
    }
}

/// How many of the session's events a fork through this seq copies.
fn seed_length(source: &Session, through: Option<u64>) -> Result<u64> {
    let (id, events) = (source.id(), source.next_seq());
    if let Some(through) = through.filter(|through| *through >= events) {
        let message = format!("the session {id:?} has no event {through}; it has {events}, counted from 0");
        return Err(Error::new(ErrorKind::Invalid, "INVALID_BOUNDARY", message));
    }
    let end = through.map_or(events, |through| through + 1);
    let boundary = source.read_back(end, &TypeFilter::new(["turn/start", "turn/end"]), 1)?.pop();
    match (boundary.filter(|event| &*event.kind == "turn/start"), through) {
        (None, _) => Ok(end),
        (Some(start), None) => Ok(start.seq),
        (Some(start), Some(through)) => {
            let message = format!(
                "event {through} of {id:?} lies in the turn that starts at event {}; fork before that, or at its turn/end",
                start.seq
            );
            Err(Error::new(ErrorKind::Invalid, "OPEN_TURN", message))
        }
    }
}
