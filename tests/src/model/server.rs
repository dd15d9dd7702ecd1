//! The HTTP side: takes a request, checks it, and delivers the reply with its faults.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::body::Parser;
use super::reply::{Fault, Part, Reply, Usage};
use super::request::{Delivery, Protocol, Request};
use super::{Options, anthropic, chat, responses, rules};

/// Pieces that nothing separates are written together, this many at a time.
const BATCH: usize = 128;

type Answer = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

pub(super) struct State {
    options: Options,
    answer: Answer,
    count: AtomicUsize,
    parser: Parser,
    reasoned_calls: Mutex<HashMap<String, bool>>,
    pub connections: AtomicUsize,
    pub requests: Mutex<Vec<Arc<Request>>>,
    pub refusals: Mutex<Vec<String>>,
}

pub(super) async fn serve(listener: std::net::TcpListener, state: Arc<State>) {
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((socket, _)) = listener.accept().await {
        state.connections.fetch_add(1, Ordering::SeqCst);
        let _ = socket.set_nodelay(true);
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| respond(state.clone(), request));
        tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(
    state: Arc<State>,
    request: http::Request<Incoming>,
) -> anyhow::Result<http::Response<impl Body<Data = Bytes, Error = io::Error>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?;
    let received = Instant::now();
    let body = body.to_bytes();
    let (json, tools) = state.parser.parse(&body);
    let request = Arc::new(Request::new(state.count.fetch_add(1, Ordering::SeqCst), head, body, json, received));
    let guard = Delivering(request.delivery.clone());
    if !state.options.forgetful {
        state.requests.lock().push(request.clone());
    }
    let mut reply = state.reply_to(&request);
    let pieces = reply.raw.take().unwrap_or_else(|| state.encode(&request, &mut reply));
    if let Some(request) = Arc::into_inner(request) {
        state.parser.recycle(request.json, tools);
    }
    if let Some(gate) = &reply.hold {
        gate.pass().await;
    }
    let status = http::StatusCode::from_u16(reply.status.unwrap_or(200))?;
    let mut headers = http::HeaderMap::new();
    headers.insert("content-type", "text/event-stream".parse()?);
    for (name, value) in &reply.headers {
        headers.insert(name.parse::<http::HeaderName>()?, value.parse()?);
    }
    let mut response = http::Response::new(StreamBody::new(deliver(plan(&pieces, reply), guard)));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

impl State {
    pub fn new(options: Options, answer: Answer) -> Self {
        let (count, connections, parser) = Default::default();
        let (reasoned_calls, requests, refusals) = Default::default();
        Self { options, answer, count, parser, connections, reasoned_calls, requests, refusals }
    }

    fn reply_to(&self, request: &Request) -> Reply {
        let Some(protocol) = request.protocol.filter(|_| !self.options.lenient) else {
            return (self.answer)(request);
        };
        let verdict = rules::check(request).and_then(|()| match protocol {
            Protocol::Chat => chat::check(request, &self.reasoned_calls.lock()),
            Protocol::Anthropic => anthropic::check(request),
            Protocol::Responses => responses::check(request, &self.reasoned_calls.lock()),
        });
        let Err(refusal) = verdict else { return (self.answer)(request) };
        self.refusals.lock().push(format!("request {}: {refusal}", request.index));
        Reply::error(400, &refusal.to_string())
    }

    fn encode(&self, request: &Request, reply: &mut Reply) -> Vec<Bytes> {
        let mut reasoned = false;
        for (at, part) in reply.parts.iter_mut().enumerate() {
            reasoned |= matches!(part, Part::Reasoning(deltas) if !deltas.is_empty());
            let Part::Call { id, .. } = part else { continue };
            if id.is_empty() {
                *id = format!("call_{}_{at}", request.index);
            }
            // An id that a script uses twice no longer tells which call is meant.
            self.reasoned_calls.lock().entry(id.clone()).and_modify(|reasoned| *reasoned = false).or_insert(reasoned);
        }
        let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
        let output = tokens(reply.parts.iter().flat_map(Part::deltas).map(String::len).sum());
        let usage = reply.usage.unwrap_or(Usage { input: tokens(request.body.len()), cached: 0, output });
        match request.protocol {
            Some(Protocol::Chat) | None => chat::encode(request, reply, usage),
            Some(Protocol::Anthropic) => anthropic::encode(request, reply, usage),
            Some(Protocol::Responses) => responses::encode(request, reply, usage),
        }
    }
}

enum Action {
    Write(Bytes),
    Pause(Duration),
    Stall(super::Gate),
    Cut,
}

fn plan(pieces: &[Bytes], reply: Reply) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut sent = 0;
    for (after, fault) in reply.faults.into_iter().chain([(usize::MAX, Fault::End)]) {
        let after = after.min(pieces.len());
        for batch in pieces[sent..after].chunks(reply.pace.map_or(BATCH, |_| 1)) {
            actions.push(Action::Write(batch.concat().into()));
            actions.extend(reply.pace.map(Action::Pause));
        }
        sent = after;
        match fault {
            Fault::End => break,
            Fault::Insert(bytes) => actions.push(Action::Write(bytes)),
            Fault::Stall(gate) => actions.push(Action::Stall(gate)),
            // Without the pause, hyper would drop what it has not written yet.
            Fault::Cut => actions.extend([Action::Pause(Duration::from_millis(20)), Action::Cut]),
        }
    }
    actions
}

/// Notes when a reply is dropped, which hyper also does when the client hangs up.
struct Delivering(Arc<Delivery>);

impl Drop for Delivering {
    fn drop(&mut self) {
        self.0.closed.get_or_init(Instant::now);
    }
}

fn deliver(actions: Vec<Action>, guard: Delivering) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    guard.0.began.get_or_init(Instant::now);
    let frames = stream::iter(actions).filter_map(|action| async move {
        match action {
            Action::Write(bytes) => return Some(Ok(Frame::data(bytes))),
            Action::Cut => return Some(Err(io::ErrorKind::ConnectionAborted.into())),
            Action::Pause(pause) => tokio::time::sleep(pause).await,
            Action::Stall(gate) => gate.pass().await,
        }
        None
    });
    frames.chain(stream::poll_fn(move |_| {
        guard.0.finished.get_or_init(Instant::now);
        None.into()
    }))
}
