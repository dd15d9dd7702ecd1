//! Folders that a client names, checked in the world where the agent works.

use serde_json::json;
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::FileKind;
use tenon_sdk::sessions::{self, Creation};
use tenon_sdk::{Error, Result, Session, context};

/// A top-level session in `cwd`, with nothing else chosen.
pub fn creation(cwd: String) -> Creation {
    Creation { id: None, cwd, parent: None, seed: None, depth: 0, preset: None, extra: None }
}

/// The real path of a folder to work in, which is by default the one that tenon was started in.
pub fn workspace(path: Option<String>) -> Result<String> {
    let launch = context::launch_directory();
    let Some(path) = path.filter(|path| *path != launch) else { return Ok(launch) };
    let found = with_scratch(launch, |scratch| fs::resolve(scratch, &path))?;
    match found.info {
        Some(info) if info.kind == FileKind::Directory => Ok(found.path),
        _ => Err(Error::invalid("NO_FOLDER", format!("there is no folder {path}"))),
    }
}

/// Files are reached through a session, so this lends one that is never stored.
pub fn with_scratch<T>(cwd: String, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
    let extra = Some(json!({ "ephemeral": true }).to_string());
    let scratch = sessions::create(&Creation { extra, ..creation(cwd) })?;
    let outcome = work(&scratch);
    sessions::delete(&scratch.id()).and(outcome)
}
