//! `host/sessions`. Importing it needs a grant, which is all of its power.

use tenon_log::{Creation, Query, Seed, Selection, Summary, TypeFilter};
use wasmtime::component::Resource;

use super::convert;
use super::wit::sessions as wit;
use crate::Result;
use crate::call::Guest;
use crate::live::{Agent, Buffer};

impl From<Summary> for wit::Summary {
    fn from(Summary { info, title, updated_at, events, live }: Summary) -> Self {
        Self { info: info.into(), title, updated_at, events, live, extra: None }
    }
}

impl From<wit::Selection> for Selection {
    fn from(wit::Selection { cwd, ids, top_level, .. }: wit::Selection) -> Self {
        Self { cwd, ids, top_level }
    }
}

impl wit::Host for Guest {
    async fn create(&mut self, creation: wit::Creation) -> Result<Resource<Agent>> {
        let wit::Creation { id, cwd, parent, seed, depth, preset, extra } = creation;
        let seed = seed.map(|wit::Seed { session, through }| Seed { session, through });
        let extra = extra.map(|extra| convert::parse("a session's `extra`", &extra)).transpose()?;
        let kernel = self.kernel().clone();
        let log = self.wait(kernel.sessions.create(Creation { id, cwd, parent, seed, depth, preset, extra })).await??;
        self.give(kernel.enter(log).await?)
    }

    async fn open(&mut self, id: String) -> Result<Resource<Agent>> {
        let (kernel, cancel) = (self.kernel().clone(), self.cancel());
        self.give(kernel.open(&id, &cancel).await?)
    }

    async fn inspect(&mut self, id: String) -> Result<Resource<Agent>> {
        let kernel = self.kernel().clone();
        let log = self.wait(kernel.sessions.inspect(&id)).await??;
        self.give(kernel.view(log))
    }

    async fn live(&mut self) -> wasmtime::Result<Vec<Resource<Agent>>> {
        Ok(self.kernel().agents().into_iter().map(|agent| self.give(agent)).collect::<Result<_>>()?)
    }

    async fn close(&mut self, session: Resource<Agent>) -> Result<()> {
        let (kernel, agent) = (self.kernel().clone(), self.get(&session)?);
        self.cancel().try_run(kernel.close(&agent)).await?
    }

    async fn list(&mut self, among: wit::Selection, start: u32, max: u32) -> Result<Vec<wit::Summary>> {
        let kernel = self.kernel().clone();
        let summaries = self.wait(kernel.sessions.list(among.into(), start as usize, max as usize)).await??;
        Ok(summaries.into_iter().map(Into::into).collect())
    }

    async fn search(
        &mut self,
        wit::Query { text, among, types, per_session, max }: wit::Query,
    ) -> Result<Vec<wit::Hit>> {
        let (kernel, types) = (self.kernel().clone(), TypeFilter::new(types));
        let query = Query { text, among: among.into(), types, per_session: per_session as usize, max: max as usize };
        let hits = self.wait(kernel.sessions.search(query)).await??.into_iter();
        Ok(hits
            .map(|hit| wit::Hit {
                session: hit.session.into(),
                seq: hit.seq,
                time: hit.time,
                type_: hit.kind,
                snippet: hit.snippet,
            })
            .collect())
    }

    async fn export(&mut self, id: String, start: u64) -> Result<wit::ExportPage> {
        let kernel = self.kernel().clone();
        let page = self.wait(kernel.sessions.export(&id, start)).await??;
        Ok(wit::ExportPage { text: page.text, next: page.next })
    }

    async fn import(&mut self, log: Resource<Buffer>, id: Option<String>, cwd: Option<String>) -> Result<wit::Summary> {
        let (kernel, log) = (self.kernel().clone(), self.get(&log)?.to_bytes());
        Ok(self.wait(kernel.sessions.import(log, id, cwd)).await??.into())
    }

    async fn verify(&mut self, id: String) -> Result<wit::Verification> {
        let kernel = self.kernel().clone();
        let verified = self.wait(kernel.sessions.verify(&id)).await??;
        Ok(wit::Verification { events: verified.events, requests: verified.requests })
    }

    async fn delete(&mut self, id: String) -> Result<()> {
        let kernel = self.kernel().clone();
        let live = kernel.agent(&id);
        if let Some(agent) = &live {
            // A log that could not be stored can still be deleted.
            let _ = self.cancel().try_run(kernel.close(agent)).await?;
        }
        let info = kernel.sessions.delete(&id, live.map(|agent| agent.log.info().clone())).await?;
        let _ = tokio::task::spawn_blocking(move || remove_scratch(&info)).await;
        Ok(())
    }
}

/// Plugins keep a session's temporary files in a folder named after it, within the workspace's own.
fn remove_scratch(info: &tenon_log::Info) -> std::io::Result<()> {
    let name = format!("session-{}-{:.8}", info.created_at, info.id.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    for workspace in std::fs::read_dir(tenon_os::files::private_temp().map_err(std::io::Error::other)?)?.flatten() {
        if workspace.file_type()?.is_dir() {
            let _ = std::fs::remove_dir_all(workspace.path().join(&name));
        }
    }
    Ok(())
}
