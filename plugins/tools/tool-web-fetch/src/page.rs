//! A response's body as text for the model.

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use tenon_sdk::http::HttpResponse;
use tenon_sdk::{Error, Result};

use crate::header;

const MAX_BYTES: usize = 5_000_000;
/// The conversion recurses.
const MAX_DEPTH: usize = 200;
/// Where HTML has to declare its encoding.
const HEAD_BYTES: usize = 1024;
const NO_TEXT: [&str; 8] = ["script", "style", "noscript", "template", "svg", "iframe", "canvas", "img"];

/// With whether the end is missing.
pub fn text(response: &HttpResponse, max_characters: usize) -> Result<(String, bool)> {
    let unreadable =
        |what: &str| Error::invalid("NOT_TEXT", format!("the response (HTTP {}) is {what}, not text", response.status));
    let content_type = header(response, "content-type").unwrap_or("text/plain").to_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    if !media_type.starts_with("text/")
        && !["json", "xml", "javascript", "yaml", "toml", "/x-sh"].iter().any(|end| media_type.ends_with(end))
    {
        return Err(unreadable(media_type));
    }
    if let Some(packing) = header(response, "content-encoding").filter(|name| !name.eq_ignore_ascii_case("identity")) {
        return Err(unreadable(packing));
    }
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let piece @ [_, ..] = &*response.body.read(1 << 18)?
    {
        bytes.extend_from_slice(piece);
    }

    let is_html = media_type.contains("html");
    let head = String::from_utf8_lossy(&bytes[..if is_html { bytes.len().min(HEAD_BYTES) } else { 0 }]).to_lowercase();
    let (text, ..) = charset(&content_type).or_else(|| charset(&head)).unwrap_or(UTF_8).decode(&bytes);
    let mut text = is_html.then(|| markdown(&text)).flatten().unwrap_or_else(|| text.into_owned());
    let cut = text.char_indices().nth(max_characters).map(|(at, _)| at);
    text.truncate(cut.unwrap_or(text.len()));
    Ok((text, cut.is_some() || bytes.len() > MAX_BYTES))
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

/// None for a page that is nested too deeply, which is then given as it came.
fn markdown(html: &str) -> Option<String> {
    let nesting_depth_limit = NestingDepthLimit::Error(MAX_DEPTH);
    let options = Options { ul_bullet_spacing: 1, ol_number_spacing: 1, nesting_depth_limit, ..Options::default() };
    HtmlToMarkdown::builder().options(options).skip_tags(NO_TEXT.into()).build().convert(html).ok()
}
