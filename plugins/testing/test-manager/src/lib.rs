//! A guest that uses the host's privileged interfaces, as a front end would.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::{Call, Outcome, Result, Tool, files, plugins, sessions};

#[derive(Deserialize, JsonSchema)]
struct Manage {
    act: String,
    #[serde(default)]
    id: String,
    #[serde(default)]
    file: String,
    config: Option<String>,
}

impl Tool for Manage {
    const NAME: &str = "manage";
    const DESCRIPTION: &str = "Manages plugins.";

    fn run(self, _: &Call) -> Result<Outcome> {
        let Self { act, id, file, config } = self;
        let component = || files::read(&file, 0, 64 << 20).map(|contents| contents.bytes);
        let answer = match act.as_str() {
            "presets" => plugins::presets()?,
            "inspect" => plugins::inspect(&component()?, None)?,
            "add" => plugins::add(&component()?, Some(&id), None)?,
            "swap" => plugins::swap(&id, &component()?, false)?,
            "configure" => plugins::amend(&id, None, config.as_deref())?,
            "remove" => plugins::remove(&id)?,
            _ => sessions::inspect(&id)?.id(),
        };
        Ok(answer.into())
    }
}

tenon_sdk::export_tools!(Manage);
