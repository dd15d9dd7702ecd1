//! Reading text from the two places that instructions are in.

use serde::{Deserialize, Serialize};
use tenon_sdk::exec::fs;
use tenon_sdk::file_types::DirectoryEntry;
use tenon_sdk::{Error, Result, Scope, Session, files};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// The session's world, under its permissions. It may be another machine.
    Project,
    /// The user's own folders on this machine.
    Home,
}

impl Source {
    /// Empty if there is no such directory.
    pub fn list(self, session: &Session, path: &str) -> Result<Vec<DirectoryEntry>> {
        let entries = match self {
            Self::Project => fs::list_directory(session, path),
            // Looking first spares the usual case, no folder, a listing on another thread.
            Self::Home => {
                files::resolve(path).and_then(|at| at.info.map_or(Ok(Vec::new()), |_| files::list_directory(&at.path)))
            }
        };
        Ok(if_present(entries)?.unwrap_or_default())
    }

    pub fn real_path(self, session: &Session, path: &str) -> Result<String> {
        Ok(if self == Self::Project { fs::resolve(session, path) } else { files::resolve(path) }?.path)
    }

    pub fn read(self, session: &Session, path: &str) -> Result<Option<String>> {
        self.read_start(session, path, MAX_FILE_BYTES)
    }

    /// The first `max` bytes as text, with plain line ends. None if there is no such file.
    pub fn read_start(self, session: &Session, path: &str, max: u64) -> Result<Option<String>> {
        let file = match self {
            Self::Project => fs::read(session, path, 0, max),
            Self::Home => files::resolve(path).and_then(|at| files::read(&at.path, 0, max)),
        };
        let Some(file) = if_present(file)? else { return Ok(None) };
        if file.info.size > MAX_FILE_BYTES {
            return Err(Error::limit("FS_TOO_LARGE", "it is larger than 1 MiB; shorten it"));
        }
        let bytes = file.bytes.read(0, max);
        if bytes.contains(&0) {
            return Err(Error::invalid("NOT_TEXT", "it is not UTF-8 text; save it as UTF-8"));
        }
        Ok(Some(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"),
        ))
    }
}

fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(&*error.code, "FS_NOT_FOUND" | "FS_NOT_DIRECTORY" | "FS_NOT_REGULAR_FILE") => Ok(None),
        result => result.map(Some),
    }
}

/// Files are read again at each turn, and by each session; the user is told of a fault once.
pub fn warn_once(text: String) {
    let key = format!("warned {}", digest(&text));
    if tenon_sdk::context::cancelled().is_none() && Scope::Row.kept::<bool>(&key).is_ok_and(|warned| warned.is_none()) {
        let _ = Scope::Row.keep(&key, &true);
        tenon_sdk::warn(text);
    }
}

/// It only tells whether text has changed. Should the hasher change, the text is sent once more.
pub fn digest(text: &str) -> String {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(text))
}

/// An element that nothing inside it can close.
pub fn framed(tag: &str, body: &str) -> String {
    format!("<{tag}>\n{}\n</{tag}>", body.replace(&format!("</{tag}"), &format!("<\\/{tag}")))
}
