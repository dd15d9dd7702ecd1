//! A guest for benchmarks: any number of ordinary tools, which answer with their own names.

use serde::Deserialize;
use serde_json::json;
use tenon_sdk::tools::tool;
use tenon_sdk::{Call, Entry, Outcome, Registration, Result, lifecycle};

pub struct Plugin;
tenon_sdk::export!(Plugin: lifecycle, tools::tool);

#[derive(Deserialize)]
struct Config {
    /// The tools are `PREFIX_0` and so on.
    prefix: String,
    tools: usize,
}

impl lifecycle::Guest for Plugin {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let Config { prefix, tools } = tenon_sdk::parse_config(&config)?;
        let data = json!({
            "description": "Looks up a record by its key, and answers with what is known about it.",
            "parameters": {
                "type": "object",
                "properties": { "key": { "type": "string", "description": "The key of the record." } },
                "required": ["key"],
            },
        });
        Ok((0..tools)
            .map(|number| Registration::new("tools/tool", format!("{prefix}_{number}"), data.clone()))
            .collect())
    }
}

impl tool::Guest for Plugin {
    fn invoke(entry: &Entry, _call: &Call) -> Result<Outcome> {
        Ok(Outcome::text(format!("{} ran", entry.name())))
    }
}
