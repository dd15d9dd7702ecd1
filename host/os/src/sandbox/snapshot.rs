//! Notices changes to paths that cannot be made read-only.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_DEPTH: u32 = 8;

#[derive(Default)]
pub struct Snapshot {
    watched: Vec<(PathBuf, u64)>,
    /// Where nothing may be left, although nothing keeps it from being made.
    vacant: Vec<PathBuf>,
    /// The same, except for an empty folder, which is another sandbox's placeholder.
    unfilled: Vec<PathBuf>,
    writable: Vec<PathBuf>,
}

impl Snapshot {
    pub fn of<'a>(
        watched: impl IntoIterator<Item = &'a PathBuf>,
        vacant: impl IntoIterator<Item = &'a PathBuf>,
        unfilled: impl IntoIterator<Item = &'a PathBuf>,
        writable: &[PathBuf],
    ) -> Self {
        // Without its last slash, a path also stands for a file or link of that name.
        let plain = |path: &PathBuf| path.components().collect::<PathBuf>();
        let watched = watched.into_iter().map(plain).map(|path| (path.clone(), fingerprint(&path))).collect();
        let (vacant, unfilled) = (vacant.into_iter().map(plain).collect(), unfilled.into_iter().map(plain).collect());
        Self { watched, vacant, unfilled, writable: writable.into() }
    }

    pub fn changed(&self) -> Vec<String> {
        let changed = self.watched.iter().filter(|(path, before)| fingerprint(path) != *before);
        let is_empty = |path: &Path| !path.is_symlink() && path.read_dir().is_ok_and(|mut all| all.next().is_none());
        let filled = self.unfilled.iter().filter(|path| !is_empty(path));
        let evicted = self.vacant.iter().chain(filled).filter_map(|path| self.evict(path));
        changed.map(|(path, _)| path.display().to_string()).chain(evicted).collect()
    }

    /// Moves aside what is there, and says so.
    fn evict(&self, path: &Path) -> Option<String> {
        let (made, parent) = (path.symlink_metadata().ok()?, path.parent()?.canonicalize().ok()?);
        // On another device it is the placeholder of a later program.
        if made.dev() != parent.metadata().ok()?.dev() {
            return None;
        }
        let real_path = parent.join(path.file_name()?);
        let mut aside = real_path.with_added_extension("refused");
        while aside.symlink_metadata().is_ok() {
            aside.add_extension("refused");
        }
        let in_reach = super::real(&self.writable).iter().any(|root| parent.starts_with(root));
        let moved = in_reach && std::fs::rename(real_path, &aside).is_ok();
        Some(if moved {
            format!("{} (moved to {})", path.display(), aside.display())
        } else {
            path.display().to_string()
        })
    }
}

fn fingerprint(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    // A file in a folder's place says where the folder's contents are.
    add(path.parent().filter(|parent| parent.is_file()).unwrap_or(path), MAX_DEPTH, &mut hasher);
    hasher.finish()
}

/// The time of a change is the one that a program cannot set back.
fn add(path: &Path, depth: u32, hasher: &mut DefaultHasher) {
    let Ok(own) = path.symlink_metadata() else { return };
    let target = own.is_symlink().then(|| path.metadata().ok()).flatten();
    for status in [Some(&own), target.as_ref()].into_iter().flatten() {
        (status.ino(), status.size(), status.ctime(), status.ctime_nsec()).hash(hasher);
    }
    if own.is_dir() && depth > 0 || target.is_some() && depth == MAX_DEPTH {
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            add(&entry.path(), depth - 1, hasher);
        }
    }
}
