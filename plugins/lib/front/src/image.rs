//! The images that a user may put in a message.

use imagesize::ImageType;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Error, Result};

pub const MAX_IMAGES: usize = 20;
pub const MAX_IMAGE_BYTES: u64 = 5 << 20;

/// By the bytes, since a provider refuses an image whose stated type is wrong.
pub fn image_type(bytes: &Buffer) -> Result<&'static str> {
    match imagesize::image_type(&bytes.read(0, 64)) {
        Ok(ImageType::Png) => Ok("image/png"),
        Ok(ImageType::Jpeg) => Ok("image/jpeg"),
        Ok(ImageType::Gif) => Ok("image/gif"),
        Ok(ImageType::Webp) => Ok("image/webp"),
        _ => Err(Error::invalid("UNSUPPORTED_MEDIA_TYPE", "an image must be PNG, JPEG, GIF or WebP")),
    }
}
