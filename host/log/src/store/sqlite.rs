//! The default store: one SQLite database that many processes share.
//!
//! A commit is one row, however many events it has. The database is in WAL mode and does not wait
//! for the disk when it commits; `sync` does that, by flushing the WAL.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::lease::Leases;
use super::{
    Batch, CHECKPOINT, Direction, Frame, IN_MEMORY, Lease, Listing, Selection, Store, Stored, check_revision,
    private_dir,
};
use crate::{Error, ErrorKind, Result};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"tnon");
const SCHEMA_VERSION: i32 = 1;
/// A frame's key is its session's key and its first seq in one integer, so a log needs no index. `recent` has
/// all that `list` selects by, so a later page passes over the earlier ones without reading them.
const SCHEMA: &str = "
    CREATE TABLE sessions (key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, header TEXT NOT NULL, cwd TEXT NOT NULL,
        depth INTEGER NOT NULL, title TEXT, updated_at INTEGER NOT NULL, events INTEGER NOT NULL);
    CREATE INDEX recent ON sessions (updated_at, key, depth, cwd);
    CREATE TABLE frames (key INTEGER PRIMARY KEY, events INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE kept (revision INTEGER PRIMARY KEY AUTOINCREMENT, space TEXT NOT NULL, name TEXT NOT NULL,
        value BLOB NOT NULL, UNIQUE (space, name));";
const PATIENCE: Duration = Duration::from_secs(30);
/// Only a write that may wait moves the WAL into the database, so one is forced now and then.
const QUICK_WRITES: u32 = 128;
const PAGE_BYTES: usize = 128 << 10;

pub struct SqliteStore {
    dir: PathBuf,
    path: PathBuf,
    leases: Leases,
    /// Two connections, so that a read never queues behind a write that waits.
    writer: Mutex<Option<Connection>>,
    reader: Mutex<Option<Connection>>,
    quick_writes: AtomicU32,
}

/// Either kind of failure inside a transaction.
enum Fault {
    Sqlite(rusqlite::Error),
    Log(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl SqliteStore {
    /// Touches nothing until it is used.
    pub fn new(dir: &Path) -> Self {
        let (writer, reader, quick_writes) = Default::default();
        let leases = Leases::new(Some(dir));
        Self { dir: dir.into(), path: dir.join("sessions.db"), leases, writer, reader, quick_writes }
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Self {
        Self { path: IN_MEMORY.into(), leases: Leases::new(None), ..Self::new(Path::new(IN_MEMORY)) }
    }

    fn is_in_memory(&self) -> bool {
        self.path == Path::new(IN_MEMORY)
    }

    /// Builds the database aside, so that nobody ever sees half of one.
    fn create(&self) -> Result<(), Box<dyn std::error::Error>> {
        private_dir(&self.dir)?;
        let file = tempfile::NamedTempFile::new_in(&self.dir)?;
        Connection::open(file.path())?.execute_batch(&format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;
             PRAGMA journal_mode = WAL;"
        ))?;
        file.as_file().sync_all()?;
        // Closing any descriptor of a database drops the process's locks on it, so this one goes first.
        match file.into_temp_path().persist_noclobber(&self.path) {
            Err(lost) if !self.path.exists() => Err(lost.error.into()),
            _ => Ok(()),
        }
    }

    fn connect(&self, path: &Path) -> Result<Connection, Fault> {
        let db = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        if self.is_in_memory() {
            db.execute_batch(SCHEMA)?;
            return Ok(db);
        }
        db.busy_timeout(PATIENCE)?;
        let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        if number("application_id")? != APPLICATION_ID {
            return Err(Fault::Log(self.unreadable("it is not tenon's")));
        }
        let version = number("user_version")?;
        if version != SCHEMA_VERSION {
            return Err(Fault::Log(Error::unsupported(self.path.display(), version, SCHEMA_VERSION)));
        }
        db.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608",
        )?;
        Ok(db)
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!(
            "cannot read the session database {}: {cause}; it was left untouched, so restore it or move it aside",
            self.path.display()
        );
        Error::new(ErrorKind::Failed, "STORE_DAMAGED", message)
    }

    fn using<T>(
        &self,
        slot: &mut Option<Connection>,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let result = match slot {
            Some(db) => work(db),
            None => self.connect(&self.path).and_then(|db| work(slot.insert(db))),
        };
        result.map_err(|fault| match fault {
            Fault::Log(error) => error,
            Fault::Sqlite(error) => match error.sqlite_error_code() {
                Some(DatabaseCorrupt | NotADatabase) => self.unreadable(error),
                _ => Error::storage(&self.path, error),
            },
        })
    }

    /// A database that does not exist yet reads as empty.
    fn query<T: Default>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Fault>) -> Result<T> {
        if self.is_in_memory() {
            return self.using(&mut self.writer.lock(), work);
        }
        let mut slot = self.reader.lock();
        if slot.is_none() && !self.path.try_exists().map_err(|cause| Error::storage(&self.path, cause))? {
            return Ok(T::default());
        }
        if slot.is_none() {
            *slot = self.connect(&self.path).ok();
        }
        match slot.is_none().then(|| self.connect_frozen()).flatten() {
            Some(frozen) => self.using(&mut Some(frozen), work),
            None => self.using(&mut slot, work),
        }
    }

    /// Even a reader makes files beside the database, which a full or read-only disk refuses. With
    /// nothing in the WAL, it can do without them.
    fn connect_frozen(&self) -> Option<Connection> {
        if self.wal().metadata().is_ok_and(|wal| wal.len() > 0) {
            return None;
        }
        let escaped: String =
            self.path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        self.connect(Path::new(&format!("file:{escaped}?immutable=1"))).ok()
    }

    fn wal(&self) -> PathBuf {
        self.dir.join("sessions.db-wal")
    }

    /// One transaction, which may wait for other processes and for the disk.
    fn change(&self, work: impl FnOnce(&Connection) -> Result<(), Fault>) -> Result<()> {
        let mut slot = self.writer.lock();
        if slot.is_none() && !self.is_in_memory() && !self.path.exists() {
            self.create().map_err(|cause| Error::storage(&self.dir, cause))?;
        }
        self.quick_writes.store(0, Relaxed);
        self.using(&mut slot, |db| {
            db.busy_timeout(PATIENCE)?;
            db.pragma_update(None, "wal_autocheckpoint", 1000)?;
            let result = transaction(db, work);
            db.pragma_update(None, "wal_autocheckpoint", 0)?;
            db.busy_timeout(Duration::ZERO)?;
            result
        })
    }
}

fn transaction(db: &mut Connection, work: impl FnOnce(&Connection) -> Result<(), Fault>) -> Result<(), Fault> {
    // rusqlite's own transactions would parse these statements at every commit.
    let run = |sql| Ok(db.prepare_cached(sql)?.execute([]).map(drop)?);
    let outcome = run("BEGIN IMMEDIATE").and_then(|()| work(db)).and_then(|()| run("COMMIT"));
    if !db.is_autocommit() {
        run("ROLLBACK")?;
    }
    outcome
}

fn insert(db: &Connection, batch: &Batch) -> Result<(), Fault> {
    let Batch { info, seqs, title, .. } = batch;
    let updated_at = i64::try_from(batch.updated_at).unwrap_or(i64::MAX);
    let changed = if seqs.start == 0 {
        // A fork or an import may have stored the session with no event.
        let sql = "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)
                   ON CONFLICT DO UPDATE SET title = ?5, updated_at = ?6, events = ?7 WHERE events = 0";
        db.prepare_cached(sql)?.execute(params![
            info.id,
            info.line(),
            info.cwd,
            info.depth,
            title,
            updated_at,
            seqs.end
        ])?
    } else {
        let sql =
            "UPDATE sessions SET title = coalesce(?, title), updated_at = ?, events = ? WHERE id = ? AND events = ?";
        db.prepare_cached(sql)?.execute(params![title, updated_at, seqs.end, info.id, seqs.start])?
    };
    if changed == 0 {
        return Err(Fault::Log(if seqs.start == 0 { Error::taken(&info.id) } else { Error::overtaken(&info.id) }));
    }
    let sql = "INSERT INTO frames VALUES ((SELECT key << 32 FROM sessions WHERE id = ?) + ?, ?, ?)";
    let mut statement = db.prepare_cached(sql)?;
    for Frame { seqs, body } in &batch.frames {
        statement.execute(params![info.id, seqs.start, seqs.end - seqs.start, body])?;
    }
    if let Some(checkpoint) = &batch.checkpoint {
        db.execute("REPLACE INTO kept VALUES (NULL, ?, ?, ?)", params![info.id, CHECKPOINT, checkpoint])?;
    }
    Ok(())
}

fn base_key(db: &Connection, id: &str) -> rusqlite::Result<Option<u64>> {
    db.prepare_cached("SELECT key << 32 FROM sessions WHERE id = ?")?.query_row([id], |row| row.get(0)).optional()
}

impl Store for SqliteStore {
    fn lease(&self, id: &str) -> Result<Lease> {
        self.leases.take(id)
    }

    fn list(&self, among: &Selection, start: usize, max: usize) -> Result<Vec<Listing>> {
        let by_id = if among.ids.is_empty() { "?1 NOT NULL" } else { "id IN (SELECT value FROM json_each(?1))" };
        let sql = format!(
            "SELECT id, header, title, updated_at, events FROM sessions WHERE {by_id} AND (?2 IS NULL OR cwd = ?2)
             AND (NOT ?3 OR depth = 0) ORDER BY updated_at DESC, key DESC LIMIT ?4 OFFSET ?5"
        );
        let (ids, max) = (serde_json::to_string(&among.ids)?, i64::try_from(max).unwrap_or(-1));
        self.query(|db| {
            let mut statement = db.prepare_cached(&sql)?;
            let rows = statement.query_map(params![ids, among.cwd, among.top_level, max, start], |row| {
                let (id, header, title, updated_at, events) = row.try_into()?;
                Ok(Listing { id, header, title, updated_at, events })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    fn append(&self, batches: &[Batch]) -> Vec<Result<()>> {
        let together = self.change(|db| batches.iter().try_for_each(|batch| insert(db, batch)));
        // One session's conflict must not fail the others.
        if batches.len() > 1 && together.as_ref().is_err_and(|error| error.kind == ErrorKind::Conflict) {
            return batches.iter().map(|batch| self.change(|db| insert(db, batch))).collect();
        }
        vec![together; batches.len()]
    }

    fn try_append(&self, batches: &[Batch]) -> bool {
        let Some(mut slot) = self.writer.try_lock() else { return false };
        let Some(db) = slot.as_mut().filter(|_| self.quick_writes.fetch_add(1, Relaxed) < QUICK_WRITES) else {
            return false;
        };
        transaction(db, |db| batches.iter().try_for_each(|batch| insert(db, batch))).is_ok()
    }

    fn sync(&self) -> Result<()> {
        match File::open(self.wal()).and_then(|wal| wal.sync_data()) {
            // SQLite syncs the database before it removes the WAL.
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => Err(Error::storage(&self.path, cause)),
            _ => Ok(()),
        }
    }

    fn read(&self, id: &str, seq: u64, direction: Direction) -> Result<Vec<Frame>> {
        let sql = match direction {
            Direction::Forward => {
                "SELECT key - ?1, events, body FROM frames WHERE key < ?1 + (1 << 32)
                 AND key >= (SELECT max(key) FROM frames WHERE key BETWEEN ?1 AND ?1 + ?2) ORDER BY key"
            }
            Direction::Backward => {
                "SELECT key - ?1, events, body FROM frames WHERE key BETWEEN ?1 AND ?1 + ?2 ORDER BY key DESC"
            }
        };
        self.query(|db| {
            let Some(base) = base_key(db, id)? else { return Ok(Vec::new()) };
            let mut statement = db.prepare_cached(sql)?;
            let mut rows = statement.query([base, seq.min(u32::MAX.into())])?;
            let (mut frames, mut bytes) = (Vec::new(), 0);
            while bytes < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let (first, events): (u64, u64) = (row.get(0)?, row.get(1)?);
                let body = row.get_ref(2)?.as_bytes().unwrap_or_default().to_vec();
                bytes += body.len();
                frames.push(Frame { seqs: first..first + events, body });
            }
            frames.sort_by_key(|frame| frame.seqs.start);
            Ok(frames)
        })
    }

    fn delete(&self, id: &str) -> Result<()> {
        self.change(|db| {
            db.execute("DELETE FROM frames WHERE key >= ?1 AND key < ?1 + (1 << 32)", [base_key(db, id)?])?;
            db.execute("DELETE FROM sessions WHERE id = ?", [id])?;
            db.execute("DELETE FROM kept WHERE space = ?", [id])?;
            Ok(())
        })?;
        // Old copies of the pages are in the WAL until this succeeds, or until they are written over.
        self.using(&mut self.writer.lock(), |db| Ok(db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?))
    }

    fn get(&self, space: &str, key: &str) -> Result<Option<Stored>> {
        self.query(|db| {
            let mut statement = db.prepare_cached("SELECT value, revision FROM kept WHERE space = ? AND name = ?")?;
            Ok(statement
                .query_row([space, key], |row| Ok(Stored { bytes: row.get(0)?, revision: row.get(1)? }))
                .optional()?)
        })
    }

    fn put(&self, space: &str, key: &str, value: Option<&[u8]>, if_revision: Option<u64>) -> Result<()> {
        self.change(|db| {
            let mut remove = db.prepare_cached("DELETE FROM kept WHERE space = ? AND name = ? RETURNING revision")?;
            check_revision(remove.query_row([space, key], |row| row.get(0)).optional()?, if_revision)
                .map_err(Fault::Log)?;
            if let Some(value) = value {
                db.prepare_cached("INSERT INTO kept VALUES (NULL, ?, ?, ?)")?.execute(params![space, key, value])?;
            }
            Ok(())
        })
    }

    fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>> {
        self.query(|db| {
            let mut statement =
                db.prepare_cached("SELECT name FROM kept WHERE space = ? AND name >= ? ORDER BY name")?;
            let keys = statement.query_map([space, prefix], |row| row.get::<_, String>(0))?;
            Ok(keys
                .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(prefix)))
                .collect::<Result<_, _>>()?)
        })
    }

    fn close(&self) {
        self.reader.lock().take();
        self.writer.lock().take_if(|_| !self.is_in_memory());
    }
}
