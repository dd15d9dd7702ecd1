//! A request's body as JSON. Its tools are most of the work and seldom change, and in a benchmark the server shares the
//! cores with what it times. So tools of the same text are handed on from one request to the next.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

const TOOLS: &str = "tools";

/// Holds the tools of a request that is over, as text and parsed.
#[derive(Default)]
pub(super) struct Parser(Mutex<Option<(Arc<str>, Value)>>);

impl Parser {
    /// The JSON, null if there is none, and the text of its tools.
    pub fn parse(&self, body: &[u8]) -> (Value, Option<Arc<str>>) {
        let mut reader = serde_json::Deserializer::from_str(str::from_utf8(body).unwrap_or_default());
        let object = reader.deserialize_map(self).and_then(|object| reader.end().map(|()| object));
        object.unwrap_or_else(|_| (serde_json::from_slice(body).unwrap_or_default(), None))
    }

    /// Takes back what `parse` gave.
    pub fn recycle(&self, mut json: Value, tools: Option<Arc<str>>) {
        if let Some(text) = tools {
            *self.0.lock() = Some((text, json[TOOLS].take()));
        }
    }
}

impl<'de> Visitor<'de> for &Parser {
    type Value = (Value, Option<Arc<str>>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (mut object, mut tools) = (Map::new(), None);
        while let Some(key) = entries.next_key::<String>()? {
            let value = if key == TOOLS {
                let text = entries.next_value::<&RawValue>()?.get();
                let (text, value) = match self.0.lock().take_if(|(known, _)| **known == *text) {
                    Some(known) => known,
                    None => (text.into(), serde_json::from_str(text).map_err(A::Error::custom)?),
                };
                tools = Some(text);
                value
            } else {
                entries.next_value()?
            };
            object.insert(key, value);
        }
        Ok((object.into(), tools))
    }
}
