//! What the server answers, apart from any protocol, and how its delivery goes wrong.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::watch;

/// One answer. Start from content (`text`, `call`, `reasoning`) or from bytes (`error`, `status`,
/// `events`, `raw`), then add faults. Faults count pieces: a stream's events, or the given splits.
#[derive(Clone, Default)]
pub struct Reply {
    pub(super) parts: Vec<Part>,
    pub(super) finish: Option<String>,
    pub(super) usage: Option<Usage>,
    pub(super) raw: Option<Vec<Bytes>>,
    pub(super) status: Option<u16>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) hold: Option<Gate>,
    pub(super) pace: Option<Duration>,
    pub(super) faults: Vec<(usize, Fault)>,
}

/// A block of a reply, as the deltas that stream it.
#[derive(Clone)]
pub(super) enum Part {
    Text(Vec<String>),
    Reasoning(Vec<String>),
    Call { id: String, name: String, arguments: Vec<String> },
}

#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// With the cached tokens.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

#[derive(Clone)]
pub(super) enum Fault {
    Cut,
    End,
    Stall(Gate),
    Insert(Bytes),
}

impl Reply {
    /// Text, streamed a word at a time.
    pub fn text(text: &str) -> Self {
        Self::default().and_text(text)
    }

    /// Text, streamed as exactly these deltas.
    pub fn deltas(deltas: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::default().and(Part::Text(deltas.into_iter().map(Into::into).collect()))
    }

    pub fn reasoning(text: &str) -> Self {
        Self::default().and_reasoning(text)
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    pub fn and_text(self, text: &str) -> Self {
        self.and(Part::Text(words(text)))
    }

    pub fn and_reasoning(self, text: &str) -> Self {
        self.and(Part::Reasoning(words(text)))
    }

    /// A call with the id `call_REQUEST_PART`, both counted from zero.
    pub fn and_call(self, name: &str, arguments: Value) -> Self {
        self.and_raw_call("", name, &arguments.to_string())
    }

    /// A call with a chosen id, and arguments that need not be JSON.
    pub fn and_raw_call(self, id: &str, name: &str, arguments: &str) -> Self {
        let (head, tail) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
        self.and(Part::Call { id: id.into(), name: name.into(), arguments: vec![head.into(), tail.into()] })
    }

    fn and(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// The finish reason, in the words of Chat Completions. `length` is translated for the others.
    pub fn finish(self, reason: &str) -> Self {
        Self { finish: Some(reason.into()), ..self }
    }

    /// Token counts, where `input` includes `cached`. By default they are a quarter of the bytes.
    pub fn usage(self, input: u64, cached: u64, output: u64) -> Self {
        Self { usage: Some(Usage { input, cached, output }), ..self }
    }

    /// An error status, with a body that clients of all three protocols can read.
    pub fn error(status: u16, message: &str) -> Self {
        let kind = if status < 500 { "invalid_request_error" } else { "api_error" };
        Self::status(status, &json!({"type": "error", "error": {"type": kind, "message": message}}).to_string())
    }

    /// Any status and body, labelled as JSON.
    pub fn status(status: u16, body: &str) -> Self {
        Self { status: Some(status), ..Self::raw([body]) }.header("content-type", "application/json")
    }

    /// A stream with one `data:` event for each of these. A string, such as `[DONE]`, goes as it is.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let event = |data: Value| data.as_str().map_or_else(|| data.to_string(), str::to_owned);
        Self { raw: Some(events.into_iter().map(|data| data_event(&event(data))).collect()), ..Self::default() }
    }

    /// A body of exactly these bytes, each piece written by itself.
    pub fn raw(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let raw = pieces.into_iter().map(|piece| Bytes::copy_from_slice(piece.as_ref())).collect();
        Self { raw: Some(raw), ..Self::default() }.pace(Duration::from_millis(1))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Pauses between pieces.
    pub fn pace(self, pause: Duration) -> Self {
        Self { pace: Some(pause), ..self }
    }

    /// Sends nothing, not even the status, until the gate opens.
    pub fn hold(self, gate: &Gate) -> Self {
        Self { hold: Some(gate.clone()), ..self }
    }

    /// Waits after this many pieces until the gate opens.
    pub fn stall_after(self, pieces: usize, gate: &Gate) -> Self {
        self.fault(pieces, Fault::Stall(gate.clone()))
    }

    /// Breaks the connection after this many pieces.
    pub fn cut_after(self, pieces: usize) -> Self {
        self.fault(pieces, Fault::Cut)
    }

    /// Ends the body properly, but early.
    pub fn end_after(self, pieces: usize) -> Self {
        self.fault(pieces, Fault::End)
    }

    /// Adds these bytes after this many pieces.
    pub fn insert_after(self, pieces: usize, bytes: &str) -> Self {
        self.fault(pieces, Fault::Insert(bytes.to_owned().into()))
    }

    pub fn bad_json_after(self, pieces: usize) -> Self {
        self.insert_after(pieces, "data: {\"broken\n\n")
    }

    /// Sends everything, and then keeps the body open.
    pub fn never_end(self) -> Self {
        self.stall_after(usize::MAX, &Gate::new())
    }

    fn fault(mut self, pieces: usize, fault: Fault) -> Self {
        self.faults.push((pieces, fault));
        self.faults.sort_by_key(|(pieces, _)| *pieces);
        self
    }

    pub(super) fn has_calls(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Call { .. }))
    }
}

impl Part {
    pub fn deltas(&self) -> &[String] {
        match self {
            Self::Text(deltas) | Self::Reasoning(deltas) | Self::Call { arguments: deltas, .. } => deltas,
        }
    }
}

fn words(text: &str) -> Vec<String> {
    text.split_inclusive(' ').map(str::to_owned).collect()
}

pub(super) fn data_event(data: &str) -> Bytes {
    format!("data: {data}\n\n").into()
}

/// An event that is named after its data's `type`.
pub(super) fn named_event(data: &Value) -> Bytes {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap_or_default()).into()
}

/// Holds replies back until a test opens it. Clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    /// Returns once this many replies are waiting here.
    #[track_caller]
    pub fn wait_for(&self, replies: usize) {
        crate::wait_until("replies at the gate", || (self.0.receiver_count() >= replies).then_some(()));
    }

    pub(super) async fn pass(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
