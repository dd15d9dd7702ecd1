//! Content blocks as clients write them, which is as MCP does.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use tenon_front::image::{MAX_IMAGE_BYTES, MAX_IMAGES, image_type};
use tenon_sdk::messages::{Block, Image};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Error, Result, Session};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    Text { text: String },
    Image { data: String },
    ResourceLink { name: String, uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
pub struct Resource {
    uri: String,
    text: Option<String>,
    blob: Option<String>,
}

/// Images are stored with the session.
pub fn blocks(session: &Session, contents: Vec<Content>) -> Result<Vec<Block>> {
    let mut images = 0;
    let mut image = |data: &str| {
        images += 1;
        if images > MAX_IMAGES {
            return Err(Error::invalid("TOO_MANY_IMAGES", format!("a message has at most {MAX_IMAGES} images")));
        }
        attach(session, data)
    };
    let block = |content| match content {
        Content::Text { text } => Ok(Block::Text(text)),
        Content::Image { data } => image(&data),
        Content::ResourceLink { name, uri } => Ok(Block::Text(format!("[{name}]({uri})"))),
        Content::Resource { resource: Resource { uri, text: Some(text), .. } } => {
            Ok(Block::Text(format!("<attached uri={uri:?}>\n{text}\n</attached>")))
        }
        // The agent may still be able to read what no model takes as it is.
        Content::Resource { resource: Resource { uri, blob, .. } } => match image(&blob.unwrap_or_default()) {
            Err(error) if error.code == "UNSUPPORTED_MEDIA_TYPE" => Ok(Block::Text(format!("[binary file]({uri})"))),
            attached => attached,
        },
    };
    contents.into_iter().map(block).collect()
}

fn attach(session: &Session, data: &str) -> Result<Block> {
    let bytes = BASE64_STANDARD.decode(data);
    let bytes = Buffer::new(&bytes.map_err(|error| Error::invalid("INVALID_PARAMS", format!("not base64: {error}")))?);
    let media_type = image_type(&bytes)?.into();
    if bytes.size() > MAX_IMAGE_BYTES {
        return Err(Error::invalid("IMAGE_TOO_LARGE", "an image has at most 5 MiB; scale it down"));
    }
    Ok(Block::Image(Image { attachment: session.attach(&bytes)?, media_type, extra: None }))
}
