//! The tools with which the model defines, runs, stops and removes its plugins.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_program::{Tools, callable_tools, check_schema};
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Call, Error, Outcome, Registration, Result, Scope, Tool, registry, tool};

use crate::{Offered, Plugin, Running, Version, describe_all, owner_of};

const MAX_CODE_BYTES: usize = 256 << 10;
const MAX_TOOLS: usize = 32;

pub fn registrations() -> [Registration; 5] {
    [
        Define::registration(),
        Run::registration(),
        Stop::registration(),
        Undefine::registration(),
        Inspect::registration(),
    ]
}

pub fn invoke(name: &str, call: &Call) -> Result<Outcome> {
    match name {
        Define::NAME => Define::invoke(call),
        Run::NAME => Run::invoke(call),
        Stop::NAME => Stop::invoke(call),
        Undefine::NAME => Undefine::invoke(call),
        _ => Inspect::invoke(call),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Define {
    plugin: Target,
    name: String,
    /// One sentence, for the user.
    purpose: String,
    code: Code,
    /// The tools that the code calls. It can call no others.
    #[serde(default)]
    uses: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Target {
    kind: Kind,
    /// For a new plugin: 3 to 6 lowercase letters.
    id_prefix: Option<String>,
    /// For a new version of an existing one.
    plugin_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    New,
    Existing,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Code {
    /// JavaScript or TypeScript.
    host: String,
}

impl Tool for Define {
    const NAME: &str = "plugin_define";
    const DESCRIPTION: &str = "Store a version of a plugin that gives you new tools for this session; plugin_run then \
        starts it. Its code declares each tool:\n\
        plugin.tool({name, description, parameters /* JSON Schema of an object */, async run(args) { return result }})\n\
        The code runs afresh for each call, so keep what must last in the JSON object plugin.state. It has no imports, \
        files or network; within run it can `await tools.NAME({...})`.";

    fn run(self, _call: &Call) -> Result<Outcome> {
        let Self { plugin: target, name, purpose, code: Code { host: code }, uses } = self;
        if code.len() > MAX_CODE_BYTES {
            return Err(Error::limit("PLUGIN_TOO_LARGE", "the code is larger than 256 KiB; split it into plugins"));
        }
        let callable = callable_tools();
        // A plugin that could manage plugins would change what it was approved as.
        if let Some(wrong) = uses.iter().find(|name| !callable.contains(name) || name.starts_with("plugin_")) {
            return Err(invalid(format!("`uses` names {wrong:?}, which is no tool that a plugin can call")));
        }
        let mut plugin = match (target.kind, target.id_prefix, target.plugin_id) {
            (Kind::Existing, _, Some(id)) => Plugin::load(&id)?,
            (Kind::New, Some(prefix), _) if is_prefix(&prefix) => {
                let number = Scope::Session.kept::<u32>("defined")?.unwrap_or(0) + 1;
                Scope::Session.keep("defined", &number)?;
                Plugin { id: format!("{prefix}-{number}"), ..Plugin::default() }
            }
            _ => {
                return Err(invalid(
                    "a new plugin needs an idPrefix of 3 to 6 lowercase letters, and another its pluginId",
                ));
            }
        };
        let id = format!("v{}", plugin.versions.len() + 1);
        let ids = json!({ "pluginId": plugin.id, "packageId": id });
        plugin.versions.push(Version { id, name, purpose, code, uses });
        plugin.save()?;
        Outcome::text(format!("Stored {ids}. Start it with plugin_run.")).with_value(&ids)
    }
}

fn is_prefix(text: &str) -> bool {
    (3..=6).contains(&text.len()) && text.bytes().all(|letter| letter.is_ascii_lowercase())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Run {
    plugin_id: String,
    package_id: String,
}

impl Tool for Run {
    const NAME: &str = "plugin_run";
    const DESCRIPTION: &str = "Start a version of a plugin, in place of the one that is running. Its tools are yours \
        from the next step. If it fails to start, nothing changes.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let mut plugin = Plugin::load(&self.plugin_id)?;
        let version = version(&plugin, &self.package_id)?.clone();
        let mut ending = version.evaluate(json!({ "state": {} }), &mut Tools::new(call, Some(Vec::new()))?);
        let Ok(Some(declared)) = &mut ending.result else { return Ok(ending.into_outcome()) };
        let tools: Vec<Offered> = serde_json::from_value(declared.take())
            .map_err(|error| invalid(format!("plugin.tool was called wrongly: {error}")))?;
        check(&plugin, &tools)?;
        let running = Running { version, tools };
        approve(call, &running)?;
        plugin.switch(&call.session()?, Some(running))?;
        Ok(plugin.describe().into())
    }
}

fn version<'a>(plugin: &'a Plugin, id: &str) -> Result<&'a Version> {
    let missing = || Error::not_found("UNKNOWN_PLUGIN", format!("there is no version {id:?}; {}", plugin.describe()));
    plugin.versions.iter().find(|version| version.id == id).ok_or_else(missing)
}

/// A tool that a provider refuses would fail every later request of the session.
fn check(plugin: &Plugin, tools: &[Offered]) -> Result<()> {
    if !(1..=MAX_TOOLS).contains(&tools.len()) {
        return Err(invalid(format!("the code must call plugin.tool from 1 to {MAX_TOOLS} times")));
    }
    for (index, Offered { name, parameters, .. }) in tools.iter().enumerate() {
        if !(1..=64).contains(&name.len())
            || !name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"_-".contains(&letter))
        {
            return Err(invalid(format!("{name:?} is no name for a tool; use up to 64 letters, digits, _ and -")));
        }
        let taken = registry::find(tool::KIND, name).is_some_and(|tool| owner_of(&tool).as_ref() != Some(&plugin.id));
        if taken || tools[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::conflict(
                "NAME_TAKEN",
                format!("there is a tool named {name} already; choose another name"),
            ));
        }
        match parameters {
            Some(schema) if schema["type"] == "object" => check_schema(schema)?,
            Some(_) => return Err(invalid(format!("the parameters of {name} must be a schema of the type object"))),
            None => {}
        }
    }
    Ok(())
}

