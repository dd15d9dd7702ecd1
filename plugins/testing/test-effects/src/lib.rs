//! Leaves every kind of effect, each named after the row: declared and published tools, a
//! restriction, a listener, and tasks that never end by themselves.

use serde::Deserialize;
use serde_json::json;
use tenon_sdk::agent::pre_step::{self, Admission};
use tenon_sdk::messages::Message;
use tenon_sdk::registry::{self, Restriction};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Next, Parcel, Registration, Result, Scope, Session, context, keep, lifecycle, worker};

#[derive(Deserialize)]
struct Config {
    /// The tool that it declares.
    tool: String,
    /// The inherited tool that it hides from each session.
    hide: Option<String>,
    #[serde(default)]
    trap: bool,
}

struct Effects;

fn tool(name: &str) -> Registration {
    Registration::new("tools/tool", name, json!({ "description": "Does nothing.", "parameters": { "type": "object" } }))
}

impl lifecycle::Guest for Effects {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let config: Config = tenon_sdk::parse_config(&config)?;
        assert!(!config.trap, "told to trap");
        Ok(vec![tool(&config.tool), Registration::worker("idle")])
    }
}

impl worker::Guest for Effects {
    fn run(_: String, _: Parcel) -> Result<Parcel> {
        tasks::wait(&[], None).map(|_| Parcel::empty())
    }
}

impl pre_step::Guest for Effects {
    fn intercept(next: &Next, session: &Session, mut admission: Admission) -> Result<Admission> {
        let row = context::row();
        for (scope, suffix) in [(Scope::Row, "row"), (Scope::Session, "session")] {
            registry::publish(scope, "tools", &[tool(&format!("{row}_{suffix}"))])?;
            let task = tasks::spawn("idle", Parcel::empty(), Owner::Handle)?;
            keep::put(scope, "task", Some(Parcel::empty().with(&task)), None)?;
        }
        tasks::spawn("idle", Parcel::empty(), Owner::Session)?;
        tasks::spawn("idle", Parcel::empty(), Owner::Row)?;
        let deny = tenon_sdk::config::<Config>()?.hide.into_iter().collect();
        registry::restrict("tools/tool", Some(&Restriction { allow: None, deny }))?;
        if let Admission::Enter(messages) = &mut admission {
            messages.push(Message::from_plugin(format!("{row} heard turn {}", session.position().turn)));
        }
        pre_step::intercept(next, session, &admission)
    }
}

tenon_sdk::export!(Effects: lifecycle, worker, agent::pre_step);
