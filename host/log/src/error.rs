//! The one error type of the log, with the stable codes that callers act on.

use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    NotFound,
    Conflict,
    Unavailable,
    Limit,
    Failed,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub code: &'static str,
    pub message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, code: &'static str, message: impl Into<String>) -> Self {
        Self { kind, code, message: message.into() }
    }

    /// An event that would leave the log ill formed.
    pub fn ill_formed(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, "INVALID_EVENT", message.to_string())
    }

    pub(crate) fn no_session(id: &str) -> Self {
        let message = format!("there is no session {id:?}; `tenon session list` shows the stored ones");
        Self::new(ErrorKind::NotFound, "SESSION_NOT_FOUND", message)
    }

    pub(crate) fn taken(id: &str) -> Self {
        let message = format!("the session {id:?} already exists; choose another id");
        Self::new(ErrorKind::Conflict, "SESSION_ALREADY_EXISTS", message)
    }

    pub(crate) fn overtaken(id: &str) -> Self {
        let message = format!("the stored session {id:?} was changed by something else; open it again");
        Self::new(ErrorKind::Conflict, "SESSION_CHANGED", message)
    }

    pub(crate) fn damaged(id: &str, seq: u64, cause: impl Display) -> Self {
        let message = format!(
            "the session {id:?} is damaged at event {seq}: {cause}; it was left untouched, and \
             `tenon session export` saves the events before that one"
        );
        Self::new(ErrorKind::Failed, "SESSION_DAMAGED", message)
    }

    pub(crate) fn unsupported(what: impl Display, found: impl Display, known: impl Display) -> Self {
        let message = format!(
            "{what} has format version {found}, and this tenon reads version {known}; it was left untouched, \
             so upgrade tenon to open it"
        );
        Self::new(ErrorKind::Failed, "UNSUPPORTED_FORMAT", message)
    }

    pub(crate) fn storage(path: &Path, cause: impl Display) -> Self {
        let message = format!(
            "cannot use the session store at {}: {cause}; check that the disk has room and that you may write \
             there, or set TENON_HOME to another folder",
            path.display()
        );
        Self::new(ErrorKind::Failed, "STORE_FAILED", message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::ill_formed(error)
    }
}

/// Refuses an event unless `$holds`.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::Error::ill_formed(format!($($message)+)));
        }
    };
}
pub(crate) use require;
