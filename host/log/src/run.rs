//! Consecutive deltas of one block, held and stored as one record. Each is still an event with a seq.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::error::require;
use crate::event::{CHUNK, Event};
use crate::{DeltaOf, Result};

const TEXT: &str = "text-chunks";
const REASONING: &str = "reasoning-chunks";
const CALL: &str = "tool-call-chunks";
/// Bounds the work of reading from the middle of a run.
const MAX_MEMBERS: usize = 1024;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Run {
    #[serde(rename = "type")]
    kind: &'static str,
    seq0: u64,
    time0: u64,
    pub data: Members,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Members {
    pub turn: u32,
    pub step: u32,
    index: u32,
    /// The gaps between the members' times.
    dt: Vec<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    texts: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<String>,
}

#[derive(Serialize)]
struct ChunkData<'a> {
    turn: u32,
    step: u32,
    chunk: Delta<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
enum Delta<'a> {
    #[serde(rename = "text-delta")]
    Text { index: u32, text: &'a str },
    #[serde(rename = "reasoning-delta")]
    Reasoning { index: u32, text: &'a str },
    #[serde(rename = "tool-call-delta")]
    Call {
        index: u32,
        id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
        arguments_delta: &'a str,
    },
}

impl Run {
    pub fn is_type(kind: &str) -> bool {
        matches!(kind, TEXT | REASONING | CALL)
    }

    /// A run with no member yet; `push` must follow.
    pub fn new(of: DeltaOf, index: u32, at: (u32, u32), seq0: u64, time0: u64, author: Option<Arc<str>>) -> Self {
        let (kind, id, name) = match of {
            DeltaOf::Text => (TEXT, None, None),
            DeltaOf::Reasoning => (REASONING, None, None),
            DeltaOf::Call { id, name } => (CALL, Some(id), name),
        };
        let data = Members { turn: at.0, step: at.1, index, id, name, ..Members::default() };
        Self { kind, seq0, time0, data, author }
    }

    pub fn parse(kind: &str, seq0: u64, time0: u64, data: &RawValue, author: Option<Arc<str>>) -> Result<Self> {
        let kind = [TEXT, REASONING].into_iter().find(|known| *known == kind).unwrap_or(CALL);
        let run = Self { kind, seq0, time0, data: serde_json::from_str(data.get())?, author };
        require!(run.pieces().len() == run.data.dt.len() + 1, "a {kind} record needs one more piece than it has gaps");
        Ok(run)
    }

    /// The event as a run of one, if it is a delta that would read back as it is.
    pub fn of(event: &Event) -> Option<Self> {
        let data: Value = (&*event.kind == CHUNK).then(|| event.parse().ok())??;
        let text = |key: &str| data["chunk"][key].as_str().map(str::to_owned);
        let number = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let (of, piece) = match &*text("type")? {
            "text-delta" => (DeltaOf::Text, text("text")?),
            "reasoning-delta" => (DeltaOf::Reasoning, text("text")?),
            _ => (DeltaOf::Call { id: text("id")?, name: text("name") }, text("argumentsDelta")?),
        };
        let at = (number(&data["turn"])?, number(&data["step"])?);
        let mut run = Self::new(of, number(&data["chunk"]["index"])?, at, event.seq, event.time, event.author.clone());
        run.push(piece);
        (run.events(&run.seqs()).pop()?.data.get() == event.data.get()).then_some(run)
    }

    fn pieces(&self) -> &Vec<String> {
        if self.kind == CALL { &self.data.args } else { &self.data.texts }
    }

    /// Adds a member with the time of the last one.
    pub fn push(&mut self, piece: String) {
        let pieces = if self.kind == CALL { &mut self.data.args } else { &mut self.data.texts };
        if !pieces.is_empty() {
            self.data.dt.push(0);
        }
        pieces.push(piece);
    }

    pub fn accepts(&self, of: &DeltaOf, index: u32) -> bool {
        let same_block = match of {
            DeltaOf::Text => self.kind == TEXT,
            DeltaOf::Reasoning => self.kind == REASONING,
            DeltaOf::Call { id, name } => self.data.id.as_ref() == Some(id) && self.data.name == *name,
        };
        same_block && self.data.index == index && self.pieces().len() < MAX_MEMBERS
    }

    /// Takes in the members of the run that follows it, or gives that run back.
    pub fn join(&mut self, next: Self) -> Option<Self> {
        let (ours, theirs) = (&self.data, &next.data);
        let same = (self.kind, &self.author, ours.index, &ours.id, &ours.name)
            == (next.kind, &next.author, theirs.index, &theirs.id, &theirs.name);
        if !same || self.pieces().len() + next.pieces().len() > MAX_MEMBERS {
            return Some(next);
        }
        self.data.dt.push(next.time0.wrapping_sub(self.last_time()) as i64);
        self.data.dt.extend(next.data.dt);
        self.data.texts.extend(next.data.texts);
        self.data.args.extend(next.data.args);
        None
    }

    pub fn seqs(&self) -> Range<u64> {
        self.seq0..self.seq0 + self.pieces().len() as u64
    }

    pub fn last_time(&self) -> u64 {
        self.data.dt.iter().fold(self.time0, |time, gap| time.wrapping_add_signed(*gap))
    }

    pub fn weight(&self) -> usize {
        self.pieces().iter().map(|piece| piece.len() + size_of::<(String, i64)>()).sum()
    }

    pub fn events(&self, range: &Range<u64>) -> Vec<Event> {
        let Members { turn, step, index, .. } = self.data;
        let (id, name) = (self.data.id.as_deref().unwrap_or_default(), self.data.name.as_deref());
        let times = [0].iter().chain(&self.data.dt).scan(self.time0, |time, gap| {
            *time = time.wrapping_add_signed(*gap);
            Some(*time)
        });
        let members = self.seqs().zip(times).zip(self.pieces()).filter(|((seq, _), _)| range.contains(seq));
        let events = members.map(|((seq, time), text)| {
            let chunk = match self.kind {
                TEXT => Delta::Text { index, text },
                REASONING => Delta::Reasoning { index, text },
                _ => Delta::Call { index, id, name, arguments_delta: text },
            };
            let data = to_raw_value(&ChunkData { turn, step, chunk }).expect("a delta is plain data");
            Event::new(CHUNK, seq, time, data.into(), self.author.clone())
        });
        events.collect()
    }
}
