//! `host/processes`.

mod capture;
mod exposure;
mod launch;

pub(crate) use exposure::pin_exposed_files;
pub(crate) use launch::retire_sandboxes;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_os::process::{self as os, Progress};
use tenon_os::terminal;
use wasmtime::component::Resource;

pub use capture::Capture;
pub(super) use interface::Window;
use interface::{Command, Exit, Tier};
pub use wit::processes as interface;

use super::streams::Sender;
use super::{capability, methods};
use crate::call::{Guest, Parcel};
use crate::live::{Reader, Signal, Task, Writer};
use crate::{Error, Kind, Result};

capability!(
    "import tenon:host/processes@0.1.0;",
    [processes],
    waits: [
        "tenon:host/processes.spawn", "tenon:host/processes.sandbox-tier",
        "tenon:host/processes.[method]process.wait", "tenon:host/processes.[method]capture.copy-to"
    ],
    {
        "tenon:host/messages": crate::imports::wit::messages,
        "tenon:host/streams": crate::imports::wit::streams,
        "tenon:host/tasks": crate::imports::wit::tasks,
        "tenon:host/processes.process": super::Process,
        "tenon:host/processes.capture": super::Capture,
    }
);

pub struct Process {
    work: Work,
    stdin: Option<Arc<Writer>>,
    stdout: Option<Arc<Reader>>,
    stderr: Option<Arc<Reader>>,
}

enum Work {
    Local(os::Process),
    Assembled { task: Arc<Task>, control: Option<Arc<Sender>> },
}

impl Process {
    /// Waits until the process has come as far as `reached` asks.
    async fn exit(&self, reached: fn(&Progress) -> bool) -> Result<os::Exit> {
        match &self.work {
            Work::Local(process) => {
                let exit = process.progress().wait_for(reached).await.ok().and_then(|progress| progress.exit.clone());
                Ok(exit.unwrap_or_else(os::Exit::killed))
            }
            Work::Assembled { task, .. } => match task.outcome().await {
                Ok(outcome) => Ok(serde_json::from_str(&outcome.data).unwrap_or_default()),
                Err(error) if error.kind == Kind::Cancelled => Ok(os::Exit::killed()),
                Err(error) => Err(error),
            },
        }
    }

    async fn ready(&self) {
        let _ = self.exit(|progress| progress.exit.is_some()).await;
    }

    fn local(&self) -> Option<&os::Process> {
        if let Work::Local(process) = &self.work { Some(process) } else { None }
    }

    /// Acts on a local process, or passes `order` on to an assembled one's task.
    fn control(&self, order: Value, act: impl FnOnce(&os::Process) -> Result<(), os::Error>) -> Result<()> {
        match &self.work {
            Work::Local(process) => act(process)?,
            Work::Assembled { control: Some(control), .. } => {
                let order = Parcel::new(order.to_string(), Vec::new());
                // A task that has ended needs no orders.
                if futures::FutureExt::now_or_never(tokio::task::unconstrained(control.send(order))).is_none() {
                    return Err(Error::new(Kind::Limit, "BUSY", "the process has not taken its earlier orders"));
                }
            }
            Work::Assembled { task, .. } if order.get("resize").is_none() => task.cancel.cancel("disposed"),
            Work::Assembled { .. } => {}
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Work::Assembled { task, .. } = &self.work {
            task.cancel.cancel("disposed");
        }
    }
}

impl interface::Host for Guest {
    async fn spawn(&mut self, command: Command) -> Result<Resource<Process>> {
        self.check_effect("run a program")?;
        let launch::Launch { command, group, mut confinement } = launch::within_grant(self, command)?;
        let exposure = confinement.as_mut().map(|it| exposure::Exposure::guard(self.kernel(), it)).transpose()?;
        let (process, streams) = Guest::wait(self, os::spawn(&command, &group, confinement, exposure)).await??;
        self.give(Process {
            work: Work::Local(process),
            stdin: streams.stdin.map(|input| Writer::new(input).into()),
            stdout: Some(Reader::from_io(streams.stdout).into()),
            stderr: streams.stderr.map(|errors| Reader::from_io(errors).into()),
        })
    }

