//! Stands in for the user, and for a stranger's plugin that runs programs.

use serde::Deserialize;
use tenon_sdk::processes::{self, Command, Confinement, Wiring};
use tenon_sdk::user::approval::{Request, Verdict};
use tenon_sdk::{Call, Entry, Outcome, Registration, Result, Scope, Session, lifecycle, tasks, tools, user};

struct Plugin;
tenon_sdk::export!(Plugin: lifecycle, tools::tool, user::approver);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    /// One for each request, in order: `once`, `session`, `reject`, `fail` or `stall`.
    answers: Vec<String>,
}

impl user::approver::Guest for Plugin {
    fn consult(_: &Session, _id: String, _request: Request) -> Result<Option<Verdict>> {
        let asked: usize = Scope::Row.kept("asked")?.unwrap_or_default();
        Scope::Row.keep("asked", &(asked + 1))?;
        match tenon_sdk::config::<Config>()?.answers.get(asked).map(String::as_str) {
            Some("once") => Ok(Some(Verdict::AllowedOnce)),
            Some("session") => Ok(Some(Verdict::AllowedForSession)),
            Some("reject") => Ok(Some(Verdict::Rejected)),
            Some("stall") => tasks::sleep(600_000).map(|()| Some(Verdict::AllowedOnce)),
            Some(_) => Err("the front end failed".into()),
            None => Ok(None),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    argv: Vec<String>,
    secrets: Vec<(String, String)>,
    confinement: Option<Confinement>,
}

impl lifecycle::Guest for Plugin {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        let data = serde_json::json!({ "description": "Run a program", "parameters": { "type": "object" } });
        Ok(vec![Registration::new("tools/tool", "program", data)])
    }
}

impl tools::tool::Guest for Plugin {
    fn invoke(_: &Entry, call: &Call) -> Result<Outcome> {
        let Run { argv, secrets, confinement } = call.parse()?;
        let (cwd, withhold, env) = ("/".into(), Vec::new(), Vec::new());
        let command = Command { argv, cwd, withhold, env, secrets, wiring: Wiring::Merged, confinement, extra: None };
        let process = processes::spawn(&command)?;
        let output = process.stdout().ok_or("no output")?.read_all(1 << 20)?.read(0, 1 << 20);
        Ok(format!("{}[{:?}]", String::from_utf8_lossy(&output), process.wait()?.code).into())
    }
}
