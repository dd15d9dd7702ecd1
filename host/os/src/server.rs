//! Incoming HTTP/1.1: a listener, and the limits on its connections.

mod impatient;

use std::io;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::combinators::UnsyncBoxBody;
pub use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use impatient::Impatient;

const BACKLOG: u32 = 4096;
/// The most that a request's head may have, and that a connection buffers.
const BUFFER_BYTES: usize = 64 << 10;
const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-length: 31\r\n\r\nthere are too many connections\n";

pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;
/// Is given each request, with the address that it came from.
pub type Handler = Arc<dyn Fn(http::Request<Incoming>, SocketAddr) -> BoxFuture<'static, Response> + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// How long a client may take over a request's head, or take none of a response.
    pub stall: Duration,
}

/// Dropping it closes every connection.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    _closed: DropGuard,
}

struct Shared {
    handler: Handler,
    limits: Limits,
    connections: TaskTracker,
    /// Ends with `closed` too.
    draining: CancellationToken,
    closed: CancellationToken,
}

impl Server {
    pub async fn open(host: &str, port: u16, limits: Limits, handler: Handler) -> io::Result<Self> {
        let address = tokio::net::lookup_host((host, port)).await?.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // Otherwise a restart would have to wait for the last process's connections to expire.
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        allow_descriptors(2 * limits.connections as u64);

        let (address, closed) = (listener.local_addr()?, CancellationToken::new());
        let (connections, draining) = (TaskTracker::new(), closed.child_token());
        let shared = Arc::new(Shared { handler, limits, connections, draining, closed: closed.clone() });
        tokio::spawn(shared.clone().accept(listener));
        Ok(Self { address, shared, _closed: closed.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, and waits until each connection has finished its response.
    pub async fn drain(&self) {
        self.shared.draining.cancel();
        self.shared.connections.close();
        self.shared.connections.wait().await;
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        while let Some(accepted) = self.draining.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, peer)) if self.connections.len() < self.limits.connections => {
                    self.connections.spawn(self.clone().serve(stream, peer));
                }
                Ok((mut stream, _)) => drop(stream.write_all(BUSY).await),
                // Usually descriptors have run out, and some will be back soon.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        let _ = stream.set_nodelay(true);
        let service = hyper::service::service_fn(|request| {
            let response = (self.handler)(request, peer);
            async { Ok::<_, !>(response.await) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.limits.stall);
        builder.max_buf_size(BUFFER_BYTES).max_header_size(BUFFER_BYTES);
        let io = TokioIo::new(Impatient::new(stream, self.limits.stall));
        let mut connection = std::pin::pin!(builder.serve_connection(io, service));
        if self.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            self.closed.run_until_cancelled(connection).await;
        }
    }
}

/// The usual limit of 1,024 descriptors would be met long before the one on connections.
fn allow_descriptors(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(wanted, |maximum| maximum.min(wanted));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Starts `$BROWSER` or the desktop's opener in a process group of its own, which Ctrl-C does not reach.
pub fn open_browser(url: &str) -> io::Result<()> {
    if !matches!(url::Url::parse(url).map_err(io::Error::other)?.scheme(), "http" | "https") {
        return Err(io::Error::other("the address is neither http nor https"));
    }
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let program = std::env::var_os("BROWSER").filter(|program| !program.is_empty());
    let mut command = tokio::process::Command::new(program.unwrap_or(opener.into()));
    command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.process_group(0).spawn().map(drop)
}
