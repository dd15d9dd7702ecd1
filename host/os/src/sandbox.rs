//! Confinement of programs. It knows how to enforce a description, and nothing of what to put in one.
//!
//! The steps run in a keeper's processes, in this order: [`Sandbox::build`] and, before each
//! program, [`Sandbox::renew`] outside; [`Sandbox::enter`] in the server; [`Sandbox::command`] in
//! each monitor. If a step fails, nothing runs.

#[cfg(target_os = "linux")]
mod access;
#[cfg(target_os = "linux")]
mod mounts;
mod seatbelt;
mod snapshot;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod syscalls;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::process::Error;
use snapshot::Snapshot;

/// The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tier {
    Namespaces,
    Landlock,
    Seatbelt,
    None,
}

impl Tier {
    pub(crate) const OF_THIS_SYSTEM: &[Self] = if cfg!(target_os = "linux") {
        &[Self::Namespaces, Self::Landlock]
    } else if cfg!(target_os = "macos") {
        &[Self::Seatbelt]
    } else {
        &[]
    };
}

/// Paths are absolute. A protected or hidden one that ends in a slash is a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Confinement {
    /// Besides the system's folders and `writable`. None is everything.
    pub readable: Option<Vec<PathBuf>>,
    pub writable: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    /// Protected, but even an empty file would do harm there. One that appears is moved aside.
    pub vacant: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub network: bool,
    pub at_most: Option<Tier>,
}

/// What every program needs to read in order to run.
const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
    "/run/systemd/resolve",
    "/Library",
    "/System",
    "/private/etc",
    "/private/var/db",
];

impl Confinement {
    fn readable_roots(&self) -> Vec<PathBuf> {
        match &self.readable {
            Some(listed) => real(listed.iter().cloned().chain(SYSTEM.iter().map(PathBuf::from))),
            None => vec!["/".into()],
        }
    }

    /// Whether a placeholder here would be all that a writable folder holds. Tools such as `git clone` need it empty.
    fn would_spoil(&self, path: &Path) -> bool {
        let root = path.parent().filter(|parent| self.writable.iter().any(|root| root == parent));
        names_folder(path)
            && path.symlink_metadata().is_err()
            && root.is_some_and(|root| root.read_dir().is_ok_and(|mut entries| entries.next().is_none()))
    }
}

fn names_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// The paths that exist, with their links resolved.
fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub tier: Tier,
    pub confinement: Confinement,
    /// The keeper answers the calls that Landlock cannot judge.
    pub supervised: bool,
}

impl Sandbox {
    pub fn build(&mut self) -> Result<(), Error> {
        let Confinement { protected, vacant, .. } = &mut self.confinement;
        protected.extend(vacant.extract_if(.., |path| self.tier == Tier::Seatbelt || path.symlink_metadata().is_ok()));
        match self.tier {
            #[cfg(target_os = "linux")]
            Tier::Namespaces => access::require(1).and_then(|()| mounts::build(&self.confinement)),
            // Before its third version, Landlock lets any file be truncated.
            #[cfg(target_os = "linux")]
            Tier::Landlock => access::require(3),
            Tier::Seatbelt => seatbelt::probe(),
            _ => Err(Error::NoSandbox("this system has no such tier".into())),
        }
    }

    pub fn renew(&self) -> Result<(), Error> {
        self.vacate();
        #[cfg(target_os = "linux")]
        supervisor::look_again();
        match self.tier {
            #[cfg(target_os = "linux")]
            Tier::Namespaces => mounts::guard(&self.confinement),
            _ => Ok(()),
        }
    }

    /// Returns where the calls arrive that are for [`Self::supervise`], if there will be any.
    pub fn enter(&mut self) -> Result<Option<OwnedFd>, Error> {
        #[cfg(target_os = "linux")]
        {
            if self.tier == Tier::Namespaces {
                mounts::mount_proc()?;
            }
            access::restrict_server(self)?;
            syscalls::restrict(self)?;
            let calls = (self.tier == Tier::Landlock).then(supervisor::divert).flatten();
            self.supervised = calls.is_some();
            Ok(calls)
        }
        #[cfg(not(target_os = "linux"))]
        Ok(None)
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn supervise(&self, calls: OwnedFd) {
        #[cfg(target_os = "linux")]
        supervisor::start(calls, self.confinement.clone());
    }

    /// A command that runs `program` confined. `output` may be a terminal that it must reopen.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn command(&self, program: &Path, output: BorrowedFd<'_>) -> Result<Command, Error> {
        match self.tier {
            #[cfg(target_os = "linux")]
            Tier::Landlock => access::restricted_command(self, program, output),
            Tier::Seatbelt => Ok(seatbelt::command(&self.confinement, program)),
            _ => Ok(Command::new(program)),
        }
    }

    /// The state of the paths that this tier cannot keep from changing.
    pub fn snapshot(&self) -> Snapshot {
        let Confinement { protected, hidden, writable, vacant, .. } = &self.confinement;
        let unguarded = |path: &&PathBuf| self.tier == Tier::Landlock || !path.exists();
        let creatable = |path: &&PathBuf| writable.iter().any(|root| path.starts_with(root)) && !path.exists();
        let watched = protected.iter().filter(unguarded).chain(hidden.iter().filter(creatable));
        let (spoiling, watched): (Vec<_>, Vec<_>) = watched.partition(|path| {
            self.tier == Tier::Namespaces && protected.contains(path) && self.confinement.would_spoil(path)
        });
        Snapshot::of(watched, vacant, spoiling, writable)
    }

    /// For what a process made after its command had ended.
    fn vacate(&self) {
        Snapshot::of([], &self.confinement.vacant, [], &self.confinement.writable).changed();
    }

    pub fn dismantle(&self) {
        self.vacate();
        #[cfg(target_os = "linux")]
        if self.tier == Tier::Namespaces {
            mounts::remove_placeholders();
        }
    }
}
