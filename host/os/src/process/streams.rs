//! A program's standard streams: pipes or a pseudo-terminal. The monitor opens them, so that a
//! terminal belongs to the sandbox, and sends tenon its ends.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe;

use super::{Wiring, wire};
use crate::terminal::Window;

pub type Input = pipe::Sender;

pub struct Output(pipe::Receiver);

pub struct Streams {
    pub stdin: Option<Input>,
    pub stdout: Output,
    pub stderr: Option<Output>,
}

/// Both sides of each stream.
pub struct Ends {
    /// Output, errors and input, as far as the wiring has them apart.
    pub tenon: Vec<OwnedFd>,
    pub input: Stdio,
    pub output: OwnedFd,
    pub errors: OwnedFd,
}

impl Ends {
    pub fn open(wiring: Wiring) -> io::Result<Self> {
        let pipe = || io::pipe().map(|(reader, writer)| (OwnedFd::from(reader), OwnedFd::from(writer)));
        let (ours, output) = if let Wiring::Terminal(window) = wiring { open_terminal(window)? } else { pipe()? };
        let mut ends = Self { tenon: vec![ours], input: Stdio::null(), errors: output.try_clone()?, output };
        if let Wiring::Output | Wiring::Pipes = wiring {
            let (ours, theirs) = pipe()?;
            ends.tenon.push(ours);
            ends.errors = theirs;
        }
        match wiring {
            Wiring::Pipes => {
                let (theirs, ours) = pipe()?;
                ends.tenon.push(ours);
                ends.input = theirs.into();
            }
            Wiring::Terminal(_) => ends.input = ends.output.try_clone()?.into(),
            Wiring::Output | Wiring::Merged => {}
        }
        Ok(ends)
    }
}

impl Streams {
    pub(super) fn new(wiring: Wiring, ends: Vec<OwnedFd>) -> io::Result<Self> {
        ends.iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        let mut ends = ends.into_iter();
        let stdout = ends.next().ok_or_else(|| io::Error::other("the program's streams did not arrive"))?;
        let stderr = ends.next();
        let stdin = if let Wiring::Terminal(_) = wiring { Some(stdout.try_clone()?) } else { ends.next() };
        let output = |end| pipe::Receiver::from_owned_fd_unchecked(end).map(Output);
        Ok(Self {
            stdin: stdin.map(Input::from_owned_fd_unchecked).transpose()?,
            stdout: output(stdout)?,
            stderr: stderr.map(output).transpose()?,
        })
    }
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(context, buffer) {
            // This is how a terminal says that its other side is closed.
            Poll::Ready(Err(error)) if error.raw_os_error() == Some(libc::EIO) => Poll::Ready(Ok(())),
            other => other,
        }
    }
}

fn open_terminal(window: Window) -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    wire::close_on_exec(&ours)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    resize(&ours, window)?;
    Ok((ours, theirs))
}

pub fn resize(terminal: &OwnedFd, window: Window) -> io::Result<()> {
    let size = Winsize { ws_col: window.columns, ws_row: window.rows, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}

pub fn foreground(terminal: &OwnedFd) -> Option<Pid> {
    termios::tcgetpgrp(terminal).ok()
}

/// Whether the foreground's leader is asleep in a read of its input or, as line editors are, in a
/// wait for events with the terminal taking single keys.
#[cfg(target_os = "linux")]
pub fn awaits_input(terminal: &OwnedFd) -> bool {
    let Some(leader) = foreground(terminal) else { return false };
    let call = std::fs::read_to_string(format!("/proc/{}/syscall", leader.as_raw_nonzero())).unwrap_or_default();
    let mut words = call.split_whitespace();
    let takes_keys =
        || termios::tcgetattr(terminal).is_ok_and(|mode| !mode.local_modes.contains(termios::LocalModes::ICANON));
    match words.next().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_read) => words.next() == Some("0x0"),
        // With no descriptors to watch, this is a sleep.
        Some(libc::SYS_pselect6) => words.next() != Some("0x0") && takes_keys(),
        Some(libc::SYS_ppoll | libc::SYS_epoll_pwait) => takes_keys(),
        #[cfg(target_arch = "x86_64")]
        Some(libc::SYS_select | libc::SYS_poll | libc::SYS_epoll_wait) => takes_keys(),
        _ => false,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn awaits_input(_: &OwnedFd) -> bool {
    false
}
