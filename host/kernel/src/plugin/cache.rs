//! Compiled code and activations on disk. The folder holds native code, so it is private to the
//! user, and each file appears whole or not at all. It may be deleted at any time, and a cache that
//! cannot be written only costs time.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{Contract, Registration};

/// Raise it when `Activation`, or what goes into one, changes.
const FORMAT: u32 = 1;
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// All that a start needs to know of one plugin file with one configuration.
#[derive(Serialize, Deserialize)]
pub(super) struct Activation {
    pub sha256: String,
    pub contract: Contract,
    pub registrations: Vec<Registration>,
}

pub(super) struct Cache {
    /// None if someone else could write to it.
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(root: &Path, engine: u64) -> Self {
        let folder = root.join(format!("{}-{FORMAT}-{engine:016x}", env!("CARGO_PKG_VERSION")));
        let _ = create(&folder);
        let private = fs::symlink_metadata(&folder).is_ok_and(|found| {
            found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0
        });
        if !private && folder.exists() {
            tracing::warn!("the cache {} is not private to you, so it is not used; delete it", folder.display());
        }
        Self { folder: private.then_some(folder) }
    }

    fn path(&self, key: &str, extension: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{key}.{extension}")))
    }

    pub fn activation(&self, key: &str) -> Option<Activation> {
        serde_json::from_slice(&fs::read(self.path(key, "json")?).ok()?).ok()
    }

    pub fn put_activation(&self, key: &str, activation: &Activation) {
        self.put(key, "json", &serde_json::to_vec(activation).unwrap_or_default());
    }

    pub fn component(&self, engine: &Engine, sha256: &str) -> Option<Component> {
        // SAFETY: only this user can write here, and a file is never changed once it has its name.
        unsafe { Component::deserialize_file(engine, self.path(sha256, "cwasm")?) }.ok()
    }

    pub fn put_component(&self, sha256: &str, compiled: &[u8]) {
        self.put(sha256, "cwasm", compiled);
        let files = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        for file in files {
            let unused = file.metadata().and_then(|found| found.accessed()).ok().and_then(|time| time.elapsed().ok());
            if unused.is_some_and(|time| time > UNUSED_FOR) {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    /// Makes other processes wait, so that each component is compiled once.
    pub fn lock(&self, sha256: &str) -> Option<File> {
        File::create(self.path(sha256, "lock")?).ok().filter(|file| file.lock().is_ok())
    }

    fn put(&self, key: &str, extension: &str, bytes: &[u8]) {
        let (Some(folder), Some(path)) = (&self.folder, self.path(key, extension)) else { return };
        let write = || -> io::Result<()> {
            create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            // After a loss of power, half-written JSON fails to parse, but half-written code runs.
            if extension == "cwasm" {
                file.as_file().sync_data()?;
            }
            file.persist(&path).map(drop).map_err(|failed| failed.error)
        };
        if let Err(error) = write() {
            tracing::info!("could not write {}: {error}", path.display());
        }
    }
}

fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
