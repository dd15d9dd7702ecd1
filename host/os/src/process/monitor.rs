//! The parent of one program. It reports the program's exit, and lives until every descendant has
//! gone. When its channel closes, it kills them.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, ioctl_tiocsctty, kill_process_group, setsid, wait};

use super::streams::Ends;
use super::wire::{self, Order};
use super::{Command, Error, Exit, Wiring, signal_name, tree};
use crate::sandbox::Sandbox;

/// `started` is called once the program no longer waits for this process.
pub fn run(channel: UnixStream, sandbox: Option<&Sandbox>, started: impl FnOnce()) {
    // SAFETY: no handler is involved. The server ignores this signal, which would hide exits.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    tree::adopt_orphans();
    let mut orders = BufReader::new(&channel);
    let before = sandbox.map(Sandbox::snapshot).unwrap_or_default();
    let leader = match prepare(&mut orders) {
        Ok((command, ends)) => start(&channel, &command, ends, sandbox),
        Err(error) => {
            started();
            return refuse(&channel, error.into());
        }
    };
    let _ = (&channel).write_all(&wire::encode(&leader.as_ref().map(drop)));
    started();
    let Ok(leader) = leader else { return };

    std::thread::scope(|threads| {
        threads.spawn(|| obey(orders, leader));
        let report = |exit: Exit| _ = (&channel).write_all(&wire::encode(&Exit { changed: before.changed(), ..exit }));
        let lingering = wait_for(leader).inspect(|exit| report(exit.clone())).filter(|exit| exit.lingers);
        while wait(WaitOptions::empty()).is_ok() {}
        // Where orphans cannot be adopted, the group is all that is known of them.
        while tree::group_lingers(leader) {
            std::thread::sleep(Duration::from_millis(200));
        }
        if let Some(exit) = lingering {
            report(Exit { lingers: false, ..exit });
        }
        // SAFETY: the other thread holds nothing that needs cleaning up.
        unsafe { libc::_exit(0) }
    })
}

/// Answers a request for which no program will be started.
pub fn refuse(mut channel: &UnixStream, error: Error) {
    let _ = wire::send_descriptors(channel, &[]);
    let _ = channel.write_all(&wire::encode(&Err::<(), _>(error)));
}

fn prepare(orders: &mut impl BufRead) -> io::Result<(Command, Ends)> {
    let mut line = String::new();
    orders.read_line(&mut line)?;
    let command: Command = serde_json::from_str(&line)?;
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
        // SAFETY: this process has one thread so far, and the closure makes only system calls.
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

fn wait_for(leader: Pid) -> Option<Exit> {
    let status = loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((id, status))) if id == leader => break status,
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return None,
        }
    };
    let lingers = loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => break true,
            Err(_) => break tree::group_lingers(leader),
        }
    };
    Some(Exit {
        code: status.exit_status().and_then(|code| code.try_into().ok()),
        signal: status.terminating_signal().map(signal_name),
        lingers,
        changed: Vec::new(),
    })
}

/// Follows orders until the channel closes or a grace runs out, and then kills without end: the
/// other thread exits once there is no child left.
fn obey(mut orders: BufReader<&UnixStream>, leader: Pid) {
    let mut deadline: Option<Instant> = None;
    let mut line = String::new();
    while orders.read_line(&mut line).is_ok_and(|length| length > 0) {
        match serde_json::from_str(&std::mem::take(&mut line)) {
            Ok(Order::Signal(number)) => {
                _ = Signal::from_named_raw(number).map(|signal| kill_process_group(leader, signal))
            }
            Ok(Order::Terminate(grace)) => {
                deadline = deadline.into_iter().chain([Instant::now() + grace]).min();
                // A stopped process acts on a signal only once it is continued.
                tree::signal(leader, &[Signal::TERM, Signal::CONT]);
            }
            Err(_) => break,
        }
        // A time of zero is refused, which also ends the loop.
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if orders.get_ref().set_read_timeout(left).is_err() {
            break;
        }
    }
    loop {
        tree::signal(leader, &[Signal::KILL]);
        std::thread::sleep(tree::SWEEP_PAUSE);
    }
}
