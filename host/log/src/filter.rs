//! Sets of event types.

/// Each pattern is a type, a prefix such as `tool/*`, or `*`. One that starts with `!` leaves types out. The
/// default matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TypeFilter(Vec<String>);

impl TypeFilter {
    pub fn new(patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| pattern.as_ref().to_owned()).collect())
    }

    pub fn all() -> Self {
        Self::new(["*"])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, kind: &str) -> bool {
        let fits = |pattern: &str| pattern.strip_suffix('*').map_or(pattern == kind, |start| kind.starts_with(start));
        self.0.iter().any(|pattern| fits(pattern)) && !self.0.iter().filter_map(|it| it.strip_prefix('!')).any(fits)
    }
}
