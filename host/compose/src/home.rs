//! Where tenon keeps a user's files.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::file;

/// The home and cache directories, as absolute paths without symbolic links.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    root: PathBuf,
    cache: PathBuf,
}

impl Home {
    /// Follows `TENON_HOME` and `TENON_CACHE`.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = variable("TENON_HOME").or_else(|| Some(std::env::home_dir()?.join(".tenon")));
        let root = root.ok_or_else(|| Error::new("cannot find your home directory; set TENON_HOME"))?;
        let cache = variable("TENON_CACHE").unwrap_or_else(|| root.join("cache"));
        Self::open(&root, &cache)
    }

    /// Creates whichever directory is missing, for its owner alone.
    pub fn open(root: &Path, cache: &Path) -> Result<Self> {
        let open = |directory: &Path, variable: &str| {
            file::create_private(directory)
                .and_then(|()| directory.canonicalize().map_err(|cause| Error::io("open", directory, cause)))
                .map_err(|error| Error::new(format!("{error}; set {variable} to a directory that you can write")))
        };
        Ok(Self { root: open(root, "TENON_HOME")?, cache: open(cache, "TENON_CACHE")? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn cache(&self) -> &Path {
        &self.cache
    }

    /// A directory in the home, created for its owner alone if it is missing.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let directory = self.root.join(name);
        file::create_private(&directory).map(|()| directory)
    }

    pub fn settings(&self) -> PathBuf {
        self.root.join("settings.yaml")
    }

    pub fn credentials(&self) -> PathBuf {
        self.root.join("credentials.yaml")
    }

    pub fn patch(&self) -> PathBuf {
        self.root.join("patch.yml")
    }

    pub fn profile_patch(&self, profile: &str) -> PathBuf {
        self.root.join("profiles").join(profile).join("patch.yml")
    }
}
