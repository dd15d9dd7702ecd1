//! A sandbox's life, through E2B's control API. Sessions in one workspace share one, as they would share files here.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::http::{self, Field, HttpRequest, SecretField};
use tenon_sdk::streams::{Buffer, Reader};
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::{Error, ErrorKind, Parcel, Result, Scope, Session, context, keep};

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub template: String,
    pub cwd: String,
    timeout_ms: u64,
    allow_internet: bool,
    api_url: String,
    sandbox_url: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            template: "base".into(),
            cwd: "/home/user/workspace".into(),
            timeout_ms: 300_000,
            allow_internet: false,
            api_url: endpoint("E2B_API_URL", "https://api.e2b.app"),
            sandbox_url: endpoint("E2B_SANDBOX_URL", "https://sandbox.e2b.app"),
        }
    }
}

fn endpoint(variable: &str, default: &str) -> String {
    context::variable(variable).ok().flatten().filter(|url| !url.is_empty()).unwrap_or_else(|| default.into())
}

#[derive(Deserialize, Serialize)]
pub struct Sandbox {
    #[serde(rename = "sandboxID")]
    id: String,
    #[serde(rename = "envdAccessToken")]
    token: Option<String>,
    /// As it was when the sandbox was made.
    #[serde(default)]
    config: Config,
}

impl Sandbox {
    /// The session's sandbox, which is made on first use.
    pub fn of(session: &Session) -> Result<Self> {
        let key = session.info().cwd;
        let _creating = keep::acquire(Scope::Row, &key)?;
        let sandbox = match keep::get(Scope::Row, &key)? {
            Some(kept) if !tenon_commands::is_ready(&kept.value.get::<Task>(0)?.ready())? => return kept.value.parse(),
            // A swap stopped its task.
            Some(kept) => kept.value.parse()?,
            None => Self::create(tenon_sdk::config()?, session)?,
        };
        let task = tasks::spawn("keep-alive", Parcel::json(&sandbox)?, Owner::Row)?;
        keep::put(Scope::Row, &key, Some(Parcel::json(&sandbox)?.with(&task)), None)?;
        Ok(sandbox)
    }

    /// Lets the next call make a new sandbox.
    pub fn forget(session: &Session) -> Result<()> {
        keep::put(Scope::Row, &session.info().cwd, None, None)
    }

    fn create(config: Config, session: &Session) -> Result<Self> {
        let options = session.options()?;
        let allowed = options.allow_network || options.permission.as_deref() == Some("danger-full-access");
        let body = json!({
            "templateID": config.template,
            "timeout": config.timeout_ms.div_ceil(1000),
            "allow_internet_access": config.allow_internet || allowed,
        });
        let made = control(&config, "POST", "/v2/sandboxes", Some(body));
        let made = made.map_err(|error| error.context("cannot create an E2B sandbox"))?;
        Ok(Self { config, ..serde_json::from_slice(&made)? })
    }

    /// Puts the sandbox's expiry off for as long as tenon runs, and then deletes it. If tenon is killed, it expires.
    pub fn keep_alive(&self) -> Result<()> {
        let (config, path) = (&self.config, format!("/sandboxes/{}", self.id));
        while tasks::sleep(config.timeout_ms / 4).is_ok() {
            let renewal = json!({ "timeout": config.timeout_ms.div_ceil(1000) });
            if control(config, "POST", &format!("{path}/timeout"), Some(renewal)).is_err_and(|error| is_gone(&error)) {
                return Ok(());
            }
        }
        if context::cancelled().as_deref() == Some("swapped") {
            return Ok(());
        }
        let _grace = Deadline::grace(2500);
        match control(config, "DELETE", &path, None) {
            Err(error) if !is_gone(&error) => Err(error.context("cannot delete the E2B sandbox, which will expire")),
            _ => Ok(()),
        }
    }

    /// Calls a method of the process service in the sandbox. The API key is never sent there.
    pub fn call(&self, method: &str, content_type: &str, body: &[u8]) -> Result<Reader> {
        let token = self.token.as_deref().map(|token| ("x-access-token", token));
        let headers = [
            ("content-type", content_type),
            ("connect-protocol-version", "1"),
            ("keepalive-ping-interval", "50"),
            ("e2b-sandbox-id", &self.id),
            ("e2b-sandbox-port", "49983"),
        ];
        let url = format!("{}/process.Process/{method}", self.config.sandbox_url.trim_end_matches('/'));
        send("POST", url, headers.into_iter().chain(token), Vec::new(), Some(body))
    }
}

pub fn is_gone(error: &Error) -> bool {
    error.kind == ErrorKind::NotFound
}

fn control(config: &Config, method: &str, path: &str, body: Option<Value>) -> Result<Vec<u8>> {
    let key = SecretField { name: "x-api-key".into(), prefix: String::new(), secret: "E2B_API_KEY".into() };
    let (url, body) = (format!("{}{path}", config.api_url.trim_end_matches('/')), body.map(|body| body.to_string()));
    let answer =
        send(method, url, [("content-type", "application/json")], vec![key], body.as_deref().map(str::as_bytes))?;
    Ok(answer.read_all(1 << 20)?.read(0, 1 << 20))
}

fn send<'a>(
    method: &str,
    url: String,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    secrets: Vec<SecretField>,
    body: Option<&[u8]>,
) -> Result<Reader> {
    let headers = headers.into_iter().map(|(name, value)| Field { name: name.into(), value: value.into() }).collect();
    let request = HttpRequest {
        method: method.into(),
        url,
        headers,
        secrets,
        timeout_ms: Some(60_000),
        public_only: false,
        extra: None,
    };
    let response = http::send(&request, body.map(Buffer::new).as_ref())?;
    if (200..300).contains(&response.status) {
        return Ok(response.body);
    }
    let _patience = Deadline::new(2000);
    let text = String::from_utf8_lossy(&response.body.read(500).unwrap_or_default()).into_owned();
    let told = serde_json::from_str::<Value>(&text).ok().and_then(|error| Some(error["message"].as_str()?.to_owned()));
    let (status, told) = (response.status, told.unwrap_or(text));
    // The proxy in front of sandboxes answers 502 for one that is no more.
    let gone = status == 404 || status == 502 && told.contains("not found");
    let remedy = if status == 401 { "; check E2B_API_KEY" } else { "" };
    let kind = if gone { ErrorKind::NotFound } else { ErrorKind::Unavailable };
    Err(Error::new(
        kind,
        "REMOTE_UNREACHABLE",
        format!("E2B answered {status}: {}{remedy}", told.trim_end_matches(['.', '\n'])),
    ))
}
