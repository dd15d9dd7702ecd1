//! From the options that `run` and the chat share to a live agent.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::agent::agents;
use tenon_sdk::sessions::{self, Creation, Selection};
use tenon_sdk::{Error, ErrorKind, Result, Session, context};

/// The command line, as the host parsed it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Launch {
    pub session: Option<String>,
    #[serde(rename = "continue")]
    pub continue_latest: bool,
    pub preset: Option<String>,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub tools: Option<String>,
    pub permission: Option<String>,
    pub plan: bool,
    pub allow_network: bool,
    pub add_dirs: Vec<String>,
    pub max_steps: Option<u64>,
    pub max_tokens: Option<u64>,
    pub timeout_ms: Option<u64>,
}

pub struct Opened {
    pub session: Session,
    /// The seq of the first event that this launch is the cause of.
    pub start: u64,
}

impl Launch {
    /// On a terminal, helps a new user to choose a provider. Call it before raw mode; `llm/setup` may be optional.
    pub fn ensure_model(&self) -> Result<()> {
        if self.model.is_some() || !tenon_sdk::stdio::is_terminal(tenon_sdk::stdio::StandardStream::Stdin) {
            return Ok(());
        }
        tenon_sdk::llm::setup::ensure().or_else(|error| if error.is_no_provider() { Ok(()) } else { Err(error) })
    }

    /// Resumes the session that is asked for, or creates one in the launch directory.
    pub fn open(&self) -> Result<Opened> {
        let cwd = context::launch_directory();
        let given = self.session.as_deref().map(crate::full_id).transpose()?;
        let id = if self.continue_latest { Some(latest_in(&cwd)?) } else { given };
        if let Some(id) = &id {
            match agents::resume(id, &self.agent_options()) {
                Err(error) if error.kind == ErrorKind::NotFound && error.code == "SESSION_NOT_FOUND" => {}
                resumed => return self.check_resumed(resumed?, &cwd),
            }
        }
        let creation =
            Creation { id, cwd, parent: None, seed: None, depth: 0, preset: self.preset.clone(), extra: None };
        Ok(Opened { session: agents::create(&creation, &self.agent_options())?, start: 0 })
    }

    /// For `agents.configure`. A session keeps its model and tools, but rights and budgets last for one launch, so
    /// that `--continue` never runs with more than its own command line says.
    pub fn agent_options(&self) -> String {
        let mut options = json!({
            "permission": self.permission,
            "allowNetwork": self.allow_network.then_some(true),
            "addDirs": Some(&self.add_dirs).filter(|directories| !directories.is_empty()),
            "maxSteps": self.max_steps,
            "maxTokens": self.max_tokens,
            "timeoutMs": self.timeout_ms,
        });
        for (key, value) in
            [("model", &self.model), ("reasoningEffort", &self.reasoning_effort), ("tools", &self.tools)]
        {
            if let Some(value) = value {
                options[key] = Value::from(value.as_str());
            }
        }
        // It only narrows, so it stays with the session until a plan is approved.
        if self.plan {
            options["plan"] = true.into();
        }
        options.to_string()
    }

    fn check_resumed(&self, session: Session, cwd: &str) -> Result<Opened> {
        let info = session.info();
        if self.preset.is_some() && self.preset != info.preset {
            let message =
                format!("the session {} began with another preset; leave out --preset, or start a new one", info.id);
            return Err(Error::invalid("PRESET_LOCKED", message));
        }
        if info.cwd != cwd {
            tenon_sdk::warn(format!("the session {} goes on working in {}", info.id, info.cwd));
        }
        Ok(Opened { start: session.position().next_seq, session })
    }
}

fn latest_in(cwd: &str) -> Result<String> {
    let among = Selection { cwd: Some(cwd.into()), ids: Vec::new(), top_level: true, extra: None };
    let latest = sessions::list(&among, 0, 1)?.pop().map(|summary| summary.info.id);
    latest.ok_or_else(|| {
        Error::not_found("SESSION_NOT_FOUND", format!("there is no session to continue in {cwd}; leave out --continue"))
    })
}
