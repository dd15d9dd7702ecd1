//! What goes to a store and comes back: frames of whole lines, compressed when they are large.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;

use serde::Deserialize;
use zstd::bulk::Compressor;
use zstd::zstd_safe::DCtx;

use crate::event::Record;
use crate::store::{Direction, Store};
use crate::{Error, Info, Result, TypeFilter};

/// Below this, compression costs a step more time than the space is worth.
const COMPRESS_FROM: usize = 4 << 10;
/// A frame is read whole, so a long batch is split.
const SPLIT_AT: usize = 1 << 20;
pub(crate) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The records with these seqs. A store may treat the body as opaque.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub seqs: Range<u64>,
    pub body: Vec<u8>,
}

impl Frame {
    /// The body as JSONL.
    pub fn lines(&self) -> io::Result<Cow<'_, [u8]>> {
        if self.body.starts_with(&ZSTD_MAGIC) {
            return decompress(&self.body).map(Cow::Owned);
        }
        Ok(Cow::Borrowed(&self.body))
    }

    /// Hands `visit` each record of the given types. Its errors and the frame's own are reported as damage.
    pub(crate) fn records(
        &self,
        id: &str,
        filter: &TypeFilter,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let mut seq = self.seqs.start;
        let bytes = self.lines().map_err(|cause| Error::damaged(id, seq, cause))?;
        let (text, bad_text) = match str::from_utf8(&bytes) {
            Ok(text) => (Cow::Borrowed(text), false),
            Err(fault) => (String::from_utf8_lossy(&bytes[..fault.valid_up_to()]), true),
        };
        for line in text.lines().filter(|line| Record::peek(line).is_none_or(|kind| filter.matches(kind))) {
            let record = Record::parse(line).map_err(|cause| Error::damaged(id, seq, cause))?;
            let end = record.seqs().end;
            visit(record).map_err(|cause| Error::damaged(id, seq, cause))?;
            seq = end;
        }
        if bad_text { Err(Error::damaged(id, seq, "it is not UTF-8")) } else { Ok(()) }
    }
}

/// Hands `visit` the stored records of the given types that start in `range`, in order.
pub(crate) fn scan(
    store: &dyn Store,
    id: &str,
    mut range: Range<u64>,
    filter: &TypeFilter,
    mut visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    while !range.is_empty() {
        for frame in page(store, id, range.start, Direction::Forward)? {
            if !frame.seqs.contains(&range.start) {
                return Err(missing(id, range.start));
            }
            frame.records(
                id,
                filter,
                |record| if range.contains(&record.seqs().start) { visit(record) } else { Ok(()) },
            )?;
            range.start = frame.seqs.end;
            if range.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

/// Frames in order, of which one has the event at `seq`.
pub(crate) fn page(store: &dyn Store, id: &str, seq: u64, direction: Direction) -> Result<Vec<Frame>> {
    let frames = store.read(id, seq, direction)?;
    if frames.iter().any(|frame| frame.seqs.contains(&seq)) { Ok(frames) } else { Err(missing(id, seq)) }
}

pub(crate) fn missing(id: &str, seq: u64) -> Error {
    Error::damaged(id, seq, "it is missing from the store")
}

/// One session's part of a commit. It is stored whole or not at all.
#[derive(Clone, Debug)]
pub struct Batch {
    pub info: Info,
    /// It starts where the stored log ends. At zero it makes the session.
    pub seqs: Range<u64>,
    pub frames: Vec<Frame>,
    pub updated_at: u64,
    /// The new title, if it sets one.
    pub title: Option<String>,
    /// Speeds up loading. A store may keep it as the session's value `CHECKPOINT`, but only along with the events.
    pub checkpoint: Option<Vec<u8>>,
}

impl Batch {
    pub(crate) fn new(info: Info, start: u64) -> Self {
        Self {
            updated_at: info.created_at,
            info,
            seqs: start..start,
            frames: Vec::new(),
            title: None,
            checkpoint: None,
        }
    }

    pub(crate) fn push(&mut self, record: &Record) {
        #[derive(Deserialize)]
        struct Titled {
            title: String,
        }
        let seqs = record.seqs();
        let open = self.frames.pop_if(|frame| frame.body.len() < SPLIT_AT && !frame.body.starts_with(&ZSTD_MAGIC));
        let mut frame = open.unwrap_or_else(|| Frame { seqs: seqs.clone(), body: Vec::new() });
        record.write(&mut frame.body);
        (frame.seqs.end, self.seqs.end) = (seqs.end, seqs.end);
        if frame.body.len() >= SPLIT_AT {
            compress(&mut frame.body);
        }
        self.frames.push(frame);
        self.updated_at = self.updated_at.max(record.time());
        if let Record::One(event) = record
            && &*event.kind == "session/title"
            && let Ok(Titled { title }) = event.parse()
        {
            self.title = Some(title.chars().take(200).collect());
        }
    }

    pub(crate) fn finish(mut self) -> Self {
        self.frames.last_mut().map(|last| &mut last.body).into_iter().chain(&mut self.checkpoint).for_each(compress);
        self
    }
}

/// A body that cannot be compressed is stored as it is.
fn compress(body: &mut Vec<u8>) {
    thread_local! {
        static ZSTD: RefCell<io::Result<Compressor<'static>>> =
            RefCell::new(Compressor::new(3).and_then(|mut zstd| zstd.include_checksum(true).map(|()| zstd)));
    }
    if body.len() >= COMPRESS_FROM
        && !body.starts_with(&ZSTD_MAGIC)
        && let Some(mut packed) = ZSTD.with_borrow_mut(|zstd| zstd.as_mut().ok()?.compress(body).ok())
    {
        packed.shrink_to_fit();
        *body = packed;
    }
}

/// A context is reused, since making one costs more than a frame does.
fn decompress(body: &[u8]) -> io::Result<Vec<u8>> {
    thread_local!(static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    ZSTD.with_borrow_mut(|context| {
        let mut lines = Vec::new();
        zstd::Decoder::with_context(body, context).read_to_end(&mut lines).map(|_| lines)
    })
}
