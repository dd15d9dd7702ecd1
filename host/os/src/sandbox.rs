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
mod syscalls;

use std::os::fd::BorrowedFd;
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
}

/// The paths that exist, with their links resolved.
fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub tier: Tier,
    pub confinement: Confinement,
}

impl Sandbox {
    pub fn build(&self) -> Result<(), Error> {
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
        match self.tier {
            #[cfg(target_os = "linux")]
            Tier::Namespaces => mounts::guard(&self.confinement),
            _ => Ok(()),
        }
    }

    pub fn enter(&self) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        {
            if self.tier == Tier::Namespaces {
                mounts::mount_proc()?;
            }
            access::restrict_server(self)?;
            syscalls::restrict(self)?;
        }
        Ok(())
    }

    /// A command that runs `program` confined. `output` may be a terminal that it must reopen.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn command(&self, program: &Path, output: BorrowedFd<'_>) -> Result<Command, Error> {
        match self.tier {
            #[cfg(target_os = "linux")]
            Tier::Landlock => access::restricted_command(&self.confinement, program, output),
            Tier::Seatbelt => Ok(seatbelt::command(&self.confinement, program)),
            _ => Ok(Command::new(program)),
        }
    }

    /// The state of the paths that this tier cannot keep from changing.
    pub fn snapshot(&self) -> Snapshot {
        let Confinement { protected, hidden, writable, .. } = &self.confinement;
        let unguarded = |path: &&PathBuf| self.tier == Tier::Landlock || !path.exists();
        let creatable = |path: &&PathBuf| writable.iter().any(|root| path.starts_with(root)) && !path.exists();
        let watched = protected.iter().filter(unguarded).chain(hidden.iter().filter(creatable));
        #[cfg(target_os = "linux")]
        if self.tier == Tier::Namespaces {
            let (vacant, watched): (Vec<_>, Vec<_>) =
                watched.partition(|path| protected.contains(path) && mounts::would_spoil(&self.confinement, path));
            return Snapshot::of(watched.into_iter()).keeping_vacant(vacant);
        }
        Snapshot::of(watched)
    }

    pub fn dismantle(&self) {
        #[cfg(target_os = "linux")]
        if self.tier == Tier::Namespaces {
            mounts::remove_placeholders();
        }
    }
}
