//! Telling text from other bytes. Text need not be valid UTF-8: what is not is shown as U+FFFD and left as it is.

use tenon_sdk::{Error, Result};

pub const BOM: &str = "\u{feff}";

pub fn require_text(bytes: &[u8], shown: &str) -> Result<()> {
    if memchr::memchr(0, &bytes[..bytes.len().min(8192)]).is_some() {
        let remedy = "use read_image for a picture, or a command for anything else";
        return Err(Error::invalid("FS_NOT_TEXT", format!("{shown} is not a text file; {remedy}")));
    }
    Ok(())
}

/// The encoding of a file that starts with UTF-16's byte order mark, as Windows programs write it.
#[derive(Clone, Copy)]
pub struct Utf16 {
    big_endian: bool,
}

impl Utf16 {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        matches!(bytes, [0xfe, 0xff, ..] | [0xff, 0xfe, ..]).then(|| Self { big_endian: bytes[0] == 0xfe })
    }

    /// With its mark. None unless `encode` would give back the very same bytes.
    pub fn decode(self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (pairs, []) = bytes.as_chunks::<2>() else { return None };
        let unit = if self.big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        text.ok().map(String::into_bytes)
    }

    pub fn encode(self, text: &[u8]) -> Vec<u8> {
        let pair = if self.big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(text).encode_utf16().flat_map(pair).collect()
    }
}
