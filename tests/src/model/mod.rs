//! A scripted model server on loopback. It speaks the protocol that a request's path names, refuses
//! the histories that the real API refuses, and records what it was sent.

mod anthropic;
mod body;
mod chat;
mod reply;
mod request;
mod responses;
mod rules;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use reply::{Gate, Reply};
pub use request::{Call, Delivery, Message, Protocol, Request, Role};

use crate::wait_until;

/// A running server. Dropping it closes its port and its connections.
pub struct Model {
    address: SocketAddr,
    state: Arc<server::State>,
    runtime: Option<tokio::runtime::Runtime>,
}

/// How a server differs from the usual one.
#[derive(Default)]
pub struct Options {
    /// Zero takes any free port.
    pub port: u16,
    /// Accepts any history.
    pub lenient: bool,
    /// Records no request, for runs too long to hold them all.
    pub forgetful: bool,
}

impl Model {
    /// Gives these replies in order. A request beyond the last is refused.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with(in_order(replies.into_iter().collect()))
    }

    /// Answers each acceptable request with what `answer` makes of it. To wait, use a [`Gate`].
    pub fn with(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Options::default(), answer)
    }

    pub fn start(options: Options, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind(("127.0.0.1", options.port)).expect("a free port on loopback");
        let address = listener.local_addr().unwrap();
        let state = Arc::new(server::State::new(options, Box::new(answer)));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(server::serve(listener, state.clone()));
        Self { address, state, runtime: Some(runtime) }
    }

    /// `http://127.0.0.1:PORT`
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A route's `baseURL`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Every request so far, in order of arrival, refused ones included.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.requests.lock().clone()
    }

    /// The request at `index`, once it has arrived.
    #[track_caller]
    pub fn request(&self, index: usize) -> Arc<Request> {
        wait_until(&format!("model request {index}"), || self.state.requests.lock().get(index).cloned())
    }

    #[track_caller]
    pub fn last_request(&self) -> Arc<Request> {
        self.requests().pop().expect("the model got no request")
    }

    /// Why requests were refused as a real API would refuse them.
    pub fn refusals(&self) -> Vec<String> {
        self.state.refusals.lock().clone()
    }

    /// How many connections clients have made.
    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // Unlike a plain drop, this is also allowed inside an async test.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// An answer that gives `replies` in order, and then refuses.
pub fn in_order(replies: Vec<Reply>) -> impl Fn(&Request) -> Reply + Send + Sync {
    let used = AtomicUsize::new(0);
    move |_| {
        let reply = replies.get(used.fetch_add(1, Ordering::SeqCst)).cloned();
        reply.unwrap_or_else(|| Reply::error(400, &format!("the script ended after {} replies", replies.len())))
    }
}
