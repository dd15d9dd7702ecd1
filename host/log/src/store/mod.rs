//! Where sessions are kept. Everything that a backend must do is the `Store` trait.
//!
//! The trait suits a database that several hosts share: each call is one round trip, nothing is held
//! open between calls but a lease, and a write names the end of the log that it expects, so a writer
//! that has lost its lease without knowing cannot do harm.

mod jsonl;
mod lease;
mod sqlite;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub use jsonl::JsonlStore;
pub use sqlite::SqliteStore;

pub use crate::frame::{Batch, Frame};
pub use crate::history::Direction;
use crate::{Error, ErrorKind, Result};

pub const CHECKPOINT: &str = "checkpoint";
/// SQLite's name for a database with no file.
pub(crate) const IN_MEMORY: &str = ":memory:";

/// Calls may block. None but a write may create anything on disk.
pub trait Store: Send + Sync {
    /// The sole right to write this session, until it is dropped or its process ends.
    fn lease(&self, id: &str) -> Result<Lease>;

    /// The selected sessions, the most recently active first.
    fn list(&self, among: &Selection, start: usize, max: usize) -> Result<Vec<Listing>>;

    /// Stores each batch whole or not at all, so that it survives the end of this process. A batch
    /// that does not start where its session ends is a conflict.
    fn append(&self, batches: &[Batch]) -> Vec<Result<()>>;

    /// Stores all the batches and returns true, if that takes no waiting. Otherwise it stores none.
    fn try_append(&self, _batches: &[Batch]) -> bool {
        false
    }

    /// Makes all that was written survive the loss of power.
    fn sync(&self) -> Result<()>;

    /// The frame with the event at `seq` and a modest number of its neighbours on one side, in order.
    fn read(&self, id: &str, seq: u64, direction: Direction) -> Result<Vec<Frame>>;

    /// Removes a session and its values.
    fn delete(&self, id: &str) -> Result<()>;

    /// Values belong to the session whose id is `space`, or to the whole home if that is empty.
    fn get(&self, space: &str, key: &str) -> Result<Option<Stored>>;

    /// Stores or removes a value. With `if_revision` the key must be at that revision; zero means absent.
    fn put(&self, space: &str, key: &str, value: Option<&[u8]>, if_revision: Option<u64>) -> Result<()>;

    /// The keys that start with `prefix`, sorted.
    fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>>;

    /// Tidies up before the process ends. The store can still be used afterwards.
    fn close(&self) {}
}

pub type Lease = Box<dyn Send + Sync>;

/// Which sessions to consider. Each field that is set narrows them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub cwd: Option<String>,
    pub ids: Vec<String>,
    /// Leaves out subagents' sessions.
    pub top_level: bool,
}

/// What a store knows of a session without reading its events.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub id: String,
    /// Unparsed, so that a damaged or newer session can still be listed and deleted.
    pub header: String,
    pub title: Option<String>,
    pub updated_at: u64,
    pub events: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub bytes: Vec<u8>,
    /// Above zero, and new with each write.
    pub revision: u64,
}

pub(crate) fn find(store: &dyn Store, id: &str) -> Result<Option<Listing>> {
    Ok(store.list(&Selection { ids: vec![id.into()], ..Selection::default() }, 0, 1)?.pop())
}

fn check_revision(current: Option<u64>, expected: Option<u64>) -> Result<()> {
    if expected.is_some_and(|expected| expected != current.unwrap_or(0)) {
        let message = "the stored value was changed by someone else; read it and try again";
        return Err(Error::new(ErrorKind::Conflict, "REVISION_CHANGED", message));
    }
    Ok(())
}

/// Conversations are for their owner's eyes only.
pub(crate) fn private_dir(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
