//! The namespaces: a read-only view of the machine with writable places in it, and with processes,
//! terminals and a loopback of its own.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::{Confinement, names_folder, real};
use crate::process::Error;

/// Marks an empty folder or file that was made only to be mounted on. Whichever sandbox is last removes it.
const PLACEHOLDER_MODE: u32 = 0o1700;

const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub fn build(confinement: &Confinement) -> Result<(), Error> {
    unshare(confinement.network).map_err(refused)?;
    let mut writable = real(&confinement.writable);
    writable.sort();
    // Files could not be renamed between two mounts.
    writable.dedup_by(|inner, outer| inner.starts_with(outer));
    let trees = writable.iter().map(|path| copy_tree(path)).collect::<io::Result<Vec<_>>>()?;
    if writable == [Path::new("/")] {
        return Ok(mount_devices()?);
    }
    restrict_tree(&File::open("/")?.into(), libc::MOUNT_ATTR_RDONLY).and_then(|()| mount_devices()).map_err(refused)?;
    for (path, tree) in writable.iter().zip(&trees) {
        if !path.exists() {
            fs::create_dir_all(path)?;
        }
        attach(tree, path).map_err(|error| failed(path, error))?;
    }
    Ok(())
}

/// Only a process inside the new process namespace can do this.
pub fn mount_proc() -> Result<(), Error> {
    let flags = INERT | MountFlags::NOEXEC;
    mount::mount("proc", "/proc", "proc", flags, None).map_err(|error| refused(error.into()))
}

fn unshare(network: bool) -> io::Result<()> {
    let mut kinds = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    kinds.set(UnshareFlags::NEWNET, !network);
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // Root needs no user namespace, in which it would lose other users' files.
    // SAFETY: the table of descriptors is not among the things unshared.
    if unsafe { unshare_unsafe(kinds) }.is_err() {
        // SAFETY: as above.
        unsafe { unshare_unsafe(kinds | UnshareFlags::NEWUSER) }?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    if network { Ok(()) } else { raise_loopback() }
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid request, and the call only reads it.
    check(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()
    })
}

fn mount_devices() -> io::Result<()> {
    mount::mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,mode=0620")?;
    if Path::new("/dev/shm").is_dir() {
        mount::mount("tmpfs", "/dev/shm", "tmpfs", INERT, c"mode=1777")?;
    }
    Ok(())
}

/// Covers each protected and hidden path that is not covered now. It may be new, or have been
/// replaced from outside, which takes its mount away.
pub fn guard(confinement: &Confinement) -> Result<(), Error> {
    for path in confinement.protected.iter().filter(|path| !confinement.would_spoil(path)) {
        cover_surely(path, is_read_only, protect, make_placeholder)?;
    }
    for path in &confinement.hidden {
        // An empty file would be taken for the user's keys.
        let make = |path: &Path| if names_folder(path) { make_placeholder(path) } else { Err(Errno::NOENT.into()) };
        cover_surely(path, is_hidden, hide, make)?;
    }
    Ok(())
}

type Step<T = ()> = fn(&Path) -> io::Result<T>;

/// A sandbox that is ending may take its placeholder away in the middle of the first try.
fn cover_surely(path: &Path, is_covered: Step<bool>, lay: Step, make: Step) -> Result<(), Error> {
    let attempt = || cover(path, is_covered, lay, make);
    attempt().or_else(|_| attempt()).map_err(|error| failed(path, error))
}

