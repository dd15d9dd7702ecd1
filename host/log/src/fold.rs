//! What the events so far amount to, and the rules that keep them well formed.
//!
//! Appending, loading, importing and verifying all go through `Fold::apply`, so a log that was
//! accepted always loads again, to the same state. It does no I/O.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use crate::error::require;
use crate::event::{CHUNK, Event, MESSAGE_TYPES, Record, Seqs, SurfaceOp, raw};
use crate::surface::{Header, Node, Request, Surface};
use crate::{Error, Message, Result, Role};

/// Where the log stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub next_seq: u64,
    pub turn: u32,
    pub step: u32,
    pub in_turn: bool,
    pub in_step: bool,
    /// Grows with each replacement.
    pub generation: u64,
}

/// Cheap to clone, which is how a batch is tried out.
#[derive(Clone, Default)]
pub(crate) struct Fold {
    pub at: Position,
    pub surface: Surface,
    pub header: Option<Arc<Header>>,
    /// The calls of the step's assistant message that have no result yet, in order.
    pub calls: Vec<OpenCall>,
    /// The chunks of the current attempt at a reply.
    pub chunks: Seqs,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub id: Arc<str>,
    /// The seq of its `tool/call`.
    pub started: Option<u64>,
}

/// The keys that the rules look at, in the data of any core event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data<'a> {
    turn: u32,
    step: u32,
    #[serde(borrow)]
    call_id: Cow<'a, str>,
    message: Option<&'a RawValue>,
    header: Option<&'a RawValue>,
    purpose: Option<&'a RawValue>,
}

/// A message without its text.
#[derive(Deserialize)]
struct Outline<'a> {
    role: Role,
    #[serde(borrow)]
    source: Source<'a>,
    content: Vec<Block<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source<'a> {
    #[serde(borrow)]
    kind: Cow<'a, str>,
    call_id: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    id: Option<&'a RawValue>,
}

/// The data of `request/sent`: with the log before it, all that is needed to rebuild the request.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub turn: u32,
    pub step: u32,
    pub hash: String,
    pub keep: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Arc<RawValue>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<Arc<RawValue>>,
}

/// Whether the log gives this type a meaning, so that only a typed entry may append it.
pub(crate) fn is_core(kind: &str) -> bool {
    matches!(
        kind.split_once('/'),
        Some(
            ("turn" | "step", "start" | "end")
                | ("user", "message")
                | ("assistant", "chunk" | "message")
                | ("tool", "call" | "result")
                | ("request", "header" | "sent")
                | ("session", "end-seed")
        )
    )
}

