//! Applies the layers in order: bundles, the profile's patch, the home's, a trusted workspace's, then each `--patch`.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::file::{self, Stamp};
use crate::grant::Grant;
use crate::home::real;
use crate::library::{BUNDLE, Library, PRESET};
use crate::patch_file::{Edit, mentions};
use crate::profile::Command;
use crate::row::{PluginRef, Restriction, Row};
use crate::tree::{ROW_KEYS, Tree};
use crate::trust::{Workspace, plugin_file};
use crate::variables::{Environment, fill};
use crate::yaml::Node;

/// Composes one profile, as often as its files change.
#[derive(Clone)]
pub struct Composer {
    library: Library,
    profile: String,
    patches: Vec<PathBuf>,
    environment: Arc<Environment>,
    workspace: Option<Workspace>,
    edits: Vec<Edit>,
    in_force: Arc<Mutex<InForce>>,
    /// What presets last took from the patch files, which holds while one of those is broken.
    preset_base: Arc<Mutex<Option<PresetBase>>>,
}

/// A tree with no rows, and the patches to presets' rows.
type PresetBase = (Tree, Vec<(Node, PathBuf)>);

/// No file leaves it, or spoiling a patch for a while would open the plugins that it names.
#[derive(Default)]
struct InForce {
    files: Arc<[PathBuf]>,
    is_current: bool,
    /// Each patch file's text as it was last applied, and its plugin files, which spares a second parse.
    applied: BTreeMap<PathBuf, (String, Vec<PathBuf>)>,
}

#[derive(Debug, Clone, Default)]
pub struct Composition {
    /// In order, with groups flattened and disabled rows included.
    pub rows: Vec<Row>,
    pub command: Command,
    pub store: Store,
    /// The patch files, whether or not they exist yet, and the plugin files, as they were when composed.
    pub watch: Vec<(PathBuf, Stamp)>,
    /// What every row is granted.
    pub baseline: Grant,
    /// Why a workspace's patch file is not in force as it stands.
    pub notice: Option<String>,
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
    closed: bool,
    notice: Option<String>,
    command: Command,
    /// Patches to the rows of presets, each with its file.
    for_presets: Vec<(Node, PathBuf)>,
}

impl Composer {
    pub fn new(library: Library, profile: &str, patches: &[PathBuf]) -> Self {
        let patches = patches.iter().map(|path| std::path::absolute(path).unwrap_or_else(|_| path.clone())).collect();
        // Rows name files in the home by this variable, so it is set and absolute whatever the process was given.
        let home = library.home.root().to_string_lossy().into_owned();
        let environment = Arc::new(
            move |name: &str| if name == "TENON_HOME" { Some(home.clone()) } else { std::env::var(name).ok() },
        );
        let (edits, in_force, preset_base) = Default::default();
        Self { library, profile: profile.into(), patches, environment, workspace: None, edits, in_force, preset_base }
    }

    /// Adds the layer of the workspace in `directory`, if it is trusted.
    pub fn in_workspace(self, directory: &Path) -> Self {
        Self { workspace: Workspace::at(&self.library.home, directory), ..self }
    }

    /// Composes as if these had been saved.
    pub fn with_edits(&self, edits: &[Edit]) -> Self {
        Self { edits: edits.into(), preset_base: Arc::default(), ..self.clone() }
    }

    /// This profile's composer, then each other's, without `--patch` files.
    pub fn all_profiles(&self) -> impl Iterator<Item = Self> {
        let others = self.library.profile_names().into_iter().filter(|profile| *profile != self.profile);
        let other = |profile| Self { profile, patches: Vec::new(), preset_base: Arc::default(), ..self.clone() };
        std::iter::once(self.clone()).chain(others.map(other))
    }

    /// Takes variables from `environment` instead of the process's.
    pub fn with_environment(self, environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { environment: Arc::new(environment), ..self }
    }

    pub fn profile(&self) -> &str {
        &self.profile
    }

