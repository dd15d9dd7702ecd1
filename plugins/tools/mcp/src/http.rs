//! Streamable HTTP: each message is a POST, which is answered with JSON or with a stream of events.

use std::num::NonZeroUsize;

use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};
use tenon_sdk::http::{self, Field, HttpRequest, HttpResponse};
use tenon_sdk::streams::Buffer;
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::{Error, Result};

use crate::link::{BROKEN, Link, MAX_MESSAGE_BYTES, id_of};

/// The server has forgotten the session, and so has not acted on the request.
pub const EXPIRED: &str = "MCP_SESSION_EXPIRED";
const EVENT_STREAM: &str = "text/event-stream";
const MAX_PAUSE_MS: u64 = 30_000;

pub fn post(link: &Link, message: &Value) -> Result<HttpResponse> {
    let headers = [("content-type", "application/json"), ("accept", "application/json, text/event-stream")];
    send(link, "POST", &headers, Some(&Buffer::new(message.to_string().as_bytes())))
}

fn send(link: &Link, method: &str, headers: &[(&str, &str)], body: Option<&Buffer>) -> Result<HttpResponse> {
    let state = [
        ("mcp-session-id", link.http_session.as_deref()),
        ("mcp-protocol-version", link.greeting["protocolVersion"].as_str()),
    ];
    let own = Vec::from_iter(
        state.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(headers.iter().copied()),
    );
    let configured = link.server.headers.iter().map(|(name, value)| (name.as_str(), value.trim()));
    let configured = configured.filter(|(name, _)| !own.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(name)));
    let headers =
        configured.chain(own.iter().copied()).map(|(name, value)| Field { name: name.into(), value: value.into() });
    let mut request = HttpRequest {
        method: method.into(),
        url: link.server.url.as_deref().unwrap_or_default().trim().into(),
        headers: headers.collect(),
        secrets: Vec::new(),
        timeout_ms: None,
        public_only: false,
        extra: None,
    };
    let mut response = http::send(&request, body).map_err(broken)?;
    // Many servers redirect between /mcp and /mcp/. No other redirect is followed, since the headers hold keys.
    let other = request.url.strip_suffix('/').map_or(format!("{}/", request.url), String::from);
    if matches!(response.status, 307 | 308) && header(&response, "location").is_some_and(|to| other.ends_with(to)) {
        request.url = other;
        response = http::send(&request, body).map_err(broken)?;
    }
    let remedy = match response.status {
        200..300 => return Ok(response),
        404 if link.http_session.is_some() => return Err(Error::unavailable(EXPIRED, "it has ended the session")),
        401 | 403 => "; put its token in `headers`, as tenon does not log in with OAuth",
        300..=399 | 404 | 405 => "; check that `url` is its streamable HTTP address",
        _ => "",
    };
    let said = response.body.read(300).unwrap_or_default();
    let message = format!("it answered HTTP {} {}", response.status, String::from_utf8_lossy(&said));
    // A server that is only busy still has its session.
    let code = if matches!(response.status, 429 | 500..) { "MCP_HTTP_ERROR" } else { BROKEN };
    Err(Error::unavailable(code, format!("{}{remedy}", message.trim())))
}

fn broken(error: Error) -> Error {
    if error.code == "TRANSPORT" { Error::unavailable(BROKEN, error.message) } else { error }
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers.iter().find(|field| field.name == name).map(|field| field.value.as_str())
}

fn is_stream(response: &HttpResponse) -> bool {
    header(response, "content-type").is_some_and(|kind| kind.to_lowercase().starts_with(EVENT_STREAM))
}

/// The response to a request. It also notes the session that the server gives, if there is none yet.
pub fn exchange(link: &mut Link, request: &Value) -> Result<Value> {
    let mut response = post(link, request)?;
    link.http_session = link.http_session.take().or(header(&response, "mcp-session-id").map(String::from));
    let wanted = |bytes: &[u8]| link.receive(bytes).into_iter().find(|response| id_of(response) == id_of(request));
    if !is_stream(&response) {
        let body = response.body.read_all(MAX_MESSAGE_BYTES as u64).map_err(broken)?.read(0, MAX_MESSAGE_BYTES as u64);
        return wanted(&body).ok_or_else(|| Error::unavailable(BROKEN, "its answer is not MCP; check its `url`"));
    }
    let mut events = Events::new();
    loop {
        match events.read(&response, wanted) {
            Ok(Some(found)) => return Ok(found),
            // A server may end a stream whose events have ids, and give the rest on another.
            Ok(None) if events.decoder.last_event_id().is_some() => tasks::sleep(events.retry_ms)?,
            Ok(None) => return Err(Error::unavailable(BROKEN, "it ended its stream without an answer")),
            Err(error) => return Err(error),
        }
        // The request was taken, so it must not look as if it could be sent again.
        response = events.reopen(link).map_err(|error| Error { code: BROKEN.into(), ..error })?;
    }
}

/// Follows the stream on which the server speaks unasked, if it has one, until the task is cancelled.
pub fn listen(link: &Link) {
    let (mut events, mut failures) = (Events::new(), 0);
    loop {
        match events
            .reopen(link)
            .and_then(|response| events.read(&response, |bytes| link.receive(bytes).pop().and(None)))
        {
            Ok(_) => failures = 0,
            Err(_) => failures += 1,
        }
        // Most failures mean that there is no such stream, so it is soon asked for no more.
        let pause = if failures > 3 { u64::from(u32::MAX) } else { events.retry_ms.max(500) << (2 * failures) };
        if tasks::sleep(pause).is_err() {
            break;
        }
    }
    if link.http_session.is_some() {
        let _grace = Deadline::grace(300);
        let _ = send(link, "DELETE", &[], None);
    }
}

struct Events {
    decoder: SseDecoder,
    retry_ms: u64,
}

impl Events {
    fn new() -> Self {
        Self { decoder: SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_MESSAGE_BYTES)), retry_ms: 1000 }
    }

    /// Reads until `take` finds something in an event, or the stream ends or breaks.
    fn read(&mut self, response: &HttpResponse, take: impl Fn(&[u8]) -> Option<Value>) -> Result<Option<Value>> {
        loop {
            let bytes = response
                .body
                .read(1 << 16)
                .or_else(|error| if error.is_cancelled() { Err(error) } else { Ok(Vec::new()) })?;
            let mut rest = bytes.as_slice();
            while let Some(event) = self.decoder.next(&mut rest) {
                match event.map_err(|_| Error::limit("MCP_ERROR", "it sent over 32 MiB at once"))? {
                    SseEvent::Retry(milliseconds) => self.retry_ms = u64::from(milliseconds).clamp(50, MAX_PAUSE_MS),
                    SseEvent::Message(message) => {
                        if let Some(found) = take(message.data.as_bytes()) {
                            return Ok(Some(found));
                        }
                    }
                }
            }
            if bytes.is_empty() {
                return Ok(None);
            }
        }
    }

    fn reopen(&mut self, link: &Link) -> Result<HttpResponse> {
        self.decoder.reconnect();
        let resume = self.decoder.last_event_id().map(|id| ("last-event-id", &**id));
        let response = send(link, "GET", &Vec::from_iter([("accept", EVENT_STREAM)].into_iter().chain(resume)), None)?;
        if is_stream(&response) {
            Ok(response)
        } else {
            Err(Error::unavailable(BROKEN, "it has no stream to go on with"))
        }
    }
}
