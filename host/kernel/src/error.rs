//! The one error that crosses between plugins, and reaches the kernel's users.

use wasmtime::component::Val;

use crate::imports::wit::types;
pub use crate::imports::wit::types::ErrorKind as Kind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub code: String,
    pub message: String,
    pub details: Option<String>,
}

const KIND_NAMES: [(Kind, &str); 10] = [
    (Kind::Invalid, "invalid"),
    (Kind::NotFound, "not-found"),
    (Kind::Denied, "denied"),
    (Kind::Conflict, "conflict"),
    (Kind::Unavailable, "unavailable"),
    (Kind::Cancelled, "cancelled"),
    (Kind::TimedOut, "timed-out"),
    (Kind::Limit, "limit"),
    (Kind::Trapped, "trapped"),
    (Kind::Failed, "failed"),
];

impl Error {
    pub fn new(kind: Kind, code: &str, message: impl ToString) -> Self {
        Self { kind, code: code.to_owned(), message: message.to_string(), details: None }
    }

    pub(crate) fn cancelled(cause: &str) -> Self {
        Self::new(Kind::Cancelled, "ABORTED", format!("cancelled ({cause})"))
    }

    pub(crate) fn denied(row: &str, denial: impl std::fmt::Display) -> Self {
        Self::new(Kind::Denied, "NOT_GRANTED", format!("plugin `{row}` {denial}"))
    }

    pub(crate) fn bad_plugin(message: impl ToString) -> Self {
        Self::new(Kind::Invalid, "BAD_PLUGIN", message)
    }

    pub(crate) fn into_val(self) -> Val {
        let kind = KIND_NAMES.iter().find(|(kind, _)| *kind == self.kind).map_or("failed", |(_, name)| name);
        Val::Record(vec![
            ("kind".into(), Val::Enum(kind.into())),
            ("code".into(), Val::String(self.code)),
            ("message".into(), Val::String(self.message)),
            ("details".into(), Val::Option(self.details.map(|details| Box::new(Val::String(details))))),
        ])
    }

    pub(crate) fn from_val(value: Val) -> Self {
        let mut error = Self::new(Kind::Failed, "UNKNOWN", "");
        let Val::Record(fields) = value else { return error };
        for (field, value) in fields {
            match (field.as_str(), value) {
                ("kind", Val::Enum(name)) => {
                    error.kind =
                        KIND_NAMES.iter().find(|(_, known)| *known == name).map_or(Kind::Failed, |(kind, _)| *kind);
                }
                ("code", Val::String(code)) => error.code = code,
                ("message", Val::String(message)) => error.message = message,
                ("details", Val::Option(Some(details))) => {
                    if let Val::String(details) = *details {
                        error.details = Some(details);
                    }
                }
                _ => {}
            }
        }
        error
    }
}

impl From<Error> for types::Error {
    fn from(Error { kind, code, message, details }: Error) -> Self {
        Self { kind, code, message, details }
    }
}

impl From<types::Error> for Error {
    fn from(types::Error { kind, code, message, details }: types::Error) -> Self {
        Self { kind, code, message, details }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::new(Kind::Unavailable, "CLOSED", "the reader is gone"),
            _ => Self::new(Kind::Failed, "IO_ERROR", error),
        }
    }
}

impl From<tenon_compose::Error> for Error {
    fn from(error: tenon_compose::Error) -> Self {
        Self::new(Kind::Invalid, "BAD_CONFIG", error)
    }
}
