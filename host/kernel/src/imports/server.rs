//! `host/server`. A listener belongs to its row, and each request is routed afresh.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http_body_util::{BodyExt, Full, StreamBody};
use parking_lot::Mutex;
use tenon_os::server::{self, Incoming, Limits, Response, Server};
use tokio::sync::{Semaphore, oneshot};
use wasmtime::component::{Resource, Val};

use self::wit::server::{Listening, RequestHead};
use super::{capability, methods};
use crate::call::{Frame, Guest, Object, Parcel, Payload, Scope, invoke};
use crate::live::{Buffer, Reader};
use crate::plugin::WORKER;
use crate::tree::RowState;
use crate::{Error, Kernel, Kind, Result};

capability!(
    "import tenon:host/server@0.1.0;",
    [server],
    waits: [
        "tenon:host/server.[static]listener.open", "tenon:host/server.[method]listener.drain",
        "tenon:host/server.[method]exchange.body"
    ],
    {
        "tenon:host/messages": crate::imports::wit::messages,
        "tenon:host/streams": crate::imports::wit::streams,
        "tenon:host/server.listener": tenon_os::server::Server,
        "tenon:host/server.exchange": super::Exchange,
    }
);

const MAX_BODY: u64 = 512 << 20;
const PIECE_BYTES: usize = 64 << 10;

pub struct Exchange {
    head: RequestHead,
    body: Mutex<Option<Incoming>>,
    stall: Duration,
    responder: Mutex<Option<oneshot::Sender<Response>>>,
}

struct Dispatcher {
    kernel: Arc<Kernel>,
    row: Arc<RowState>,
    task: String,
    places: Arc<Semaphore>,
    stall: Duration,
}

impl Dispatcher {
    async fn dispatch(self: Arc<Self>, request: http::Request<Incoming>, peer: SocketAddr) -> Response {
        let (parts, body) = request.into_parts();
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let head = RequestHead {
            method: parts.method.to_string(),
            path: parts.uri.path().into(),
            query: parts.uri.query().unwrap_or_default().into(),
            headers: parts.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            from_loopback: peer.ip().to_canonical().is_loopback(),
            extra: None,
        };
        let (responder, response) = oneshot::channel();
        let exchange = Exchange { head, body: Some(body).into(), stall: self.stall, responder: Some(responder).into() };
        let place = self.places.clone().acquire_owned().await;
        // On a task of its own, so that a client which hangs up leaves no change half made.
        tokio::spawn(async move {
            if let Err(error) = self.call(exchange).await
                && error.kind != Kind::Cancelled
            {
                tracing::warn!("plugin `{}` failed on a request: {error}", self.row.id);
            }
            drop(place);
        });
        response.await.unwrap_or_else(|_| {
            let mut failure = Response::default();
            *failure.status_mut() = http::StatusCode::INTERNAL_SERVER_ERROR;
            failure
        })
    }

    async fn call(&self, exchange: Exchange) -> Result<Parcel> {
        let mount = self.kernel.tree().mount_of(&self.row).cloned().ok_or_else(|| Error::cancelled("disposed"))?;
        let scope = Scope { agent: None, level: self.row.level };
        let frame = Frame::root(&self.kernel, mount, scope, self.row.part.cancel.child());
        let input = Parcel::new(String::new(), vec![Object::new(Arc::new(exchange))]);
        let arguments = Payload::default().value(Val::String(self.task.clone())).parcel(input);
        invoke(frame, WORKER, "run", arguments).await?.into_parcel()
    }
}

impl Exchange {
    async fn read_body(&self, max: usize) -> Result<Buffer> {
        let too_large = || Error::new(Kind::Limit, "BODY_TOO_LARGE", format!("the body has more than {max} bytes"));
        let incomplete = |cause: &str| Error::new(Kind::Invalid, "BODY_INCOMPLETE", format!("the body {cause}"));
        let mut body = self.body.lock().take().ok_or_else(|| incomplete("has been read already"))?;
        if hyper::body::Body::size_hint(&body).lower() > max as u64 {
            return Err(too_large());
        }
        let mut whole = Buffer::default();
        while let Some(frame) =
            tokio::time::timeout(self.stall, body.frame()).await.map_err(|_| incomplete("stalled"))?
        {
            whole.push(frame.map_err(|_| incomplete("was cut off"))?.into_data().unwrap_or_default());
            if whole.len() > max {
                return Err(too_large());
            }
        }
        Ok(whole)
    }
}

