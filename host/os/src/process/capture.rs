//! The start and the end of a stream, in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

pub struct Capture {
    head: Vec<u8>,
    /// The last bytes of those that did not fit in `head`.
    tail: VecDeque<u8>,
    head_limit: usize,
    tail_limit: usize,
    whole_limit: u64,
    size: u64,
    /// All of the stream, from when memory no longer holds it until it passes `whole_limit`.
    spill: Option<File>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub head: Vec<u8>,
    pub omitted: u64,
    pub tail: Vec<u8>,
    pub end: u64,
}

impl Capture {
    pub fn new(head_limit: usize, tail_limit: usize, whole_limit: u64) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), head_limit, tail_limit, whole_limit, size: 0, spill: None }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, bytes: &[u8]) {
        // A full disk costs the spill, and not the command's result.
        self.spill = self.spill_with(bytes).ok().flatten();
        self.size += bytes.len() as u64;
        let (start, rest) = bytes.split_at(bytes.len().min(self.head_limit - self.head.len()));
        self.head.extend_from_slice(start);
        let rest = &rest[rest.len().saturating_sub(self.tail_limit)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.tail_limit));
        self.tail.extend(rest);
    }

    fn spill_with(&mut self, bytes: &[u8]) -> io::Result<Option<File>> {
        let size = self.size + bytes.len() as u64;
        if size > self.whole_limit || size <= (self.head_limit + self.tail_limit) as u64 {
            return Ok(None);
        }
        let mut file = match self.spill.take() {
            Some(file) => file,
            None if self.has_gap() => return Ok(None),
            None => {
                let mut file = tempfile::tempfile()?;
                file.write_all(&self.span(0, self.size))?;
                file
            }
        };
        file.write_all(bytes)?;
        Ok(Some(file))
    }

    /// From `offset` on: at most `head` bytes of the start, and `tail` of the end.
    pub fn excerpt(&self, offset: u64, head: u64, tail: u64) -> Excerpt {
        let offset = offset.min(self.size);
        let head = self.span(offset, offset.saturating_add(head).min(self.size));
        let after = offset + head.len() as u64;
        let kept_from = if self.has_gap() { self.tail_start() } else { 0 };
        let resume = self.size.saturating_sub(tail).max(after).max(kept_from);
        Excerpt { head, omitted: resume - after, tail: self.span(resume, self.size), end: self.size }
    }

    /// At most `max` bytes of the whole stream, or none if it was too much to keep.
    pub fn read_whole(&self, offset: u64, max: u64) -> Option<Vec<u8>> {
        let end = offset.saturating_add(max).min(self.size);
        if !self.has_gap() {
            return Some(self.span(offset, end));
        }
        let mut bytes = vec![0; end.saturating_sub(offset) as usize];
        self.spill.as_ref()?.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    fn tail_start(&self) -> u64 {
        self.size - self.tail.len() as u64
    }

    fn has_gap(&self) -> bool {
        self.tail_start() > self.head.len() as u64
    }

    /// The bytes in memory from `start` to `end`, or to where the gap begins.
    fn span(&self, start: u64, end: u64) -> Vec<u8> {
        let (front, back) = self.tail.as_slices();
        let parts = [(0, &self.head[..]), (self.tail_start(), front), (self.size - back.len() as u64, back)];
        let mut bytes = Vec::new();
        for (at, part) in parts {
            let from = start + bytes.len() as u64;
            let to = end.min(at + part.len() as u64);
            if at <= from && from < to {
                bytes.extend_from_slice(&part[(from - at) as usize..(to - at) as usize]);
            }
        }
        bytes
    }
}