    pub fn compose(&self) -> Result<Composition> {
        self.in_force.lock().is_current = false;
        let stamped = |path: PathBuf| (path.clone(), Stamp::of(&path));
        let workspace =
            self.workspace.iter().flat_map(|workspace| [workspace.patch().into(), workspace.trusted_patch()]);
        let mut watch: Vec<_> = self.patch_files().into_iter().chain(workspace).map(stamped).collect();
        let Layers { tree, store, command, notice, for_presets, .. } = self.all_layers()?;
        let rows = tree.rows(&*self.environment)?;
        *self.preset_base.lock() = Some((tree.emptied(), for_presets));
        watch.extend(rows.iter().filter_map(|row| match &row.plugin {
            PluginRef::File(path) if !row.disabled => Some(stamped(path.clone())),
            _ => None,
        }));
        Ok(Composition { rows, command, store, watch, baseline: tree.baseline, notice })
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

    /// Changes with the preset's own file, and costs one `stat`.
    pub fn preset_stamp(&self, name: &str) -> Stamp {
        Stamp::of(&self.library.user_file(&PRESET, name))
    }

    pub fn preset(&self, name: &str) -> Result<Preset> {
        self.in_force.lock().is_current = false;
        let mut preset = Preset { stamp: self.preset_stamp(name), ..Preset::default() };
        let node = self.library.load(&PRESET, name)?;
        let (mut tree, for_presets) = match (self.all_layers(), &*self.preset_base.lock()) {
            (Ok(layers), _) => (layers.tree.emptied(), layers.for_presets),
            (Err(_), Some((tree, for_presets))) => (tree.emptied(), for_presets.clone()),
            (Err(error), None) => return Err(error),
        };
        for (key, value) in node.entries("a preset", &["rows", "description", "restrict"])? {
            match key {
                "rows" => tree.insert(None, value, &self.library.home.patch())?,
                "restrict" => preset.restrict = value.read("`restrict`")?,
                _ => preset.description = value.read("").unwrap_or_default(),
            }
        }
        for (patch, file) in &for_presets {
            if let Some(id) = patch.get("id").filter(|id| id.read::<String>("").is_ok_and(|id| tree.contains(&id))) {
                tree.patch(id, patch, file)?;
            }
        }
        Ok(Preset { rows: tree.rows(&*self.environment)?, ..preset })
    }

    /// The presets that have a row with this id. One that does not parse counts if it has the id anywhere.
    pub fn presets_with<'a>(&'a self, id: &'a str) -> impl Iterator<Item = String> {
        let has_row = move |preset: Node| {
            let rows = preset.get("rows").map(mentions).unwrap_or_default();
            rows.iter().any(|(_, row)| row.get("id").is_some_and(|own| own.json() == id))
        };
        self.preset_names().into_iter().filter(move |name| match self.library.load(&PRESET, name) {
            Ok(preset) => has_row(preset),
            Err(_) => file::read(&self.library.user_file(&PRESET, name))
                .is_ok_and(|text| text.unwrap_or_default().contains(id)),
        })
    }

    /// The files that say what runs and lie outside the home, or lead out of it: the user's configuration, and each
    /// plugin that it names for any profile or preset. While they stay the same, so does the pointer.
    pub fn files_in_force(&self) -> Arc<[PathBuf]> {
        let mut known = self.in_force.lock();
        if !known.is_current {
            let mut files = BTreeSet::from_iter(self.library.user_files().into_iter().chain(self.patches.clone()));
            let is_patch = |file: &&PathBuf| self.patches.contains(file) || file.extension() == Some("yml".as_ref());
            let named = |file: &PathBuf| match (file::read(file).ok()??, known.applied.get(file)) {
                (text, Some((applied, plugins))) if text == *applied => Some(plugins.clone()),
                (text, _) => Some(plugin_files(&Node::parse(file, &text).ok()?)),
            };
            files.extend(Vec::from_iter(files.iter().filter(is_patch).filter_map(named).flatten()));
            let home = self.library.home.root();
            files.retain(|file| !file.starts_with(home) || !real(file).starts_with(home));
            files.extend(known.files.iter().cloned());
            if files.len() > known.files.len() {
                known.files = files.into_iter().collect();
            }
            known.is_current = true;
        }
        known.files.clone()
    }

    /// Writes an edit, as a change of the user's own.
    pub fn save(&self, edit: &Edit) -> Result<()> {
        let (home, mut accepted) = (&self.library.home, None);
        file::rewrite(&edit.file, |text| {
            let text = home.check_text(&edit.file, text).and_then(|()| edit.apply(text))?;
            accepted = Some(home.accept(&edit.file, text.as_bytes())?);
            Ok(text)
        })
    }

