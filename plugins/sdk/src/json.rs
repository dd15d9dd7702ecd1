//! JSON from a model or a client, which may be of any shape.

use serde::Deserialize;
use serde::de::Error;

/// Parsed JSON takes a hundred times the room of text that is all punctuation.
const MAX_VALUES: usize = 250_000;

/// As `serde_json::from_slice`, which refuses more than 128 levels. This also refuses more than 250,000 values.
pub fn parse_bounded<'a, T: Deserialize<'a>>(json: &'a (impl AsRef<[u8]> + ?Sized)) -> serde_json::Result<T> {
    let json = json.as_ref();
    if json.len() > MAX_VALUES && count_values(json) > MAX_VALUES {
        return Err(Error::custom(format!("there are more than {MAX_VALUES} values")));
    }
    serde_json::from_str(str::from_utf8(json).map_err(serde_json::Error::custom)?)
}

fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
