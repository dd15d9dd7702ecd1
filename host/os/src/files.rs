//! Files within a plugin's reach.
//!
//! Links are followed in one place, [`Reach::resolve`]. Everything else takes a real path, checks it as text and opens
//! it in a way that refuses links, so nothing can be swapped in between the check and the use.

mod paths;
mod search;
mod write;

use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt as _};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, FileType, Metadata, MetadataExt};
use rustix::fs::OFlags;

pub use paths::real_path;
pub use search::{FoundFile, FoundLine, GlobQuery, GrepQuery, Search};
pub use write::Expected;

/// The most that one read returns.
pub const MAX_READ: u64 = 256 << 20;

/// How the names start that the host keeps for itself in its home. No grant opens them.
const HOST_FILES: &[&str] = &[
    "credentials",
    "settings",
    "patch",
    "profiles",
    "bundles",
    "options",
    "presets",
    "plugins",
    "sessions",
    "run",
    "trust",
    "cache",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is outside the plugin's directories", path.display())]
    NotGranted { path: PathBuf, write: bool },
    #[error("{} is private to tenon, and no permission opens it", .0.display())]
    Private(PathBuf),
    #[error("{} is a plugin or configuration file in force, so only the user can change it", .0.display())]
    Protected(PathBuf),
    #[error("{} is not an absolute path without `..`; resolve it first", .0.display())]
    NotReal(PathBuf),
    #[error("{} is not a regular file", .0.display())]
    NotRegular(PathBuf),
    #[error("{} has changed since it was read; read it again", .0.display())]
    Stale(PathBuf),
    #[error("{} is too large to read at once; the limit is {} MiB", .0.display(), MAX_READ >> 20)]
    TooLarge(PathBuf),
    #[error("{0}")]
    Pattern(String),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

trait At<T> {
    /// Names the path that an operation failed on.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source: source.into() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Link,
    Other,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Directory,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Info {
    pub kind: Kind,
    pub size: u64,
    pub modified_ms: u64,
    pub mode: u32,
    pub version: String,
}

impl From<&Metadata> for Info {
    fn from(meta: &Metadata) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        let (modified, changed) = (nanos(meta.mtime(), meta.mtime_nsec()), nanos(meta.ctime(), meta.ctime_nsec()));
        Self {
            kind: meta.file_type().into(),
            size: meta.len(),
            modified_ms: u64::try_from(modified / 1_000_000).unwrap_or(0),
            mode: meta.mode() & 0o7777,
            // The device's number is left out: it can change at a restart, and versions outlive those.
            version: format!("{:x}-{:x}-{modified:x}-{changed:x}", meta.ino(), meta.len()),
        }
    }
}

/// A directory, or a single file, that a grant names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Root {
    pub path: PathBuf,
    pub writable: bool,
}

/// All that one plugin can touch.
#[derive(Debug)]
pub struct Reach {
    roots: Vec<Root>,
    /// Closed, but for the roots that lie inside it.
    home: PathBuf,
    /// Closed whatever the roots are: the cache, and wherever the host's own files lead.
    private: Vec<PathBuf>,
    /// Never written, whatever the roots are.
    protected: Arc<[PathBuf]>,
}

fn real(path: &Path) -> PathBuf {
    std::path::absolute(path).and_then(|path| real_path(&path)).unwrap_or(path.into())
}

impl Reach {
    /// `home` and `cache` are tenon's own.
    pub fn new(roots: impl IntoIterator<Item = Root>, home: &Path, cache: &Path) -> Self {
        let home = real(home);
        let entries = std::fs::read_dir(&home).into_iter().flatten().flatten().map(|entry| entry.path());
        let private = entries.filter(|path| is_host_file(path, &home)).chain([cache.to_owned()]);
        Self {
            roots: roots.into_iter().map(|root| Root { path: real(&root.path), ..root }).collect(),
            private: private.map(|path| real(&path)).collect(),
            protected: Arc::default(),
            home,
        }
    }

    pub fn protecting(self, protected: Arc<[PathBuf]>) -> Self {
        Self { protected, ..self }
    }

