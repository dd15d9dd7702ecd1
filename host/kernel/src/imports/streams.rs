//! `host/streams`.

use std::sync::Arc;

use futures::{Stream, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use wasmtime::component::Resource;

use super::methods;
use super::wit::messages::Chunk;
use super::wit::tasks::Owner;
use super::wit::{streams, types};
use crate::call::{Guest, Object, Parcel};
use crate::live::{Buffer, Inlet, Outlet, Reader, Signal, Writer};
use crate::{Error, Kind, Result};

pub type Reply = Outlet<(Vec<Chunk>, OwnedSemaphorePermit)>;
pub type ReplyWriter = Inlet<(Vec<Chunk>, OwnedSemaphorePermit)>;
pub type Receiver = Outlet<Parcel>;
pub type Sender = Inlet<Parcel>;

const MAX_BUFFER: usize = 512 << 20;

/// About the memory that a chunk takes. Those that come once in a reply are not worth a case each.
fn weight(chunk: &Chunk) -> usize {
    size_of::<Chunk>()
        + match chunk {
            Chunk::Text(delta) | Chunk::Reasoning(delta) => delta.text.len(),
            other => format!("{other:?}").len(),
        }
}

impl Guest {
    /// Starts a task that writes to `sink`, and makes its outcome the end of `items`.
    fn produce<S: Send + Sync + 'static, T, I: Stream<Item = Result<T>>>(
        &mut self,
        name: String,
        input: types::Parcel,
        (sink, items): (S, I),
    ) -> Result<impl Stream<Item = Result<T>> + use<S, T, I>> {
        let mut input = self.take_parcel(input)?;
        input.objects.push(Object::new(Arc::new(sink)));
        let task = self.start_task(name, input, Owner::Handle)?;
        let failure = futures::stream::once(async move { task.outcome().await.err() });
        Ok(items.chain(failure.filter_map(std::future::ready).map(Err)))
    }
}

impl streams::Host for Guest {
    fn pipe(&mut self) -> wasmtime::Result<(Resource<Writer>, Resource<Reader>)> {
        let (writer, far) = Writer::pipe();
        // A server has one for each client, mostly idle, and reading from it takes no system call.
        let pieces = tokio_util::io::ReaderStream::new(far).map(|piece| Ok(piece?));
        Ok((self.give(writer)?, self.give(Reader::new(pieces))?))
    }

    fn channel(&mut self) -> wasmtime::Result<(Resource<Sender>, Resource<Receiver>)> {
        let (sender, parcels) = Sender::open();
        Ok((self.give(sender)?, self.give(Receiver::new(parcels))?))
    }

    fn produce_bytes(&mut self, name: String, input: types::Parcel) -> Result<Resource<Reader>> {
        let (writer, far) = Writer::pipe();
        let bytes = self.produce(name, input, (writer, Reader::io_stream(far)))?;
        self.give(Reader::new(bytes))
    }

    fn produce_reply(&mut self, name: String, input: types::Parcel) -> Result<Resource<Reply>> {
        let chunks = self.produce(name, input, ReplyWriter::open())?;
        self.give(Reply::new(chunks))
    }
}

impl streams::HostBuffer for Guest {
    fn new(&mut self, bytes: Vec<u8>) -> wasmtime::Result<Resource<Buffer>> {
        Ok(self.give(Buffer::from(bytes))?)
    }

    fn concat(&mut self, parts: Vec<Resource<Buffer>>) -> Result<Resource<Buffer>> {
        let parts = parts.iter().map(|part| self.get(part)).collect::<Result<Vec<_>>>()?;
        if parts.iter().map(|part| part.len()).sum::<usize>() > MAX_BUFFER {
            return Err(Error::new(Kind::Limit, "TOO_LARGE", "a buffer holds at most 512 MiB"));
        }
        self.give(Buffer::concat(&parts))
    }

    fn size(&mut self, this: Resource<Buffer>) -> wasmtime::Result<u64> {
        Ok(self.get(&this)?.len() as u64)
    }

    fn read(&mut self, this: Resource<Buffer>, offset: u64, max: u64) -> wasmtime::Result<Vec<u8>> {
        Ok(self.get(&this)?.copy(offset as usize, max as usize))
    }

    methods!(Buffer: share, from_shared, drop);
}

impl streams::HostReader for Guest {
    async fn read(&mut self, this: Resource<Reader>, max: u32) -> Result<Vec<u8>> {
        Ok(self.wait(self.get(&this)?.read(max.max(1) as usize)).await??.into())
    }

    async fn read_line(&mut self, this: Resource<Reader>, max: u32) -> Result<Vec<u8>> {
        Ok(self.wait(self.get(&this)?.read_line(MAX_BUFFER.min(max as usize))).await??.into())
    }

    async fn read_all(&mut self, this: Resource<Reader>, max: u64) -> Result<Resource<Buffer>> {
        let all = self.wait(self.get(&this)?.read_all(MAX_BUFFER.min(max as usize))).await??;
        self.give(all)
    }

    fn line_ready(&mut self, this: Resource<Reader>, max: u32) -> wasmtime::Result<Resource<Signal>> {
        let max = MAX_BUFFER.min(max as usize);
        Ok(self.give(Signal::new(self.get(&this)?, move |reader| async move { reader.line_ready(max).await }))?)
    }

    methods!(Reader: ready, share, from_shared, drop);
}

impl streams::HostWriter for Guest {
    async fn write(&mut self, this: Resource<Writer>, bytes: Vec<u8>) -> Result<()> {
        self.get(&this)?.write(bytes.into(), &self.cancel()).await
    }

    fn close(&mut self, this: Resource<Writer>) -> wasmtime::Result<()> {
        self.get(&this)?.close();
        Ok(())
    }

    methods!(Writer: share, from_shared, drop);
}

impl streams::HostReply for Guest {
    async fn read(&mut self, this: Resource<Reply>) -> Result<Vec<Chunk>> {
        Ok(self.wait(self.get(&this)?.next()).await??.map(|(chunks, _charge)| chunks).unwrap_or_default())
    }

    methods!(Reply: ready, share, from_shared, drop);
}

impl streams::HostReplyWriter for Guest {
    async fn write(&mut self, this: Resource<ReplyWriter>, chunks: Vec<Chunk>) -> Result<()> {
        // An empty batch would read as the end.
        if chunks.is_empty() {
            return Ok(());
        }
        let charge = self.frame().mount.row.charge(chunks.iter().map(weight).sum())?;
        self.cancel().try_run(self.get(&this)?.send((chunks, charge))).await?
    }

    methods!(ReplyWriter: from_shared, drop);
}

impl streams::HostReceiver for Guest {
    async fn receive(&mut self, this: Resource<Receiver>) -> Result<Option<types::Parcel>> {
        let parcel = self.wait(self.get(&this)?.next()).await??;
        parcel.map(|parcel| self.give_parcel(parcel)).transpose()
    }

    methods!(Receiver: ready, share, from_shared, drop);
}

impl streams::HostSender for Guest {
    async fn send(&mut self, this: Resource<Sender>, parcel: types::Parcel) -> Result<()> {
        let parcel = self.take_parcel(parcel)?.charged_to(&self.frame().mount.row)?;
        self.cancel().try_run(self.get(&this)?.send(parcel)).await?
    }

    methods!(Sender: share, from_shared, drop);
}
