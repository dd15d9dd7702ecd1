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
    /// Follows `TENON_HOME` and `TENON_CACHE`. It creates nothing, so that help works anywhere.
    pub fn from_env() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = variable("TENON_HOME").or_else(|| Some(std::env::home_dir()?.join(".tenon")));
        let root = root.ok_or_else(|| Error::new("cannot find your home directory; set TENON_HOME"))?;
        let cache = variable("TENON_CACHE").unwrap_or_else(|| root.join("cache"));
        Ok(Self { root: real(&root), cache: real(&cache) })
    }

    pub fn open(root: &Path, cache: &Path) -> Result<Self> {
        let home = Self { root: real(root), cache: real(cache) };
        home.create().map(|()| home)
    }

    /// Creates whichever directory is missing, for its owner alone.
    pub fn create(&self) -> Result<()> {
        [(&self.root, "TENON_HOME"), (&self.cache, "TENON_CACHE")].into_iter().try_for_each(|(directory, variable)| {
            file::create_private(directory)
                .map_err(|error| Error::new(format!("{error}; set {variable} to a directory that you can write")))
        })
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

/// An absolute path with no link in it, whose end need not exist.
pub(crate) fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect());
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.clone())
}
