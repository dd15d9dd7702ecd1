//! Tenon's side of the keepers: finds the tier that works, and keeps each keeper while it is used.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as BlockingStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;

use super::{Command, Error, keeper, wire};
use crate::sandbox::{Confinement, Sandbox, Tier};

/// How often a keeper is checked, to end it if nothing runs under it.
const REUSE: Duration = Duration::from_secs(120);
const START_LIMIT: Duration = Duration::from_secs(20);
const EXIT_LIMIT: Duration = Duration::from_secs(1);

type Key = (String, Option<Confinement>);

static KEEPERS: LazyLock<Mutex<HashMap<Key, Arc<Keeper>>>> = LazyLock::new(|| {
    // SAFETY: the hook is a plain function that lives as long as the process.
    unsafe { libc::atexit(dismiss_all) };
    Mutex::default()
});

/// The tiers that this machine has refused, and why.
static REFUSED: Mutex<BTreeMap<Tier, String>> = Mutex::new(BTreeMap::new());

static HELD: Mutex<BTreeMap<u64, Box<dyn Send>>> = Mutex::new(BTreeMap::new());

/// Keeps a value until it is released, or else until the keepers have ended. A program that kills its monitor, or
/// whose start is cancelled, may run on with nobody to report its end.
pub struct Hold(u64);

impl Hold {
    pub fn new(value: impl Send + 'static) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        HELD.lock().insert(number, Box::new(value));
        Self(number)
    }

    pub fn release(&self) {
        // Under the lock, so that an exit waits until it is dropped.
        let mut held = HELD.lock();
        drop(held.remove(&self.0));
    }
}

/// Dropping it ends the keeper, and all that runs under it.
pub struct Keeper {
    socket: UnixStream,
    pub tier: Option<Tier>,
}

/// The strongest tier that works, of those no stronger than `at_most`.
pub async fn sandbox_tier(at_most: Option<Tier>) -> Option<Tier> {
    find(&(String::new(), Some(Confinement { at_most, ..Confinement::default() }))).await.ok()?.tier
}

/// Hands `command` to a new monitor, and returns the channel to it and the program's streams.
pub async fn open_channel(
    group: &str,
    confinement: Option<Confinement>,
    command: &Command,
) -> Result<(Arc<Keeper>, UnixStream, Vec<OwnedFd>), Error> {
    let key = (group.to_owned(), confinement);
    let keeper = find(&key).await?;
    if let Ok(Ok((channel, ends))) = tokio::time::timeout(START_LIMIT, keeper.request(command)).await {
        return Ok((keeper, channel, ends));
    }
    // Someone killed or stopped the keeper. A monitor sends the streams before it starts anything, so the
    // program cannot have run.
    KEEPERS.lock().remove(&key);
    let keeper = find(&key).await?;
    let (channel, ends) = keeper.request(command).await?;
    Ok((keeper, channel, ends))
}

async fn find(key: &Key) -> Result<Arc<Keeper>, Error> {
    if let Some(keeper) = KEEPERS.lock().get(key).cloned() {
        return Ok(keeper);
    }
    let started = Arc::new(match &key.1 {
        Some(confinement) => start_confined(confinement).await?,
        None => Keeper::start(None).await?,
    });
    let mut keepers = KEEPERS.lock();
    if let Some(rival) = keepers.get(key).cloned() {
        return Ok(rival);
    }
    keepers.insert(key.clone(), started.clone());
    tokio::spawn(retire_when_unused(key.clone()));
    Ok(started)
}

async fn retire_when_unused(key: Key) {
    loop {
        tokio::time::sleep(REUSE).await;
        if retire_if_unused(&key) {
            return;
        }
    }
}

fn retire_if_unused(key: &Key) -> bool {
    let mut keepers = KEEPERS.lock();
    let is_unused = keepers.get(key).is_none_or(|keeper| Arc::strong_count(keeper) == 1);
    if is_unused {
        keepers.remove(key);
    }
    is_unused
}

