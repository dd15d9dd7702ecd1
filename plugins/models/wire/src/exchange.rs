//! An adapter's exports: one attempt from request to last chunk, and the server's list of models.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use serde_json::{Value, json};
use tenon_sdk::http::{self, Field, HttpRequest, HttpResponse, SecretField};
use tenon_sdk::log::Request;
use tenon_sdk::messages::Chunk;
use tenon_sdk::streams::{self, Buffer, Reader, Reply, ReplyWriter};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Entry, Error, Parcel, Registration, Result, lifecycle, llm, worker};

use crate::history::Facts;
use crate::output::{Ending, Output};
use crate::sse::{self, Events, Fault};
use crate::{Decoder, Protocol, Route, body, failure, merge};

const READ: u32 = 256 << 10;
/// For a refusal's body, which may never end.
const REFUSAL_MS: u64 = 2_000;
const REFUSAL_BYTES: usize = 64 << 10;
/// For the usage and the last event, once the model has stopped.
const EPILOGUE_MS: u64 = 5_000;
/// For the body's end after the last event. Waiting for it saves the next step a new connection.
const DRAIN_MS: u64 = 200;
const DISCOVERY_MS: u64 = 15_000;
const DISCOVERY_BYTES: u64 = 4 << 20;

pub struct Adapter<P>(PhantomData<P>);

impl<P: Protocol> lifecycle::Guest for Adapter<P> {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![Registration::new("llm/adapter", P::API, json!({}))])
    }
}

impl<P: Protocol> llm::adapter::Guest for Adapter<P> {
    fn send(_adapter: &Entry, route: String, request: &Request) -> Result<Reply> {
        streams::produce_reply("attempt", Parcel::text(route).with(request))
    }

    fn discover(_adapter: &Entry, route: String) -> Result<Vec<String>> {
        let route: Route = serde_json::from_str(&route)?;
        let deadline = Deadline::new(DISCOVERY_MS);
        let body = fetch::<P>(&route, "/models", None).and_then(|response| response.body.read_all(DISCOVERY_BYTES));
        let body = body.map_err(|error| if deadline.expired() { silence(&route, DISCOVERY_MS) } else { error })?;
        let listing: Value = serde_json::from_slice(&body.read(0, DISCOVERY_BYTES)).unwrap_or_default();
        let models = [&listing["data"], &listing["models"], &listing].into_iter().find_map(Value::as_array);
        let no_list = || format!("{} has no list of models; check the route's baseURL", P::url(&route, "/models"));
        Ok(models.ok_or_else(|| Error::failed("DISCOVERY_FAILED", no_list()))?.iter().filter_map(listed).collect())
    }
}

impl<P: Protocol> worker::Guest for Adapter<P> {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let (route, request, writer) = (parse_route(&input.data)?, input.get(0)?, input.last::<ReplyWriter>()?);
        let body = body::encode::<P>(&route, &input.data, &request)?;
        let mut decoding = Decoding::<P>::default();
        decoding.output.seed = request.length();

        let response = fetch::<P>(&route, P::PATH, Some(&body.bytes));
        match response.and_then(|response| decoding.pump(&route, &response.body, &writer)) {
            Err(error) if error.is_cancelled() || error.code == "CLOSED" => return Err(error),
            Err(error) if decoding.output.ending.is_none() && !decoding.output.done => decoding.output.fail(error),
            _ => {}
        }
        if let Some(Ending::Failed(error)) = &mut decoding.output.ending {
            recover(error, &route, &request, &body.facts);
        }
        writer.write(&decoding.finish())?;
        Ok(Parcel::empty())
    }
}

/// Nearly every request has the route of the one before.
fn parse_route(json: &str) -> Result<Rc<Route>> {
    thread_local!(static LAST: RefCell<Option<(String, Rc<Route>)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| match last {
        Some((parsed, route)) if parsed == json => Ok(route.clone()),
        _ => Ok(last.insert((json.into(), Rc::new(serde_json::from_str(json)?))).1.clone()),
    })
}

