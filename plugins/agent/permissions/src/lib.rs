//! The permission presets as the user and the model see them. The file and command providers enforce them.

mod plan;

use serde_json::{Value, json};
use tenon_policy::Permission;
use tenon_sdk::agent::{agents, setup};
use tenon_sdk::{Entry, Error, Registration, Result, Session, context, prompt, settings, user};

const CHOICES: &str = "read-only | workspace-write | danger-full-access | network on | network off";

struct Plugin;
tenon_sdk::export_tools!(Plugin: agent::setup, prompt::fact, user::command, tools::guard => plan::Exit; also = entries);

fn entries(_config: &str) -> Result<Vec<Registration>> {
    let command = |name, description: &str, hint: &str| {
        Registration::new("user/command", name, json!({ "description": description, "hint": hint }))
    };
    Ok(vec![
        Registration::fact("permissions"),
        command("permission", "Show or change what the agent may do", CHOICES),
        command("plan", "Have the agent plan, and change nothing until you approve", "[message] | off"),
    ])
}

impl setup::Guest for Plugin {
    /// Logs the user's default with a session that was given no permission. A subagent has its parent's.
    fn consult(session: &Session, _resumed: bool) -> Result<Option<String>> {
        if session.info().depth > 0 || session.options()?.permission.is_some() {
            return Ok(None);
        }
        let setting: Value = serde_json::from_str(settings::get("permission")?.as_deref().unwrap_or("null"))?;
        let variable = context::variable("TENON_PERMISSION_MODE")?.filter(|name| !name.is_empty());
        let (source, name) = match (variable, &setting["defaultPreset"]) {
            (Some(name), _) => ("TENON_PERMISSION_MODE", name),
            (None, Value::Null) if setting.is_null() || setting == json!({}) => return Ok(None),
            (None, name) => ("the setting permission.defaultPreset", name.as_str().unwrap_or_default().into()),
        };
        let name = name.trim().to_ascii_lowercase();
        match Permission::parse(&name) {
            Ok(_) => agents::configure(session, &json!({ "permission": name }).to_string()).map(|()| None),
            Err(problem) => Ok(Some(format!("{source}: {problem}"))),
        }
    }
}

impl prompt::fact::Guest for Plugin {
    fn describe(_: &Entry, session: &Session) -> Result<Option<String>> {
        if plan::is_on(session)? { Ok(Some(plan::guidance(session))) } else { summary(session).map(Some) }
    }
}

impl user::command::Guest for Plugin {
    fn run(command: &Entry, session: &Session, input: String) -> Result<String> {
        if command.name() == "plan" {
            return plan::command(session, input.trim());
        }
        let change = match input.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            [] => return Ok(format!("{}\nTo change it: /permission {CHOICES}", summary(session)?)),
            ["network", state @ ("on" | "off")] => json!({ "allowNetwork": state == "on" }),
            [name] if Permission::parse(name).is_ok() => json!({ "permission": name }),
            _ => return Err(Error::invalid("INVALID_PERMISSION", format!("use /permission {CHOICES}"))),
        };
        agents::configure(session, &change.to_string())?;
        Ok(summary(session)?
            + if plan::is_on(session)? { " Until plan mode ends, nothing can be changed." } else { "" })
    }
}

fn summary(session: &Session) -> Result<String> {
    let options = session.options()?;
    let permission = options.permission.as_deref().map_or(Ok(Permission::default()), Permission::parse)?;
    let added: String = options.add_dirs.iter().map(|directory| format!(", {directory}")).collect();
    let files = match permission {
        Permission::DangerFullAccess => return Ok("Permission: danger-full-access. There is no sandbox.".into()),
        Permission::ReadOnly => "Files can be read, but not changed".into(),
        Permission::WorkspaceWrite => format!("Files can be changed only in the workspace{added} and $TMPDIR"),
    };
    let network = if options.allow_network { "can use the network" } else { "have no network" };
    Ok(format!("Permission: {}. {files}. Commands {network}.", permission.name()))
}
