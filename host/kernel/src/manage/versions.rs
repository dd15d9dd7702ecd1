//! The plugin files that `add` and `swap` keep in the home, and going back to the one before.
//!
//! A row keeps two: the one that it names, and the one that its last swap replaced.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_compose::{Change, PluginRef, Row, replace_file, written_path};

use crate::tree::{Level, Mount};
use crate::{Error, Kernel, Kind, Result};

/// What to write in a row to undo a swap.
#[derive(Serialize, Deserialize)]
pub(super) struct Earlier {
    plugin: String,
    sha256: Option<String>,
    grant: Option<Value>,
    config: Option<Value>,
}

impl Earlier {
    pub fn of(row: &Row, changes: impl Fn(&str) -> bool) -> Self {
        Self {
            plugin: row.plugin.to_string(),
            sha256: row.sha256.clone(),
            grant: changes("grant").then(|| row.grant.widened(&Default::default())),
            config: changes("config").then(|| row.origin.written_config()),
        }
    }
}

impl Kernel {
    /// Undoes a swap that failed its probation. If `swap` wrote it to a patch file, it is undone there too; what the
    /// user wrote is left as it is.
    pub(crate) async fn retreat(self: &Arc<Self>, mount: &Arc<Mount>, reason: String) -> Result<()> {
        let _managing = self.managing.lock().await;
        self.undo_swap(mount, reason).await?;
        let failed = mount.spec();
        if self.installed_file(failed).is_some()
            && self
                .composer
                .compose()
                .is_ok_and(|composition| self.find(&composition, &failed.id).is_ok_and(|row| row == *failed))
            && let Err(error) = self.restore(&failed.id).await
        {
            tracing::warn!("the next start will try the new version of `{}` again: {error}", failed.id);
        }
        Ok(())
    }

    /// Rolls back, and makes the patch file agree, so that the next start does not undo it.
    pub(super) async fn restore(self: &Arc<Self>, id: &str) -> Result<Value> {
        let composition = self.composer.compose()?;
        let row = &self.find(&composition, id)?;
        let mount = || self.tree().layers.get(&Level::Global)?.active.get(id).cloned();
        // One that kept trapping has been rolled back already.
        let earlier = match mount().filter(|mount| mount.previous.is_some() || mount.spec().plugin != row.plugin) {
            Some(serving) => {
                if serving.spec().plugin == row.plugin {
                    self.roll_back(id).await?;
                }
                let Some(then) = mount().filter(|then| then.spec() != row) else { return self.outcome(id, &[]).await };
                let then = then.spec();
                Earlier::of(
                    then,
                    |key| if key == "grant" { then.grant != row.grant } else { then.config != row.config },
                )
            }
            None => self.recall_version(row).ok_or_else(|| {
                let message = format!("row `{id}` has no earlier version to go back to; use `swap` or `remove`");
                Error::new(Kind::Conflict, "NO_EARLIER_VERSION", message)
            })?,
        };
        let (file, path) = (self.last_word(row)?, Path::new(&earlier.plugin));
        let plugin = if path.is_absolute() { written_path(&file, path) } else { json!(earlier.plugin) };
        let mut keys = vec![("plugin", plugin), ("sha256", json!(earlier.sha256))];
        keys.extend(earlier.grant.map(|grant| ("grant", grant)));
        keys.extend(earlier.config.map(|config| ("config", config)));
        self.commit(id, vec![(file, Change::Amend(keys))]).await
    }

    /// Notes what the plugin with this hash has replaced, for a rollback in a process that did not see the swap.
    pub(super) fn remember_version(&self, id: &str, sha256: &str, earlier: Earlier) {
        self.tidy(id, Path::new(&earlier.plugin));
        if let Err(error) = replace_file(&self.history(id), json!((sha256, earlier)).to_string().as_bytes()) {
            tracing::warn!("only a running tenon can roll this swap back: {error}");
        }
    }

    fn recall_version(&self, row: &Row) -> Option<Earlier> {
        let (sha256, earlier) = serde_json::from_slice(&std::fs::read(self.history(&row.id)).ok()?).ok()?;
        (row.sha256 == Some(sha256)).then_some(earlier)
    }

    pub(super) fn forget_versions(&self, id: &str) {
        let _ = std::fs::remove_file(self.history(id));
        self.tidy(id, Path::new(""));
    }

    /// Deletes the row's installed files that no profile names. One that does not compose may name any.
    fn tidy(&self, id: &str, spared: &Path) {
        let all: Result<Vec<_>, _> = self.composer.all_profiles().map(|composer| composer.compose()).collect();
        let Ok(all) = all else { return };
        let own = all.iter().filter_map(|composition| self.find(composition, id).ok());
        let named = Vec::from_iter(own.chain(all.iter().flat_map(|all| all.rows.clone())).map(|row| row.plugin));
        let files = std::fs::read_dir(self.home.root().join("plugins")).into_iter().flatten().flatten();
        for path in files.map(|entry| entry.path()).filter(|path| path != spared) {
            let hash = path.file_stem().and_then(|stem| stem.to_str()?.rsplit('-').next());
            let is_installed = hash.is_some_and(|hash| {
                hash.len() == 16 && hash.chars().all(|c| c.is_ascii_hexdigit()) && path == self.installed(id, hash)
            });
            if is_installed && !named.contains(&PluginRef::File(path.clone())) {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    fn history(&self, id: &str) -> PathBuf {
        self.home.root().join(format!("plugins/{id}.previous.json"))
    }

    pub(super) fn installed(&self, id: &str, sha256: &str) -> PathBuf {
        self.home.root().join(format!("plugins/{id}-{sha256:.16}.wasm"))
    }

    /// The row's file, if `add` or `swap` put it there.
    fn installed_file(&self, row: &Row) -> Option<PathBuf> {
        Some(self.installed(&row.id, row.sha256.as_ref()?)).filter(|path| row.plugin == PluginRef::File(path.clone()))
    }
}