/// If the server refused something stored, later requests go without it, and the error's code says so.
fn recover(error: &mut Error, route: &Route, request: &Request, facts: &Facts) {
    let noted = match failure::blames(error) {
        (true, _) if facts.has_replay => body::note_refusal(route, request, |refused| &mut refused.replay),
        (_, true) if facts.has_images => body::note_refusal(route, request, |refused| &mut refused.images),
        _ => return,
    };
    if noted.is_ok() {
        error.code = "HISTORY_REFUSED".into();
        error.message += "; the next request leaves that out";
    }
}

/// A response with status 2xx.
fn fetch<P: Protocol>(route: &Route, path: &str, body: Option<&Buffer>) -> Result<HttpResponse> {
    let own = match body {
        Some(_) => &[("content-type", "application/json"), ("accept", "text/event-stream")][..],
        None => &[("accept", "application/json")],
    };
    let mut headers = Value::from_iter(own.iter().chain(P::HEADERS).copied());
    merge(
        &mut headers,
        &route.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect(),
    );
    let field = |(name, value): (&String, &Value)| Field {
        name: name.clone(),
        value: value.as_str().map_or_else(|| value.to_string(), Into::into),
    };
    let (name, prefix) = match route.api_key_header.as_deref() {
        Some(name) => (name, if name.eq_ignore_ascii_case("authorization") { "Bearer " } else { "" }),
        None => P::KEY_HEADER,
    };
    let secret = |secret: &String| SecretField { name: name.into(), prefix: prefix.into(), secret: secret.clone() };
    let request = HttpRequest {
        method: if body.is_some() { "POST" } else { "GET" }.into(),
        url: P::url(route, path),
        headers: headers.as_object().into_iter().flatten().map(field).collect(),
        secrets: route.api_key_env.iter().map(secret).collect(),
        timeout_ms: Some(route.idle_limit_ms()),
        public_only: false,
        extra: None,
    };
    let response = http::send(&request, body).map_err(|mut error| {
        if error.detail("stage").is_some_and(|stage| stage == "connect") {
            error.message += &format!("; check that the server is up, and the base URL of the route {}", route.id);
        }
        if error.code == "TIMEOUT" { silence(route, route.idle_limit_ms()) } else { error }
    })?;
    if (200..300).contains(&response.status) {
        return Ok(response);
    }
    let said = read_briefly(&response.body, REFUSAL_MS);
    Err(failure::refusal(route, response.status, &response.headers, &String::from_utf8_lossy(&said)))
}

/// What arrives of a body in a short time.
fn read_briefly(body: &Reader, milliseconds: u64) -> Vec<u8> {
    let _deadline = Deadline::new(milliseconds);
    let mut bytes = Vec::new();
    while let Ok(more @ [_, ..]) = body.read((REFUSAL_BYTES - bytes.len()) as u32).as_deref() {
        bytes.extend_from_slice(more);
        if bytes.len() >= REFUSAL_BYTES {
            break;
        }
    }
    bytes
}

fn silence(route: &Route, limit: u64) -> Error {
    let (id, limit) = (&route.id, failure::duration(limit));
    Error::timed_out("TIMEOUT", format!("{id} sent nothing for {limit}; if it is slow, raise streamIdleTimeoutMs"))
}

/// One item of a server's list of models, in the form of a route's.
fn listed(model: &Value) -> Option<String> {
    let number = |places: &[&str]| places.iter().find_map(|place| u32::try_from(model.pointer(place)?.as_u64()?).ok());
    let window = ["/context_window", "/context_length", "/max_input_tokens", "/max_model_len", "/meta/n_ctx"];
    let id = model["id"].as_str().or(model["name"].as_str())?;
    let images =
        model["architecture"]["input_modalities"].as_array().is_some_and(|kinds| kinds.contains(&json!("image")));
    let mut entry = json!({ "id": id.trim_prefix("models/") });
    let facts = json!({
        "name": model["display_name"].as_str(),
        "contextWindow": number(&window),
        "maxTokens": number(&["/max_output_tokens", "/max_tokens"]),
        "input": images.then_some(["text", "image"]),
    });
    merge(&mut entry, &facts);
    Some(entry.to_string())
}

