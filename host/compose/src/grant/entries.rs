//! The entries of a grant that are more than a name: directories, hosts and secrets.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Host, Url};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// Written `{ read: PATH }` or `{ write: PATH }`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Dir {
    pub access: Access,
    /// None for the workspace of the call's session.
    pub path: Option<PathBuf>,
}

const WORKSPACE: &str = "workspace";

impl TryFrom<Value> for Dir {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let (access, path) = match (value.as_str(), only(&value, "read"), only(&value, "write")) {
            (Some(path), ..) | (_, Some(path), _) if !path.is_empty() => (Access::Read, path),
            (.., Some(path)) if !path.is_empty() => (Access::Write, path),
            _ => return Err("write a directory as `{ read: PATH }` or `{ write: PATH }`; PATH may be `workspace`"),
        };
        Ok(Self { access, path: (path != WORKSPACE).then(|| path.into()) })
    }
}

impl From<Dir> for Value {
    fn from(dir: Dir) -> Self {
        json!({ dir.access.verb(): dir.path.as_ref().map_or(WORKSPACE.into(), |path| path.to_string_lossy()) })
    }
}

/// How a host was granted. One that only a wildcard covers should not lead to a private address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Wildcard,
    Named,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Http {
    /// `host` may be `*` or `*.domain`. Without a port, 80 and 443 are meant, or any for `*`.
    Host { host: String, port: Option<u16> },
    /// The hosts of the URLs at a dotted path in the settings.
    Setting(String),
}

impl Http {
    pub(super) fn reach(&self, wanted: &str, wanted_port: u16, settings: &Value) -> Option<Reach> {
        let (host, port) = match self {
            Self::Host { host, port } => (host, port),
            Self::Setting(path) => {
                let mut urls = select(settings, path.split('.')).into_iter().filter_map(as_url);
                let is_wanted =
                    |url: Url| (url.host_str(), url.port_or_known_default()) == (Some(wanted), Some(wanted_port));
                return urls.any(is_wanted).then_some(Reach::Named);
            }
        };
        if !port.map_or(host == "*" || matches!(wanted_port, 80 | 443), |port| port == wanted_port) {
            return None;
        }
        match host.strip_prefix('*') {
            Some(suffix) => wanted.ends_with(suffix).then_some(Reach::Wildcard),
            None => (host == wanted).then_some(Reach::Named),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        if text.contains("://") {
            let url = Url::parse(text).ok()?;
            return Some(Self::Host { host: url.host_str()?.into(), port: Some(url.port_or_known_default()?) });
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let canonical =
            |name: &str| Host::parse(name).ok().filter(|_| !name.contains('*')).map(|host| host.to_string());
        let host = match host.strip_prefix("*.") {
            Some(domain) => format!("*.{}", canonical(domain)?),
            None if host == "*" => host.into(),
            None => canonical(host)?,
        };
        Some(Self::Host { host, port })
    }
}

impl TryFrom<Value> for Http {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let setting = only(&value, "setting").map(|path| Self::Setting(path.into()));
        setting.or_else(|| Self::parse(value.as_str()?)).ok_or_else(|| {
            format!("{value} is not a host; write `HOST`, `HOST:PORT`, `*.DOMAIN`, a URL or `{{ setting: PATH }}`")
        })
    }
}

impl From<Http> for Value {
    fn from(http: Http) -> Self {
        match http {
            Http::Host { host, port: None } => host.into(),
            Http::Host { host, port: Some(port) } => format!("{host}:{port}").into(),
            Http::Setting(path) => json!({ "setting": path }),
        }
    }
}

/// Where a secret is about to go.
#[derive(Debug, Clone, Copy)]
pub enum SecretUse<'a> {
    Header { url: &'a Url, header: &'a str },
    Program(&'a str),
}

/// A secret's name, bound to the one place where the host may put its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Secret {
    /// `origin` is a scheme, host and port.
    Header {
        name: String,
        origin: String,
        headers: Vec<String>,
    },
    /// Each name at a dotted path in the settings, for the URL that `origin_key` holds beside it.
    Setting {
        path: String,
        origin_key: String,
        headers: Vec<String>,
    },
    Program {
        name: String,
        program: String,
    },
}

impl Secret {
    pub(super) fn allows(&self, wanted: &str, usage: SecretUse<'_>, settings: &Value) -> bool {
        let lists = |headers: &[String], wanted: &str| headers.iter().any(|header| header.eq_ignore_ascii_case(wanted));
        match (self, usage) {
            (Self::Header { name, origin, headers }, SecretUse::Header { url, header }) => {
                name == wanted && *origin == url.origin().ascii_serialization() && lists(headers, header)
            }
            (Self::Setting { path, origin_key, headers }, SecretUse::Header { url, header }) => {
                let mut steps = path.split('.');
                let name_key = steps.next_back().unwrap_or_default();
                let binds = |entry: &&Value| {
                    entry[name_key] == wanted
                        && as_url(&entry[origin_key]).is_some_and(|base| base.origin() == url.origin())
                };
                lists(headers, header) && select(settings, steps).iter().any(binds)
            }
            (Self::Program { name, program }, SecretUse::Program(run)) => name == wanted && program == run,
            _ => false,
        }
    }

    fn parse(value: &Value) -> Option<Self> {
        let text = |key: &str| value[key].as_str().map(String::from);
        let headers = || text("header").map(|one| vec![one]).or_else(|| Vec::deserialize(&value["header"]).ok());
        Some(match value.as_object()?.len() {
            2 => Self::Program { name: text("name")?, program: text("program")? },
            3 if value["setting"].is_string() => {
                Self::Setting { path: text("setting")?, origin_key: text("originKey")?, headers: headers()? }
            }
            3 => {
                let origin = as_url(&value["origin"])?.origin().ascii_serialization();
                Self::Header { name: text("name")?, origin, headers: headers()? }
            }
            _ => return None,
        })
    }
}

impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Self::parse(&value).ok_or(
            "write a secret as `{ name: NAME, origin: URL, header: HEADER }`, `{ name: NAME, program: PROGRAM }` \
             or `{ setting: PATH, originKey: KEY, header: HEADER }`",
        )
    }
}

impl From<Secret> for Value {
    fn from(secret: Secret) -> Self {
        match secret {
            Secret::Header { name, origin, headers } => json!({ "name": name, "origin": origin, "header": headers }),
            Secret::Setting { path, origin_key, headers } => {
                json!({ "setting": path, "originKey": origin_key, "header": headers })
            }
            Secret::Program { name, program } => json!({ "name": name, "program": program }),
        }
    }
}

/// The text under `key`, if that is the mapping's only key.
fn only<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value.as_object().filter(|entries| entries.len() == 1)?.get(key)?.as_str()
}

pub(super) fn as_url(value: &Value) -> Option<Url> {
    Url::parse(value.as_str()?).ok().filter(|url| url.origin().is_tuple())
}

/// The values at a path, where `*` stands for every key or index.
fn select<'a, 's>(root: &'a Value, steps: impl Iterator<Item = &'s str>) -> Vec<&'a Value> {
    steps.fold(vec![root], |found, step| {
        let children = |value: &'a Value| match (value, step) {
            (Value::Object(entries), "*") => entries.values().collect(),
            (Value::Array(items), "*") => items.iter().collect(),
            _ => Vec::from_iter(value.get(step)),
        };
        found.into_iter().flat_map(children).collect()
    })
}
