//! Sessions entering and leaving the tree.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Agent;
use crate::call::Cancel;
use crate::tree::Level;
use crate::{Kernel, Result};

const STOP_TIME: Duration = Duration::from_secs(5);
const DELIVERY_TIME: Duration = Duration::from_secs(3);

impl Kernel {
    pub(crate) fn agents(&self) -> Vec<Arc<Agent>> {
        self.agents.lock().values().cloned().collect()
    }

    pub(crate) fn agent(&self, id: &str) -> Option<Arc<Agent>> {
        self.agents.lock().get(id).cloned()
    }

    /// Opens a stored session, or returns its live agent. One that is closing is opened afresh once it has closed.
    pub(crate) async fn open(self: &Arc<Self>, id: &str, cancel: &Cancel) -> Result<Arc<Agent>> {
        match self.agent(id) {
            Some(agent) if !agent.tasks.is_closed() => return Ok(agent),
            Some(closing) => drop(cancel.run(self.close(&closing)).await?),
            None => {}
        }
        self.enter(cancel.run(self.sessions.open(id)).await??).await
    }

    /// Puts a live log in the tree, under its preset, or returns the agent that it has. If the
    /// preset cannot be mounted, the log is closed.
    pub(crate) async fn enter(self: &Arc<Self>, log: Arc<tenon_log::Session>) -> Result<Arc<Agent>> {
        if let Some(agent) = self.agent(log.id()) {
            return Ok(agent);
        }
        let Some(preset) = &log.info().preset else { return Ok(self.insert(log, Level::Global)) };
        let _changing = self.changing.lock().await;
        // A subagent joins the very generation that its parent has.
        let parent = log.info().parent.as_ref().filter(|_| log.info().depth > 0).and_then(|id| self.agent(id));
        let level = match parent.filter(|parent| parent.log.info().preset.as_ref() == Some(preset)) {
            Some(parent) => Ok(parent.level),
            None => self.mount_preset(preset).await,
        };
        if level.is_err() {
            let _ = log.close().await;
        }
        Ok(self.insert(log, level?))
    }

    fn insert(self: &Arc<Self>, log: Arc<tenon_log::Session>, level: Level) -> Arc<Agent> {
        let mut agents = self.agents.lock();
        let agent = agents.entry(log.id().to_owned()).or_insert_with(|| {
            let agent = Agent::new(self, log, level);
            agent.tell_status("opened");
            agent
        });
        agent.clone()
    }

    /// The live agent of this log, or else one that can only be read, and has no effects.
    pub(crate) fn view(self: &Arc<Self>, log: Arc<tenon_log::Session>) -> Arc<Agent> {
        self.agent(log.id()).unwrap_or_else(|| {
            let agent = Agent::new(self, log, Level::Global);
            agent.cancel.cancel("disposed");
            agent.remove_rows();
            agent
        })
    }

    /// Stops the session's work, lets its listeners finish, undoes its effects and closes its log.
    /// It goes on if the future is dropped, as it is when the session's own work closes it.
    pub(crate) async fn close(self: &Arc<Self>, agent: &Arc<Agent>) -> Result<()> {
        let entered = self.agent(agent.log.id()).is_some_and(|live| Arc::ptr_eq(&live, agent));
        if !entered || !agent.tasks.close() {
            let _ = agent.activity.subscribe().wait_for(|activity| activity.closed || !entered).await;
            return Ok(());
        }
        let (kernel, agent) = (self.clone(), agent.clone());
        let closing = tokio::spawn(async move {
            agent.cancel.cancel("disposed");
            let _ = timeout(STOP_TIME, async { tokio::join!(agent.idle(), agent.tasks.wait()) }).await;
            agent.tell_status("closed");
            agent.deliveries.close();
            let _ = timeout(DELIVERY_TIME, agent.deliveries.wait()).await;
            agent.remove_rows();
            let closed = agent.log.close().await;
            kernel.agents.lock().remove(agent.log.id());
            kernel.tree().mounts().for_each(|mount| mount.pool.forget(agent.serial));
            crate::imports::processes::retire_sandboxes(agent.log.id());
            agent.activity.send_modify(|activity| activity.closed = true);
            if agent.level != Level::Global {
                let _changing = kernel.changing.lock().await;
                kernel.unmount_outdated_presets().await;
            }
            closed
        });
        Ok(closing.await.unwrap_or(Ok(()))?)
    }
}