    async fn sandbox_tier(&mut self, at_most: Option<Tier>) -> wasmtime::Result<Tier> {
        Ok(os::sandbox_tier(at_most.map(Into::into)).await.map_or(Tier::None, Into::into))
    }
}

impl interface::HostProcess for Guest {
    fn assemble(
        &mut self,
        task: Resource<Task>,
        control: Option<Resource<Sender>>,
        stdin: Option<Resource<Writer>>,
        stdout: Option<Resource<Reader>>,
        stderr: Option<Resource<Reader>>,
    ) -> Result<Resource<Process>> {
        let control = control.map(|control| self.take(control)).transpose()?;
        let process = Process {
            work: Work::Assembled { task: self.get(&task)?, control },
            stdin: stdin.map(|stdin| self.take(stdin)).transpose()?,
            stdout: stdout.map(|stdout| self.take(stdout)).transpose()?,
            stderr: stderr.map(|stderr| self.take(stderr)).transpose()?,
        };
        self.give(process)
    }

    fn stdin(&mut self, this: Resource<Process>) -> wasmtime::Result<Option<Resource<Writer>>> {
        Ok(self.get(&this)?.stdin.clone().map(|stream| self.give(stream)).transpose()?)
    }

    fn stdout(&mut self, this: Resource<Process>) -> wasmtime::Result<Option<Resource<Reader>>> {
        Ok(self.get(&this)?.stdout.clone().map(|stream| self.give(stream)).transpose()?)
    }

    fn stderr(&mut self, this: Resource<Process>) -> wasmtime::Result<Option<Resource<Reader>>> {
        Ok(self.get(&this)?.stderr.clone().map(|stream| self.give(stream)).transpose()?)
    }

    async fn wait(&mut self, this: Resource<Process>) -> Result<Exit> {
        let process = self.get(&this)?;
        let exit = Guest::cancel(self).try_run(process.exit(|progress| progress.exit.is_some())).await??;
        let os::Exit { code, signal, lingers, changed } = exit;
        Ok(Exit { code, signal, lingers, changed, extra: None })
    }

    fn gone(&mut self, this: Resource<Process>) -> wasmtime::Result<Resource<Signal>> {
        let gone = |process: Arc<Process>| async move { drop(process.exit(|progress| progress.gone).await) };
        Ok(self.give(Signal::new(self.get(&this)?, gone))?)
    }

    fn send_signal(&mut self, this: Resource<Process>, name: String) -> Result<()> {
        self.get(&this)?.control(json!({ "signal": name }), |process| process.signal(&name))
    }

    fn terminate(&mut self, this: Resource<Process>, grace_ms: u32) -> wasmtime::Result<()> {
        // One that takes no orders still ends with its last handle.
        let _ = self.get(&this)?.control(json!({ "terminate": grace_ms }), |process| {
            process.terminate(Duration::from_millis(grace_ms.into()));
            Ok(())
        });
        Ok(())
    }

    fn resize(&mut self, this: Resource<Process>, window: Window) -> Result<()> {
        let window = terminal::Window::from(window);
        self.get(&this)?.control(json!({ "resize": window }), |process| process.resize(window))
    }

    fn awaits_input(&mut self, this: Resource<Process>) -> wasmtime::Result<bool> {
        Ok(self.get(&this)?.local().is_some_and(os::Process::awaits_input))
    }

    fn confined_by(&mut self, this: Resource<Process>) -> wasmtime::Result<Option<Tier>> {
        Ok(self.get(&this)?.local().and_then(os::Process::tier).map(Into::into))
    }

    methods!(Process: ready, share, from_shared, drop);
}

impl From<Window> for terminal::Window {
    fn from(Window { columns, rows }: Window) -> Self {
        Self { columns, rows }
    }
}

impl From<os::Error> for Error {
    fn from(error: os::Error) -> Self {
        let (kind, code) = match error {
            os::Error::NotFound(_) => (Kind::NotFound, "PROCESS_NOT_FOUND"),
            os::Error::Invalid(_) => (Kind::Invalid, "PROCESS_INVALID"),
            os::Error::NoSandbox(_) => (Kind::Unavailable, "SANDBOX_UNAVAILABLE"),
            os::Error::Failed(_) => (Kind::Failed, "PROCESS_FAILED"),
        };
        Self::new(kind, code, error)
    }
}
