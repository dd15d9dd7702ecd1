//! The tool runtime. `catalog` says which tools there are, `pipeline` takes one call through its stages, and
//! `step` schedules the calls of a step and logs them.

mod catalog;
mod declarations;
mod pipeline;
mod plain;
mod step;

use std::sync::LazyLock;

use serde::Deserialize;
use tenon_sdk::messages::{ToolCall, ToolSchema};
use tenon_sdk::tools::{execute, runtime, tool};
use tenon_sdk::{Call, Entry, Error, Next, Outcome, Parcel, Result, Session, worker};

use catalog::{Caller, Mode};

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    mode: Mode,
    max_parallel_tool_calls: usize,
    max_result_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { mode: Mode::Native, max_parallel_tool_calls: 10, max_result_bytes: 1 << 20 }
    }
}

fn config() -> Result<&'static Config> {
    static CONFIG: LazyLock<Result<Config>> = LazyLock::new(tenon_sdk::config);
    CONFIG.as_ref().map_err(Error::clone)
}

fn mode(session: &Session) -> Result<Mode> {
    session.options()?.tools.map_or(Ok(config()?.mode), |name| Mode::named(&name))
}

pub struct Plugin;

impl runtime::Guest for Plugin {
    fn schemas(session: &Session) -> Result<Vec<ToolSchema>> {
        catalog::schemas(mode(session)?)
    }

    fn run_step(session: &Session, calls: Vec<ToolCall>) -> Result<bool> {
        step::run(session, calls, mode(session)?, config()?)
    }

    fn run_nested(session: &Session, call: &Call) -> Result<Outcome> {
        let found = catalog::find(&call.name(), Caller::Program);
        let admitted = found.and_then(|tool| pipeline::admit(session, &tool, call).map(|()| tool));
        let tool = match admitted {
            Ok(tool) => tool,
            Err(error) => return Ok(pipeline::review(session, call, error.into())),
        };
        let outcome = pipeline::execute(session, &tool.entry, call, tool.limits);
        Ok(pipeline::check_value(&tool, pipeline::review(session, call, outcome)))
    }
}

impl execute::Guest for Plugin {
    fn intercept(_next: &Next, _session: &Session, entry: &Entry, call: &Call) -> Result<Outcome> {
        Ok(tool::invoke(entry, call).unwrap_or_else(Outcome::from))
    }
}

impl worker::Guest for Plugin {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        step::run_task(&input)
    }
}

tenon_sdk::export!(Plugin: tools::runtime, tools::execute, worker);
