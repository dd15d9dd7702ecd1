//! Events, and the records that they are stored as: one line of JSON for an event or a run of deltas.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::require;
use crate::run::Run;
use crate::{Error, Result};

pub(crate) const CHUNK: &str = "assistant/chunk";
/// The types whose events put a message on the surface.
pub const MESSAGE_TYPES: [&str; 3] = ["user/message", "assistant/message", "tool/result"];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    pub seq: u64,
    pub time: u64,
    pub data: Arc<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) surface_op: Option<SurfaceOp>,
    #[serde(rename = "sourceEventSeqs", skip_serializing_if = "Option::is_none")]
    pub(crate) sources: Option<Seqs>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ignorable: bool,
}

impl Event {
    pub(crate) fn new(kind: &str, seq: u64, time: u64, data: Arc<RawValue>, author: Option<Arc<str>>) -> Self {
        Self { kind: kind.into(), seq, time, data, author, surface_op: None, sources: None, ignorable: false }
    }

    /// An object with the envelope's optional keys, if it has any.
    pub fn extra(&self) -> Option<String> {
        let mut extra = serde_json::Map::new();
        if let Some(op) = self.surface_op {
            extra.insert("surfaceOp".into(), json!(op));
        }
        if let Some(sources) = &self.sources {
            extra.insert("sourceEventSeqs".into(), json!(sources.spelled_out()));
        }
        if self.ignorable {
            extra.insert("ignorable".into(), true.into());
        }
        (!extra.is_empty()).then(|| Value::Object(extra).to_string())
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.data.get())
            .map_err(|error| Error::ill_formed(format!("the data of a {} is wrong: {error}", self.kind)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SurfaceOp {
    Append,
    #[serde(untagged)]
    Replace {
        op: Replace,
        start: u64,
        end: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Replace {
    Replace,
}

/// The seqs that an event cites. Neighbours are stored as one range, so a reply of any length is cited in a few bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seqs(Vec<Span>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Span {
    One(u64),
    Through(u64, u64),
}

impl Span {
    fn ends(self) -> (u64, u64) {
        match self {
            Self::One(seq) => (seq, seq),
            Self::Through(first, last) => (first, last),
        }
    }
}

impl Seqs {
    pub fn add(&mut self, seqs: Range<u64>) {
        let joined = self.0.pop_if(|span| span.ends().1 + 1 == seqs.start);
        let (first, last) = (joined.map_or(seqs.start, |span| span.ends().0), seqs.end - 1);
        self.0.push(if first == last { Span::One(first) } else { Span::Through(first, last) });
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|span| span.ends()).flat_map(|(first, last)| first..=last)
    }

    pub fn spelled_out(&self) -> Self {
        Self(self.iter().map(Span::One).collect())
    }

    /// Whether these could be distinct events before `seq`.
    pub fn precede(&self, seq: u64) -> bool {
        let mut spans = self.0.iter().map(|span| span.ends());
        let count = spans.try_fold(0, |n, (first, last)| (first <= last && last < seq).then(|| n + last - first + 1));
        count.is_some_and(|count| count <= seq)
    }
}

impl FromIterator<u64> for Seqs {
    fn from_iter<T: IntoIterator<Item = u64>>(seqs: T) -> Self {
        let mut all = Self::default();
        seqs.into_iter().for_each(|seq| all.add(seq..seq + 1));
        all
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Record {
    One(Event),
    Run(Run),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(alias = "seq0")]
    seq: u32,
    #[serde(alias = "time0")]
    time: u64,
    data: &'a RawValue,
    author: Option<Arc<str>>,
    surface_op: Option<SurfaceOp>,
    source_event_seqs: Option<Seqs>,
    #[serde(default)]
    ignorable: bool,
}

impl Record {
    pub fn parse(line: &str) -> Result<Self> {
        let line: Line = serde_json::from_str(line)?;
        let seq = line.seq.into();
        if Run::is_type(&line.kind) {
            return Run::parse(&line.kind, seq, line.time, line.data, line.author).map(Self::Run);
        }
        let event = Event::new(&line.kind, seq, line.time, line.data.to_owned().into(), line.author);
        let (surface_op, sources, ignorable) = (line.surface_op, line.source_event_seqs, line.ignorable);
        Ok(Self::One(Event { surface_op, sources, ignorable, ..event }))
    }

    /// The type of the events in a line that this crate wrote, without the cost of parsing it.
    pub fn peek(line: &str) -> Option<&str> {
        let (kind, _) = line.strip_prefix(r#"{"type":""#)?.split_once('"')?;
        Some(if Run::is_type(kind) { CHUNK } else { kind })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::One(event) => write_line(event, out),
            Self::Run(run) => write_line(run, out),
        }
    }

    pub fn kind(&self) -> &str {
        match self {
            Self::One(event) => &event.kind,
            Self::Run(_) => CHUNK,
        }
    }

    pub fn seqs(&self) -> Range<u64> {
        match self {
            Self::One(event) => event.seq..event.seq + 1,
            Self::Run(run) => run.seqs(),
        }
    }

    pub fn time(&self) -> u64 {
        match self {
            Self::One(event) => event.time,
            Self::Run(run) => run.last_time(),
        }
    }

    /// Roughly the memory that it holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::One(event) => event.data.get().len(),
                Self::Run(run) => run.weight(),
            }
    }

    /// Its events that lie in `range`.
    pub fn events(&self, range: &Range<u64>) -> Vec<Event> {
        match self {
            Self::One(event) => range.contains(&event.seq).then(|| event.clone()).into_iter().collect(),
            Self::Run(run) => run.events(range),
        }
    }
}

pub(crate) fn write_line(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(&mut *out, value).expect("a record has only string keys");
    out.push(b'\n');
}

/// `value` as JSON on one line. JSON has line breaks only between its tokens, so they can go.
pub(crate) fn raw(value: &impl Serialize) -> Result<Arc<RawValue>> {
    const MAX_BYTES: usize = 64 << 20;
    let json = serde_json::value::to_raw_value(value)?;
    require!(json.get().len() <= MAX_BYTES, "an event may hold at most 64 MiB; store larger data as an attachment");
    if json.get().contains('\n') || json.get().contains('\r') {
        return Ok(RawValue::from_string(json.get().replace(['\n', '\r'], " "))?.into());
    }
    Ok(json.into())
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
