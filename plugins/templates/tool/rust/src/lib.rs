use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::{Call, Outcome, Result, Tool};

#[derive(Deserialize, JsonSchema)]
struct Greet {
    /// Who to greet.
    name: String,
}

impl Tool for Greet {
    const NAME: &str = "greet";
    const DESCRIPTION: &str = "Greet someone by name.";

    fn run(self, _call: &Call) -> Result<Outcome> {
        Ok(format!("Hello, {}!", self.name).into())
    }
}

tenon_sdk::export_tools!(Greet);