    fn check(&self, path: &Path, write: bool) -> Result<()> {
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(Error::NotReal(path.to_owned()));
        }
        let mut roots = self.roots.iter().filter(|root| path.starts_with(&root.path) && (root.writable || !write));
        let in_home = paths::within(path, &self.home);
        let named = |root: &Root| root.path != self.home && root.path.starts_with(&self.home);
        let closed = in_home && (is_host_file(path, &self.home) || !roots.clone().any(named));
        if closed || is_process_file(path) || self.private.iter().any(|private| paths::within(path, private)) {
            return Err(Error::Private(path.to_owned()));
        }
        if write && self.protected.iter().any(|file| paths::within(path, file) || paths::within(path, &real(file))) {
            return Err(Error::Protected(path.to_owned()));
        }
        roots.next().map(drop).ok_or_else(|| Error::NotGranted { path: path.to_owned(), write })
    }

    /// The real path, and what is there.
    pub fn resolve(&self, path: &Path) -> Result<(PathBuf, Option<Info>)> {
        if !path.is_absolute() {
            return Err(Error::NotReal(path.to_owned()));
        }
        let mut resolver = paths::Resolver::default();
        let followed = resolver.follow(path);
        // Why a path cannot be followed is itself a fact about the place where it stopped.
        self.check(&resolver.reached, false).map_err(|error| match error {
            Error::NotGranted { write, .. } => Error::NotGranted { path: path.to_owned(), write },
            error => error,
        })?;
        followed.at(path)?;
        let meta = paths::if_present(std::fs::symlink_metadata(&resolver.reached)).at(path)?;
        Ok((resolver.reached, meta.map(|meta| Info::from(&Metadata::from_just_metadata(meta)))))
    }

    /// Replaces each path by its real path, where it has one in reach.
    pub fn make_real(&self, paths: &mut [String]) {
        let mut resolver = paths::Resolver::default();
        for path in paths.iter_mut().filter(|path| path.starts_with('/')) {
            let moved = resolver.follow(Path::new(path)).is_ok() && resolver.reached.as_os_str() != path.as_str();
            if moved && self.check(&resolver.reached, false).is_ok() {
                *path = resolver.reached.to_string_lossy().into_owned();
            }
        }
    }

    pub fn open(&self, path: &Path) -> Result<OpenFile> {
        self.check(path, false)?;
        // Opening a pipe would wait for its writer.
        let file = paths::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY).at(path)?;
        let info = Info::from(&Metadata::from_file(&file).at(path)?);
        if info.kind != Kind::File {
            return Err(Error::NotRegular(path.to_owned()));
        }
        Ok(OpenFile { file, info, path: path.to_owned() })
    }

    /// Names and kinds, sorted by name.
    pub fn list(&self, path: &Path) -> Result<Vec<(String, Kind)>> {
        self.check(path, false)?;
        let directory = Dir::from_std_file(paths::open(path, OFlags::RDONLY | OFlags::DIRECTORY).at(path)?);
        let describe = |entry: io::Result<cap_std::fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?.into()))
        };
        let mut entries = directory.entries().at(path)?.map(describe).collect::<io::Result<Vec<_>>>().at(path)?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

/// A regular file. Its size is known before it is read, so that a caller can keep large reads off its thread.
pub struct OpenFile {
    file: std::fs::File,
    path: PathBuf,
    pub info: Info,
}

impl OpenFile {
    /// How many bytes [`Self::read`] expects to return.
    pub fn available(&self, offset: u64, max: u64) -> u64 {
        // The kernel's own files have contents but no size.
        let size = if self.info.size == 0 { 64 << 10 } else { self.info.size };
        size.saturating_sub(offset).min(max)
    }

    pub fn read(&self, offset: u64, max: u64) -> Result<Vec<u8>> {
        let wanted = self.available(offset, max);
        if wanted > MAX_READ {
            return Err(Error::TooLarge(self.path.clone()));
        }
        let (mut bytes, mut filled) = (vec![0; wanted as usize], 0);
        while filled < bytes.len() {
            match self.file.read_at(&mut bytes[filled..], offset + filled as u64).at(&self.path)? {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}

/// Where in its home the host keeps keys, sessions and configuration.
fn is_host_file(path: &Path, home: &Path) -> bool {
    let name = path.components().nth(home.components().count()).map(|name| paths::fold_case(name.as_os_str()));
    name.is_some_and(|name| HOST_FILES.iter().any(|own| name.trim_start_matches('.').starts_with(own)))
}

/// A process's environment and memory hold keys.
fn is_process_file(path: &Path) -> bool {
    let entry = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()?.to_str());
    entry.is_some_and(|name| name == "kcore" || name.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A directory in the machine's temporary one that only this user can enter. It is made if need be.
pub fn private_temp() -> Result<PathBuf> {
    let (shared, user) = (std::env::temp_dir(), rustix::process::geteuid().as_raw());
    let path = shared.canonicalize().at(&shared)?.join(format!("tenon-{user}"));
    match std::fs::DirBuilder::new().mode(0o700).create(&path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error).at(&path),
        _ => {}
    }
    let meta = std::fs::symlink_metadata(&path).at(&path)?;
    if !meta.is_dir() || meta.uid() != user || meta.mode() & 0o077 != 0 {
        return Err(io::Error::other("it is not private to you; remove it, or set TMPDIR")).at(&path);
    }
    Ok(path)
}
