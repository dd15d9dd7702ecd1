//! The `mcpServers` JSON, in the spellings that other clients give it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tenon_sdk::{Error, Result, context};

const MAX_SERVERS: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    #[serde(default)]
    pub name: String,
    /// Where it was configured.
    #[serde(default)]
    pub origin: String,
    #[serde(rename = "type", alias = "transport")]
    kind: Option<String>,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default = "a_minute")]
    pub timeout_ms: u64,
    #[serde(alias = "enabledTools")]
    pub include_tools: Option<Vec<String>>,
    #[serde(default, alias = "disabledTools")]
    pub exclude_tools: Vec<String>,
    /// Whether each call needs approval, or none does. By default it depends on what the tool can reach.
    pub ask: Option<bool>,
    /// Tools that need no approval.
    #[serde(default, alias = "alwaysAllow")]
    pub auto_approve: Vec<String>,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub unconfined: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub network: bool,
    /// Relative to the workspace.
    pub write: Vec<String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { network: true, write: vec![".".into()] }
    }
}

fn a_minute() -> u64 {
    60_000
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::invalid("INVALID_MCP_CONFIG", message)
}

/// The servers in a file's text, each of which may be faulty by itself.
pub fn parse_file(text: &str, origin: &str, workspace: &str) -> Result<Vec<Result<Server>>> {
    let root: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())
        .map_err(|error| invalid(format!("it is not valid JSON: {error}")))?;
    if root.is_null() || root.as_object().is_some_and(Map::is_empty) {
        return Ok(Vec::new());
    }
    let is_servers = |key: &str| ["mcpservers", "servers"].contains(&&*key.to_lowercase());
    let servers = root.as_object().into_iter().flatten().find(|(key, _)| is_servers(key)).map(|(_, servers)| servers);
    parse(servers.unwrap_or(&Value::Null), origin, &|text| expand(text, workspace))
}

pub fn parse(servers: &Value, origin: &str, fill: &dyn Fn(&str) -> Result<String>) -> Result<Vec<Result<Server>>> {
    let form = r#"it must have the form {"mcpServers": {"NAME": {"command": ...}}}"#;
    let servers = servers.as_object().ok_or_else(|| invalid(form))?;
    if servers.len() > MAX_SERVERS {
        return Err(invalid(format!("it has more than {MAX_SERVERS} servers; remove some")));
    }
    let is = |value: &Value, words: [&str; 3]| words.contains(&value.to_string().to_lowercase().trim_matches('"'));
    let enabled = servers.iter().filter(|(_, entry)| {
        !is(&entry["disabled"], ["true", "yes", "1"]) && !is(&entry["enabled"], ["false", "no", "0"])
    });
    let read = |(name, entry): (&String, &Value)| {
        let server =
            Server::read(entry, fill).map_err(|error| error.context(format!("the MCP server {name} of {origin}")))?;
        Ok(Server { name: name.trim().into(), origin: origin.into(), ..server })
    };
    Ok(enabled.map(read).collect())
}

impl Server {
    fn read(entry: &Value, fill: &dyn Fn(&str) -> Result<String>) -> Result<Self> {
        let mut entry = entry.as_object().cloned().ok_or_else(|| invalid("it must be an object"))?;
        entry.retain(|_, value| !value.is_null());
        for (key, value) in &mut entry {
            fill_in(value, ["args", "env", "headers"].contains(&&**key), &|text| Ok(text.into()))?;
            // Serde would not say which key it is that has the wrong type. It quotes the value, so variables come after.
            let alone = Value::Object(Map::from_iter([(key.clone(), value.clone())]));
            Self::deserialize(alone).map_err(|error| invalid(format!("`{key}`: {error}")))?;
            fill_in(value, false, fill)?;
        }
        let server = Self::deserialize(Value::Object(entry)).map_err(|error| invalid(error.to_string()))?;
        match (server.kind.as_deref().map(str::to_lowercase).as_deref(), &server.command, &server.url) {
            (Some("sse" | "ws"), ..) => {
                Err(invalid("only stdio and streamable HTTP work; use its `http` URL, which often ends in /mcp"))
            }
            (_, Some(_), None) | (_, None, Some(_)) if server.timeout_ms > 0 => Ok(server),
            _ if server.timeout_ms == 0 => Err(invalid("`timeoutMs` must be above zero")),
            _ => Err(invalid("it needs either a `command` or a `url`")),
        }
    }
}

/// `as_text` takes a number or a boolean for its spelling, as in `"PORT": 8080`.
fn fill_in(value: &mut Value, as_text: bool, fill: &dyn Fn(&str) -> Result<String>) -> Result<()> {
    match value {
        Value::String(text) => *text = fill(text)?,
        Value::Number(_) | Value::Bool(_) if as_text => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill_in(item, as_text, fill))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill_in(field, as_text, fill))?,
        _ => {}
    }
    Ok(())
}

/// `${NAME}`, `${NAME:-default}`, `${env:NAME}`, `${workspaceFolder}` and `${userHome}`.
fn expand(mut rest: &str, workspace: &str) -> Result<String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${")
        && let Some((reference, after)) = after.split_once('}')
    {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        let value = match name {
            "workspaceFolder" => Some(workspace.into()),
            "userHome" => context::variable("HOME")?,
            name => context::variable(name.trim_start_matches("env:"))?,
        };
        let value = value.filter(|value| !value.is_empty() || default.is_none()).or(default.map(String::from));
        text += before;
        text += &value
            .ok_or_else(|| invalid(format!("the variable {name} is not set; set it, or write ${{{name}:-default}}")))?;
        rest = after;
    }
    Ok(text + rest)
}
