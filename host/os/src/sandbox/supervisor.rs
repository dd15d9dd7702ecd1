//! What Landlock cannot judge, where there are no mounts to do it: changes to a file's mode, owner, times and
//! attributes, and listing the folders above a hidden one.
//!
//! Seccomp hands these calls to a thread of the keeper. It opens the file once, judges where that lies, and acts on
//! the open file, so a program gains nothing by changing its arguments or a link meanwhile.

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Confinement, real, syscalls};
use Naming::{At, AtWithFlags, Descriptor, Link, Name};
use Rest::{Attribute, Bytes, Numbers};

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
enum Naming {
    Name,
    Link,
    Descriptor,
    At,
    /// With the position of the flags.
    AtWithFlags(usize),
}

/// The arguments after those.
#[derive(Clone, Copy)]
enum Rest {
    Numbers,
    /// The address of this many bytes, or null.
    Bytes(usize),
    /// A name and, for setting it, a value with its size.
    Attribute,
}

/// Each call, with the one that does the same to a path.
const CHANGES: &[(i64, Naming, i64, Rest)] = &[
    (libc::SYS_fchmod, Descriptor, libc::SYS_fchmodat, Numbers),
    (libc::SYS_fchmodat, At, libc::SYS_fchmodat, Numbers),
    (FCHMODAT2, AtWithFlags(3), libc::SYS_fchmodat, Numbers),
    (libc::SYS_fchown, Descriptor, libc::SYS_fchownat, Numbers),
    (libc::SYS_fchownat, AtWithFlags(4), libc::SYS_fchownat, Numbers),
    (libc::SYS_utimensat, AtWithFlags(3), libc::SYS_utimensat, Bytes(32)),
    (libc::SYS_setxattr, Name, libc::SYS_setxattr, Attribute),
    (libc::SYS_lsetxattr, Link, libc::SYS_setxattr, Attribute),
    (libc::SYS_fsetxattr, Descriptor, libc::SYS_setxattr, Attribute),
    (libc::SYS_removexattr, Name, libc::SYS_removexattr, Attribute),
    (libc::SYS_lremovexattr, Link, libc::SYS_removexattr, Attribute),
    (libc::SYS_fremovexattr, Descriptor, libc::SYS_removexattr, Attribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Name, libc::SYS_fchmodat, Numbers),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Name, libc::SYS_fchownat, Numbers),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Link, libc::SYS_fchownat, Numbers),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Name, libc::SYS_utime, Bytes(16)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Name, libc::SYS_utimes, Bytes(32)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, At, libc::SYS_utimes, Bytes(32)),
];
const FCHMODAT2: i64 = 452;
/// `setxattrat`, `removexattrat` and `file_setattr`. Programs do without them, as they must on older kernels.
const UNSUPPORTED: [i64; 3] = [463, 466, 469];

/// The calls that open a folder for listing, with the position of their flags.
const OPENS: &[(i64, Naming, u8)] = &[
    (libc::SYS_openat, At, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Name, 1),
];

/// Since Linux 6.6, this switches between caller and supervisor without the scheduler.
const SYNC_WAKE_UP: usize = 1;
const MAX_ATTRIBUTE: u64 = 64 << 10;

static STALE: AtomicBool = AtomicBool::new(true);

/// Key stores may have come or gone.
pub fn look_again() {
    STALE.store(true, SeqCst);
}

/// Diverts the calls of this process and its descendants. None where the keeper may not read their memory, or
/// where something around tenon diverts calls already.
pub fn divert() -> Option<OwnedFd> {
    if fs::read("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|scope| scope.first() > Some(&b'1')) {
        return None;
    }
    let changes = CHANGES.iter().map(|change| change.0).chain(UNSUPPORTED);
    let mut rules =
        Vec::from_iter(changes.flat_map(|call| [call, call | syscalls::X32]).map(|call| (call, Vec::new())));
    for &(call, _, flags) in OPENS {
        let kind = SeccompCmpOp::MaskedEq((libc::O_DIRECTORY | libc::O_PATH | libc::O_ACCMODE) as u64);
        let lists = SeccompCondition::new(flags, SeccompCmpArgLen::Dword, kind, libc::O_DIRECTORY as u64).ok()?;
        rules.push((call, vec![SeccompRule::new(vec![lists]).ok()?]));
    }
    // The library does not know this action, so another stands in for it.
    let (rules, machine) = (rules.into_iter().collect(), std::env::consts::ARCH.try_into().ok()?);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Trace(0), machine).ok()?;
    let mut filter = BpfProgram::try_from(filter).ok()?;
    for step in filter.iter_mut().filter(|step| step.k == libc::SECCOMP_RET_TRACE) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr().cast() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the call only reads the program, and returns a new descriptor.
    unsafe {
        let calls = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
        (calls >= 0).then(|| OwnedFd::from_raw_fd(calls as i32))
    }
}

