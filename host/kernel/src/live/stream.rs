//! Bulk data that stays in the host: buffers, byte streams and streams of values.
//!
//! Reading is pulled by the reader and safe to abandon, so a cancelled call loses nothing.

use std::pin::Pin;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio_util::io::ReaderStream;

use crate::call::Cancel;
use crate::{Error, Kind, Result};

const READ_SIZE: usize = 64 << 10;

/// Says when reading from something would not wait.
pub struct Signal(pub(crate) Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>);

impl Signal {
    pub(crate) fn new<T: Send + Sync + 'static, F>(
        source: Arc<T>,
        ready: impl Fn(Arc<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self(Box::new(move || ready(source.clone()).boxed()))
    }
}

/// Immutable bytes in shared segments.
#[derive(Clone, Default)]
pub struct Buffer {
    segments: Vec<Bytes>,
    len: usize,
}

impl<T: Into<Bytes>> From<T> for Buffer {
    fn from(bytes: T) -> Self {
        let mut buffer = Self::default();
        buffer.push(bytes.into());
        buffer
    }
}

impl Buffer {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn segments(&self) -> &[Bytes] {
        &self.segments
    }

    /// Small segments merge like the digits of a binary counter, so a buffer that grows by many
    /// pushes has few segments, and each byte is copied only a few times.
    pub(crate) fn push(&mut self, mut segment: Bytes) {
        const LARGE: usize = 256 << 10;
        self.len += segment.len();
        while let Some(last) = self.segments.pop_if(|last| last.len() <= segment.len() && segment.len() < LARGE) {
            segment = [last, segment].concat().into();
        }
        self.segments.extend((!segment.is_empty()).then_some(segment));
    }

    /// Only the last part is merged into what precedes it. So a buffer that grows at its end stays in few segments,
    /// and one that is only framed by others is not copied.
    pub(crate) fn concat(parts: &[Arc<Self>]) -> Self {
        const MANY: usize = 1024;
        let mut whole = Self::default();
        for (index, part) in parts.iter().enumerate() {
            if index + 1 == parts.len() || whole.segments.len() + part.segments.len() > MANY {
                part.segments.iter().for_each(|segment| whole.push(segment.clone()));
            } else {
                whole.len += part.len;
                whole.segments.extend_from_slice(&part.segments);
            }
        }
        whole
    }

    pub(crate) fn copy(&self, mut offset: usize, max: usize) -> Vec<u8> {
        let wanted = max.min(self.len.saturating_sub(offset));
        let mut bytes = Vec::with_capacity(wanted);
        for segment in &self.segments {
            let rest = segment.get(offset..).unwrap_or_default();
            bytes.extend_from_slice(&rest[..rest.len().min(wanted - bytes.len())]);
            offset = offset.saturating_sub(segment.len());
        }
        bytes
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        match &self.segments[..] {
            [only] => only.clone(),
            _ => self.copy(0, self.len).into(),
        }
    }
}

/// A stream that remembers how it ended.
struct Source<T> {
    items: BoxStream<'static, Result<T>>,
    end: Option<Result<()>>,
}

impl<T> Source<T> {
    async fn next(&mut self) -> Option<T> {
        if self.end.is_none() {
            match self.items.next().await.transpose() {
                Ok(Some(item)) => return Some(item),
                end => self.end = Some(end.map(drop)),
            }
        }
        None
    }

    fn verdict(&self) -> Result<()> {
        self.end.clone().unwrap_or(Ok(()))
    }
}

pub struct Reader(Mutex<Unread>);

struct Unread {
    source: Source<Bytes>,
    bytes: BytesMut,
    /// How many of `bytes` are known to hold no line end.
    scanned: usize,
    /// The rest of a line that was too long is still to come.
    skipping: bool,
}

impl Unread {
    async fn fill(&mut self) -> bool {
        self.source.next().await.map(|more| self.bytes.extend_from_slice(&more)).is_some()
    }

    async fn some(&mut self) {
        while self.bytes.is_empty() && self.fill().await {}
    }

    fn take(&mut self, count: usize) -> Bytes {
        self.scanned = 0;
        self.bytes.split_to(count.min(self.bytes.len())).freeze()
    }

    /// Waits until the next line is whole, too long or the last, and returns its length so far.
    async fn line(&mut self, max: usize) -> usize {
        loop {
            let end = self.bytes[self.scanned..].iter().position(|byte| *byte == b'\n').map(|at| self.scanned + at + 1);
            self.scanned = end.map_or(self.bytes.len(), |end| end - 1);
            if self.skipping {
                self.take(end.unwrap_or(usize::MAX));
                self.skipping = end.is_none();
                if end.is_some() {
                    continue;
                }
            } else if let Some(end) = end {
                return end;
            }
            if self.bytes.len() > max || !self.fill().await {
                return self.bytes.len();
            }
        }
    }
}

