//! Notices changes to paths that cannot be made read-only.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_DEPTH: u32 = 8;

#[derive(Default)]
pub struct Snapshot {
    watched: Vec<(PathBuf, u64)>,
    /// Where nothing may be left, although nothing keeps it from being made.
    #[cfg(target_os = "linux")]
    vacant: Vec<PathBuf>,
}

impl Snapshot {
    pub fn of<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        // Without its last slash, a path also stands for a file or link of that name.
        let plain = paths.map(|path| path.components().collect::<PathBuf>());
        let watched = plain.map(|path| (path.clone(), fingerprint(&path))).collect();
        Self { watched, ..Self::default() }
    }

    #[cfg(target_os = "linux")]
    pub fn keeping_vacant(self, paths: Vec<&PathBuf>) -> Self {
        Self { vacant: paths.iter().map(|path| path.components().collect()).collect(), ..self }
    }

    pub fn changed(&self) -> Vec<String> {
        let changed = self.watched.iter().filter(|(path, before)| fingerprint(path) != *before);
        let changed = changed.map(|(path, _)| path.display().to_string());
        #[cfg(target_os = "linux")]
        let changed = changed.chain(self.vacant.iter().filter_map(|path| super::mounts::evict(path)));
        changed.collect()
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
