//! The images that a message names, as `@shot.png` or `@"my shot.png"`, go with it.

use tenon_front::image::{MAX_IMAGE_BYTES, MAX_IMAGES, image_type};
use tenon_sdk::exec::fs;
use tenon_sdk::messages::{Block, Image};
use tenon_sdk::{ErrorKind, Result, Session};

pub fn attach(session: &Session, text: &str) -> Result<Vec<Block>> {
    let mut images = Vec::new();
    for path in mentions(text).filter(|path| is_image(path)) {
        let file = match fs::read(session, path, 0, MAX_IMAGE_BYTES) {
            Err(error) if error.kind == ErrorKind::NotFound => continue,
            file => file?,
        };
        if file.info.size > MAX_IMAGE_BYTES || images.len() == MAX_IMAGES {
            return Err(format!("{path} does not fit: a message takes {MAX_IMAGES} images of 5 MiB each").into());
        }
        let media_type = image_type(&file.bytes).map_err(|error| error.context(path))?.into();
        images.push(Block::Image(Image { attachment: session.attach(&file.bytes)?, media_type, extra: None }));
    }
    Ok(images)
}

fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices('@').filter(|(at, _)| !text[..*at].ends_with(|c: char| !c.is_whitespace()));
    starts.filter_map(|(at, _)| match text[at + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => Some(text[at + 1..].split(char::is_whitespace).next()?.trim_end_matches(['.', ',', '?', '!', ':'])),
    })
}

fn is_image(path: &str) -> bool {
    let extension = path.rsplit_once('.').unwrap_or_default().1;
    ["png", "jpg", "jpeg", "gif", "webp"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
