//! The plugin that the demo installs. It is wrong about centuries, on purpose.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::{Call, Outcome, Result, Tool};

#[derive(Deserialize, JsonSchema)]
struct February {
    year: u32,
}

impl Tool for February {
    const NAME: &str = "february";
    const DESCRIPTION: &str = "Say how many days February has in a year.";

    fn run(self, _call: &Call) -> Result<Outcome> {
        let is_leap = self.year.is_multiple_of(4);
        Ok(format!("February {} has {} days", self.year, 28 + u8::from(is_leap)).into())
    }
}

tenon_sdk::export_tools!(February);