    /// The user's own patch files, in the order in which they apply.
    pub fn patch_files(&self) -> Vec<PathBuf> {
        let home = &self.library.home;
        [home.profile_patch(&self.profile), home.patch()].into_iter().chain(self.patches.iter().cloned()).collect()
    }

    fn bundles(&self) -> Result<Layers> {
        let profile = self.library.profile(&self.profile)?;
        let mut layers = Layers { command: profile.command, closed: profile.closed, ..Layers::default() };
        for name in &profile.bundles {
            self.include(&mut layers, name, &self.library.home.patch(), &|_| false)?;
        }
        layers.tree.reserve_event_namespaces();
        Ok(layers)
    }

    fn all_layers(&self) -> Result<Layers> {
        let (mut layers, home) = (self.bundles()?, &self.library.home);
        let bundled_rows = layers.tree.len();
        self.apply_file(&mut layers, &home.profile_patch(&self.profile), &|_| false)?;

        // These two layers serve every profile, so they may name rows that only another has.
        let (own_rows, bundled) = (layers.tree.len(), LazyCell::new(|| self.library.bundled_ids()));
        let is_elsewhere = |id: &str| bundled.contains(id);
        self.apply_file(&mut layers, &home.patch(), &is_elsewhere)?;
        if let Some(workspace) = &self.workspace {
            let (patches, notice) = workspace.layer()?;
            patches
                .iter()
                .try_for_each(|patches| self.apply(&mut layers, patches, workspace.patch(), &is_elsewhere))?;
            layers.notice = notice.filter(|_| !layers.closed);
        }
        if layers.closed {
            layers.tree.disable_after(own_rows);
        }

        // So a plugin's author can go on trying it from its project once it is installed.
        layers.tree.replaceable = bundled_rows..layers.tree.len();
        for path in &self.patches {
            if !path.exists() {
                return Err(Error::io("read", path, "there is no such file"));
            }
            self.apply_file(&mut layers, path, &|_| false)?;
        }
        Ok(layers)
    }

    fn apply_file(&self, layers: &mut Layers, path: &Path, is_elsewhere: &dyn Fn(&str) -> bool) -> Result<()> {
        let mut edits = self.edits.iter().filter(|edit| edit.file == path);
        let text =
            edits.try_fold(self.library.home.read_pinned(path)?.unwrap_or_default(), |text, edit| edit.apply(&text))?;
        if text.is_empty() {
            return Ok(());
        }
        let patches = Node::parse(path, &text)?;
        self.in_force.lock().applied.insert(path.into(), (text, plugin_files(&patches)));
        self.apply(layers, &patches, path, is_elsewhere)
    }

    fn include(
        &self,
        layers: &mut Layers,
        bundle: &str,
        patch_file: &Path,
        is_elsewhere: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        if !layers.included.insert(bundle.into()) {
            return Ok(());
        }
        self.apply(layers, &self.library.load(&BUNDLE, bundle)?, patch_file, is_elsewhere)
    }

    /// `patch_file` is where the user would override what `patches` say. A patch to a row that
    /// is not here is an error, unless the row `is_elsewhere` or is a preset's.
    fn apply(
        &self,
        layers: &mut Layers,
        patches: &Node,
        patch_file: &Path,
        is_elsewhere: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let known = [ROW_KEYS, &["insert", "include", "baseline", "store"]].concat();
        for patch in patches.items("a patch file")? {
            let target = patch.get("id").map(|id| id.read::<String>("`id`")).transpose()?;
            let absent = target.filter(|id| !layers.tree.contains(id));
            if absent.as_deref().is_some_and(is_elsewhere) {
                continue;
            }
            if patch.get("insert").is_none() && absent.is_some_and(|id| self.presets_with(&id).next().is_some()) {
                layers.for_presets.push((patch.clone(), patch_file.into()));
                continue;
            }
            match (patch.entries("a patch", &known)?.as_slice(), patch.get("id"), patch.get("insert")) {
                ([("include", bundle)], ..) => {
                    let name: String = bundle.read("`include`")?;
                    self.include(layers, &name, patch_file, is_elsewhere).map_err(|error| bundle.place.error(error))?;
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

/// Those that a patch file or a preset names.
fn plugin_files(root: &Node) -> Vec<PathBuf> {
    mentions(root.get("rows").unwrap_or(root)).into_iter().filter_map(|(_, row)| plugin_file(row)).collect()
}