/// Ends the keepers of groups that will start no more programs, unless one still runs there.
pub fn retire_groups(is_over: impl Fn(&str) -> bool) {
    let keys = Vec::from_iter(KEEPERS.lock().keys().filter(|key| is_over(&key.0)).cloned());
    for key in keys {
        tokio::spawn(async move {
            // Their programs have time to end, and if tenon is exiting, it finds the keeper to wait for.
            tokio::time::sleep(EXIT_LIMIT).await;
            retire_if_unused(&key);
        });
    }
}

/// Only a refusal of the tier itself leads to the next one, never a fault in this confinement.
async fn start_confined(confinement: &Confinement) -> Result<Keeper, Error> {
    let tiers = Tier::OF_THIS_SYSTEM.iter().filter(|tier| Some(**tier) >= confinement.at_most);
    let mut reasons = Vec::new();
    for &tier in tiers {
        if let Some(reason) = REFUSED.lock().get(&tier) {
            reasons.push(reason.clone());
            continue;
        }
        match Keeper::start(Some(Sandbox { tier, confinement: confinement.clone(), supervised: false })).await {
            Err(Error::NoSandbox(reason)) => {
                REFUSED.lock().insert(tier, reason.clone());
                reasons.push(reason);
            }
            outcome => return outcome,
        }
    }
    reasons.push("no other tier may be used here".into());
    Err(Error::NoSandbox(reasons.join("; ")))
}

impl Keeper {
    async fn start(sandbox: Option<Sandbox>) -> Result<Self, Error> {
        let (socket, theirs) = socket_pair()?;
        // This link still leads to the running program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        // The runtime reaps a child whose handle is dropped.
        tokio::process::Command::new(program)
            .arg0(keeper::NAME)
            .env_clear()
            .current_dir("/")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut socket = BufReader::new(socket);
        socket.write_all(&wire::encode(&sandbox)).await?;
        let ready = tokio::time::timeout(START_LIMIT, wire::receive::<Result<(), Error>>(&mut socket));
        ready.await.map_err(|_| Error::Failed("the sandbox did not start in time".into()))???;
        Ok(Self { socket: socket.into_inner(), tier: sandbox.map(|sandbox| sandbox.tier) })
    }

    async fn request(&self, command: &Command) -> io::Result<(UnixStream, Vec<OwnedFd>)> {
        let (mut channel, theirs) = socket_pair()?;
        let send = || wire::send_descriptors(&self.socket, &[theirs.as_fd()]);
        self.socket.async_io(Interest::WRITABLE, send).await?;
        drop(theirs);
        // A keeper that refuses does not read the command, and its reason is still to be read.
        let _ = channel.write_all(&wire::encode(command)).await;
        let ends = channel.async_io(Interest::READABLE, || wire::receive_descriptors(&channel)).await?;
        Ok((channel, ends))
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = BlockingStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// Ends the keepers and waits for them, so that nothing is left by the time tenon's caller goes on.
extern "C" fn dismiss_all() {
    let duplicate = |keeper: &Arc<Keeper>| keeper.socket.as_fd().try_clone_to_owned().ok();
    let sockets = KEEPERS.lock().values().filter_map(duplicate).collect::<Vec<_>>();
    let sockets = sockets.into_iter().map(BlockingStream::from);
    let mut all_ended = true;
    for mut socket in sockets.filter(|socket| socket.shutdown(Shutdown::Write).is_ok()).collect::<Vec<_>>() {
        let _ = socket.set_nonblocking(false);
        let _ = socket.set_read_timeout(Some(super::KILL_LIMIT));
        // Unlike one read, this goes on after the signal of a keeper's exit.
        all_ended &= io::copy(&mut socket, &mut io::sink()).is_ok();
    }
    if all_ended {
        HELD.lock().clear();
    }
}
