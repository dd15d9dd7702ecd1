//! Guarded, atomic changes: new bytes are staged beside their file, synced, and renamed over it.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use parking_lot::Mutex;
use rustix::fs::{Access, AtFlags, OFlags, RenameFlags, XattrFlags};
use rustix::io::Errno;

use super::{At, Error, Info, Reach, Result, paths};

/// Held from a guard's last check until the change shows, so that one of two racing writers fails.
static PUBLISHING: Mutex<()> = Mutex::new(());

/// What must be there for a change to go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expected {
    Anything,
    Absent,
    Version(String),
}

impl Reach {
    pub fn write(&self, path: &Path, bytes: &[u8], expected: &Expected) -> Result<Info> {
        let target = self.target(path, expected, !matches!(expected, Expected::Version(_)))?;
        let Some(old) = target.check()? else {
            return target.publish(Staged::new(&target.directory, 0o666).at(path)?, bytes);
        };
        // A rename asks only the directory, and would replace a file that was made read-only on purpose.
        rustix::fs::accessat(&target.directory, target.name, Access::WRITE_OK, AtFlags::empty()).at(path)?;
        if old.nlink() > 1 {
            return target.overwrite(bytes);
        }
        match target.stage_like(&old) {
            Ok(staged) => target.publish(staged, bytes),
            // The file is ours to write, but its directory or its owner is not ours to reproduce.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => target.overwrite(bytes),
            Err(error) => Err(error).at(path),
        }
    }

    pub fn remove(&self, path: &Path, expected: &Expected) -> Result<()> {
        let target = self.target(path, expected, false)?;
        let _publishing = PUBLISHING.lock();
        target.check()?;
        target.directory.remove_file(target.name).at(path)
    }

    pub fn create_directory(&self, path: &Path) -> Result<()> {
        self.check(path, true)?;
        paths::directory(path, true).map(drop).at(path)
    }

    fn target<'a>(&self, path: &'a Path, expected: &'a Expected, create: bool) -> Result<Target<'a>> {
        self.check(path, true)?;
        let (parent, name) = paths::split(path);
        match paths::directory(parent, create) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && matches!(expected, Expected::Version(_)) => {
                Err(Error::Stale(path.to_owned()))
            }
            directory => Ok(Target { directory: directory.at(path)?, name, path, expected }),
        }
    }
}

struct Target<'a> {
    directory: Dir,
    name: &'a OsStr,
    path: &'a Path,
    expected: &'a Expected,
}

impl Target<'_> {
    /// What is there now, if it is what was expected.
    fn check(&self) -> Result<Option<Metadata>> {
        let found = paths::if_present(self.directory.symlink_metadata(self.name)).at(self.path)?;
        match (self.expected, &found) {
            (_, Some(meta)) if !meta.is_file() => Err(Error::NotRegular(self.path.to_owned())),
            (Expected::Anything, _) | (Expected::Absent, None) => Ok(found),
            (Expected::Version(version), Some(meta)) if Info::from(meta).version == *version => Ok(found),
            _ => Err(Error::Stale(self.path.to_owned())),
        }
    }

    /// An empty staged file with the owner, attributes and mode of the one that it will replace.
    fn stage_like(&self, old: &Metadata) -> io::Result<Staged<'_>> {
        let mut staged = Staged::new(&self.directory, 0o600)?;
        let new = Metadata::from_file(&staged.file)?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            fchown(&staged.file, Some(old.uid()), Some(old.gid()))?;
        }
        if let Ok(source) = paths::open_in(&self.directory, self.name, OFlags::RDONLY | OFlags::NONBLOCK) {
            copy_attributes(&source, &staged.file);
        }
        staged.mode = Some(old.mode() & 0o7777);
        Ok(staged)
    }

    fn publish(&self, mut staged: Staged, bytes: &[u8]) -> Result<Info> {
        staged.fill(bytes).at(self.path)?;
        let _publishing = PUBLISHING.lock();
        self.check()?;
        let directory = &self.directory;
        let flags = if *self.expected == Expected::Absent { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
        match rustix::fs::renameat_with(directory, &staged.name, directory, self.name, flags) {
            Err(Errno::EXIST) => return Err(Error::Stale(self.path.to_owned())),
            // Network file systems lack the flag, which leaves the check above.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                directory.rename(&staged.name, directory, self.name).at(self.path)?;
            }
            renamed => renamed.at(self.path)?,
        }
        staged.published = true;
        Ok(Info::from(&Metadata::from_file(&staged.file).at(self.path)?))
    }

    fn overwrite(&self, bytes: &[u8]) -> Result<Info> {
        use std::os::unix::fs::FileExt;
        let _publishing = PUBLISHING.lock();
        let old_size = self.check()?.map_or(0, |old| old.len());
        let write = || {
            let file = paths::open_in(&self.directory, self.name, OFlags::WRONLY | OFlags::NONBLOCK)?;
            // What is added goes first, so that a full disk fails before any old byte is lost.
            let (head, tail) = bytes.split_at(bytes.len().min(old_size as usize));
            file.write_all_at(tail, old_size).inspect_err(|_| drop(file.set_len(old_size)))?;
            file.write_all_at(head, 0)?;
            file.set_len(bytes.len() as u64)?;
            file.sync_data()?;
            Metadata::from_file(&file)
        };
        Ok(Info::from(&write().at(self.path)?))
    }
}

/// A file that is removed again unless it is published.
struct Staged<'a> {
    directory: &'a Dir,
    name: String,
    file: File,
    /// Set after the bytes, since writing clears the set-id bits.
    mode: Option<u32>,
    published: bool,
}

impl<'a> Staged<'a> {
    fn new(directory: &'a Dir, mode: u32) -> io::Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let name = format!(".tenon-{}-{}.tmp", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
            match directory.open_with(&name, OpenOptions::new().write(true).create_new(true).mode(mode)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return Ok(Self { directory, name, file: file?.into_std(), mode: None, published: false }),
            }
        }
    }

    fn fill(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        if let Some(mode) = self.mode {
            self.file.set_permissions(Permissions::from_mode(mode))?;
        }
        self.file.sync_data()
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if !self.published {
            let _ = self.directory.remove_file(&self.name);
        }
    }
}

/// Access lists and labels are extended attributes. Some cannot be set by a user, and those are left.
fn copy_attributes(from: &File, to: &File) {
    let (mut names, mut value) = (vec![0u8; 64 << 10], vec![0u8; 64 << 10]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}
