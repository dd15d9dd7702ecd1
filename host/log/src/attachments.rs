//! Attachments in an export. One travels on the line of a message that names it, so that every line stays an event.
//!
//! Those that no message names, such as the copies of files that a rewind needs, stay behind: no model saw them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::require;
use crate::event::{Event, MESSAGE_TYPES, write_line};
use crate::session::ATTACHMENTS;
use crate::store::Store;
use crate::{Error, Result};

/// Base64 by id.
#[derive(Default, Serialize, Deserialize)]
struct Carried {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attachments: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    event: &'a Event,
    #[serde(flatten)]
    carried: Carried,
}

/// Writes the event's line. `keys` are the session's attachments that have not been written yet.
pub(crate) fn export(
    store: &dyn Store,
    id: &str,
    keys: &mut Vec<String>,
    event: &Event,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut carried = Carried::default();
    if !keys.is_empty() && MESSAGE_TYPES.contains(&&*event.kind) {
        for word in event.data.get().split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 64) {
            if let Ok(at) = keys.binary_search(&format!("{ATTACHMENTS}{word}"))
                && let Some(value) = store.get(id, &keys.remove(at))?
            {
                carried.attachments.insert(word.into(), BASE64_STANDARD.encode(value.bytes));
            }
        }
    }
    write_line(&Line { event, carried }, out);
    Ok(())
}

/// What an imported line carries, by its key in the store.
pub(crate) fn import(line: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let Carried { attachments } = serde_json::from_slice(line)?;
    let decoded = attachments.into_iter().map(|(id, text)| {
        let bytes = BASE64_STANDARD.decode(text).map_err(Error::ill_formed)?;
        require!(hex::encode(Sha256::digest(&bytes)) == id, "an attachment does not have the SHA-256 that names it");
        Ok((format!("{ATTACHMENTS}{id}"), bytes))
    });
    decoded.collect()
}
