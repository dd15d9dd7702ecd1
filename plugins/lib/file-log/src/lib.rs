//! What file tools write in a session's log. Being there, it holds after a resume and in a fork.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tenon_sdk::EventData;

/// The largest file that is changed in memory, or saved for a rewind.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// The model knows the file at this real path as it was at `version`, or knows that there is none.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub path: String,
    pub version: Option<String>,
}

impl EventData for Seen {
    const TYPE: &'static str = "files/seen";
}

/// A tool changed the file at this real path. Contents are named by [`digest`].
#[derive(Serialize, Deserialize)]
pub struct Changed {
    pub path: String,
    pub turn: u32,
    /// None for a new file, and empty for one above [`MAX_FILE_BYTES`]. For a turn's first change of a file, it is
    /// also an attachment of the session.
    pub before: Option<String>,
    pub after: String,
}

impl EventData for Changed {
    const TYPE: &'static str = "files/changed";
}

/// The id that these bytes have as an attachment.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