/// If the thread ends, the diverted calls fail.
pub fn start(calls: OwnedFd, confinement: Confinement) {
    std::thread::spawn(move || -> io::Result<()> {
        syscalls::drop_capabilities()?;
        let (readable, writable) = (confinement.readable_roots(), real(&confinement.writable));
        let mut supervisor = Supervisor { calls, readable, writable, hidden: Vec::new() };
        let _ = supervisor
            .control(libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, std::ptr::without_provenance_mut::<u8>(SYNC_WAKE_UP));
        loop {
            // SAFETY: the kernel wants zeroes, which are valid.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match supervisor.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                // The caller was interrupted, unless no program is left.
                Err(error) if error.kind() == io::ErrorKind::NotFound && supervisor.has_callers() => continue,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                received => received?,
            };
            if STALE.swap(false, SeqCst) {
                supervisor.hidden = real(&confinement.hidden);
            }
            supervisor.answer(&call);
        }
    });
}

struct Supervisor {
    calls: OwnedFd,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

impl Supervisor {
    fn answer(&self, call: &libc::seccomp_notif) {
        let number = i64::from(call.data.nr);
        let mut reply = libc::seccomp_notif_resp { id: call.id, val: 0, error: -libc::ENOSYS, flags: 0 };
        if let Some(&(_, naming, flags)) = OPENS.iter().find(|open| open.0 == number) {
            if self.list(call, naming, call.data.args[usize::from(flags)] as i32).is_ok() {
                return;
            }
            // Landlock judges every other folder.
            (reply.error, reply.flags) = (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
        } else if let Some(&(_, naming, by_path, rest)) = CHANGES.iter().find(|change| change.0 == number) {
            let error = self.change(call, naming, by_path, rest).err();
            reply.error = error.map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EACCES));
        }
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply);
    }

    /// Opens a folder for the caller, if it is one that no rule can allow without what is hidden in it.
    fn list(&self, call: &libc::seccomp_notif, naming: Naming, flags: i32) -> io::Result<()> {
        let folder = Caller::of(call)?.file(naming, flags & libc::O_NOFOLLOW == 0)?;
        let place = fs::read_link(own_path(&folder))?;
        let has_no_rule = place.starts_with("/dev") || self.hidden.iter().any(|hidden| hidden.starts_with(&place));
        if !has_no_rule || !(self.holds(&self.readable, &place) || self.holds(&self.writable, &place)) {
            return Err(Errno::ACCESS.into());
        }
        let opened = rustix::fs::openat(&folder, ".", OFlags::DIRECTORY, Mode::empty())?;
        let mut given = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: opened.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut given)
    }

    fn change(&self, call: &libc::seccomp_notif, naming: Naming, by_path: i64, rest: Rest) -> io::Result<()> {
        let caller = Caller::of(call)?;
        let file = caller.file(naming, true)?;
        let place = fs::read_link(own_path(&file))?;
        // A pipe has no place, and a deleted file has none any more.
        if place.is_absolute() && !self.holds(&self.writable, &place) && rustix::fs::fstat(&file)?.st_nlink > 0 {
            return Err(Errno::ACCESS.into());
        }
        let mut arguments = call.data.args[if let At | AtWithFlags(_) = naming { 2 } else { 1 }..].to_vec();
        let mut copies = Vec::new();
        match rest {
            Bytes(size) if arguments[0] != 0 => copies.push(caller.bytes(arguments[0], size)?),
            Attribute => copies.push(caller.text(arguments[0])?.into_bytes_with_nul()),
            Numbers | Bytes(_) => {}
        }
        if by_path == libc::SYS_setxattr {
            copies.push(caller.bytes(arguments[1], arguments[2].min(MAX_ATTRIBUTE) as usize)?);
        }
        arguments.iter_mut().zip(&copies).for_each(|(argument, copy)| *argument = copy.as_ptr() as u64);
        // The number of a caller that has died may be another process's by now.
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
        let path = CString::new(own_path(&file))?;
        let (path, [first, second, third, fourth]) = (path.as_ptr(), [0, 1, 2, 3].map(|at| arguments[at]));
        // SAFETY: each address among the arguments is that of a copy, as long as what the call reads. The kernel
        // refuses a longer attribute unread.
        checked(unsafe {
            match by_path {
                libc::SYS_fchownat => libc::syscall(by_path, libc::AT_FDCWD, path, first, second, 0),
                libc::SYS_fchmodat | libc::SYS_utimensat => libc::syscall(by_path, libc::AT_FDCWD, path, first, 0),
                _ => libc::syscall(by_path, path, first, second, third, fourth),
            }
        })
    }

    fn holds(&self, roots: &[PathBuf], place: &Path) -> bool {
        let any = |paths: &[PathBuf]| paths.iter().any(|path| place.starts_with(path));
        any(roots) && !any(&self.hidden)
    }

    fn has_callers(&self) -> bool {
        let mut watched = [rustix::event::PollFd::new(&self.calls, rustix::event::PollFlags::IN)];
        let _ = rustix::event::poll(&mut watched, None);
        !watched[0].revents().contains(rustix::event::PollFlags::HUP)
    }

    fn control<T>(&self, request: libc::Ioctl, argument: *mut T) -> io::Result<()> {
        // SAFETY: each request in this file is given the type that the kernel defines for it.
        checked(unsafe { libc::ioctl(self.calls.as_raw_fd(), request, argument) }.into())
    }
}

