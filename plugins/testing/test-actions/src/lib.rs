//! A front end for tests that hold the kernel in their own process, and call `main` once per action.

use serde::Deserialize;
use tenon_sdk::agent::agents;
use tenon_sdk::agent::inbox::Delivery;
use tenon_sdk::messages::Block;
use tenon_sdk::sessions::Creation;
use tenon_sdk::{Result, app, jobs, sessions, tasks};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create { id: String, cwd: String, preset: Option<String> },
    Prompt { id: String, text: String },
    Wait { id: String },
    Close { id: String },
}

struct Driver;

impl app::Guest for Driver {
    fn main(options: String) -> Result<u8> {
        match serde_json::from_str(&options)? {
            Action::Create { id, cwd, preset } => {
                let creation = Creation { id: Some(id), cwd, parent: None, seed: None, depth: 0, preset, extra: None };
                agents::create(&creation, "{}")?;
            }
            Action::Prompt { id, text } => {
                agents::prompt(&sessions::open(&id)?, &[Block::Text(text)], Delivery::Followup)?;
            }
            Action::Wait { id } => {
                tasks::wait(&[&jobs::idle(&sessions::open(&id)?)], None)?;
            }
            Action::Close { id } => sessions::close(&sessions::open(&id)?)?,
        }
        Ok(0)
    }
}

tenon_sdk::export!(Driver: app);
