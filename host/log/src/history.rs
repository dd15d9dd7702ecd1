//! The part of a log that stays in memory: all that is not stored yet, a bounded tail of what is,
//! and the last event of each type.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::TypeFilter;
use crate::event::{Event, Record, overlap};

/// Enough for listeners that keep up, and small enough for a thousand live sessions.
const RECENT_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct History {
    recent: VecDeque<Record>,
    weight: usize,
    types: BTreeMap<Arc<str>, Seen>,
    /// Events before this seq are in the store.
    pub stored: u64,
    /// Records before this seq have been handed to the store, so they must not grow.
    sealed: u64,
    pub next_seq: u64,
    pub last_time: u64,
}

struct Seen {
    /// From its first event to its last one that is only in the store.
    evicted: Range<u64>,
    last: Event,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

impl History {
    /// A history with nothing recent, from what `types` gave.
    pub fn restore(types: Vec<(u64, Event)>) -> Self {
        let (next_seq, last_time) = types.iter().map(|(_, last)| (last.seq + 1, last.time)).max().unwrap_or_default();
        let types =
            types.into_iter().map(|(first, last)| (last.kind.clone(), Seen { evicted: first..last.seq + 1, last }));
        Self { types: types.collect(), stored: next_seq, sealed: next_seq, next_seq, last_time, ..Self::default() }
    }

    /// Each type's first seq and last event.
    pub fn types(&self) -> impl Iterator<Item = (u64, &Event)> {
        self.types.values().map(|seen| (seen.evicted.start, &seen.last))
    }

    pub fn push(&mut self, record: Record) {
        let seqs = record.seqs();
        let Some(last) = record.events(&(seqs.end - 1..seqs.end)).pop() else { return };
        (self.next_seq, self.last_time) = (seqs.end, last.time);
        match self.types.get_mut(&last.kind) {
            Some(seen) => seen.last = last,
            None => drop(self.types.insert(last.kind.clone(), Seen { evicted: seqs.start..seqs.start, last })),
        }
        self.weight += record.weight();
        match (self.recent.back_mut(), record) {
            (Some(Record::Run(open)), Record::Run(run)) if open.seqs().start >= self.sealed => match open.join(run) {
                Some(apart) => self.recent.push_back(Record::Run(apart)),
                None => self.weight -= size_of::<Record>(),
            },
            (_, record) => self.recent.push_back(record),
        }
    }

    /// The records that the store lacks.
    pub fn unstored(&self) -> impl Iterator<Item = &Record> {
        self.recent.range(self.recent.partition_point(|record| record.seqs().start < self.stored)..)
    }

    pub fn seal(&mut self) {
        self.sealed = self.next_seq;
    }

    /// Notes that the store has the events before `end`, and forgets the oldest of them.
    pub fn settle(&mut self, end: u64) {
        self.stored = end;
        while self.weight > RECENT_BYTES
            && let Some(record) = self.recent.pop_front_if(|record| record.seqs().end <= end)
        {
            self.weight -= record.weight();
            if let Some(seen) = self.types.get_mut(record.kind()) {
                seen.evicted.end = record.seqs().end;
            }
        }
    }

    pub fn last(&self, kind: &str) -> Option<&Event> {
        self.types.get(kind).map(|seen| &seen.last)
    }

    /// How many types there are under the first part of this one.
    pub fn kin(&self, kind: &str) -> usize {
        let namespace = kind.split_inclusive('/').next().unwrap_or_default();
        self.types.keys().filter(|known| known.starts_with(namespace)).count()
    }

    pub fn has_since(&self, seq: u64, filter: &TypeFilter) -> bool {
        self.types.iter().any(|(kind, seen)| seen.last.seq >= seq && filter.matches(kind))
    }

    /// The seqs outside which only memory need be searched for these types.
    pub fn evicted(&self, filter: &TypeFilter) -> Range<u64> {
        let spans = self.types.iter().filter(|(kind, seen)| !seen.evicted.is_empty() && filter.matches(kind));
        let spans = spans.map(|(_, seen)| seen.evicted.clone());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    pub fn recent(&self) -> (Range<u64>, &VecDeque<Record>) {
        (self.recent.front().map_or(self.next_seq, |record| record.seqs().start)..self.next_seq, &self.recent)
    }
}

/// A read in progress: the seqs still to look at, and the events found, in the order of the search.
pub(crate) struct Search<'a> {
    pub range: Range<u64>,
    pub filter: &'a TypeFilter,
    pub direction: Direction,
    pub max: usize,
    /// The bytes that it may still find. The event that uses them up is the last.
    pub room: usize,
    pub found: Vec<Event>,
}

impl Search<'_> {
    pub fn is_done(&self) -> bool {
        self.range.is_empty() || self.is_full()
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.max || self.room == 0
    }

    /// Takes what it needs from `records`, which hold every match in `span`, and moves past that span.
    pub fn take(&mut self, span: &Range<u64>, records: &VecDeque<Record>) {
        let span = overlap(span, &self.range);
        let first = records.partition_point(|record| record.seqs().end <= span.start);
        let end = records.partition_point(|record| record.seqs().start < span.end).max(first);
        let mut records = records.range(first..end).filter(|record| self.filter.matches(record.kind()));
        let forward = self.direction == Direction::Forward;
        while !self.is_full()
            && let Some(record) = if forward { records.next() } else { records.next_back() }
        {
            let (seqs, room) = (overlap(&span, &record.seqs()), (self.max - self.found.len()) as u64);
            let before = self.found.len();
            if forward {
                self.found.extend(record.events(&(seqs.start..seqs.end.min(seqs.start.saturating_add(room)))));
            } else {
                let events = record.events(&(seqs.start.max(seqs.end.saturating_sub(room))..seqs.end));
                self.found.extend(events.into_iter().rev());
            }
            let bytes = self.found[before..].iter().map(|event| size_of::<Event>() + event.data.get().len());
            self.room = self.room.saturating_sub(bytes.sum());
        }
        self.range = if forward { span.end..self.range.end } else { self.range.start..span.start };
    }
}
