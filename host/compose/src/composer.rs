//! Applies the layers in order: bundles, the profile's patch, the home's patch, then each `--patch`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::file::Stamp;
use crate::grant::Grant;
use crate::library::{self, BUNDLE, Library, PRESET};
use crate::profile::Command;
use crate::row::{Restriction, Row};
use crate::tree::{ROW_KEYS, Tree};
use crate::variables::{Environment, fill};
use crate::yaml::Node;

/// Composes one profile, as often as its files change.
#[derive(Clone)]
pub struct Composer {
    library: Library,
    profile: String,
    patches: Vec<PathBuf>,
    environment: Arc<Environment>,
}

#[derive(Debug, Clone, Default)]
pub struct Composition {
    /// In order, with groups flattened and disabled rows included.
    pub rows: Vec<Row>,
    pub command: Command,
    pub store: Store,
    /// The patch files, whether or not they exist yet.
    pub watch: Vec<PathBuf>,
}

/// Where sessions are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    #[default]
    Sqlite,
    Jsonl,
    Memory,
}

/// Rows that only the sessions on this preset see.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Preset {
    pub description: String,
    pub rows: Vec<Row>,
    /// What those sessions do not inherit, by registry kind.
    pub restrict: BTreeMap<String, Restriction>,
    pub stamp: Stamp,
}

#[derive(Default)]
struct Layers {
    tree: Tree,
    store: Store,
    included: BTreeSet<String>,
    command: Command,
}

impl Composer {
    pub fn new(library: Library, profile: &str, patches: &[PathBuf]) -> Self {
        let patches = patches.iter().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone())).collect();
        Self { library, profile: profile.into(), patches, environment: Arc::new(|name| std::env::var(name).ok()) }
    }

    /// Takes variables from `environment` instead of the process's.
    pub fn with_environment(self, environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { environment: Arc::new(environment), ..self }
    }

    pub fn profile(&self) -> &str {
        &self.profile
    }

    pub fn compose(&self) -> Result<Composition> {
        let Layers { tree, store, command, .. } = self.all_layers()?;
        Ok(Composition { rows: tree.rows(&*self.environment)?, command, store, watch: self.patch_files() })
    }

    /// The rows as YAML, each with where it came from.
    pub fn dump(&self) -> Result<String> {
        let tree = self.all_layers()?.tree;
        tree.rows(&*self.environment).map(|_| tree.dump())
    }

    /// As `dump`, but reading no patch file, so that it works while one is broken.
    pub fn dump_default(&self) -> Result<String> {
        Ok(self.bundles()?.tree.dump())
    }

    pub fn preset_names(&self) -> BTreeSet<String> {
        self.library.names(&PRESET)
    }

    /// Changes whenever `preset` would give something else, and costs one `stat`.
    pub fn preset_stamp(&self, name: &str) -> Stamp {
        Stamp::of(&self.library.user_file(&PRESET, name))
    }

    pub fn preset(&self, name: &str) -> Result<Preset> {
        let mut preset = Preset { stamp: self.preset_stamp(name), ..Preset::default() };
        let node = self.library.load(&PRESET, name)?;
        let mut tree = self.bundles()?.tree.emptied();
        for (key, value) in node.entries("a preset", &["rows", "description", "restrict"])? {
            match key {
                "rows" => tree.insert(None, value, &node.place.file)?,
                "restrict" => preset.restrict = value.read("`restrict`")?,
                _ => preset.description = value.read("").unwrap_or_default(),
            }
        }
        Ok(Preset { rows: tree.rows(&*self.environment)?, ..preset })
    }

    fn patch_files(&self) -> Vec<PathBuf> {
        let home = &self.library.home;
        [home.profile_patch(&self.profile), home.patch()].into_iter().chain(self.patches.iter().cloned()).collect()
    }

    fn bundles(&self) -> Result<Layers> {
        let profile = self.library.profile(&self.profile)?;
        let mut layers = Layers { command: profile.command, ..Layers::default() };
        for name in &profile.bundles {
            self.include(&mut layers, name, &self.library.home.patch())?;
        }
        layers.tree.reserve_event_namespaces();
        Ok(layers)
    }

    fn all_layers(&self) -> Result<Layers> {
        let mut layers = self.bundles()?;
        for path in self.patch_files() {
            match library::read(&path)? {
                Some(patches) => self.apply(&mut layers, &patches, &path)?,
                None if self.patches.contains(&path) => return Err(Error::io("read", &path, "there is no such file")),
                None => {}
            }
        }
        Ok(layers)
    }

    fn include(&self, layers: &mut Layers, bundle: &str, patch_file: &Path) -> Result<()> {
        if !layers.included.insert(bundle.into()) {
            return Ok(());
        }
        self.apply(layers, &self.library.load(&BUNDLE, bundle)?, patch_file)
    }

    /// `patch_file` is where the user would override what `patches` say.
    fn apply(&self, layers: &mut Layers, patches: &Node, patch_file: &Path) -> Result<()> {
        let known = [ROW_KEYS, &["insert", "include", "baseline", "store"]].concat();
        for patch in patches.items("a patch file")? {
            match (patch.entries("a patch", &known)?.as_slice(), patch.get("id"), patch.get("insert")) {
                ([("include", bundle)], ..) => {
                    let name: String = bundle.read("`include`")?;
                    self.include(layers, &name, patch_file).map_err(|error| bundle.place.error(error))?;
                }
                ([("baseline", grant)], ..) => {
                    layers.tree.baseline.extend(&Grant::read(&fill(grant, &*self.environment)?)?)
                }
                ([("store", store)], ..) => layers.store = fill(store, &*self.environment)?.read("`store`")?,
                (_, group, Some(rows)) => {
                    patch.entries("a patch with `insert`", &["insert", "id"])?;
                    layers.tree.insert(group, rows, patch_file)?;
                }
                (_, Some(id), None) => layers.tree.patch(id, patch, patch_file)?,
                (_, None, None) => {
                    return Err(patch
                        .place
                        .error("a patch needs the `id` of a row to change, or `insert` with new rows"));
                }
            }
        }
        Ok(())
    }
}
