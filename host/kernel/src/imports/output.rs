//! A guest's own standard output and error. They reach no terminal: the text goes to the plugin's
//! diagnostic log, and its end explains a trap.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

const TAIL: usize = 2048;

#[derive(Clone)]
pub(crate) struct Output(Arc<(String, Mutex<Printed>)>);

#[derive(Default)]
struct Printed {
    tail: Vec<u8>,
    line: Vec<u8>,
}

impl Output {
    pub fn new(row: &str) -> Self {
        Self(Arc::new((row.to_owned(), Mutex::default())))
    }

    fn print(&self, bytes: &[u8]) {
        let (row, printed) = &*self.0;
        let Printed { tail, line } = &mut *printed.lock();
        tail.extend_from_slice(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL));
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.ends_with(b"\n") || line.len() > TAIL {
                tracing::info!(plugin = row, "{}", String::from_utf8_lossy(line).trim_end());
                line.clear();
            }
        }
    }

    /// The end of what the call printed.
    pub fn finish(&self) -> String {
        let Printed { tail, line } = std::mem::take(&mut *self.0.1.lock());
        if !line.is_empty() {
            tracing::info!(plugin = self.0.0, "{}", String::from_utf8_lossy(&line));
        }
        String::from_utf8_lossy_owned(tail)
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(4096)
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