/// The thread that made a call.
struct Caller<'a> {
    call: &'a libc::seccomp_notif,
    memory: File,
}

impl<'a> Caller<'a> {
    fn of(call: &'a libc::seccomp_notif) -> io::Result<Self> {
        // Root's programs can become other users, and are then served with those users' rights.
        if rustix::process::geteuid().is_root() {
            let process = fs::metadata(format!("/proc/{}", call.pid))?;
            // SAFETY: these calls take numbers, and hold for this thread alone.
            unsafe { (libc::setfsgid(process.gid()), libc::setfsuid(process.uid())) };
        }
        Ok(Self { call, memory: File::open(format!("/proc/{}/mem", call.pid))? })
    }

    fn file(&self, naming: Naming, follows: bool) -> io::Result<OwnedFd> {
        let arguments = self.call.data.args;
        let flags = if let AtWithFlags(at) = naming { arguments[at] as i32 } else { 0 };
        let (start, path) = match naming {
            Name | Link => (libc::AT_FDCWD, self.text(arguments[0])?),
            At | AtWithFlags(_) if arguments[1] != 0 => (arguments[0] as i32, self.text(arguments[1])?),
            _ => return self.descriptor(arguments[0] as i32),
        };
        let follows = follows && !matches!(naming, Link) && flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let open = |start, path: &Path| {
            let how = OFlags::PATH | if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
            // The links in `/proc` would lead to the keeper's files, or to those of a process outside.
            Ok(rustix::fs::openat2(start, path, how, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)
        };
        let path = Path::new(OsStr::from_bytes(path.as_bytes()));
        // This is how the C library names a file that it has open.
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"].iter().find_map(|folder| {
            let mut names = path.strip_prefix(folder).ok()?.iter();
            Some((names.next()?.to_str()?.parse().ok()?, names.as_path()))
        });
        let (start, path) = own.unwrap_or((start, path));
        if path.is_absolute() {
            return open(CWD, path);
        }
        let start = self.descriptor(start)?;
        let is_whole = path.is_empty() && (own.is_some() || flags & libc::AT_EMPTY_PATH != 0);
        if is_whole { Ok(start) } else { open(start.as_fd(), path) }
    }

    fn descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let name = if number == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{number}") };
        let opened = rustix::fs::open(format!("/proc/{}/{name}", self.call.pid), OFlags::PATH, Mode::empty());
        Ok(opened.map_err(|_| Errno::BADF)?)
    }

    fn text(&self, address: u64) -> io::Result<CString> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?.into())
    }

    fn bytes(&self, address: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.memory.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }
}

fn own_path(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