impl Fold {
    /// After a failure the fold must be thrown away.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        let seqs = record.seqs();
        require!(seqs.start == self.at.next_seq, "found seq {} in place of {}", seqs.start, self.at.next_seq);
        match record {
            Record::Run(run) => self.within_step(CHUNK, run.data.turn, run.data.step)?,
            Record::One(event) => self.apply_event(event)?,
        }
        if record.kind() == CHUNK {
            self.chunks.add(seqs.clone());
        }
        self.at.next_seq = seqs.end;
        Ok(())
    }

    fn apply_event(&mut self, event: &Event) -> Result<()> {
        let kind = &*event.kind;
        require!(event.sources.as_ref().is_none_or(|seqs| seqs.precede(event.seq)), "a {kind} cites later events");
        let is_message = MESSAGE_TYPES.contains(&kind);
        require!(event.surface_op.is_some() == is_message, "only the three message types have a surfaceOp, not {kind}");
        if kind == "user/message" {
            return self.apply_message(event, event.data.clone(), &Data::default());
        }
        if !is_core(kind) {
            return Ok(());
        }
        let data: Data = event.parse()?;
        let Position { turn, step, in_turn, in_step, .. } = self.at;
        match kind {
            "turn/start" => {
                require!(!in_turn, "a turn cannot start while turn {turn} is open");
                require!(data.turn == turn + 1, "turn {} cannot follow turn {turn}", data.turn);
                (self.at.turn, self.at.step, self.at.in_turn) = (data.turn, 0, true);
            }
            "turn/end" => {
                require!(in_turn && data.turn == turn, "a turn/end needs its turn to be open");
                require!(!in_step, "a turn cannot end while step {step} is open");
                self.at.in_turn = false;
            }
            "step/start" => {
                require!(in_turn && data.turn == turn, "a step needs an open turn");
                require!(!in_step, "a step cannot start while step {step} is open");
                require!(data.step == step + 1, "step {} cannot follow step {step}", data.step);
                (self.at.step, self.at.in_step) = (data.step, true);
            }
            "step/end" => {
                self.within_step(kind, data.turn, data.step)?;
                // Only an imported log can end a step so, and no server would accept its history as it is.
                for call in std::mem::take(&mut self.calls) {
                    let json = raw(&call.interrupted(event.seq).0)?;
                    self.surface.push(Node { seq: event.seq, json, result_in: Some((turn, step)) });
                }
                (self.at.in_step, self.chunks) = (false, Seqs::default());
            }
            CHUNK => self.within_step(kind, data.turn, data.step)?,
            "tool/call" => {
                self.within_step(kind, data.turn, data.step)?;
                let call = self.calls.iter_mut().find(|call| *call.id == data.call_id && call.started.is_none());
                call.ok_or_else(|| no_call(&data.call_id))?.started = Some(event.seq);
            }
            "assistant/message" | "tool/result" => {
                let message = data.message.ok_or_else(|| Error::ill_formed(format!("a {kind} needs a message")))?;
                self.apply_message(event, message.to_owned().into(), &data)?;
            }
            "request/header" => {
                let header = data.header.ok_or_else(|| Error::ill_formed("a request/header needs a header"))?;
                self.header = Some(Header::new(header));
            }
            "request/sent" if data.purpose.is_none() => self.chunks = Seqs::default(),
            _ => {}
        }
        Ok(())
    }

    fn apply_message(&mut self, event: &Event, json: Arc<RawValue>, data: &Data) -> Result<()> {
        let kind = &*event.kind;
        let Outline { role, source, content } = serde_json::from_str(json.get())?;
        let (is_reply, is_result) = (kind == "assistant/message", kind == "tool/result");
        require!(
            is_reply == (role == Role::Assistant) && is_result == (source.kind == "tool"),
            "a {kind} cannot hold a message from the source {:?}",
            source.kind
        );
        let mut calls = content.iter().filter(|block| block.kind == "tool-call").peekable();
        require!(is_reply || calls.peek().is_none(), "only the model's messages can hold tool calls");
        let node = Node { seq: event.seq, json: json.clone(), result_in: is_result.then_some((data.turn, data.step)) };

        if let Some(SurfaceOp::Replace { start, end, .. }) = event.surface_op {
            require!(calls.peek().is_none(), "a replacement cannot hold tool calls");
            let span = self.span(start, end)?;
            self.check_replacement(&span, is_result)?;
            self.surface.replace(span, node);
            self.at.generation += 1;
            return Ok(());
        }
        if is_reply || is_result {
            self.within_step(kind, data.turn, data.step)?;
        }
        if is_result {
            self.calls.remove(self.open_call(&call_id(source.call_id)?)?);
        } else {
            self.answered(kind)?;
        }
        if is_reply {
            let open = calls.map(|block| Ok(OpenCall { id: call_id(block.id)?, started: None }));
            (self.calls, self.chunks) = (open.collect::<Result<_>>()?, Seqs::default());
        }
        // Servers refuse an empty reply in the history.
        if !(is_reply && content.is_empty()) {
            self.surface.push(node);
        }
        Ok(())
    }

    fn within_step(&self, kind: &str, turn: u32, step: u32) -> Result<()> {
        require!(self.at.in_step && (turn, step) == (self.at.turn, self.at.step), "a {kind} needs its step to be open");
        Ok(())
    }

    /// Nothing may come between a call and its result.
    pub fn answered(&self, kind: &str) -> Result<()> {
        require!(self.calls.is_empty(), "a {kind} must wait for the result of the call {:?}", self.calls[0].id);
        Ok(())
    }

    pub fn open_call(&self, id: &str) -> Result<usize> {
        self.calls.iter().position(|call| *call.id == *id).ok_or_else(|| no_call(id))
    }

    /// The positions from the node at seq `first` to the one at `last`.
    pub fn span(&self, first: u64, last: u64) -> Result<RangeInclusive<usize>> {
        let span = self.surface.view(|nodes| {
            let end = nodes.iter().rposition(|node| node.seq == last)?;
            Some(nodes[..=end].iter().position(|node| node.seq == first)?..=end)
        });
        span.ok_or_else(|| Error::ill_formed(format!("the events {first} to {last} are not a span of the surface")))
    }

    fn check_replacement(&self, span: &RangeInclusive<usize>, is_result: bool) -> Result<()> {
        let (start, end) = (*span.start(), *span.end());
        if is_result {
            let on_result = self.surface.view(|nodes| nodes[start].result_in.is_some());
            require!(start == end && on_result, "a tool result can replace only one tool result");
        } else {
            let whole = self.can_cut(start) && self.can_cut(end + 1);
            require!(whole, "the span would part a tool call from its result; widen it");
        }
        Ok(())
    }

    /// Whether every call before `position` has its result before it too.
    fn can_cut(&self, position: usize) -> bool {
        self.surface.view(|nodes| nodes.get(position).map_or(self.calls.is_empty(), |node| node.result_in.is_none()))
    }

    /// The request that `sent` describes, if it were the next event.
    pub fn request(&self, sent: &Sent) -> Result<Request> {
        let header = sent.header.as_deref().map(Header::new).or_else(|| self.header.clone());
        let header = header.ok_or_else(|| Error::ill_formed("a request needs a request/header before it"))?;
        let keep = sent.keep;
        require!(keep <= self.surface.len, "a request cannot keep {keep} of {} messages", self.surface.len);
        require!(self.can_cut(keep), "a request cannot hold a tool call without its result");
        let add = sent.add.iter().map(|json| Node { seq: self.at.next_seq, json: json.clone(), result_in: None });
        Ok(Request { header, surface: self.surface.clone(), keep, add: add.collect(), purpose: sent.purpose.clone() })
    }
}

impl OpenCall {
    /// The result, and its error code, for a call that will never be answered.
    pub fn interrupted(&self, seq: u64) -> (Message, &'static str) {
        let (code, text) = match self.started {
            Some(_) => (
                "TOOL_OUTCOME_UNKNOWN",
                "This call was interrupted while it ran, and may have taken effect in whole or in part. \
                 Check the current state before you repeat it.",
            ),
            None => ("TOOL_NOT_STARTED", "This call was interrupted before it started, so it had no effect."),
        };
        let message = Message::tool_result(&self.id, vec![json!({"type": "text", "text": text})], true);
        (Message { id: format!("interrupted-tool-result-{}-{seq}", self.id), ..message }, code)
    }
}

fn call_id(json: Option<&RawValue>) -> Result<Arc<str>> {
    let id = json.and_then(|json| serde_json::from_str(json.get()).ok());
    id.ok_or_else(|| Error::ill_formed("a tool call and its result need the call's id"))
}

fn no_call(id: &str) -> Error {
    Error::ill_formed(format!("the step's assistant message has no call {id:?} that is waiting for this"))
}