impl wit::server::Host for Guest {
    fn open_browser(&mut self, url: String) -> Result<()> {
        server::open_browser(&url)
            .map_err(|cause| Error::new(Kind::Unavailable, "NO_BROWSER", format!("no browser was opened: {cause}")))
    }
}

impl wit::server::HostListener for Guest {
    async fn open(&mut self, listening: Listening) -> Result<Resource<Server>> {
        let Listening { host, port, task, max_connections, max_tasks, stall_ms, .. } = listening;
        let stall = Duration::from_millis(stall_ms).min(Duration::from_secs(24 * 3600));
        let (kernel, row) = (self.kernel().clone(), self.frame().mount.row.clone());
        let places = Arc::new(Semaphore::new(max_tasks.max(1) as usize));
        let dispatcher = Arc::new(Dispatcher { kernel, row, task, places, stall });
        let handler = Arc::new(move |request, peer| dispatcher.clone().dispatch(request, peer).boxed());
        let limits = Limits { connections: max_connections as usize, stall };
        let opened = self.wait(Server::open(&host, port, limits, handler)).await?.map_err(|cause| {
            let in_use = cause.kind() == io::ErrorKind::AddrInUse;
            let (kind, code) =
                if in_use { (Kind::Conflict, "ADDRESS_IN_USE") } else { (Kind::Failed, "CANNOT_LISTEN") };
            Error::new(kind, code, format!("cannot listen on {host}, port {port}: {cause}"))
        });
        self.give(opened?)
    }

    fn address(&mut self, this: Resource<Server>) -> wasmtime::Result<(String, u16)> {
        let address = self.get(&this)?.address();
        Ok((address.ip().to_string(), address.port()))
    }

    async fn drain(&mut self, this: Resource<Server>) -> Result<()> {
        self.cancel().try_run(self.get(&this)?.drain()).await
    }

    methods!(Server: share, from_shared, drop);
}

impl wit::server::HostExchange for Guest {
    fn head(&mut self, this: Resource<Exchange>) -> wasmtime::Result<RequestHead> {
        Ok(self.get(&this)?.head.clone())
    }

    async fn body(&mut self, this: Resource<Exchange>, max: u64) -> Result<Resource<Buffer>> {
        let body = self.wait(self.get(&this)?.read_body(max.min(MAX_BODY) as usize)).await??;
        self.give(body)
    }

    fn respond(
        &mut self,
        this: Resource<Exchange>,
        status: u16,
        headers: Vec<(String, String)>,
        body: Resource<Buffer>,
        rest: Option<Resource<Reader>>,
    ) -> Result<()> {
        let invalid = |cause: String| Error::new(Kind::Invalid, "INVALID_RESPONSE", format!("cannot respond: {cause}"));
        if !(200..600).contains(&status) {
            return Err(invalid(format!("{status} is not a final status")));
        }
        let first = self.get(&body)?.to_bytes();
        let body = match rest {
            Some(rest) => streamed(first, self.take(rest)?).boxed_unsync(),
            None => Full::new(first).map_err(|never| match never {}).boxed_unsync(),
        };
        let builder = http::Response::builder().status(status);
        let builder = headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let mut response = builder.body(body).map_err(|cause| invalid(cause.to_string()))?;
        response.headers_mut().remove(CONTENT_LENGTH);
        response.headers_mut().remove(TRANSFER_ENCODING);
        let responder = self.get(&this)?.responder.lock().take();
        // A client that has gone is no failure of the plugin.
        let _ = responder.ok_or_else(|| invalid("it has been done already".into()))?.send(response);
        Ok(())
    }

    methods!(Exchange: from_shared, drop);
}

/// hyper asks for a piece only when the last is on its way, which is all the back-pressure that it takes.
fn streamed(first: Bytes, rest: Arc<Reader>) -> impl hyper::body::Body<Data = Bytes, Error = io::Error> {
    let pieces = stream::try_unfold(rest, |rest| async {
        let piece = rest.read(PIECE_BYTES).await.map_err(io::Error::other)?;
        Ok((!piece.is_empty()).then_some((piece, rest)))
    });
    StreamBody::new(stream::iter([Ok(first)]).chain(pieces).map_ok(hyper::body::Frame::data))
}
