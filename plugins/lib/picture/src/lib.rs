//! Checks that bytes are a picture that providers accept.

use tenon_sdk::{Error, Result};

/// Providers refuse more than 5 MiB of base64, and a refused picture would spoil every later request.
pub const MAX_BYTES: u64 = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

pub struct Picture {
    pub media_type: &'static str,
    pub width: usize,
    pub height: usize,
}

/// `size` is that of the whole, of which `bytes` need hold no more than [`MAX_BYTES`]. `shown` names it in an error.
pub fn examine(bytes: &[u8], size: u64, shown: &str) -> Result<Picture> {
    let too_large = |limit: &str| Error::limit("FS_TOO_LARGE", format!("{shown} is over {limit}; scale a copy down"));
    if size > MAX_BYTES {
        return Err(too_large("3.75 MiB"));
    }
    let sides = imagesize::blob_size(bytes).ok().filter(|sides| sides.width > 0 && sides.height > 0);
    let (Some(media_type), Some(imagesize::ImageSize { width, height })) = (media_type(bytes), sides) else {
        return Err(Error::invalid("FS_NOT_IMAGE", format!("{shown} is not a whole PNG, JPEG, WebP or GIF picture")));
    };
    if width.max(height) > MAX_SIDE {
        return Err(too_large("8000 pixels on a side"));
    }
    Ok(Picture { media_type, width, height })
}

/// By the bytes, since names lie. A file that was cut short has none.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    let has = |mark: &[u8]| bytes.windows(mark.len()).rev().any(|window| window == mark);
    match *bytes {
        [0x89, b'P', b'N', b'G', ..] if has(b"IEND") => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] if has(b"\xff\xd9") => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] if has(b"\0;") => Some("image/gif"),
        [b'R', b'I', b'F', b'F', a, b, c, d, b'W', b'E', b'B', b'P', ..] => {
            (u32::from_le_bytes([a, b, c, d]) as usize <= bytes.len() - 8).then_some("image/webp")
        }
        _ => None,
    }
}
