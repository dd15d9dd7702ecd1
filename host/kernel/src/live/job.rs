//! A session's keyed job: one call at a time, routed afresh each time, repeated while the call asks
//! for it or a wake came meanwhile. However it stops, no turn is left open.

use std::sync::Arc;

use serde_json::json;
use wasmtime::component::Val;

use super::{Agent, Lock};
use crate::call::{Cancel, Frame, Payload, Scope, invoke};
use crate::plugin::JOB;
use crate::{Error, Kind, Result};

#[derive(Default)]
pub(super) struct Job {
    /// Cancels the run in progress, if there is one.
    run: Option<Cancel>,
    woken: bool,
    held: bool,
}

struct Hold(Arc<Agent>);

impl Drop for Hold {
    fn drop(&mut self) {
        let mut job = self.0.job.lock();
        job.held = false;
        self.0.start_if_due(&mut job);
    }
}

impl Agent {
    pub(crate) fn wake(self: &Arc<Self>) -> Result<()> {
        let mut job = self.job.lock();
        if self.cancel.is_cancelled() || !self.log.is_live() {
            return Err(self.closed());
        }
        job.woken = true;
        self.start_if_due(&mut job);
        Ok(())
    }

    pub(crate) fn cancel_job(&self, cause: &str) {
        let mut job = self.job.lock();
        job.woken = false;
        job.run.as_ref().inspect(|run| run.cancel(cause));
    }

    pub(crate) fn hold(self: &Arc<Self>) -> Result<Lock> {
        let mut job = self.job.lock();
        if job.run.is_some() || job.held {
            return Err(Error::new(Kind::Conflict, "AGENT_BUSY", "the agent is busy; try again when it is idle"));
        }
        job.held = true;
        Ok(Lock(Box::new(Hold(self.clone()))))
    }

    pub(crate) async fn idle(&self) {
        let _ = self.activity.subscribe().wait_for(|activity| !activity.running).await;
    }

    fn start_if_due(self: &Arc<Self>, job: &mut Job) {
        if job.woken && !job.held && job.run.is_none() && !self.cancel.is_cancelled() {
            let cancel = job.run.insert(self.cancel.child()).clone();
            job.woken = false;
            self.activity.send_modify(|activity| (activity.running, activity.runs) = (true, activity.runs + 1));
            self.tell_status("running");
            tokio::spawn(self.clone().run(cancel));
        }
    }

    async fn run(self: Arc<Self>, mut cancel: Cancel) {
        loop {
            let stopped = self.steps(&cancel).await;
            self.close_turn(&cancel, stopped).await;
            let mut job = self.job.lock();
            if !std::mem::take(&mut job.woken) || self.cancel.is_cancelled() {
                job.run = None;
                // As one step: a listener must find the job idle, and `closed` must not overtake this.
                self.activity.send_modify(|activity| {
                    activity.running = false;
                    self.tell_status("idle");
                });
                return;
            }
            cancel = job.run.insert(self.cancel.child()).clone();
        }
    }

    async fn steps(self: &Arc<Self>, cancel: &Cancel) -> Result<()> {
        // A subagent never queues: its parent may hold the very place that it would wait for.
        let _place = match self.log.info().depth {
            0 => Some(cancel.try_run(self.kernel.admission.acquire()).await?),
            _ => None,
        };
        loop {
            let provider = self.kernel.tree().provider(self.level, JOB, "")?;
            let frame = Frame::root(&self.kernel, provider, Scope::of(self), cancel.clone());
            let again = invoke(frame, JOB, "step", Payload::default().borrow(self.clone())).await?.into_result()?;
            if again != Some(Val::Bool(true)) || cancel.is_cancelled() {
                return Ok(());
            }
            // A run of steps that never wait must not keep other sessions from their turn.
            tokio::task::consume_budget().await;
        }
    }

    async fn close_turn(self: &Arc<Self>, cancel: &Cancel, stopped: Result<()>) {
        let failure = stopped.err().filter(|error| error.kind != Kind::Cancelled);
        let reason = match (&failure, cancel.cause()) {
            (Some(error), _) => json!({ "kind": "error", "error": { "code": error.code, "message": error.message } }),
            (None, Some(cause)) => json!({ "kind": "aborted", "reason": { "kind": cause } }),
            (None, None) => json!({ "kind": "interrupted" }),
        };
        if self.log.repair(reason) {
            self.announce();
            // A store that cannot write has said so to the turn already.
            let _ = self.log.sync().await;
        } else if let Some(error) = failure {
            let ending = self.log.last("turn/end").and_then(|end| end.parse::<serde_json::Value>().ok());
            // Front ends show what a turn ended with.
            if ending.is_none_or(|end| end["reason"]["error"]["message"] != error.message) {
                tracing::error!("{error}");
            }
        }
    }
}
