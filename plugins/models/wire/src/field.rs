//! A field of an event that is parsed only when it is used, and may hold anything.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Result, Value, value::RawValue};

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    /// Neither absent nor null.
    pub fn is_set(self) -> bool {
        self.0.is_some()
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0))
    }

    /// The JSON text, which is empty unless the field is set.
    pub fn raw(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    /// Empty unless the field is a string.
    pub fn text(self) -> Result<Cow<'a, str>> {
        match self.raw().strip_circumfix('"', '"') {
            Some(text) if text.contains('\\') => serde_json::from_str(self.raw()).map(Cow::Owned),
            text => Ok(Cow::Borrowed(text.unwrap_or_default())),
        }
    }

    pub fn number(self) -> Option<u64> {
        self.raw().trim_matches('"').parse().ok()
    }

    pub fn value(self) -> Result<Value> {
        self.0.map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()))
    }
}
