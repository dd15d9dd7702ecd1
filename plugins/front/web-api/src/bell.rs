//! Wakes any number of streams, and never waits for one. A bell carries no message, so it has no queue: whoever
//! hears it looks at the state again.
//!
//! It is a pipe whose only writer is in `keep`. Ringing drops that, and every reader sees the end.

use tenon_sdk::streams::{self, Reader};
use tenon_sdk::types::Signal;
use tenon_sdk::{ErrorKind, Parcel, Result, Scope, keep};

const PREFIX: &str = "bell/";
/// No session has this id.
pub const OVERVIEW: &str = "";
const REVISION: &str = "revision";

/// Ready from the next ring on. Listen first and look afterwards, or a change can fall in between.
pub fn listen(name: &str) -> Result<Signal> {
    let key = format!("{PREFIX}{name}");
    loop {
        if let Some(kept) = keep::get(Scope::Row, &key)? {
            return Ok(kept.value.get::<Reader>(0)?.ready());
        }
        let (writer, reader) = streams::pipe();
        match keep::put(Scope::Row, &key, Some(Parcel::empty().with(&reader).with(&writer)), Some(0)) {
            Err(error) if error.kind == ErrorKind::Conflict => {}
            put => return put.map(|()| reader.ready()),
        }
    }
}

pub fn ring(name: &str) -> Result<()> {
    keep::put(Scope::Row, &format!("{PREFIX}{name}"), None, None)
}

pub fn ring_all() -> Result<()> {
    keep::keys(Scope::Row, PREFIX)?.iter().try_for_each(|key| keep::put(Scope::Row, key, None, None))
}

/// Says that the list of sessions or of plugins has changed.
pub fn announce() -> Result<()> {
    keep::put(Scope::Row, REVISION, Some(Parcel::empty()), None)?;
    ring(OVERVIEW)
}

/// Grows with each announcement.
pub fn revision() -> Result<u64> {
    Ok(keep::get(Scope::Row, REVISION)?.map_or(0, |kept| kept.revision))
}
