//! The namespaces: a read-only view of the machine with writable places in it, and with processes,
//! terminals and a loopback of its own.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::{Confinement, real};
use crate::process::Error;

/// Marks an empty folder that was made only to be mounted on. Whichever sandbox is last removes it.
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
    for path in confinement.protected.iter().filter(|path| !would_spoil(confinement, path)) {
        cover(path, is_read_only, protect).map_err(|error| failed(path, error))?;
    }
    for path in &confinement.hidden {
        cover(path, is_hidden, hide).map_err(|error| failed(path, error))?;
    }
    Ok(())
}

/// Whether a placeholder here would be all that a writable folder holds. Tools such as `git clone` need it empty.
pub fn would_spoil(confinement: &Confinement, path: &Path) -> bool {
    let root = path.parent().filter(|parent| confinement.writable.iter().any(|root| root == parent));
    path.as_os_str().as_bytes().ends_with(b"/")
        && path.symlink_metadata().is_err()
        && root.is_some_and(|root| fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_none()))
}

/// Moves aside what a program made where no placeholder stood, and says so.
pub fn evict(path: &Path) -> Option<String> {
    let (made, parent) = (path.symlink_metadata().ok()?, path.parent()?.metadata().ok()?);
    // On another device it is the placeholder of a later program.
    if made.dev() != parent.dev() {
        return None;
    }
    let aside = path.with_added_extension("refused");
    Some(match fs::rename(path, &aside) {
        Ok(()) => format!("{} (moved to {})", path.display(), aside.display()),
        Err(_) => path.display().to_string(),
    })
}

fn cover(path: &Path, is_covered: fn(&Path) -> io::Result<bool>, lay: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let is_folder = path.as_os_str().as_bytes().ends_with(b"/");
    let path: PathBuf = path.components().collect();
    let covered = match is_covered(&path) {
        Ok(covered) => covered,
        // A file in a folder's place, such as a worktree's `.git`, says where the folder's contents are.
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            return path.parent().map_or(Ok(()), |parent| cover(parent, is_covered, lay));
        }
        // What cannot be made here cannot be made by a program either.
        Err(_) if !is_folder || DirBuilder::new().mode(PLACEHOLDER_MODE).create(&path).is_err() => return Ok(()),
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
        if fs::read_dir(&target)?.next().is_none() {
            // Cleaning up untracked files would otherwise fail on a folder that cannot be removed.
            mount::mount("tmpfs", &target, "tmpfs", INERT, c"mode=0555")?;
            fs::write(target.join(".gitignore"), "*\n")?;
        }
    }
    lay(&target)
}

static HELD: parking_lot::Mutex<Vec<(PathBuf, File)>> = parking_lot::Mutex::new(Vec::new());

pub fn remove_placeholders() {
    for (path, placeholder) in HELD.lock().drain(..).rev() {
        if placeholder.unlock().is_ok() && placeholder.try_lock().is_ok() {
            while mount::unmount(&path, UnmountFlags::DETACH).is_ok() {}
            // It stays if someone has put a file in it.
            let _ = fs::remove_dir(&path);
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
