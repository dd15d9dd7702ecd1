//! Examining, installing and replacing plugins, for the command line and for `host/plugins` alike.
//!
//! The patch files are the only record. A change is an edit to one of them, which is composed and
//! tried first, and saved only if it works. A kernel with no rows tries it without starting any.

mod follow;
mod listing;
mod review;
mod versions;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_compose::{Change, Composition, Edit, Row, is_name, literal, replace_file, suggest, written_path};

pub use review::Review;
pub use words::describe_grant;

use crate::{Error, Kernel, Kind, Result};

/// `Inspect`, `Add` and `Swap` come with a component. A `config` is as a patch file would give it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Rows,
    Presets,
    /// Applies the files as they are now.
    Reload,
    Inspect {
        row: Option<String>,
    },
    Describe {
        row: String,
    },
    Add {
        id: Option<String>,
        config: Option<Value>,
        required: bool,
        only_this_profile: bool,
    },
    Swap {
        row: String,
        config: Option<Value>,
        widen: bool,
    },
    Remove {
        row: String,
    },
    Amend {
        row: String,
        disabled: Option<bool>,
        config: Option<Value>,
    },
    RollBack {
        row: String,
    },
}

type Keys = Vec<(&'static str, Value)>;

impl Kernel {
    /// Runs to its end even if the caller stops waiting, as a caller that swaps itself does.
    pub async fn manage(self: &Arc<Self>, request: Request, component: Vec<u8>) -> Result<Value> {
        let kernel = self.clone();
        tokio::spawn(async move { kernel.serve(request, &component).await }).await.map_err(std::io::Error::from)?
    }

    async fn serve(self: &Arc<Self>, request: Request, component: &[u8]) -> Result<Value> {
        let reads =
            matches!(request, Request::Rows | Request::Presets | Request::Inspect { .. } | Request::Describe { .. });
        let _managing = if reads { None } else { Some(self.managing.lock().await) };
        let compose = || self.composer.compose();
        match request {
            Request::Rows => Ok(self.reports(None).await?.iter().map(|row| self.row_json(row)).collect()),
            Request::Presets => Ok(self.presets_json()),
            Request::Reload => self.apply(compose()?.rows).await.map(|()| Value::Null),
            Request::Inspect { row: None } => {
                Ok(json!(self.review(component, &compose().unwrap_or_default(), None)?))
            }
            Request::Inspect { row: Some(id) } => {
                let composition = compose()?;
                Ok(json!(self.review(component, &composition, Some(&self.find(&composition, &id)?))?))
            }
            Request::Describe { row } => {
                let composition = compose()?;
                let row = &self.find(&composition, &row)?;
                let component = self.source(&row.plugin).and_then(|source| source.read());
                let component = component.map_err(|error| Error::bad_plugin(format!("plugin `{}` {error}", row.id)))?;
                Ok(json!(self.review(&component, &composition, Some(row))?))
            }
            Request::Add { id, config, required, only_this_profile } => {
                let file = if only_this_profile {
                    self.home.profile_patch(self.composer.profile())
                } else {
                    self.home.patch()
                };
                let keys = [config.map(|config| ("config", config)), required.then(|| ("required", json!(true)))];
                self.add(component, id, file, keys.into_iter().flatten().collect()).await
            }
            Request::Swap { row, config, widen } => self.swap(component, &row, config, widen).await,
            Request::Remove { row } => self.remove(&row).await,
            Request::Amend { row, disabled, config } => {
                let keys =
                    [disabled.map(|disabled| ("disabled", json!(disabled))), config.map(|config| ("config", config))];
                let file = self.last_word(&self.find(&compose()?, &row)?)?;
                self.commit(&row, vec![(file, Change::Amend(keys.into_iter().flatten().collect()))]).await
            }
            Request::RollBack { row } => self.restore(&row).await,
        }
    }

    async fn add(
        self: &Arc<Self>,
        component: &[u8],
        id: Option<String>,
        file: PathBuf,
        mut keys: Keys,
    ) -> Result<Value> {
        let composition = self.composer.compose()?;
        let review = self.review(component, &composition, None)?;
        let id = id.unwrap_or_else(|| review.name.clone());
        if !is_name(&id) {
            return Err(invalid(format!(
                "{id:?} cannot be a row's id; give one of lower-case letters, digits and `-`"
            )));
        }
        if composition.rows.iter().any(|row| row.id == id) {
            let message = format!(
                "there is a row `{id}` already; replace its plugin with `tenon plugin swap`, or give another id"
            );
            return Err(Error::new(Kind::Conflict, "ROW_EXISTS", message));
        }
        if review.required && !keys.iter().any(|(key, _)| *key == "required") {
            keys.push(("required", json!(true)));
        }
        keys.extend((!review.asks.is_empty()).then(|| ("grant", literal(&json!(review.asks)))));
        self.install(component, &review, &id, file, keys, Change::Insert).await
    }

    async fn swap(self: &Arc<Self>, component: &[u8], id: &str, config: Option<Value>, widen: bool) -> Result<Value> {
        let composition = self.composer.compose()?;
        let row = &self.find(&composition, id)?;
        self.check_alike_in_presets(row)?;
        let review = self.review(component, &composition, Some(row))?;
        let more = review.asks.without(&row.grant);
        if !more.is_empty() && !widen {
            let message =
                format!("the new plugin asks for more than row `{id}` is granted: it {}", review.widens.join("; it "));
            return Err(Error::new(Kind::Denied, "WIDER_GRANT", message));
        }
        let keys =
            [config.map(|config| ("config", config)), (!more.is_empty()).then(|| ("grant", row.grant.widened(&more)))];
        let keys: Keys = keys.into_iter().flatten().collect();
        let earlier = versions::Earlier::of(row, |key| keys.iter().any(|(changed, _)| *changed == key));
        let outcome = self.install(component, &review, id, self.last_word(row)?, keys, Change::Amend).await?;
        if row.sha256.as_ref() != Some(&review.sha256) {
            self.remember_version(id, &review.sha256, earlier);
        }
        Ok(outcome)
    }

    /// Keeps the component under its hash, so that no version overwrites one that may be serving.
    async fn install(
        self: &Arc<Self>,
        component: &[u8],
        review: &Review,
        id: &str,
        file: PathBuf,
        keys: Keys,
        change: fn(Keys) -> Change,
    ) -> Result<Value> {
        let path = self.installed(id, &review.sha256);
        let was_there = std::fs::read(&path).is_ok_and(|present| present == component);
        if !was_there {
            replace_file(&path, component)?;
        }
        let pinned = vec![("plugin", written_path(&file, &path)), ("sha256", json!(review.sha256))];
        let outcome = self.commit(id, vec![(file, change([pinned, keys].concat()))]).await;
        if outcome.is_err() && !was_there {
            let _ = std::fs::remove_file(&path);
        }
        outcome
    }

    async fn remove(self: &Arc<Self>, id: &str) -> Result<Value> {
        let mut changes = Vec::new();
        for file in self.composer.patch_files() {
            if (Edit { file: file.clone(), id: id.into(), change: Change::Remove }).finds_row()? {
                changes.push((file, Change::Remove));
            }
        }
        if changes.is_empty() {
            self.last_word(&self.find(&self.composer.compose()?, id)?)?;
            return Err(invalid(format!(
                "row `{id}` comes with {}; to switch it off, run `tenon plugin disable {id}`",
                self.preset_of(id).map_or("tenon".into(), |preset| format!("the preset `{preset}`"))
            )));
        }
        let outcome = self.commit(id, changes).await?;
        self.forget_versions(id);
        Ok(outcome)
    }

    async fn commit(self: &Arc<Self>, id: &str, changes: Vec<(PathBuf, Change)>) -> Result<Value> {
        let edits: Vec<_> = changes.into_iter().map(|(file, change)| Edit { file, id: id.into(), change }).collect();
        // The home's patch file serves every profile, and must not break one.
        for composer in self.composer.all_profiles().skip(1).filter(|composer| composer.compose().is_ok()) {
            composer.with_edits(&edits).compose()?;
        }
        let (edited, preset) = (self.composer.with_edits(&edits), self.preset_of(id));
        let (before, after) = (self.composer.compose(), edited.compose()?.rows);
        if !self.is_serving(preset.as_deref())
            && let Ok(tree) = self.rehearse(preset.as_deref()).await
        {
            self.revise(&tree, &edited, after.clone()).await?;
        }
        if self.is_serving(None) {
            self.apply_from(&edited, after).await?;
        }
        if let Err(error) = edits.iter().try_for_each(|edit| self.composer.save(edit)) {
            if self.is_serving(None) {
                self.apply(before?.rows).await?;
            }
            return Err(error.into());
        }
        self.outcome(id, &edits).await
    }

    async fn outcome(self: &Arc<Self>, id: &str, edits: &[Edit]) -> Result<Value> {
        let preset = self.preset_of(id);
        let reports = self.reports(preset.as_deref()).await?;
        let mut outcome = match reports.iter().rfind(|row| row.spec.id == id && row.preset == preset) {
            Some(row) => self.row_json(row),
            None => json!({ "id": id, "status": "removed" }),
        };
        outcome["files"] = edits.iter().map(|edit| edit.file.to_string_lossy()).collect();
        Ok(outcome)
    }

    /// The file in which a change to the row takes effect.
    fn last_word(&self, row: &Row) -> Result<PathBuf> {
        let file = row.origin.patch_file.clone().unwrap_or_else(|| self.home.patch());
        if !self.composer.patch_files().contains(&file) {
            let remedy = "edit that file, then run `tenon plugin trust`";
            return Err(invalid(format!("row `{}` is set by the workspace, in {}; {remedy}", row.id, file.display())));
        }
        Ok(file)
    }

    /// Whether this kernel has rows, with the preset's among them.
    fn is_serving(&self, preset: Option<&str>) -> bool {
        let tree = self.tree();
        let mut mounted = tree.layers.values().filter_map(|layer| layer.preset.as_ref());
        tree.mounts().next().is_some()
            && preset.is_none_or(|name| mounted.any(|preset| preset.name == name && preset.is_current(&self.composer)))
    }

    /// A global row hides a preset's of the same id.
    fn preset_of(&self, id: &str) -> Option<String> {
        let is_global = || self.composer.compose().is_ok_and(|all| all.rows.iter().any(|row| row.id == id));
        self.composer.presets_with(id).next().filter(|_| !is_global())
    }

    /// One patch changes the row in every preset, and one rollback could not return each to its own.
    fn check_alike_in_presets(&self, row: &Row) -> Result<()> {
        let Some(first) = self.preset_of(&row.id) else { return Ok(()) };
        for name in self.composer.presets_with(&row.id) {
            let rows = self.composer.preset(&name)?.rows;
            if rows.iter().any(|other| other.id == row.id && (other.plugin != row.plugin || other.grant != row.grant)) {
                let clash = format!("presets `{first}` and `{name}` have different rows with the id `{}`", row.id);
                return Err(invalid(format!("{clash}, and a swap would change both; rename one")));
            }
        }
        Ok(())
    }

    fn find(&self, composition: &Composition, id: &str) -> Result<Row> {
        let in_preset = self.preset_of(id).map(|name| self.composer.preset(&name)).transpose()?.unwrap_or_default();
        composition.rows.iter().chain(&in_preset.rows).find(|row| row.id == id).cloned().ok_or_else(|| {
            let remedy = suggest(id, composition.rows.iter().map(|row| &row.id));
            Error::new(Kind::NotFound, "NO_ROW", format!("no row has the id `{id}`; {remedy}"))
        })
    }
}

fn invalid(message: String) -> Error {
    Error::new(Kind::Invalid, "BAD_CHANGE", message)
}
