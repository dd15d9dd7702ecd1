//! Request bodies made of shared segments, and response bodies with secrets masked.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};
use futures::Stream;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{Error, root_cause};

/// A shorter value is a placeholder such as `none`, and masking it would garble ordinary words.
const SHORTEST_SECRET: usize = 8;
const READ_AHEAD: usize = 256 << 10;
const MASK: &[u8] = b"[secret]";

pub struct Body {
    incoming: Incoming,
    mask: Option<Mask>,
    /// The end of what has arrived, while it could be the start of a secret.
    held: Vec<u8>,
    origin: String,
}

impl Body {
    pub(super) fn new(incoming: Incoming, mask: Option<Mask>, origin: String) -> Self {
        Self { incoming, mask, held: Vec::new(), origin }
    }

    /// Reads on while the consumer is busy, so that many small frames reach it as one piece, which is never empty.
    /// Dropping the stream closes the connection, unless the body had ended.
    pub fn read_ahead(mut self) -> impl Stream<Item = Result<Bytes, Error>> + Send {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        tokio::spawn(async move {
            let mut ahead = Vec::new();
            let failure = loop {
                tokio::select! {
                    biased;
                    room = sender.reserve(), if !ahead.is_empty() => match room {
                        Ok(room) => room.send(Ok(std::mem::take(&mut ahead).into())),
                        Err(_) => return,
                    },
                    next = self.next(), if ahead.len() < READ_AHEAD => match next {
                        Ok(Some(bytes)) => ahead.extend_from_slice(&bytes),
                        end => break end.err(),
                    },
                    () = sender.closed() => return,
                }
            };
            for last in (!ahead.is_empty()).then(|| Ok(ahead.into())).into_iter().chain(failure.map(Err)) {
                let _ = sender.send(last).await;
            }
        });
        futures::stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    /// Safe to cancel.
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.incoming.frame().await {
            let broken = |error| Error::Exchange { origin: self.origin.clone(), cause: root_cause(&error) };
            let mut bytes = frame.map_err(broken)?.into_data().unwrap_or_default();
            if let Some(mask) = &self.mask {
                self.held.extend_from_slice(&bytes);
                let mut masked = mask.whole(std::mem::take(&mut self.held));
                self.held = masked.split_off(mask.undecided_from(&masked));
                bytes = masked.into();
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
        Ok((!self.held.is_empty()).then(|| std::mem::take(&mut self.held).into()))
    }
}

pub(super) struct Mask(Vec<String>);

impl Mask {
    /// For headers and refusals, where servers quote what they were sent.
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        Self(secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).map(Into::into).collect())
    }

    /// For a stream of events, which carries content as well as errors: only what cannot be a placeholder.
    pub(super) fn narrowed(mut self) -> Self {
        self.0.retain(|secret| secret.len() >= 2 * SHORTEST_SECRET && secret.contains(char::is_numeric));
        self
    }

    pub(super) fn whole(&self, text: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(text, |text, secret| {
            let (mut masked, mut done) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(&text, secret) {
                masked.extend([&text[done..at], MASK].concat());
                done = at + secret.len();
            }
            if done == 0 { text } else { [&masked, &text[done..]].concat() }
        })
    }

    fn undecided_from(&self, text: &[u8]) -> usize {
        let longest = self.0.iter().map(String::len).max().unwrap_or(0);
        (text.len().saturating_sub(longest)..text.len())
            .find(|&start| self.0.iter().any(|secret| secret.as_bytes().starts_with(&text[start..])))
            .unwrap_or(text.len())
    }
}

/// Many `Bytes` as one buffer, which hyper writes with vectored calls.
pub(super) struct Segments {
    parts: VecDeque<Bytes>,
    remaining: usize,
}

impl Segments {
    pub(super) fn new(mut parts: Vec<Bytes>) -> Self {
        parts.retain(|part| !part.is_empty());
        Self { remaining: parts.iter().map(Bytes::len).sum(), parts: parts.into() }
    }
}

impl Buf for Segments {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.parts.front().map_or(&[], |part| part)
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        slots.iter_mut().zip(&self.parts).map(|(slot, part)| *slot = IoSlice::new(part)).count()
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while let Some(part) = self.parts.front_mut() {
            if count < part.len() {
                return part.advance(count);
            }
            count -= part.len();
            self.parts.pop_front();
        }
    }
}
