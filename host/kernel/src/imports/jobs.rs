//! `host/jobs`.

use wasmtime::component::Resource;

use super::wit::jobs;
use crate::Result;
use crate::call::Guest;
use crate::live::{Agent, Lock, Signal};

impl jobs::Host for Guest {
    fn wake(&mut self, session: Resource<Agent>) -> Result<()> {
        self.get(&session)?.wake()
    }

    fn cancel(&mut self, session: Resource<Agent>, cause: String) -> wasmtime::Result<()> {
        self.get(&session)?.cancel_job(&cause);
        Ok(())
    }

    fn running(&mut self, session: Resource<Agent>) -> wasmtime::Result<bool> {
        Ok(self.get(&session)?.activity.borrow().running)
    }

    async fn idle(&mut self, session: Resource<Agent>) -> wasmtime::Result<Resource<Signal>> {
        Ok(self.give(Signal::new(self.get(&session)?, |agent| async move { agent.idle().await }))?)
    }

    fn hold(&mut self, session: Resource<Agent>) -> Result<Resource<Lock>> {
        let hold = self.get(&session)?.hold()?;
        self.give(hold)
    }
}
