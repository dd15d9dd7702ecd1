//! `web_fetch`. A URL can carry data out, so each host needs approval unless the session has the network.
//!
//! Private addresses are the host's to refuse: under the grant `*` it connects to public ones only, and since it
//! follows no redirect, every hop is checked again.

mod page;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_sdk::http::{self, Field, HttpRequest, HttpResponse};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::user::approval::{self, Request, Verdict};
use tenon_sdk::{Call, Error, Outcome, Result, Tool, tool};
use url::{Position, Url};

const MAX_REDIRECTS: usize = 5;
const MAX_URL_BYTES: usize = 2048;
const ACCEPT: &str = "text/markdown, text/html;q=0.9, text/*;q=0.8, application/json;q=0.8, */*;q=0.1";

tenon_sdk::export_tools!(Fetch);

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    allow: Vec<String>,
    timeout_ms: u64,
    max_characters: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { allow: Vec::new(), timeout_ms: 30_000, max_characters: 100_000 }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Fetch {
    url: String,
}

#[derive(Serialize, JsonSchema)]
struct Page {
    /// After redirects.
    url: String,
    status: u16,
    body: String,
    truncated: bool,
}

impl Tool for Fetch {
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str =
        "Fetch a public http(s) URL as text; HTML comes as Markdown. It runs no scripts and has no logins.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn output() -> Option<serde_json::Value> {
        Some(tool::schema::<Page>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let config: Config = tenon_sdk::config()?;
        let (mut url, mut approved) = (checked(Url::parse(self.url.trim()))?, Vec::new());
        for _ in 0..=MAX_REDIRECTS {
            let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
            if !approved.contains(&host) {
                approve(call, &config, &host, &url)?;
                approved.push(host);
            }
            let deadline = Deadline::new(config.timeout_ms);
            let in_time = |error| match deadline.expired() {
                true => Error::timed_out("TIMEOUT", format!("{url} did not arrive within {} ms", config.timeout_ms)),
                false => error,
            };
            let response = get(&url).map_err(in_time)?;
            if let (301..=303 | 307 | 308, Some(location)) = (response.status, header(&response, "location")) {
                url = checked(url.join(location)).map_err(|error| error.context(format!("{url} redirects")))?;
                continue;
            }
            let (body, truncated) = page::text(&response, config.max_characters).map_err(in_time)?;
            return Page { url: url.into(), status: response.status, body, truncated }.outcome();
        }
        Err(Error::limit(
            "TOO_MANY_REDIRECTS",
            format!("there were more than {MAX_REDIRECTS} redirects, the last to {url}"),
        ))
    }
}

impl Page {
    fn outcome(&self) -> Result<Outcome> {
        let Self { url, status, body, truncated } = self;
        let end = if *truncated { "\n\n[The page is longer; the rest is left out.]" } else { "" };
        let outcome = Outcome::text(format!("{url} (HTTP {status})\n\n{body}{end}")).with_value(self)?;
        outcome.with_meta(&serde_json::json!({ "url": url, "status": status, "truncated": truncated }))
    }
}

fn checked(url: Result<Url, url::ParseError>) -> Result<Url> {
    let fault = match url {
        Err(error) => format!("is not valid ({error}); give a whole one, such as https://example.com/page"),
        Ok(url) if !matches!(url.scheme(), "http" | "https") => "must start with http:// or https://".into(),
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            "cannot hold a user name or password".into()
        }
        Ok(url) if url.as_str().len() > MAX_URL_BYTES => format!("is longer than {MAX_URL_BYTES} characters"),
        Ok(mut url) => {
            url.set_fragment(None);
            return Ok(url);
        }
    };
    Err(Error::invalid("INVALID_URL", format!("the URL {fault}")))
}

fn approve(call: &Call, config: &Config, host: &str, url: &Url) -> Result<()> {
    let session = call.session()?;
    let options = session.options()?;
    let covers = |pattern: &String| match pattern.to_lowercase().strip_prefix('*') {
        Some(end) => (end.is_empty() || end.starts_with('.')) && host.ends_with(end),
        None => pattern.eq_ignore_ascii_case(host),
    };
    if options.allow_network
        || options.permission.as_deref() == Some("danger-full-access")
        || config.allow.iter().any(covers)
    {
        return Ok(());
    }
    let request = Request {
        tool: Fetch::NAME.into(),
        call_id: Some(call.id()),
        reason: format!("fetch a page from {host}"),
        preview: url.to_string(),
        rule: Some(format!("fetch any page from {host}")),
        remedy: Some("--allow-network".into()),
        extra: None,
    };
    let cause = match approval::ask(&session, &request) {
        Ok(Verdict::AllowedOnce | Verdict::AllowedForSession) => return Ok(()),
        Ok(Verdict::Cancelled) => return Err(Error::cancelled("ABORTED", "cancelled before the page was fetched")),
        Ok(Verdict::Rejected) => "was refused; do not try to get the page another way",
        Err(error) if !error.is_no_provider() => return Err(error),
        _ => "needs approval, and nobody can be asked; the user can allow it with --allow-network",
    };
    Err(Error::denied("TOOL_DENIED", format!("fetching from {host} {cause}")))
}

fn get(url: &Url) -> Result<HttpResponse> {
    let headers = [("accept", ACCEPT), ("accept-encoding", "identity")];
    let request = HttpRequest {
        method: "GET".into(),
        url: url.to_string(),
        headers: headers.map(|(name, value)| Field { name: name.into(), value: value.into() }).into(),
        secrets: Vec::new(),
        timeout_ms: None,
        // A private host that the grant names is one that the user wants reached.
        public_only: false,
        extra: None,
    };
    http::send(&request, None)
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers.iter().find(|field| field.name == name).map(|field| field.value.as_str())
}
