//! Notices changes to paths that cannot be made read-only.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_DEPTH: u32 = 8;

#[derive(Default)]
pub struct Snapshot(Vec<(PathBuf, u64)>);

impl Snapshot {
    pub fn of<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        // Without its last slash, a path also stands for a file or link of that name.
        let plain = paths.map(|path| path.components().collect::<PathBuf>());
        Self(plain.map(|path| (path.clone(), fingerprint(&path))).collect())
    }

    pub fn changed(&self) -> Vec<String> {
        let changed = self.0.iter().filter(|(path, before)| fingerprint(path) != *before);
        changed.map(|(path, _)| path.display().to_string()).collect()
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
