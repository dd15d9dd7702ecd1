//! The keeper: tenon's own program, started afresh to hold one sandbox. It forks before it
//! has a second thread.
//!
//! It stays outside the confinement, where it can renew the sandbox's mounts and clean up. Its one
//! child, the server, is inside, and forks the monitors.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, waitpid};

use super::{Error, monitor, tree, wire};
use crate::sandbox::{Sandbox, Tier};

/// It differs from tenon's name, so that killing tenon by name leaves the keeper to clean up.
pub const NAME: &str = "sandbox-keeper";

/// If this process was started as a keeper, serves as one and exits. Call it first in `main`.
pub fn serve_if_keeper() {
    if std::env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    // SAFETY: tenon passes the socket as standard input, and nothing else here uses that.
    let tenon = unsafe { UnixStream::from_raw_fd(0) };
    if let Err(error) = keep(&tenon) {
        let _ = (&tenon).write_all(&wire::encode(&Err::<(), _>(error)));
    }
    exit();
}

fn keep(tenon: &UnixStream) -> Result<(), Error> {
    // Out of the terminal's reach: a Ctrl-C is for tenon to act on.
    setsid().map_err(io::Error::from)?;
    close_inherited();
    // Whatever started tenon in the background may have had these ignored, which programs would inherit.
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGTSTP] {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let mut sandbox: Option<Sandbox> = wire::read(&mut BufReader::new(tenon))?;
    tree::adopt_orphans();
    sandbox.as_mut().map_or(Ok(()), Sandbox::build)?;

    let (server, requests) = UnixStream::pair()?;
    let Some(server_id) = fork()? else {
        drop(server);
        let entered = sandbox
            .as_mut()
            .map_or(Ok(None), Sandbox::enter)
            .and_then(|calls| Ok(wire::send_descriptors(&requests, calls.as_ref().map(AsFd::as_fd).as_slice())?));
        let _ = (&*tenon).write_all(&wire::encode(&entered));
        // The standard streams' numbers stay taken, so that no other descriptor gets one.
        if entered.is_ok() && rustix::stdio::dup2_stdin(rustix::stdio::stdout()).is_ok() {
            let _ = serve(&requests, sandbox.as_ref());
        }
        exit();
    };
    drop(requests);
    let sandbox = sandbox.as_ref();
    if let Some((sandbox, calls)) = sandbox.zip(wire::receive_descriptors(&server).unwrap_or_default().pop()) {
        sandbox.supervise(calls);
    }

    while let Ok(Some(channel)) = wire::receive_descriptors(tenon).map(|mut received| received.pop()) {
        match sandbox.map_or(Ok(()), Sandbox::renew) {
            Ok(()) if wire::send_descriptors(&server, &[channel.as_fd()]).is_ok() => {}
            Ok(()) => break,
            Err(error) => monitor::refuse(&channel.into(), error),
        }
    }
    if sandbox.is_some_and(|sandbox| sandbox.tier == Tier::Namespaces) {
        // The server is its namespace's first process, and takes all others with it.
        let _ = kill_process(server_id, Signal::KILL);
        let _ = waitpid(Some(server_id), WaitOptions::empty());
    } else {
        tree::kill_and_reap();
    }
    sandbox.inspect(|sandbox| sandbox.dismantle());
    Ok(tenon.shutdown(Shutdown::Both)?)
}

/// Keeps one monitor at the post where requests arrive.
fn serve(requests: &UnixStream, sandbox: Option<&Sandbox>) -> io::Result<()> {
    // SAFETY: no handler is involved. Ignoring the signal has the kernel reap children.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    loop {
        let (mut vacated, post) = io::pipe()?;
        if fork()?.is_none() {
            drop(vacated);
            let _ = monitor::serve(requests, post, sandbox);
            exit();
        }
        drop(post);
        // The pipe closes when the monitor is busy or killed. Only the end of all requests is said aloud.
        if vacated.read(&mut [0])? > 0 {
            return Ok(());
        }
    }
}

/// Returns the child's id in the parent, and none in the child.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the keeper and the server have one thread each when they fork.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        id => Ok(Pid::from_raw(id)),
    }
}

fn exit() -> ! {
    // SAFETY: nothing is buffered, and there is nothing to unwind.
    unsafe { libc::_exit(0) }
}

/// Whatever tenon's caller left open must not reach a confined program.
fn close_inherited() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|number| *number > 2) {
        // SAFETY: nothing in this process owns a descriptor above the standard three yet.
        unsafe { libc::close(number) };
    }
}
