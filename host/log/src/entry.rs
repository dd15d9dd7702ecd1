//! Turns what plugins append into records: it numbers turns and steps, and cites chunks and calls.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::require;
use crate::event::{CHUNK, Event, Record, Replace, Seqs, SurfaceOp, raw};
use crate::fold::{Fold, Sent, is_core};
use crate::run::Run;
use crate::{Chunk, Message, Request, Result, ToolCall};

/// Something to append.
#[derive(Clone, Debug)]
pub enum Entry {
    TurnStart,
    /// The reason: an object with a `kind`.
    TurnEnd(Value),
    StepStart,
    StepEnd,
    UserMessage(Message),
    Chunks(Vec<Chunk>),
    AssistantMessage {
        message: Message,
        usage: Option<Value>,
    },
    ToolCall(ToolCall),
    ToolResult {
        message: Message,
        error_code: Option<String>,
        meta: Option<Box<RawValue>>,
    },
    /// Logged only if it is the first since the session was opened, or differs from the last.
    RequestHeader(Box<RawValue>),
    /// Puts `message` in the place of the surface's nodes from the seq `first` to the seq `last`.
    Replace {
        first: u64,
        last: u64,
        message: Message,
    },
    Custom {
        kind: String,
        data: Box<RawValue>,
    },
}

impl Entry {
    pub fn custom(kind: &str, data: &Value) -> Self {
        Self::Custom { kind: kind.into(), data: serde_json::value::to_raw_value(data).expect("a value is JSON") }
    }

    /// The type of the events that it becomes.
    pub fn kind(&self) -> &str {
        match self {
            Self::TurnStart => "turn/start",
            Self::TurnEnd(_) => "turn/end",
            Self::StepStart => "step/start",
            Self::StepEnd => "step/end",
            Self::Chunks(_) => CHUNK,
            Self::AssistantMessage { .. } => "assistant/message",
            Self::ToolCall(_) => "tool/call",
            Self::ToolResult { .. } => "tool/result",
            Self::Replace { message, .. } if message.answers().is_some() => "tool/result",
            Self::UserMessage(_) | Self::Replace { .. } => "user/message",
            Self::RequestHeader(_) => "request/header",
            Self::Custom { kind, .. } => kind,
        }
    }
}

/// A request apart from the conversation, such as for a summary.
#[derive(Clone, Debug)]
pub struct SideRequest {
    pub purpose: String,
    /// In place of the logged header.
    pub header: Option<Box<RawValue>>,
    /// How many messages to take from the start of the surface.
    pub keep: usize,
    pub add: Vec<Message>,
}

/// A batch in the making, on its own copy of the fold. Dropping it changes nothing.
pub(crate) struct Draft {
    pub fold: Fold,
    pub records: Vec<Record>,
    /// Whether a header has been logged since the session was opened.
    pub has_header: bool,
    pub time: u64,
    pub author: Option<Arc<str>>,
}

#[derive(Default, Serialize)]
struct MessageData {
    turn: u32,
    step: u32,
    message: Option<Arc<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct HeaderData<'a> {
    header: &'a RawValue,
    reason: &'a str,
}

