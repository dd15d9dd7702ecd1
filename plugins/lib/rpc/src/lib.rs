//! What the front ends that speak JSON-RPC 2.0 on standard streams share.
//!
//! `main` only reads requests. Events go out from the plugin's listeners and questions from the calls that ask them,
//! so sessions do not wait for each other. All state is in `keep`, so a swap loses nothing.

pub mod command;
pub mod content;
mod peer;
mod thread;
mod wire;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tenon_sdk::log::Event;
use tenon_sdk::streams::{self, Receiver, Sender};
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::{Parcel, Result, Scope, context, keep, stdio};

pub use peer::ask;
pub use thread::{Thread, followed};
pub use wire::{Id, Outbox, Request, unknown_method};

use wire::{Incoming, MAX_LINE_BYTES, Unreadable};

const STOP: &str = "stop";
const GRACE_MS: u64 = 3000;

/// A protocol, implemented on what it remembers about each session.
pub trait Protocol: Default + Serialize + DeserializeOwned {
    /// Whether a line that is not JSON gets an error, or only a warning on stderr.
    const ANSWERS_NOISE: bool;
    /// The types of event to relay. The manifest lists the same under `events`.
    const TYPES: &[&str];

    /// None if the request is answered through a [`Thread`], now or later.
    fn handle(request: &Request) -> Result<Option<Value>>;

    /// Gets each event once, in order.
    fn relay(thread: &mut Thread<Self>, events: &[Event]);

    /// Answers the request that started a slash command.
    fn command_done(thread: &mut Thread<Self>, id: Id, outcome: Result<String>) -> Result<()>;
}

/// Serves until stdin ends, stdout closes or [`stop`] is called.
pub fn serve<P: Protocol>() -> Result<u8> {
    let (stdin, stopping) = (stdio::stdin(), stop_channel()?.1);
    let (stopped, has_line) = (stopping.ready(), stdin.line_ready(MAX_LINE_BYTES));
    command::answer_interrupted::<P>()?;
    while tasks::wait(&[&stopped, &has_line], None)? == Some(1) {
        let incoming = match stdin.read_line(MAX_LINE_BYTES) {
            Ok(line) if line.is_empty() => break,
            Ok(line) => wire::parse(&line),
            Err(error) if error.code == "LINE_TOO_LONG" => Err(Unreadable::TooLong),
            Err(error) => return Err(error),
        };
        take::<P>(incoming)?;
    }
    Ok(0)
}

fn take<P: Protocol>(incoming: Result<Incoming, Unreadable>) -> Result<()> {
    let mut out = Outbox::default();
    match incoming {
        Ok(Incoming::Blank) => {}
        Ok(Incoming::Response { id, outcome }) => despite_swap(|| peer::deliver(&id, &outcome))?,
        Ok(Incoming::Request(request)) => match despite_swap(|| P::handle(&request)).transpose() {
            Some(Err(error)) if request.id.is_notification() && error.code != wire::UNKNOWN_METHOD => {
                tenon_sdk::warn(error.context(&request.method));
            }
            Some(outcome) => out.respond(&request.id, outcome),
            None => {}
        },
        Err(Unreadable::NotJson(cause)) if !P::ANSWERS_NOISE => tenon_sdk::warn(format!("ignored a line: {cause}")),
        Err(unreadable) => out.refuse(unreadable),
    }
    out.send()
}

/// Ends [`serve`] after the request in hand.
pub fn stop() -> Result<()> {
    // The channel is full only if many have said so already.
    let _briefly = Deadline::grace(1);
    stop_channel()?.0.send(Parcel::empty())
}

fn stop_channel() -> Result<(Sender, Receiver)> {
    if let Some(kept) = keep::get(Scope::Row, STOP)? {
        return Ok((kept.value.get(0)?, kept.value.get(1)?));
    }
    let (sender, receiver) = streams::channel();
    keep::put(Scope::Row, STOP, Some(Parcel::empty().with(&sender).with(&receiver)), None)?;
    Ok((sender, receiver))
}

fn is_swapped() -> bool {
    context::cancelled().is_some_and(|cause| cause == "swapped")
}

/// A swap cancels `main` and tasks wherever they wait. Work that it cut short has had no effect, and is done again.
fn despite_swap<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    match work() {
        Err(error) if error.is_cancelled() && is_swapped() => {
            let _grace = Deadline::grace(GRACE_MS);
            work()
        }
        outcome => outcome,
    }
}
