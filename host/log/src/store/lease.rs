//! One writer a session, on one machine. Each lease is a lock on one byte of one shared file, so a
//! thousand live sessions cost one descriptor, and the kernel lets go when the process ends.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Lease, private_dir};
use crate::{Error, ErrorKind, Result};

pub(super) struct Leases {
    /// None if no other process can reach the sessions.
    dir: Option<PathBuf>,
    held: Arc<Mutex<Held>>,
}

#[derive(Default)]
struct Held {
    file: Option<File>,
    /// The kernel would grant a byte twice to the same descriptor.
    bytes: HashSet<i64>,
}

struct Byte(Arc<Mutex<Held>>, i64);

impl Leases {
    pub fn new(dir: Option<&Path>) -> Self {
        Self { dir: dir.map(Into::into), held: Arc::default() }
    }

    pub fn take(&self, id: &str) -> Result<Lease> {
        let byte = Sha256::digest(id).iter().take(7).fold(0, |byte, part| byte << 8 | i64::from(*part));
        let Held { file, bytes } = &mut *self.held.lock();
        let mut is_free = !bytes.contains(&byte);
        if let Some(dir) = self.dir.as_ref().filter(|_| is_free) {
            let failed = |cause| Error::storage(dir, cause);
            let file = match file {
                Some(file) => file,
                None => file.insert(open(dir).map_err(failed)?),
            };
            is_free = lock(file, byte, libc::F_WRLCK as _).map_err(failed)?;
        }
        if !is_free {
            let message = format!(
                "the session {id:?} is in use by another tenon; end that one, or copy the session with \
                 `tenon session fork`"
            );
            return Err(Error::new(ErrorKind::Conflict, "SESSION_IN_USE", message));
        }
        bytes.insert(byte);
        Ok(Box::new(Byte(self.held.clone(), byte)))
    }
}

fn open(dir: &Path) -> io::Result<File> {
    private_dir(dir)?;
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(dir.join("writers.lock"))
}

impl Drop for Byte {
    fn drop(&mut self) {
        let mut held = self.0.lock();
        held.bytes.remove(&self.1);
        if let Some(file) = &held.file {
            let _ = lock(file, self.1, libc::F_UNLCK as _);
        }
    }
}

/// Returns false if someone else has the byte.
fn lock(file: &File, byte: i64, kind: libc::c_short) -> io::Result<bool> {
    // SAFETY: `flock` is plain data, for which zero is valid.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    (range.l_type, range.l_whence, range.l_start, range.l_len) = (kind, libc::SEEK_SET as _, byte, 1);
    // SAFETY: the descriptor is open, and the kernel only reads `range`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) { Ok(false) } else { Err(error) }
}