fn cover(written: &Path, is_covered: Step<bool>, lay: Step, make: Step) -> io::Result<()> {
    let path: PathBuf = written.components().collect();
    let covered = match is_covered(&path) {
        Ok(covered) => covered,
        // A file in a folder's place, such as a worktree's `.git`, says where the folder's contents are.
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            return path.parent().map_or(Ok(()), |parent| cover(parent, is_covered, lay, make));
        }
        // What cannot be made here cannot be made by a program either.
        // Another sandbox may just have made it.
        Err(_) if make(written).is_err_and(|error| error.kind() != io::ErrorKind::AlreadyExists || !path.exists()) => {
            return Ok(());
        }
        Err(_) => false,
    };
    if covered && !path.is_symlink() {
        return Ok(());
    }
    let target = path.canonicalize()?;
    // A mount point cannot be renamed or removed, so nothing else can take the path's place.
    let steps = path.ancestors().chain(target.ancestors()).filter(|step| *step != target);
    for step in steps.collect::<Vec<_>>().into_iter().rev() {
        let movable = step.parent().map(is_read_only).transpose()? == Some(false);
        if movable && !is_mount_point(step)? {
            attach(&copy_tree(step)?, step)?;
        }
    }
    if covered {
        return Ok(());
    }
    if fs::metadata(&target)?.mode() & 0o7777 == PLACEHOLDER_MODE {
        // The lock says that this sandbox needs the placeholder, for as long as the keeper lives.
        let placeholder = File::open(&target)?;
        placeholder.lock_shared()?;
        HELD.lock().push((target.clone(), placeholder));
        if fs::read_dir(&target).is_ok_and(|mut entries| entries.next().is_none()) {
            keep_from_cleaning(&target)?;
        }
    }
    lay(&target)
}

fn make_placeholder(path: &Path) -> io::Result<()> {
    if names_folder(path) {
        return DirBuilder::new().mode(PLACEHOLDER_MODE).create(path);
    }
    File::options().write(true).create_new(true).mode(PLACEHOLDER_MODE).open(path).map(drop)
}

/// `git clean` fails on a folder that cannot be removed, but leaves alone one that holds a repository. Inside a
/// folder named `.git`, no other command of git sees that repository.
fn keep_from_cleaning(folder: &Path) -> io::Result<()> {
    mount::mount("tmpfs", folder, "tmpfs", INERT, c"mode=0555")?;
    let repository = folder.join(".git/.git");
    ["objects", "refs"].iter().try_for_each(|name| fs::create_dir_all(repository.join(name)))?;
    fs::write(repository.join("HEAD"), "ref: refs/heads/placeholder\n")
}

static HELD: parking_lot::Mutex<Vec<(PathBuf, File)>> = parking_lot::Mutex::new(Vec::new());

pub fn remove_placeholders() {
    for (path, placeholder) in HELD.lock().drain(..).rev() {
        if placeholder.unlock().is_ok() && placeholder.try_lock().is_ok() {
            while mount::unmount(&path, UnmountFlags::DETACH).is_ok() {}
            // It stays if someone has put something in it.
            let is_empty_file = path.metadata().is_ok_and(|status| status.is_file() && status.len() == 0);
            let _ = if is_empty_file { fs::remove_file(&path) } else { fs::remove_dir(&path) };
        }
    }
}

fn is_read_only(path: &Path) -> io::Result<bool> {
    Ok(rustix::fs::statvfs(path)?.f_flag.contains(StatVfsMountFlags::RDONLY))
}

fn is_hidden(path: &Path) -> io::Result<bool> {
    let status = fs::metadata(path)?;
    Ok(status.file_type().is_char_device() || status.mode() & 0o7777 == 0 && status.is_dir() && is_mount_point(path)?)
}

fn is_mount_point(path: &Path) -> io::Result<bool> {
    let status = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn protect(path: &Path) -> io::Result<()> {
    let tree = copy_tree(path)?;
    restrict_tree(&tree, libc::MOUNT_ATTR_RDONLY)?;
    attach(&tree, path)
}

/// Lays something over the path that nobody may open, so that a program is told "permission denied".
fn hide(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(mount::mount("tmpfs", path, "tmpfs", INERT | MountFlags::RDONLY, c"mode=0")?);
    }
    let blank = copy_tree(Path::new("/dev/null"))?;
    restrict_tree(&blank, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)?;
    attach(&blank, path)
}

fn copy_tree(path: &Path) -> io::Result<OwnedFd> {
    let copy = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(mount::open_tree(CWD, path, copy | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn restrict_tree(tree: &OwnedFd, attributes: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the call only reads the path and the change, whose size it is given.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &change, size_of_val(&change))
    })
}

fn check(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn refused(error: io::Error) -> Error {
    Error::NoSandbox(format!("namespaces are not usable: {error}"))
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("the sandbox cannot mount {}: {error}", path.display()))
}