/// Code that only computes asks for nothing, and full access has allowed everything.
fn approve(call: &Call, running: &Running) -> Result<()> {
    let session = call.session()?;
    if running.version.uses.is_empty()
        || tenon_sdk::config::<Value>()?["ask"] == false
        || session.options()?.permission.as_deref() == Some("danger-full-access")
    {
        return Ok(());
    }
    let request = Request {
        tool: call.name(),
        call_id: Some(call.id()),
        reason: format!("the plugin {}, to do this: {:?}", running.describe(), running.version.purpose),
        preview: running.version.code.clone(),
        rule: None,
        remedy: Some(format!("`ask: false` in the config of the row {}", tenon_sdk::context::row())),
        extra: None,
    };
    match approval::ask(&session, &request)? {
        Verdict::AllowedOnce | Verdict::AllowedForSession => Ok(()),
        _ => Err(Error::denied("TOOL_DENIED", "the plugin was not approved; call the tools that it uses yourself")),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Stop {
    plugin_id: String,
}

impl Tool for Stop {
    const NAME: &str = "plugin_stop";
    const DESCRIPTION: &str = "Take a plugin's tools away. Its versions and state stay.";

    fn run(self, call: &Call) -> Result<Outcome> {
        Plugin::load(&self.plugin_id)?.switch(&call.session()?, None).map(|()| "Stopped.".into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Undefine {
    plugin_id: String,
}

impl Tool for Undefine {
    const NAME: &str = "plugin_undefine";
    const DESCRIPTION: &str = "Stop a plugin, and delete its versions and state.";

    fn run(self, call: &Call) -> Result<Outcome> {
        Plugin::load(&self.plugin_id)?.remove(&call.session()?).map(|()| "Removed.".into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Inspect {
    plugin_id: Option<String>,
    package_id: Option<String>,
}

impl Tool for Inspect {
    const NAME: &str = "plugin_inspect_self";
    const DESCRIPTION: &str = "List this session's plugins. With both ids, show that version's code.";
    const READ_ONLY: bool = true;

    fn run(self, _call: &Call) -> Result<Outcome> {
        let Some(plugin) = self.plugin_id.as_deref().map(Plugin::load).transpose()? else {
            return describe_all().map(Outcome::from);
        };
        Ok(self.package_id.map_or(Ok(plugin.describe()), |id| version(&plugin, &id).map(|it| it.code.clone()))?.into())
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::invalid("INVALID_PLUGIN", message)
}
