//! `host/stdio`. The streams belong to the process, so no swap loses what is in them.

use std::io::{self, IsTerminal};
use std::sync::{Arc, LazyLock};

use tenon_os::terminal::{self, StandardStream};
use wasmtime::component::Resource;

use super::capability;
use super::processes::Window;
use crate::call::Guest;
use crate::live::{Reader, Signal, Writer};
use crate::{Error, Kind, Result};

capability!(
    "import tenon:host/stdio@0.1.0;",
    [stdio],
    waits: ["tenon:host/stdio.suspend"],
    {
        "tenon:host/messages": crate::imports::wit::messages,
        "tenon:host/streams": crate::imports::wit::streams,
        "tenon:host/tasks": crate::imports::wit::tasks,
        "tenon:host/processes": crate::imports::processes::interface,
    }
);

static STDIN: LazyLock<Arc<Reader>> = LazyLock::new(|| Reader::from_io(StandardStream::stdin()).into());
static STDOUT: LazyLock<Arc<Writer>> = LazyLock::new(|| Writer::new(StandardStream::stdout()).into());
static STDERR: LazyLock<Arc<Writer>> = LazyLock::new(|| Writer::new(StandardStream::stderr()).into());

impl wit::stdio::Host for Guest {
    fn stdin(&mut self) -> wasmtime::Result<Resource<Reader>> {
        Ok(self.give(STDIN.clone())?)
    }

    fn stdout(&mut self) -> wasmtime::Result<Resource<Writer>> {
        Ok(self.give(STDOUT.clone())?)
    }

    fn stderr(&mut self) -> wasmtime::Result<Resource<Writer>> {
        Ok(self.give(STDERR.clone())?)
    }

    fn is_terminal(&mut self, which: wit::stdio::StandardStream) -> wasmtime::Result<bool> {
        Ok(match which {
            wit::stdio::StandardStream::Stdin => io::stdin().is_terminal(),
            wit::stdio::StandardStream::Stdout => io::stdout().is_terminal(),
            wit::stdio::StandardStream::Stderr => io::stderr().is_terminal(),
        })
    }

    fn size(&mut self) -> wasmtime::Result<Option<Window>> {
        Ok(terminal::size().map(|terminal::Window { columns, rows }| Window { columns, rows }))
    }

    fn resized(&mut self, known: Window) -> wasmtime::Result<Resource<Signal>> {
        Ok(self.give(Signal::new(Arc::new(known), |known| terminal::resized((*known).into())))?)
    }

    fn set_raw(&mut self, raw: bool) -> Result<()> {
        terminal::set_raw(raw)
            .map_err(|error| Error::new(Kind::Invalid, "NO_TERMINAL", format!("the input is not a terminal: {error}")))
    }

    fn set_farewell(&mut self, bytes: Vec<u8>) -> wasmtime::Result<()> {
        terminal::set_farewell(bytes);
        Ok(())
    }

    fn take_notices(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(terminal::take_notices())
    }

    fn noticed(&mut self) -> wasmtime::Result<Resource<Signal>> {
        Ok(self.give(Signal::new(Arc::new(()), |_| terminal::noticed()))?)
    }

    async fn suspend(&mut self) -> wasmtime::Result<()> {
        // On a thread of its own, so that the time spent stopped is not charged to the guest.
        Ok(tokio::task::spawn_blocking(terminal::suspend).await?)
    }
}
