//! Rows and presets as JSON.

use std::sync::Arc;

use serde_json::{Value, json};

use super::describe_grant;
use crate::{Kernel, Result, RowReport};

impl Kernel {
    /// The rows that run, or else those that a start would give, with this preset's among them.
    pub(super) async fn reports(self: &Arc<Self>, preset: Option<&str>) -> Result<Vec<RowReport>> {
        if self.is_serving(preset) {
            return Ok(self.rows());
        }
        Ok(self.report(&self.rehearse(preset).await?))
    }

    pub(super) fn row_json(&self, row: &RowReport) -> Value {
        let plugin = row.version.as_ref().map(|version| &version.plugin);
        let manifest = plugin.map(|plugin| &plugin.contract.manifest);
        // After a rollback, the version that serves is not the one that the row names.
        let serving = row.version.as_ref().map_or(&*row.spec, |version| &version.spec);
        json!({
            "id": row.spec.id,
            "status": row.status,
            "reason": row.reason,
            "plugin": serving.plugin.to_string(),
            "shipped": matches!(serving.plugin, tenon_compose::PluginRef::Shipped(_)),
            "name": manifest.map(|manifest| &manifest.name),
            "version": manifest.map(|manifest| &manifest.version),
            "description": manifest.map(|manifest| &manifest.description),
            "sha256": plugin.map(|plugin| &plugin.sha256),
            "preset": row.preset,
            "origin": row.spec.origin.to_string(),
            "required": row.spec.required,
            "config": row.spec.origin.written_config(),
            "schema": manifest.map(|manifest| &manifest.config),
            "grant": row.spec.grant,
            "writtenGrant": row.spec.grant.widened(&Default::default()),
            "powers": describe_grant(&row.spec.grant, &self.home, &Default::default()),
            "entries": Vec::from_iter(row.entries.iter().map(|entry| json!({ "kind": entry.kind, "name": entry.name }))),
            "canRollBack": row.can_roll_back,
            "calls": row.calls,
            "failures": row.failures,
            "busyMs": row.busy_ns as f64 / 1e6,
        })
    }

    pub(super) fn presets_json(&self) -> Value {
        let preset = |name: String| match self.composer.preset(&name) {
            Ok(preset) => json!({ "name": name, "description": preset.description }),
            Err(error) => json!({ "name": name, "description": "", "error": error.to_string() }),
        };
        self.composer.preset_names().into_iter().map(preset).collect()
    }
}
