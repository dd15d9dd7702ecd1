//! Tenon's standard streams, read and written without a thread or a buffer in between.
//!
//! Other processes share them, so they cannot be made non-blocking. Each operation first asks
//! whether it would wait.

use std::io;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

pub struct StandardStream {
    descriptor: BorrowedFd<'static>,
    /// Made at the first wait, since a file never waits and cannot be watched.
    watched: Option<AsyncFd<BorrowedFd<'static>>>,
}

impl StandardStream {
    pub fn stdin() -> Self {
        Self { descriptor: rustix::stdio::stdin(), watched: None }
    }

    pub fn stdout() -> Self {
        Self { descriptor: rustix::stdio::stdout(), watched: None }
    }

    pub fn stderr() -> Self {
        Self { descriptor: rustix::stdio::stderr(), watched: None }
    }

    fn attempt(
        &mut self,
        context: &mut Context<'_>,
        interest: Interest,
        mut operation: impl FnMut(BorrowedFd<'static>) -> rustix::io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let wanted = if interest.is_readable() { PollFlags::IN } else { PollFlags::OUT };
        loop {
            let outcome = match poll(&mut [PollFd::new(&self.descriptor, wanted)], Some(&Timespec::default())) {
                Ok(0) => Err(Errno::AGAIN),
                ready => ready.and_then(|_| operation(self.descriptor)),
            };
            match outcome {
                Err(Errno::INTR) => continue,
                Err(Errno::AGAIN) => {}
                // The terminal has hung up.
                Err(Errno::IO) if interest.is_readable() => return Poll::Ready(Ok(0)),
                Err(Errno::IO | Errno::CONNRESET) => return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
                done => return Poll::Ready(Ok(done?)),
            }
            let watched = match &self.watched {
                Some(watched) => watched,
                // SAFETY: tenon never closes or replaces its standard streams.
                None => self.watched.insert(unsafe { AsyncFd::register_with_interest(self.descriptor, interest) }?),
            };
            let readiness = if interest.is_readable() {
                watched.poll_read_ready(context)
            } else {
                watched.poll_write_ready(context)
            };
            ready!(readiness)?.clear_ready();
        }
    }
}

impl AsyncRead for StandardStream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = |descriptor| rustix::io::read(descriptor, buffer.initialize_unfilled());
        let count = ready!(self.get_mut().attempt(context, Interest::READABLE, read))?;
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for StandardStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        // A pipe that has room at all has room for this much.
        let part = &bytes[..bytes.len().min(libc::PIPE_BUF)];
        self.get_mut().attempt(context, Interest::WRITABLE, |descriptor| rustix::io::write(descriptor, part))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
