//! Read before write: the model changes a file only as it last saw it.

use tenon_file_log::Seen;
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::Contents;
use tenon_sdk::{Error, EventData, Result, Scope, Session};

/// The first `max` bytes of a file, as read on the model's behalf. That it is missing counts as seen too.
pub fn look(session: &Session, path: &str, max: u64) -> Result<Contents> {
    fs::read(session, path, 0, max).or_else(|error| {
        if error.code == "FS_NOT_FOUND" {
            note(session, &fs::resolve(session, path)?.path, None)?;
        }
        Err(error)
    })
}

pub fn note(session: &Session, path: &str, version: Option<&str>) -> Result<()> {
    session.record(&Seen { path: path.to_owned(), version: version.map(str::to_owned) }).map(drop)
}

/// Fails unless the model knows the file at the real `path` as it is now. `shown` is the model's name for it.
pub fn require(session: &Session, path: &str, now: Option<&str>, shown: &str) -> Result<()> {
    match (last_seen(session, path)?, now) {
        (None, None) => Ok(()),
        (Some(seen), now) if seen.as_deref() == now => Ok(()),
        (None, Some(_)) => Err(Error::conflict("FS_NOT_OBSERVED", format!("read {shown} before you change it"))),
        (Some(_), now) => {
            let what = if now.is_some() { "changed" } else { "been removed" };
            Err(Error::conflict("FS_STALE_VERSION", format!("{shown} has {what} since you read it; read it again")))
        }
    }
}

/// Folds new events into `keep` only when a change asks, so that a read costs one append.
fn last_seen(session: &Session, path: &str) -> Result<Option<Option<String>>> {
    let mut next = Scope::Session.kept("folded")?.unwrap_or(0);
    loop {
        let events = session.read(next, &[Seen::TYPE.into()], 1024)?;
        let Some(last) = events.last() else { return Scope::Session.kept(&format!("seen {path}")) };
        next = last.seq + 1;
        for event in &events {
            let seen: Seen = event.parse()?;
            Scope::Session.keep(&format!("seen {}", seen.path), &seen.version)?;
        }
        Scope::Session.keep("folded", &next)?;
    }
}
