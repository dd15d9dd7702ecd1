//! The terminal that tenon runs in. Whatever mode it is put in is undone when the process exits.

mod standard;

use std::io::{self, IsTerminal, Write};
use std::os::fd::BorrowedFd;
use std::sync::Once;

use parking_lot::Mutex;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use standard::StandardStream;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub columns: u16,
    pub rows: u16,
}

struct Changes {
    /// The mode from before raw mode, while that is on.
    cooked: Option<Termios>,
    farewell: Vec<u8>,
    /// What tenon has to say, once a front end has offered to show it.
    notices: Option<Vec<String>>,
}

const MAX_NOTICES: usize = 1000;

static CHANGES: Mutex<Changes> = Mutex::new(Changes { cooked: None, farewell: Vec::new(), notices: None });
static NOTICED: Notify = Notify::const_new();

pub fn size() -> Option<Window> {
    let size = tcgetwinsize(screen()?).ok()?;
    (size.ws_col > 0).then_some(Window { columns: size.ws_col, rows: size.ws_row })
}

/// Waits until the size differs from `known`.
pub async fn resized(known: Window) {
    use tokio::signal::unix::{SignalKind, signal};
    let Ok(mut changes) = signal(SignalKind::window_change()) else {
        return std::future::pending().await;
    };
    while size().is_none_or(|size| size == known) {
        changes.recv().await;
    }
}

pub fn set_raw(raw: bool) -> io::Result<()> {
    restore_at_exit();
    let mut changes = CHANGES.lock();
    let cooked = changes.cooked.clone().map_or_else(|| tcgetattr(stdin()), Ok)?;
    let mut mode = cooked.clone();
    if raw {
        mode.make_raw();
    }
    tcsetattr(stdin(), OptionalActions::Now, &mode)?;
    changes.cooked = raw.then_some(cooked);
    Ok(())
}

/// While it lives, lines are edited as usual but not shown.
pub struct Hidden(());

/// None unless the input is a terminal in its usual mode.
pub fn hide_input() -> Option<Hidden> {
    restore_at_exit();
    let mut changes = CHANGES.lock();
    let cooked = tcgetattr(stdin()).ok().filter(|_| changes.cooked.is_none())?;
    let mut mode = cooked.clone();
    mode.local_modes.remove(rustix::termios::LocalModes::ECHO);
    tcsetattr(stdin(), OptionalActions::Now, &mode).ok()?;
    changes.cooked = Some(cooked);
    Some(Hidden(()))
}

impl Drop for Hidden {
    fn drop(&mut self) {
        // A terminal that has gone away needs no restoring.
        let _ = set_raw(false);
    }
}

/// Sets what [`restore`] writes to the terminal.
pub fn set_farewell(bytes: Vec<u8>) {
    restore_at_exit();
    CHANGES.lock().farewell = bytes;
}

/// Whether a front end draws on the terminal that standard error leads to, and shows notices itself.
pub fn is_taken() -> bool {
    let changes = CHANGES.lock();
    changes.cooked.is_some() && changes.notices.is_some() && io::stderr().is_terminal()
}

/// Hands a notice to the front end that has taken the terminal. False if the caller has to show it.
pub fn divert(notice: &str) -> bool {
    let is_taken = is_taken();
    let mut changes = CHANGES.lock();
    let room = changes.notices.as_mut().filter(|notices| is_taken && notices.len() < MAX_NOTICES);
    room.map(|notices| notices.push(notice.into())).inspect(|()| NOTICED.notify_waiters()).is_some()
}

pub fn take_notices() -> Vec<String> {
    CHANGES.lock().notices.replace(Vec::new()).unwrap_or_default()
}

/// Waits until there is a notice to take.
pub async fn noticed() {
    let next = NOTICED.notified();
    if CHANGES.lock().notices.as_ref().is_none_or(Vec::is_empty) {
        next.await;
    }
}

/// Leaves the terminal as it was found. Only the first call after a change does anything.
pub fn restore() {
    let mut changes = CHANGES.lock();
    let farewell = std::mem::take(&mut changes.farewell);
    // A terminal that has gone away needs no restoring, so failures are of no interest.
    if let Some(screen) = screen().filter(|_| !farewell.is_empty()) {
        let _ = rustix::io::write(screen, &farewell);
    }
    if let Some(cooked) = changes.cooked.take() {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &cooked);
    }
    for notice in changes.notices.take().unwrap_or_default() {
        let _ = writeln!(io::stderr(), "{notice}");
    }
}

/// Stops this process with the terminal restored, and returns when it is continued.
pub fn suspend() {
    let (raw, farewell) = {
        let changes = CHANGES.lock();
        (changes.cooked.is_some(), changes.farewell.clone())
    };
    restore();
    // A wrapper script must stop too, or the shell would go on waiting for it. Tenon itself stops by `raise`, since a
    // signal to the process may reach another thread only after this one has gone on.
    // SAFETY: these calls take no pointers, and the signal's disposition is put back.
    unsafe {
        let disposition = libc::signal(libc::SIGTSTP, libc::SIG_IGN);
        libc::kill(0, libc::SIGTSTP);
        libc::signal(libc::SIGTSTP, disposition);
        libc::raise(libc::SIGTSTP);
    }
    set_farewell(farewell);
    let _ = set_raw(raw);
}

fn screen() -> Option<BorrowedFd<'static>> {
    [stdout(), stderr(), stdin()].into_iter().find(IsTerminal::is_terminal)
}

fn restore_at_exit() {
    extern "C" fn hook() {
        restore();
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the hook is a plain function that lives as long as the process.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(hook) });
}
