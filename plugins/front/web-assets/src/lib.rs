//! The client's files. They are data in this component, which is not loaded until a browser asks for one.

use tenon_sdk::streams::Buffer;
use tenon_sdk::web::assets;
use tenon_sdk::{Error, Result};
use tenon_web_kit::{WebResponse, respond};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

struct Assets;
tenon_sdk::export!(Assets: web::assets);

impl assets::Guest for Assets {
    fn get(path: String) -> Result<WebResponse> {
        if FILES.is_empty() {
            return Err(Error::not_found(
                "NO_CLIENT",
                "this tenon was built without the Web UI; the API is under /api/",
            ));
        }
        let wanted = if path == "/" { "/index.html" } else { &path };
        let file = FILES.iter().find(|(name, _)| *name == wanted);
        let (name, bytes) = file.ok_or_else(|| Error::not_found("NOT_FOUND", format!("there is nothing at {path}")))?;
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "application/octet-stream",
        };
        let mut response = respond(media_type, Buffer::new(bytes));
        // Their names hold a hash of their content.
        if name.starts_with("/assets/") {
            response.headers.push(("cache-control".into(), "max-age=31536000, immutable".into()));
        }
        Ok(response)
    }
}
