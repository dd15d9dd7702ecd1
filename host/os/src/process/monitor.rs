//! The parent of one program at a time. It reports the program's exit, and watches until every
//! descendant has gone. When the program's channel closes, it kills them.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, ioctl_tiocsctty, kill_process_group, setsid, wait};

use super::streams::Ends;
use super::wire::{self, Order};
use super::{Command, Error, Exit, Wiring, signal_name, tree};
use crate::sandbox::Sandbox;

/// How often a group is looked at, where its end cannot be waited for.
const GROUP_PAUSE: Duration = Duration::from_millis(200);

struct Monitor<'a> {
    requests: &'a UnixStream,
    /// Closing it has the server fork a successor.
    post: Option<PipeWriter>,
    /// Has a byte whenever a child has ended.
    deaths: PipeReader,
}

/// Takes requests for as long as each finds it free, which spares those programs a fork and an exit.
pub fn serve(requests: &UnixStream, post: PipeWriter, sandbox: Option<&Sandbox>) -> io::Result<()> {
    tree::adopt_orphans();
    let mut monitor = Monitor { requests, post: Some(post), deaths: hear_of_deaths()? };
    while let Some(post) = &mut monitor.post {
        let Ok(Some(channel)) = wire::receive_descriptors(requests).map(|mut received| received.pop()) else {
            return post.write_all(b"end");
        };
        monitor.run(&channel.into(), sandbox);
    }
    Ok(())
}

fn hear_of_deaths() -> io::Result<PipeReader> {
    static PIPE: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn note(_: i32) {
        // SAFETY: the descriptor is never closed.
        let _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(PIPE.load(Relaxed)) }, &[0]);
    }
    let (deaths, pipe) = io::pipe()?;
    rustix::io::ioctl_fionbio(&pipe, true)?;
    PIPE.store(pipe.into_raw_fd(), Relaxed);
    // SAFETY: the handler makes one system call.
    unsafe { libc::signal(libc::SIGCHLD, note as *const () as libc::sighandler_t) };
    Ok(deaths)
}

impl Monitor<'_> {
    fn run(&mut self, mut channel: &UnixStream, sandbox: Option<&Sandbox>) {
        let mut orders = BufReader::new(channel);
        let before = sandbox.map(Sandbox::snapshot).unwrap_or_default();
        let leader = match prepare(&mut orders) {
            Ok((command, ends)) => start(channel, &command, ends, sandbox),
            Err(error) => return refuse(channel, error.into()),
        };
        let _ = channel.write_all(&wire::encode(&leader.as_ref().map(drop)));
        let _ = std::env::set_current_dir("/");
        let Ok(leader) = leader else { return };

        let (mut exit, mut kill_at) = (None, None::<Instant>);
        loop {
            let had_ended = exit.is_some();
            let lingers = reap(leader, &mut exit);
            if let Some(exit) = exit.as_ref().filter(|_| !had_ended || !lingers) {
                let _ = channel.write_all(&wire::encode(&Exit { lingers, changed: before.changed(), ..exit.clone() }));
            }
            if !lingers {
                return;
            }
            let grace = kill_at.map(|time| time.saturating_duration_since(Instant::now()));
            if grace == Some(Duration::ZERO) {
                tree::signal(leader, &[Signal::KILL]);
                self.wait(None, Some(tree::SWEEP_PAUSE));
                continue;
            }
            let pause = grace.into_iter().chain(tree::group_lingers(leader).then_some(GROUP_PAUSE)).min();
            if !orders.buffer().is_empty() || self.wait(Some(channel), pause) {
                kill_at = kill_at.into_iter().chain(obey(&mut orders, leader)).min();
            }
        }
    }

    /// Waits until something happens, and says whether that is an order.
    fn wait(&mut self, channel: Option<&UnixStream>, limit: Option<Duration>) -> bool {
        let deaths = self.deaths.as_fd();
        let requests = self.post.as_ref().map(|_| self.requests);
        let mut watched = [channel, requests, None]
            .map(|socket| PollFd::from_borrowed_fd(socket.map_or(deaths, AsFd::as_fd), PollFlags::IN));
        let _ = poll(&mut watched, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        let [is_ordered, is_wanted, has_death] = watched.map(|watched| !watched.revents().is_empty());
        if has_death {
            let _ = self.deaths.read(&mut [0; 256]);
        }
        self.post.take_if(|_| is_wanted);
        is_ordered
    }
}

/// Answers a request for which no program will be started.
pub fn refuse(mut channel: &UnixStream, error: Error) {
    let _ = wire::send_descriptors(channel, &[]);
    let _ = channel.write_all(&wire::encode(&Err::<(), _>(error)));
}

fn prepare(orders: &mut impl BufRead) -> io::Result<(Command, Ends)> {
    let command: Command = wire::read(orders)?;
    let ends = Ends::open(command.wiring)?;
    Ok((command, ends))
}

fn start(channel: &UnixStream, command: &Command, ends: Ends, sandbox: Option<&Sandbox>) -> Result<Pid, Error> {
    wire::send_descriptors(channel, &ends.tenon.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    let cwd = command.cwd.display();
    std::env::set_current_dir(&command.cwd)
        .map_err(|error| Error::NotFound(format!("cannot work in the directory {cwd}: {error}")))?;

    let mut program = match sandbox {
        Some(sandbox) => sandbox.command(&command.program, ends.output.as_fd())?,
        None => std::process::Command::new(&command.program),
    };
    if let Some((name, arguments)) = command.argv.split_first() {
        program.arg0(name).args(arguments);
    }
    program.env_clear().envs(command.env.iter().map(|(name, value)| (name, value)));
    program.stdin(ends.input).stdout(ends.output).stderr(ends.errors);
    if let Wiring::Terminal(_) = command.wiring {
        // SAFETY: this process has one thread, and the closure makes only system calls.
        unsafe { program.pre_exec(|| Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?)) };
    } else {
        // The keeper's session has no terminal either, and without a hook the start needs no full fork.
        program.process_group(0);
    }
    let name = command.program.display();
    let child = program.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::ArgumentListTooLong => {
            Error::Invalid(format!("the arguments of {name} are too long; put the text in a file"))
        }
        _ => Error::Failed(format!("cannot start {name}: {error}")),
    })?;
    Ok(Pid::from_child(&child))
}

/// Collects the children that have ended, and says whether any descendant is left.
fn reap(leader: Pid, exit: &mut Option<Exit>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((id, status))) if id == leader && exit.is_none() => {
                let code = status.exit_status().and_then(|code| code.try_into().ok());
                *exit = Some(Exit { code, signal: status.terminating_signal().map(signal_name), ..Exit::default() });
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            // Where orphans cannot be adopted, the group is all that is known of them.
            Err(_) => return tree::group_lingers(leader),
        }
    }
}

/// Follows one order, and returns when to kill what is left.
fn obey(orders: &mut impl BufRead, leader: Pid) -> Option<Instant> {
    match wire::read(orders) {
        Ok(Order::Signal(number)) => {
            let _ = kill_process_group(leader, Signal::from_named_raw(number)?);
            None
        }
        Ok(Order::Terminate(grace)) => {
            // A stopped process acts on a signal only once it is continued.
            tree::signal(leader, &[Signal::TERM, Signal::CONT]);
            Some(Instant::now() + grace)
        }
        Err(_) => Some(Instant::now()),
    }
}
