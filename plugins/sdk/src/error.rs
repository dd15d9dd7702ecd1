//! Making, showing and converting the one error type that crosses between plugins.

use std::fmt;

use crate::{Error, ErrorKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! constructors {
    ($($name:ident => $kind:ident),+) => {$(
        #[doc = concat!("An error of the kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(code: &str, message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, code, message)
        }
    )+};
}

impl Error {
    /// `code` is a stable name in upper case. `message` gives the cause and the remedy.
    pub fn new(kind: ErrorKind, code: &str, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into(), details: None }
    }

    constructors!(
        invalid => Invalid, not_found => NotFound, denied => Denied, conflict => Conflict, unavailable => Unavailable,
        cancelled => Cancelled, timed_out => TimedOut, limit => Limit, failed => Failed
    );

    /// Adds an object with further facts.
    pub fn with_details(self, details: serde_json::Value) -> Self {
        Self { details: Some(details.to_string()), ..self }
    }

    /// One of the further facts.
    pub fn detail(&self, key: &str) -> Option<serde_json::Value> {
        let mut details: serde_json::Value = serde_json::from_str(self.details.as_deref()?).ok()?;
        Some(details.get_mut(key)?.take())
    }

    /// Puts what was being done in front of the message.
    pub fn context(self, doing: impl fmt::Display) -> Self {
        Self { message: format!("{doing}: {}", self.message), ..self }
    }

    pub fn is_cancelled(&self) -> bool {
        self.kind == ErrorKind::Cancelled
    }

    /// Whether an optional service is absent.
    pub fn is_no_provider(&self) -> bool {
        self.code == "NO_PROVIDER"
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid("INVALID_JSON", error.to_string())
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::failed("FAILED", message)
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}
