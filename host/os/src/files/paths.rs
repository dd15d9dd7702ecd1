//! Following links, and opening paths without following any.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

const MAX_LINKS: u32 = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Opens a directory only to reach what is in it, which on Linux needs no right to list it.
#[cfg(target_os = "linux")]
const TRAVERSE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const TRAVERSE: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

/// Where an absolute path leads. Unlike with `canonicalize`, its end need not exist.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut resolver = Resolver::default();
    resolver.follow(path).map(|()| resolver.reached)
}

/// Follows paths one name at a time, and asks about the directories that they share only once.
#[derive(Default)]
pub struct Resolver {
    /// The end of the last path, or where it failed.
    pub reached: PathBuf,
    not_links: HashSet<OsString>,
    /// The last name that was missing, as all below it must be.
    missing: Option<OsString>,
    links_left: u32,
}

impl Resolver {
    pub fn follow(&mut self, path: &Path) -> io::Result<()> {
        self.links_left = MAX_LINKS;
        self.descend(path)
    }

    fn descend(&mut self, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::ParentDir => drop(self.reached.pop()),
                Component::Normal(name) => self.enter(name)?,
                Component::RootDir => self.reached.push("/"),
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, name: &OsStr) -> io::Result<()> {
        self.reached.push(name);
        if self.reached.as_os_str().len() > MAX_PATH_BYTES {
            return Err(Errno::NAMETOOLONG.into());
        }
        let is_missing = self.missing.as_ref().is_some_and(|missing| {
            self.reached
                .as_os_str()
                .as_bytes()
                .strip_prefix(missing.as_bytes())
                .is_some_and(|rest| rest.starts_with(b"/"))
        });
        if is_missing || self.not_links.contains(self.reached.as_os_str()) {
            return Ok(());
        }
        match std::fs::read_link(&self.reached) {
            Ok(target) => {
                self.links_left = self.links_left.checked_sub(1).ok_or(Errno::LOOP)?;
                self.reached.pop();
                self.descend(&target)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.missing = Some(self.reached.clone().into());
                Ok(())
            }
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => {
                self.not_links.insert(self.reached.as_os_str().to_owned());
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}

/// Opens a real path, and fails if any name in it is a link.
pub fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    match rustix::fs::openat2(
        rustix::fs::CWD,
        path,
        flags | OFlags::CLOEXEC,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    ) {
        // Old kernels and some containers lack the call.
        Err(Errno::NOSYS | Errno::PERM) => {}
        opened => return Ok(opened?.into()),
    }
    let (parent, name) = split(path);
    open_in(&directory(parent, false)?, name, flags)
}

pub fn open_in(directory: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(directory, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// The directory at a real path, as a capability. With `create`, missing ones on the way are made.
pub fn directory(path: &Path, create: bool) -> io::Result<Dir> {
    let root = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    path.iter().skip(1).try_fold(root, |parent, name| {
        let opened = match open_in(&parent, name, TRAVERSE) {
            Err(error) if create && error.kind() == io::ErrorKind::NotFound => match parent.create_dir(name) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => open_in(&parent, name, TRAVERSE),
            },
            opened => opened,
        };
        opened.map(Dir::from_std_file)
    })
}

/// A path's directory and last name.
pub fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or(OsStr::new(".")))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Whether `path` is at or under a closed directory. Letter case does not count, since on some file systems it does not.
pub fn within(path: &Path, closed: &Path) -> bool {
    let same = |a: &OsStr, b: &OsStr| {
        a.eq_ignore_ascii_case(b) || !(a.is_ascii() && b.is_ascii()) && fold_case(a) == fold_case(b)
    };
    let mut names = path.iter();
    closed.iter().all(|closed| names.next().is_some_and(|name| same(name, closed)))
}

pub fn fold_case(name: &OsStr) -> String {
    name.to_string_lossy().to_uppercase().to_lowercase()
}
