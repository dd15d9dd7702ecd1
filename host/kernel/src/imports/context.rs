//! `host/context`.

use tenon_compose::Key;
use wasmtime::component::Resource;

use super::wit::context::{self, Level};
use crate::Result;
use crate::call::Guest;
use crate::live::Agent;

const MAX_REPORT: usize = 4096;

impl context::Host for Guest {
    fn row(&mut self) -> wasmtime::Result<String> {
        Ok(Guest::row(self).to_owned())
    }

    fn version(&mut self) -> wasmtime::Result<String> {
        Ok(self.frame().mount.version.plugin.sha256.clone())
    }

    fn config(&mut self) -> wasmtime::Result<String> {
        Ok(self.frame().mount.version.config.clone())
    }

    fn caller(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self.frame().caller.as_ref().map(|caller| caller.row.id.clone()))
    }

    fn current_session(&mut self) -> wasmtime::Result<Option<Resource<Agent>>> {
        Ok(self.frame().scope.agent.clone().map(|agent| self.give(agent)).transpose()?)
    }

    fn cancelled(&mut self) -> wasmtime::Result<Option<String>> {
        Ok(self.cancel().cause().map(str::to_owned))
    }

    fn launch_directory(&mut self) -> wasmtime::Result<String> {
        Ok(std::env::current_dir()?.to_string_lossy().into_owned())
    }

    fn variable(&mut self, name: String) -> Result<Option<String>> {
        self.check(Key::Env, &name)?;
        Ok(std::env::var(name).ok())
    }

    fn report(&mut self, level: Level, text: String) -> wasmtime::Result<()> {
        let (plugin, text) = (Guest::row(self), &text[..text.floor_char_boundary(MAX_REPORT)]);
        match level {
            Level::Debug => tracing::debug!(plugin, "{text}"),
            Level::Info => tracing::info!(plugin, "{text}"),
            Level::Warn => tracing::warn!(plugin, "{text}"),
            Level::Error => tracing::error!(plugin, "{text}"),
        }
        Ok(())
    }
}
