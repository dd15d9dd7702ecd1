//! The tools that read and stop jobs.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::exec::background::Guest;
use tenon_sdk::{Call, Outcome, Result, Tool};

use crate::{Plugin, status};

const WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 600_000;

#[derive(Deserialize, JsonSchema)]
pub struct Output {
    job_id: String,
    /// First wait for the job to end.
    wait: Option<bool>,
    /// How long to wait. Default 30000, at most 600000; the job goes on afterwards.
    timeout_ms: Option<f64>,
}

impl Tool for Output {
    const NAME: &str = "job_output";
    const DESCRIPTION: &str = "Get what a background job has printed since you last asked, and its status.";
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let limit = self.timeout_ms.filter(|limit| *limit > 0.0).map_or(WAIT_MS, |limit| MAX_WAIT_MS.min(limit as u64));
        let progress = Plugin::read(&call.session()?, self.job_id, if self.wait == Some(true) { limit } else { 0 })?;
        let output =
            if progress.output.is_empty() { "[no new output]" } else { progress.output.trim_end_matches('\n') };
        Ok(format!("{output}\n{}", status(&progress.job)).into())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct List {}

impl Tool for List {
    const NAME: &str = "job_list";
    const DESCRIPTION: &str = "List your background jobs.";
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let jobs = Plugin::jobs(&call.session()?)?;
        let lines: Vec<_> = jobs.iter().map(|job| format!("{} {} {}", job.id, status(job), job.label)).collect();
        Ok(if lines.is_empty() { "There are no jobs.".into() } else { lines.join("\n").into() })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Kill {
    job_id: String,
    /// Why, for the user.
    reason: Option<String>,
}

impl Tool for Kill {
    const NAME: &str = "job_kill";
    const DESCRIPTION: &str = "Stop a background job and everything that it started.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let job = Plugin::kill(&call.session()?, self.job_id)?;
        Outcome::text(format!("{} {}", job.id, status(&job))).with_meta(&serde_json::json!({ "reason": self.reason }))
    }
}