impl Draft {
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        let (turn, step) = (self.fold.at.turn, self.fold.at.step);
        let here = MessageData { turn, step, ..MessageData::default() };
        let kind = &*entry.kind().to_owned();
        match entry {
            Entry::TurnStart => self.event(kind, &json!({"turn": turn + 1})),
            Entry::TurnEnd(reason) => {
                require!(reason["kind"].is_string(), "the reason for a turn's end must be an object with a `kind`");
                self.event(kind, &json!({"turn": turn, "reason": reason}))
            }
            Entry::StepStart => self.event(kind, &json!({"turn": turn, "step": step + 1})),
            Entry::StepEnd => {
                self.fold.answered(kind)?;
                self.event(kind, &json!({"turn": turn, "step": step}))
            }
            Entry::UserMessage(message) => self.message(kind, &stored(message)?, SurfaceOp::Append, None),
            Entry::Chunks(chunks) => self.chunks(chunks),
            Entry::AssistantMessage { message, usage } => {
                let data = MessageData { message: Some(stored(message)?), usage, ..here };
                self.message(kind, &data, SurfaceOp::Append, Some(self.fold.chunks.clone()))
            }
            Entry::ToolCall(ToolCall { id, name, arguments }) => self
                .event(kind, &json!({"turn": turn, "step": step, "callId": id, "name": name, "arguments": arguments})),
            Entry::ToolResult { message, error_code, meta } => {
                require!(message.answers().is_some(), "the source of a tool result must name its call");
                let call = self.fold.open_call(message.answers().unwrap_or_default())?;
                let cites = self.fold.calls[call].started.map(|seq| Seqs::from_iter([seq]));
                let error = error_code.map(|code| json!({"name": "ToolError", "code": code}));
                let data = MessageData { message: Some(stored(message)?), error, meta, ..here };
                self.message(kind, &data, SurfaceOp::Append, cites)
            }
            Entry::RequestHeader(header) => {
                let header = raw(&header)?;
                let reason = match &self.fold.header {
                    None => "initial",
                    Some(_) if !self.has_header => "resume",
                    Some(last) if last.json.get() != header.get() => "change",
                    Some(_) => return Ok(()),
                };
                self.has_header = true;
                self.event(kind, &HeaderData { header: &header, reason })
            }
            Entry::Replace { first, last, message } => self.replace(kind, first, last, message),
            Entry::Custom { data, .. } => {
                require!(!is_core(kind), "{kind} belongs to the log's own vocabulary; append it as its own entry");
                check_type(kind)?;
                self.event(kind, &data)
            }
        }
    }

    fn chunks(&mut self, chunks: Vec<Chunk>) -> Result<()> {
        let (turn, step) = (self.fold.at.turn, self.fold.at.step);
        let mut chunks = chunks.into_iter().peekable();
        while let Some(chunk) = chunks.next() {
            match chunk {
                Chunk::Other(chunk) => {
                    require!(chunk["type"].is_string(), "a chunk must be an object with a `type`");
                    self.event(CHUNK, &json!({"turn": turn, "step": step, "chunk": chunk}))?;
                }
                Chunk::Delta { of, index, text } => {
                    let seq = self.fold.at.next_seq;
                    let mut run = Run::new(of, index, (turn, step), seq, self.time, self.author.clone());
                    run.push(text);
                    while let Some(Chunk::Delta { text, .. }) =
                        chunks.next_if(|next| matches!(next, Chunk::Delta { of, index, .. } if run.accepts(of, *index)))
                    {
                        run.push(text);
                    }
                    self.push(Record::Run(run))?;
                }
            }
        }
        Ok(())
    }

    fn replace(&mut self, kind: &str, first: u64, last: u64, message: Message) -> Result<()> {
        let span = self.fold.span(first, last)?;
        let op = SurfaceOp::Replace { op: Replace::Replace, start: first, end: last };
        let (target, cites) = self
            .fold
            .surface
            .view(|nodes| (nodes[*span.start()].clone(), Some(nodes[span].iter().map(|node| node.seq).collect())));
        let Some(call) = message.answers() else { return self.message(kind, &stored(message)?, op, cites) };
        // Only what the result says may change: its id and its place in the pairing stay.
        let mut result = target.message()?;
        require!(result.answers() == Some(call), "a tool result can replace only the result of the same call");
        if let (Some(Value::Object(old)), Some(new)) = (result.content.first_mut(), message.content.first()) {
            old.insert("content".into(), new["content"].clone());
        }
        let (turn, step) = target.result_in.unwrap_or_default();
        self.message(kind, &MessageData { turn, step, message: Some(stored(result)?), ..Default::default() }, op, cites)
    }

    pub fn request(&mut self, side: Option<SideRequest>) -> Result<Request> {
        let at = self.fold.at;
        let mut sent = Sent { turn: at.turn, step: at.step, keep: self.fold.surface.len, ..Sent::default() };
        if let Some(SideRequest { purpose, header, keep, add }) = side {
            let (header, add) = (header.as_ref().map(raw).transpose()?, add.into_iter().map(stored));
            sent = Sent { purpose: Some(purpose), header, keep, add: add.collect::<Result<_>>()?, ..sent };
        }
        let request = self.fold.request(&sent)?;
        self.event("request/sent", &Sent { hash: request.hash(), ..sent })?;
        Ok(request)
    }

    /// Answers the open calls, and ends the step and the turn.
    pub fn repair(&mut self, reason: Value) -> Result<()> {
        while let Some(call) = self.fold.calls.first() {
            let (message, code) = call.interrupted(self.fold.at.next_seq);
            self.add(Entry::ToolResult { message, error_code: Some(code.into()), meta: None })?;
        }
        if self.fold.at.in_step {
            self.add(Entry::StepEnd)?;
        }
        if self.fold.at.in_turn {
            self.add(Entry::TurnEnd(reason))?;
        }
        Ok(())
    }

    pub fn event(&mut self, kind: &str, data: &impl Serialize) -> Result<()> {
        self.push(Record::One(self.next(kind, data)?))
    }

    fn message(&mut self, kind: &str, data: &impl Serialize, op: SurfaceOp, sources: Option<Seqs>) -> Result<()> {
        self.push(Record::One(Event { surface_op: Some(op), sources, ..self.next(kind, data)? }))
    }

    fn next(&self, kind: &str, data: &impl Serialize) -> Result<Event> {
        Ok(Event::new(kind, self.fold.at.next_seq, self.time, raw(data)?, self.author.clone()))
    }

    fn push(&mut self, record: Record) -> Result<()> {
        self.fold.apply(&record)?;
        self.records.push(record);
        Ok(())
    }
}

/// A message's stored text. One too deep to be read back would spoil every later request.
fn stored(mut message: Message) -> Result<Arc<RawValue>> {
    fn fits(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|item| fits(item, depth - 1)),
            Value::Object(fields) => depth > 0 && fields.values().all(|field| fits(field, depth - 1)),
            _ => true,
        }
    }
    let shallow = message.content.iter().chain([&message.source]).all(|part| fits(part, 100));
    require!(shallow, "a message may nest at most 100 levels deep");
    if message.id.is_empty() {
        message.id = uuid::Uuid::new_v4().to_string();
    }
    raw(&message)
}

/// A type needs no escaping, so that lines can be filtered without parsing them.
pub(crate) fn check_type(kind: &str) -> Result<()> {
    let plain = !kind.contains(|c: char| c.is_control() || matches!(c, '"' | '\\' | '*'));
    require!(plain && kind.contains('/') && kind.len() <= 200, "{kind:?} is no event type; use the form `plugin/name`");
    Ok(())
}
