//! The resource `capture`: a task that drains a stream into bounded memory.

use tenon_os::process as os;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::Resource;

use super::interface::{Excerpt, HostCapture};
use crate::call::Guest;
use crate::imports::methods;
use crate::live::{Reader, Signal, Writer};
use crate::{Error, Kind, Result};

const MAX_PART: u32 = 16 << 20;
const MAX_WHOLE: u64 = 256 << 20;
const COPY_SIZE: u64 = 256 << 10;

pub struct Capture {
    /// The sender goes when the stream ends.
    kept: watch::Receiver<os::Capture>,
    /// The most memory and disk that it can come to use.
    pub(crate) capacity: usize,
    _drain: AbortOnDropHandle<()>,
}

impl Guest {
    fn capture_signal(&mut self, this: &Resource<Capture>, above: u64) -> Result<Resource<Signal>> {
        self.give(Signal::new(self.get(this)?, move |capture| async move {
            let _ = capture.kept.clone().wait_for(|kept| kept.size() > above).await;
        }))
    }
}

impl HostCapture for Guest {
    fn start(&mut self, source: Resource<Reader>, head: u32, tail: u32, whole: u64) -> Result<Resource<Capture>> {
        if head.max(tail) > MAX_PART || whole > MAX_WHOLE {
            let message = "a capture keeps at most 16 MiB of each end, and 256 MiB whole";
            return Err(Error::new(Kind::Limit, "TOO_LARGE", message));
        }
        let source = self.get(&source)?;
        let (keeper, kept) = watch::channel(os::Capture::new(head as usize, tail as usize, whole));
        let drain = tokio::spawn(async move {
            while let Some(bytes) = source.read(usize::MAX).await.ok().filter(|bytes| !bytes.is_empty()) {
                keeper.send_modify(|kept| kept.push(&bytes));
            }
        });
        let capacity = (head + tail) as usize + whole as usize;
        self.give(Capture { kept, capacity, _drain: AbortOnDropHandle::new(drain) })
    }

    fn size(&mut self, this: Resource<Capture>) -> wasmtime::Result<u64> {
        Ok(self.get(&this)?.kept.borrow().size())
    }

    fn excerpt(&mut self, this: Resource<Capture>, offset: u64, head: u32, tail: u32) -> wasmtime::Result<Excerpt> {
        let os::Excerpt { head, omitted, tail, end } =
            self.get(&this)?.kept.borrow().excerpt(offset, head.into(), tail.into());
        Ok(Excerpt { head, omitted, tail, end })
    }

    async fn copy_to(&mut self, this: Resource<Capture>, destination: Resource<Writer>) -> Result<()> {
        let (capture, destination) = (self.get(&this)?, self.get(&destination)?);
        let size = capture.kept.borrow().size();
        for offset in (0..size).step_by(COPY_SIZE as usize) {
            let bytes = capture.kept.borrow().read_whole(offset, COPY_SIZE.min(size - offset));
            let bytes = bytes.ok_or_else(|| Error::new(Kind::Limit, "TOO_LARGE", "the stream was too long to keep"))?;
            destination.write(bytes.into(), &self.cancel()).await?;
        }
        Ok(())
    }

    fn grown(&mut self, this: Resource<Capture>, size: u64) -> wasmtime::Result<Resource<Signal>> {
        Ok(self.capture_signal(&this, size)?)
    }

    fn ended(&mut self, this: Resource<Capture>) -> wasmtime::Result<Resource<Signal>> {
        Ok(self.capture_signal(&this, u64::MAX)?)
    }

    methods!(Capture: share, from_shared, drop);
}
