//! What is wrong with a file that a user wrote, and where.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in the configuration. Its text names the place, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl fmt::Display) -> Self {
        Self(format!("cannot {action} {}: {cause}", path.display()))
    }
}

/// A position in a file, counted from one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: Arc<Path>,
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn error(&self, message: impl fmt::Display) -> Error {
        Error(format!("{self}:{}: {message}", self.column))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// The remedy for a name that is not among `known`: the nearest one, or else what there is.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    const LISTED: usize = 16;
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let wrong: String = wrong.chars().take(100).flat_map(char::to_lowercase).collect();
    let scores = known.iter().map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name));
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "there are none".into(),
        Some((score, name)) if score >= 0.6 => format!("did you mean `{name}`?"),
        Some((_, name)) if known.len() > LISTED => format!("the nearest is `{name}`"),
        Some(_) => format!("use one of: {}", known.join(", ")),
    }
}