/// Turns a response's bytes into chunks.
pub struct Decoding<P: Protocol> {
    events: Events,
    decoder: P::Decoder,
    output: Output,
}

impl<P: Protocol> Default for Decoding<P> {
    fn default() -> Self {
        Self { events: Events::default(), decoder: P::Decoder::default(), output: Output::default() }
    }
}

impl<P: Protocol> Decoding<P> {
    /// The chunks that these bytes complete. Neighbouring deltas of a block are joined.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Chunk> {
        let Self { events, decoder, output } = self;
        let fed = events.feed(bytes, &mut |data| decode(decoder, data, output));
        let fault = fed.err().filter(|_| !output.done).map(|fault| match fault {
            Fault::TooLong => format!("the server sent an event of more than {} MiB", sse::LIMIT >> 20),
            Fault::NotJson(error) => format!("the server sent an event that cannot be read: {error}"),
        });
        if let Some(fault) = fault {
            output.fail(Error::failed("MALFORMED_RESPONSE", failure::quote(&fault)));
        }
        std::mem::take(&mut output.chunks)
    }

    /// The last chunks, of which the very last is the finish.
    pub fn finish(mut self) -> Vec<Chunk> {
        self.end();
        self.output.finish(P::API);
        self.output.chunks
    }

    /// Takes what is left at the body's end, such as a whole reply or an error that was not streamed.
    fn end(&mut self) {
        let Self { events, decoder, output } = self;
        events.end(&mut |data| decode(decoder, data, output));
        let stray = std::mem::take(&mut events.stray);
        if output.done || output.ending.is_some() || stray.trim().is_empty() {
            return;
        }
        if decoder.event(&stray, output).is_err() || output.ending.is_none() {
            let said = failure::quote(&stray);
            let message =
                format!("the server did not answer as {} does; check the route's baseURL and api: {said}", P::API);
            output.fail(Error::failed("UNEXPECTED_RESPONSE", message));
        }
    }

    fn pump(&mut self, route: &Route, body: &Reader, writer: &ReplyWriter) -> Result<()> {
        while !self.output.done {
            let limit = route.idle_limit_ms().min(if self.output.ending.is_some() { EPILOGUE_MS } else { u64::MAX });
            // Keep-alives do not renew the deadline, and the time that the reader takes is outside it.
            let deadline = Deadline::new(limit);
            let stopped = self.output.ending.is_some();
            let chunks = loop {
                let bytes =
                    body.read(READ).map_err(|error| if deadline.expired() { silence(route, limit) } else { error })?;
                if bytes.is_empty() {
                    self.end();
                    return Ok(());
                }
                let chunks = self.feed(&bytes);
                let progressed = std::mem::take(&mut self.output.progressed) || !chunks.is_empty();
                if progressed || self.output.done || stopped != self.output.ending.is_some() {
                    break chunks;
                }
            };
            drop(deadline);
            if self.output.done {
                // They go with the finish, in one write.
                self.output.chunks = chunks;
            } else if !chunks.is_empty() {
                writer.write(&chunks)?;
            }
        }
        if !matches!(self.output.ending, Some(Ending::Failed(_))) {
            read_briefly(body, DRAIN_MS);
        }
        Ok(())
    }
}

fn decode(decoder: &mut impl Decoder, data: &str, output: &mut Output) -> serde_json::Result<()> {
    // Gateways send this marker on every protocol.
    output.done |= data == "[DONE]";
    if output.done { Ok(()) } else { decoder.event(data, output) }
}
