//! Reading and rewriting the small files that users also edit.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::yaml::{MAX_FILE_BYTES, too_large};

/// Differs whenever a file was written, replaced, created or removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stamp(Option<(u64, u64, i64, i64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|stat| (stat.ino(), stat.size(), stat.ctime(), stat.ctime_nsec())))
    }
}

/// A file's text, or none if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    let file = match File::open(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return absent(path),
        opened => opened.map_err(|cause| Error::io("read", path, cause))?,
    };
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|cause| Error::io("read", path, cause))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(too_large(path));
    }
    String::from_utf8(bytes).map(Some).map_err(|_| Error::io("read", path, "it is not UTF-8; save it as UTF-8"))
}

/// YAML has two usual extensions, and a file with the other one must not be ignored in silence.
fn absent(path: &Path) -> Result<Option<String>> {
    let misnamed = path.with_extension(if path.extension() == Some("yml".as_ref()) { "yaml" } else { "yml" });
    if misnamed.is_file() {
        return Err(Error::new(format!("{} is not read; rename it to {}", misnamed.display(), path.display())));
    }
    Ok(None)
}

/// Replaces a file's text in one step, privately, while other tenon processes wait. A missing file
/// reads as empty, and a symbolic link stays one.
pub(crate) fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let failed = |cause: std::io::Error| Error::io("write", &path, cause);
    let directory = path.parent().unwrap_or(Path::new("."));
    create_private(directory)?;
    let lock = File::open(directory).map_err(failed)?;
    lock.lock().map_err(failed)?;
    replace(&path, change(&read(&path)?.unwrap_or_default())?.as_bytes())
}

/// Writes a private file that appears whole or not at all.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let failed = |cause: std::io::Error| Error::io("write", path, cause);
    let directory = path.parent().unwrap_or(Path::new("."));
    create_private(directory)?;
    let mut staged = tempfile::NamedTempFile::new_in(directory).map_err(failed)?;
    staged.write_all(bytes).and_then(|()| staged.as_file().sync_all()).map_err(failed)?;
    staged.persist(path).map(drop).map_err(|error| failed(error.error))
}

pub(crate) fn create_private(directory: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    created.map_err(|cause| Error::io("create the directory", directory, cause))
}

/// A path as a user wrote it in a file in `directory`: relative to that, or starting with `~`.
pub(crate) fn resolve(directory: &Path, written: &str) -> PathBuf {
    let in_home = Path::new(written).strip_prefix("~").ok().zip(std::env::home_dir());
    let path = in_home.map_or_else(|| directory.join(written), |(rest, home)| home.join(rest));
    path.components().filter(|part| *part != Component::CurDir).collect()
}
