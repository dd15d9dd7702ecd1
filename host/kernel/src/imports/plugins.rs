//! `host/plugins`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};
use wasmtime::component::Resource;

use crate::call::Guest;
use crate::live::Buffer;
use crate::{Error, Kind, Request, Result};

super::capability!(
    "import tenon:host/plugins@0.1.0;",
    [plugins],
    waits: ["tenon:host/plugins"],
    { "tenon:host/streams": crate::imports::wit::streams, "tenon:host/messages": crate::imports::wit::messages }
);

impl wit::plugins::Host for Guest {
    async fn rows(&mut self) -> Result<String> {
        self.manage(Request::Rows, None).await
    }

    async fn presets(&mut self) -> Result<String> {
        self.manage(Request::Presets, None).await
    }

    async fn folders(&mut self) -> Result<String> {
        let (home, cache) = (self.kernel().home.root(), self.kernel().home.cache());
        let mut compiled = std::fs::read_dir(cache)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        let cache_problem = folder_problem(cache).or_else(|| compiled.find_map(|path| folder_problem(&path)));
        let folder = |path: &Path, problem| json!({ "path": path.to_string_lossy(), "problem": problem });
        Ok(json!({ "home": folder(home, folder_problem(home)), "cache": folder(cache, cache_problem) }).to_string())
    }

    async fn inspect(&mut self, component: Resource<Buffer>, row: Option<String>) -> Result<String> {
        self.manage(Request::Inspect { row }, Some(component)).await
    }

    async fn describe(&mut self, row: String) -> Result<String> {
        self.manage(Request::Describe { row }, None).await
    }

    async fn add(&mut self, component: Resource<Buffer>, id: Option<String>, config: Option<String>) -> Result<String> {
        self.manage(
            Request::Add { id, config: literal(config)?, required: false, only_this_profile: false },
            Some(component),
        )
        .await
    }

    async fn swap(&mut self, row: String, component: Resource<Buffer>, widen: bool) -> Result<String> {
        self.manage(Request::Swap { row, config: None, widen }, Some(component)).await
    }

    async fn remove(&mut self, row: String) -> Result<String> {
        self.manage(Request::Remove { row }, None).await
    }

    async fn amend(&mut self, row: String, disabled: Option<bool>, config: Option<String>) -> Result<String> {
        self.manage(Request::Amend { row, disabled, config: literal(config)? }, None).await
    }

    async fn roll_back(&mut self, row: String) -> Result<String> {
        self.manage(Request::RollBack { row }, None).await
    }
}

impl Guest {
    async fn manage(&mut self, request: Request, component: Option<Resource<Buffer>>) -> Result<String> {
        let component = component.map(|buffer| self.get(&buffer)).transpose()?.map(|buffer| buffer.segments().concat());
        let kernel = self.kernel().clone();
        Ok(self.wait(kernel.manage(request, component.unwrap_or_default())).await??.to_string())
    }
}

/// A form may send back a default from a stranger's schema, which must not be able to name a variable.
fn literal(config: Option<String>) -> Result<Option<Value>> {
    let config = config.as_deref().map(serde_json::from_str).transpose();
    let config =
        config.map_err(|cause| Error::new(Kind::Invalid, "BAD_CONFIG", format!("the config is not JSON: {cause}")))?;
    Ok(config.as_ref().map(tenon_compose::literal))
}

fn folder_problem(path: &Path) -> Option<String> {
    let shown = path.display();
    let tried = tempfile::tempfile_in(path).and_then(|mut file| std::io::Write::write_all(&mut file, b"."));
    match tried.and_then(|()| path.metadata()) {
        Err(error) => {
            Some(format!("{shown} cannot be written ({error}); check its owner, its mode and the free space"))
        }
        Ok(found) if found.uid() != rustix::process::geteuid().as_raw() => Some(format!("{shown} is another user's")),
        Ok(found) => {
            (found.mode() & 0o022 != 0).then(|| format!("other users can change {shown}; run `chmod 700 {shown}`"))
        }
    }
}
