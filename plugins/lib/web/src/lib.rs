//! What plugins that answer web requests share: reading a request, and making a response.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_sdk::streams::Buffer;
pub use tenon_sdk::web::types::{WebRequest, WebResponse};
use tenon_sdk::{Error, ErrorKind, Result};

const MAX_JSON_BYTES: u64 = 16 << 20;

pub fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// One parameter of a query string.
pub fn parameter<T: FromStr>(query: &str, name: &str) -> Result<Option<T>> {
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let text = pairs.find(|(key, _)| *key == name).map(|(_, value)| decode(&value.replace('+', " ")));
    let invalid = |text: &str| Error::invalid("INVALID_PARAMETER", format!("`{name}` cannot be {text:?}"));
    text.map(|text| text.parse().map_err(|_| invalid(&text))).transpose()
}

/// Fails unless the body is declared as `wanted`, which no form on another site can do.
pub fn expect_media_type(request: &WebRequest, wanted: &str) -> Result<()> {
    let declared = header(&request.headers, "content-type").and_then(|value| value.split(';').next());
    if declared.is_some_and(|declared| declared.trim().eq_ignore_ascii_case(wanted)) {
        return Ok(());
    }
    Err(Error::invalid("UNSUPPORTED_MEDIA_TYPE", format!("send the body with `content-type: {wanted}`")))
}

/// No body counts as an empty object.
pub fn json_body<T: DeserializeOwned>(request: &WebRequest) -> Result<T> {
    let bytes = match request.body.size() {
        0 => b"{}".into(),
        size if size > MAX_JSON_BYTES => return Err(Error::limit("BODY_TOO_LARGE", "a JSON body has at most 16 MiB")),
        size => expect_media_type(request, "application/json").map(|()| request.body.read(0, size))?,
    };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    tenon_sdk::parse_bounded(text)
        .map_err(|cause| Error::invalid("INVALID_BODY", format!("the body is not valid: {cause}")))
}

pub fn respond(media_type: &str, body: Buffer) -> WebResponse {
    WebResponse {
        status: 200,
        headers: vec![("content-type".into(), media_type.into())],
        body,
        rest: None,
        extra: None,
    }
}

/// `text` is JSON already.
pub fn json_text(text: &str) -> WebResponse {
    respond("application/json", Buffer::new(text.as_bytes()))
}

pub fn json_value(value: Value) -> WebResponse {
    json_text(&value.to_string())
}

pub fn error_json(error: &Error) -> Value {
    json!({ "code": error.code, "message": error.message })
}

pub fn failure(error: &Error) -> WebResponse {
    let status = match (error.code.as_str(), error.kind) {
        ("NO_TOKEN", _) => 401,
        ("METHOD_NOT_ALLOWED", _) => 405,
        ("BODY_TOO_LARGE", _) => 413,
        ("UNSUPPORTED_MEDIA_TYPE", _) => 415,
        (_, ErrorKind::Invalid) => 400,
        (_, ErrorKind::Denied) => 403,
        (_, ErrorKind::NotFound) => 404,
        (_, ErrorKind::Conflict) => 409,
        (_, ErrorKind::Limit) => 429,
        (_, ErrorKind::Trapped | ErrorKind::Failed) => 500,
        (_, ErrorKind::Unavailable | ErrorKind::Cancelled) => 503,
        (_, ErrorKind::TimedOut) => 504,
    };
    WebResponse { status, ..json_value(json!({ "error": error_json(error) })) }
}

/// 192 random bits, in hexadecimal.
pub fn unguessable() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|cause| format!("there is no source of randomness: {cause}"))?;
    Ok(hex::encode(bytes))
}
