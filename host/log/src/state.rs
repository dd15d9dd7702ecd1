//! A session's state in memory, and how it is loaded.
//!
//! Now and then a commit carries a checkpoint of that state, so that loading costs what the live
//! context does and not what the log's length does. A checkpoint is only a cache: without one, or
//! with one that cannot be read, the log is folded from its start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::event::{Record, Seqs, write_line};
use crate::fold::{Fold, OpenCall};
use crate::frame::{self, Batch, Frame};
use crate::history::History;
use crate::store::{CHECKPOINT, Store};
use crate::surface::{Header, Node};
use crate::{Position, Result, TypeFilter};

/// Fewer records than this are folded in a few milliseconds.
const CHECKPOINT_RECORDS: usize = 4096;

#[derive(Default)]
pub(crate) struct State {
    pub fold: Fold,
    pub history: History,
    /// The records since the last checkpoint, and their weight.
    since_checkpoint: (usize, u64),
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    at: Position,
    nodes: Vec<Node>,
    header: Option<Box<RawValue>>,
    calls: Vec<OpenCall>,
    chunks: Seqs,
    /// For each type, its first seq and its last event.
    types: Vec<(u64, Arc<RawValue>)>,
}

impl State {
    /// The state after at least `events` stored events.
    pub fn load(store: &dyn Store, id: &str, events: u64) -> Result<Self> {
        let mut state = store.get(id, CHECKPOINT)?.and_then(|value| Self::restore(value.bytes)).unwrap_or_default();
        frame::scan(store, id, state.fold.at.next_seq..events, &TypeFilter::all(), |record| state.absorb(record))?;
        if state.fold.at.next_seq < events {
            return Err(frame::missing(id, state.fold.at.next_seq));
        }
        Ok(state)
    }

    /// Takes in a record that is in the store.
    pub fn absorb(&mut self, record: Record) -> Result<()> {
        self.fold.apply(&record)?;
        self.remember(record);
        self.history.seal();
        self.history.settle(self.fold.at.next_seq);
        Ok(())
    }

    /// Takes in a record that the fold already has.
    pub fn remember(&mut self, record: Record) {
        let before = self.history.recent().1.len();
        self.since_checkpoint.1 += record.weight() as u64;
        self.history.push(record);
        // Deltas that join a run add nothing to fold.
        self.since_checkpoint.0 += self.history.recent().1.len() - before;
    }

    /// Not before the log has grown by a checkpoint's size, which keeps their cost in proportion.
    pub fn is_checkpoint_due(&self) -> bool {
        self.since_checkpoint.0 >= CHECKPOINT_RECORDS && self.since_checkpoint.1 >= self.fold.surface.bytes
    }

    /// Adds a checkpoint, if one is due, to a batch that ends where this state does.
    pub fn checkpoint(&mut self, batch: &mut Batch) {
        if !self.is_checkpoint_due() {
            return;
        }
        self.since_checkpoint = (0, 0);
        let Fold { at, surface, header, calls, chunks } = self.fold.clone();
        let types = self
            .history
            .types()
            .filter_map(|(first, last)| Some((first, serde_json::value::to_raw_value(last).ok()?.into())));
        let (nodes, header) = (surface.nodes(0, usize::MAX), header.map(|header| header.json.clone()));
        write_line(
            &Checkpoint { at, nodes, header, calls, chunks, types: types.collect() },
            batch.checkpoint.insert(Vec::new()),
        );
    }

    fn restore(body: Vec<u8>) -> Option<Self> {
        let saved: Checkpoint = serde_json::from_slice(&Frame { seqs: 0..0, body }.lines().ok()?).ok()?;
        let Checkpoint { at, nodes, header, calls, chunks, types } = saved;
        let mut fold = Fold { at, header: header.as_deref().map(Header::new), calls, chunks, ..Fold::default() };
        nodes.into_iter().for_each(|node| fold.surface.push(node));
        let types = types
            .into_iter()
            .map(|(first, last)| Some((first, Record::parse(last.get()).ok()?.events(&(0..u64::MAX)).pop()?)));
        Some(Self { fold, history: History::restore(types.collect::<Option<_>>()?), since_checkpoint: (0, 0) })
    }
}
