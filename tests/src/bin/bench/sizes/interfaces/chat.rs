//! The chat, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use tenon_tests::Tenon;

use super::Done;
use super::jobs::{Act, FINISHED, Job, PART_OF_NAME, TASK};
use crate::sizes::archive::{LAST_WORDS, LONG};

/// What the empty draft says while the agent is idle.
const IDLE: &str = "Say what to do";

pub fn drive(machine: &Tenon, job: &Job) -> Result<Option<Done>> {
    if job.act == Act::Search {
        return Ok(None);
    }
    let mut chat = Terminal::start(machine, job)?;
    chat.press("", IDLE)?;
    Done::time(chat.child.id(), || {
        let last = job.marks.last().context("the job has no mark")?;
        match job.act {
            Act::List => chat.press("/resume\r", last),
            Act::Complete => chat.press(&format!("@{PART_OF_NAME}"), last),
            Act::Resume => chat.press(&format!("/resume {LONG}\r"), LAST_WORDS).and(chat.press("", IDLE)),
            _ => Ok(()),
        }?;
        if matches!(job.act, Act::Say | Act::Resume) {
            chat.press(&format!("{TASK}\r"), FINISHED).and(chat.press("", IDLE))?;
        }
        Ok(String::from_utf8_lossy(&chat.written).into())
    })
}

struct Terminal {
    child: Child,
    master: File,
    written: Vec<u8>,
    /// Where the text that was last waited for ends.
    seen: usize,
}

impl Terminal {
    fn start(machine: &Tenon, job: &Job) -> Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        pty::grantpt(&master).and(pty::unlockpt(&master))?;
        let slave = rustix::fs::open(pty::ptsname(&master, [])?, OFlags::RDWR | OFlags::NOCTTY, Mode::empty())?;
        tcsetwinsize(&slave, Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })?;
        let mut command = machine.command(&["--tools", job.tools]);
        command.env("TERM", "xterm-256color").process_group(0);
        let child = command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave).spawn()?;
        Ok(Self { child, master: master.into(), written: Vec::new(), seen: 0 })
    }

    /// Types `keys`, and reads on until the terminal has been sent `text`.
    fn press(&mut self, keys: &str, text: &str) -> Result<()> {
        self.master.write_all(keys.as_bytes())?;
        let mut buffer = [0; 1 << 16];
        loop {
            if let Some(at) = self.written[self.seen..].windows(text.len()).position(|it| it == text.as_bytes()) {
                self.seen += at + text.len();
                return Ok(());
            }
            self.seen = self.seen.max(self.written.len().saturating_sub(text.len()));
            let ready =
                poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&Timespec { tv_sec: 60, tv_nsec: 0 }))?;
            let length = if ready > 0 { self.master.read(&mut buffer).unwrap_or(0) } else { 0 };
            let end = &self.written[self.written.len().saturating_sub(1000)..];
            ensure!(length > 0, "waited in vain for `{text}`, after {:?}", String::from_utf8_lossy(end));
            self.written.extend(&buffer[..length]);
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}