impl Reader {
    pub(crate) fn new(bytes: impl Stream<Item = Result<Bytes>> + Send + 'static) -> Self {
        let source = Source { items: bytes.boxed(), end: None };
        Self(Mutex::new(Unread { source, bytes: BytesMut::new(), scanned: 0, skipping: false }))
    }

    pub(crate) fn from_io(io: impl AsyncRead + Send + 'static) -> Self {
        Self::new(Self::io_stream(io))
    }

    pub(crate) fn io_stream(io: impl AsyncRead + Send + 'static) -> impl Stream<Item = Result<Bytes>> {
        ReaderStream::with_capacity(io, READ_SIZE).map_err(Error::from)
    }

    /// Empty at the end.
    pub(crate) async fn read(&self, max: usize) -> Result<Bytes> {
        let mut unread = self.0.lock().await;
        unread.some().await;
        if unread.bytes.is_empty() {
            unread.source.verdict()?;
        }
        Ok(unread.take(max))
    }

    pub(crate) async fn read_line(&self, max: usize) -> Result<Bytes> {
        let mut unread = self.0.lock().await;
        let length = unread.line(max).await;
        if length == 0 {
            unread.source.verdict()?;
        }
        let line = unread.take(length);
        if length > max {
            unread.skipping = !line.ends_with(b"\n");
            return Err(Error::new(Kind::Limit, "LINE_TOO_LONG", format!("a line is longer than {max} bytes")));
        }
        Ok(line)
    }

    pub(crate) async fn read_all(&self, max: usize) -> Result<Buffer> {
        let mut unread = self.0.lock().await;
        while unread.bytes.len() <= max {
            if !unread.fill().await {
                unread.source.verdict()?;
                return Ok(unread.take(usize::MAX).into());
            }
        }
        Err(Error::new(Kind::Limit, "TOO_LARGE", format!("there are more than {max} bytes")))
    }

    pub(crate) async fn ready(&self) {
        self.0.lock().await.some().await;
    }

    pub(crate) async fn line_ready(&self, max: usize) {
        self.0.lock().await.line(max).await;
    }
}

type Sink = Pin<Box<dyn AsyncWrite + Send>>;

pub struct Writer(Arc<Mutex<Option<Sink>>>);

impl Writer {
    pub(crate) fn new(io: impl AsyncWrite + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::pin(io)))))
    }

    pub(crate) fn pipe() -> (Self, tokio::io::DuplexStream) {
        let (near, far) = tokio::io::duplex(4 * READ_SIZE);
        (Self::new(near), far)
    }

    /// A write that has begun is finished even if its call is cancelled, so that the other side
    /// never gets half of a message. It then succeeds, so that nobody sends the message twice.
    pub(crate) async fn write(&self, bytes: Buffer, cancel: &Cancel) -> Result<()> {
        let mut io = cancel.try_run(self.0.clone().lock_owned()).await?;
        let mut write = Box::pin(async move {
            let io = io.as_mut().ok_or(std::io::ErrorKind::BrokenPipe)?;
            for segment in bytes.segments() {
                io.write_all(segment).await?;
            }
            io.flush().await
        });
        match cancel.try_run(&mut write).await {
            Ok(written) => Ok(written?),
            Err(_) => {
                tokio::spawn(write);
                Ok(())
            }
        }
    }

    /// Takes effect after the writes before it.
    pub(crate) fn close(&self) {
        if let Ok(mut io) = self.0.try_lock() {
            *io = None;
        } else {
            tokio::spawn(self.0.clone().lock_owned().map(|mut io| *io = None));
        }
    }
}

/// The reading end of a stream of values.
pub struct Outlet<T>(Mutex<(Source<T>, Option<T>)>);

/// Its writing end.
pub struct Inlet<T>(mpsc::Sender<T>);

impl<T: Send + 'static> Inlet<T> {
    pub(crate) fn open() -> (Self, impl Stream<Item = Result<T>>) {
        const BACKLOG: usize = 16;
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        (Self(sender), futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok))
    }

    pub(crate) async fn send(&self, item: T) -> Result<()> {
        Ok(self.0.send(item).await.map_err(|_| std::io::Error::from(std::io::ErrorKind::BrokenPipe))?)
    }
}

impl<T> Outlet<T> {
    pub(crate) fn new(items: impl Stream<Item = Result<T>> + Send + 'static) -> Self {
        Self(Mutex::new((Source { items: items.boxed(), end: None }, None)))
    }

    pub(crate) async fn next(&self) -> Result<Option<T>> {
        let (source, peeked) = &mut *self.0.lock().await;
        let item = if peeked.is_some() { peeked.take() } else { source.next().await };
        if item.is_none() {
            source.verdict()?;
        }
        Ok(item)
    }

    pub(crate) async fn ready(&self) {
        let (source, peeked) = &mut *self.0.lock().await;
        if peeked.is_none() {
            *peeked = source.next().await;
        }
    }
}
