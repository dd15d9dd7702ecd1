//! Programs, with everything that they start.
//!
//! Tenon never forks: its address space is too large for that to be quick, and nothing would clean
//! up after a `kill -9`. It asks a small [`keeper`] process, which holds the sandbox and gives each
//! running program a [`monitor`]. A monitor kills its whole tree once its channel to tenon closes.

mod capture;
mod keeper;
mod launcher;
mod monitor;
mod streams;
mod tree;
mod wire;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

pub use capture::{Capture, Excerpt};
pub use keeper::serve_if_keeper;
pub use launcher::{retire_groups, sandbox_tier};
pub use streams::{Input, Output, Streams};
use wire::Order;

use crate::sandbox::{Confinement, Tier};
use crate::terminal::Window;

const KILL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    /// An absolute path, as [`find_program`] gives.
    pub program: PathBuf,
    /// With the program's name first.
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: Vec<(String, String)>,
    pub wiring: Wiring,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Wiring {
    Output,
    Merged,
    Pipes,
    Terminal(Window),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub code: Option<u8>,
    pub signal: Option<String>,
    /// Some descendant still runs.
    pub lingers: bool,
    /// Protected paths that changed while it ran.
    pub changed: Vec<String>,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the sandbox is not available: {0}")]
    NoSandbox(String),
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// How far a process has come.
#[derive(Clone, Default)]
pub struct Progress {
    pub exit: Option<Exit>,
    /// No descendant is left either.
    pub gone: bool,
}

/// A running program. Dropping it kills the program and its descendants.
pub struct Process {
    orders: mpsc::UnboundedSender<Order>,
    progress: watch::Receiver<Progress>,
    terminal: Option<OwnedFd>,
    tier: Option<Tier>,
}

/// Starts a program. Those with the same `group` and confinement share a sandbox. `held` is dropped
/// once it is certain that nothing of the program is left.
pub async fn spawn(
    command: &Command,
    group: &str,
    confinement: Option<Confinement>,
    held: impl Send + 'static,
) -> Result<(Process, Streams), Error> {
    let hold = launcher::Hold::new(held);
    let opened = launcher::open_channel(group, confinement, command).await;
    let (keeper, channel, ends) = opened.inspect_err(|_| hold.release())?;
    let mut channel = BufReader::new(channel);
    // A program can kill its monitor before this arrives, which then shows as its exit.
    wire::receive::<Result<(), Error>>(&mut channel).await.unwrap_or(Ok(())).inspect_err(|_| hold.release())?;
    let terminal = match command.wiring {
        Wiring::Terminal(_) => ends.first().map(OwnedFd::try_clone).transpose()?,
        _ => None,
    };
    let streams = Streams::new(command.wiring, ends)?;
    let (orders, pending) = mpsc::unbounded_channel();
    let (reporter, progress) = watch::channel(Progress::default());
    let tier = keeper.tier;
    tokio::spawn(converse(keeper, hold, channel, pending, reporter));
    Ok((Process { orders, progress, terminal, tier }, streams))
}

/// Passes orders to a monitor and its reports back, and keeps its keeper alive meanwhile.
async fn converse(
    _keeper: Arc<launcher::Keeper>,
    hold: launcher::Hold,
    channel: BufReader<UnixStream>,
    mut orders: mpsc::UnboundedReceiver<Order>,
    progress: watch::Sender<Progress>,
) {
    let (reports, mut requests) = tokio::io::split(channel);
    let listen = async {
        let mut reports = BufReader::new(reports);
        while let Ok(exit) = wire::receive::<Exit>(&mut reports).await {
            if !exit.lingers {
                hold.release();
            }
            progress.send_replace(Progress { gone: !exit.lingers, exit: Some(exit) });
        }
    };
    let tell = async {
        while let Some(order) = orders.recv().await {
            // A monitor that has ended has nothing left to act on.
            let _ = requests.write_all(&wire::encode(&order)).await;
        }
        // This has the monitor kill what is left, and report that it has.
        let _ = requests.shutdown().await;
        tokio::time::sleep(KILL_LIMIT).await;
    };
    tokio::select! { () = listen => {}, () = tell => {} }
    progress.send_modify(|progress| {
        progress.exit.get_or_insert_with(Exit::killed);
        progress.gone = true;
    });
}

impl Exit {
    pub fn killed() -> Self {
        Self { signal: Some(signal_name(Signal::KILL.as_raw())), ..Self::default() }
    }
}

impl Process {
    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.clone()
    }

    pub fn tier(&self) -> Option<Tier> {
        self.tier
    }

    /// Signals the program's group, or the foreground of its terminal.
    pub fn signal(&self, name: &str) -> Result<(), Error> {
        let (_, signal) = SIGNALS
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| Error::Invalid(format!("{name:?} is not a signal; use a name such as SIGINT")))?;
        match self.terminal.as_ref().and_then(streams::foreground) {
            Some(group) => kill_process_group(group, *signal).map_err(io::Error::from)?,
            None => _ = self.orders.send(Order::Signal(signal.as_raw())),
        }
        Ok(())
    }

    /// Asks the whole tree to end, and kills what is left after `grace`.
    pub fn terminate(&self, grace: Duration) {
        let _ = self.orders.send(Order::Terminate(grace));
    }

    pub fn resize(&self, window: Window) -> Result<(), Error> {
        let no_terminal = || Error::Invalid("the process has no terminal to resize".into());
        Ok(streams::resize(self.terminal.as_ref().ok_or_else(no_terminal)?, window)?)
    }

    pub fn awaits_input(&self) -> bool {
        self.terminal.as_ref().is_some_and(streams::awaits_input)
    }
}

/// Looks a bare name up in tenon's own `PATH`, so that a caller's environment cannot change what
/// a granted name means.
pub fn find_program(name: &str) -> Result<PathBuf, Error> {
    let runnable = |path: &PathBuf| path.is_absolute() && path.is_file() && access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return Some(PathBuf::from(name))
            .filter(runnable)
            .ok_or_else(|| Error::NotFound(format!("{name} is not the absolute path of a program that can be run")));
    }
    let search = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    std::env::split_paths(&search).map(|folder| folder.join(Path::new(name))).find(runnable).ok_or_else(|| {
        Error::NotFound(format!("no program named {name:?} is in PATH; install it or give its absolute path"))
    })
}

const SIGNALS: [(&str, Signal); 17] = [
    ("SIGHUP", Signal::HUP),
    ("SIGINT", Signal::INT),
    ("SIGQUIT", Signal::QUIT),
    ("SIGILL", Signal::ILL),
    ("SIGABRT", Signal::ABORT),
    ("SIGBUS", Signal::BUS),
    ("SIGFPE", Signal::FPE),
    ("SIGKILL", Signal::KILL),
    ("SIGUSR1", Signal::USR1),
    ("SIGSEGV", Signal::SEGV),
    ("SIGUSR2", Signal::USR2),
    ("SIGPIPE", Signal::PIPE),
    ("SIGALRM", Signal::ALARM),
    ("SIGTERM", Signal::TERM),
    ("SIGCONT", Signal::CONT),
    ("SIGTSTP", Signal::TSTP),
    ("SIGSYS", Signal::SYS),
];

fn signal_name(number: i32) -> String {
    let known = SIGNALS.iter().find(|(_, signal)| signal.as_raw() == number);
    known.map_or_else(|| format!("SIG{number}"), |(name, _)| (*name).into())
}
