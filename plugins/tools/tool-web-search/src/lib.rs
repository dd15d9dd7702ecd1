//! `web_search`, which asks one of the services that are registered as a `search/provider`.

mod services;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool, registry, settings};

use tenon::search::provider;
use tenon::search::types::Findings;

tenon_sdk::bind!("tenon:search/tool@0.1.0" in ["../../sdk/wit", "wit"]);

const KIND: &str = "search/provider";
const NOT_SET_UP: &str = "WEB_PROVIDER_CREDENTIAL_MISSING";
const MAX_SOURCES: u32 = 8;

struct Plugin;
tenon_sdk::export_tools!(Plugin: => Search; also = services::entries);
export!(Plugin);

#[derive(Deserialize, JsonSchema)]
struct Search {
    #[schemars(length(max = 2000))]
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Report {
    provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    sources: Vec<Source>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Source {
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    published_at: Option<String>,
}

impl Tool for Search {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str =
        "Search the web for what is recent or not in the project. Cite the URLs that you rely on.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;
    const TIMEOUT_MS: Option<u64> = Some(60_000);

    fn output() -> Option<Value> {
        Some(tenon_sdk::tool::schema::<Report>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        if self.query.trim().is_empty() {
            return Err(Error::invalid("INVALID_ARGS", "the query is empty"));
        }
        let (provider, findings) = ask(&call.session()?, self.query.trim())?;
        let report = Report::new(provider, findings);
        Outcome::text(report.text()).with_value(&report)?.with_meta(&report)
    }
}

fn setting(key: &str) -> Result<Option<String>> {
    let all: Value = serde_json::from_str(settings::get("webSearch")?.as_deref().unwrap_or("null"))?;
    Ok(all[key].as_str().map(|text| text.trim().into()))
}

/// A service that is set up and fails is not passed over: the user did not choose to tell the next one.
fn ask(session: &Session, query: &str) -> Result<(String, Findings)> {
    let (mut services, chosen) = (registry::entries(KIND), setting("provider")?);
    services.sort_by_cached_key(|info| {
        serde_json::from_str::<Value>(&info.data).unwrap_or(json!({}))["order"].as_i64().unwrap_or(0)
    });
    let names = Vec::from_iter(services.into_iter().map(|info| info.name));
    let mut needs = Vec::new();
    for name in names.iter().filter(|name| chosen.as_ref().is_none_or(|chosen| chosen.eq_ignore_ascii_case(name))) {
        let Some(entry) = registry::find(KIND, name) else { continue };
        match provider::search(&entry, session, query, MAX_SOURCES) {
            Err(error) if error.code == NOT_SET_UP => needs.push(format!("{name} needs {error}")),
            result => {
                return Ok((
                    name.clone(),
                    result.map_err(|error| error.context(format!("the search with {name} failed")))?,
                ));
            }
        }
    }
    if needs.is_empty() {
        needs.push(format!("the setting webSearch.provider must be one of {}", names.join(", ")));
    }
    Err(Error::unavailable(NOT_SET_UP, format!("no search service is set up: {}", needs.join("; "))))
}

impl Report {
    /// Whatever a service sent is bounded here, once.
    fn new(provider: String, findings: Findings) -> Self {
        let cut =
            |text: &str, max| Some(String::from_iter(text.trim().chars().take(max))).filter(|text| !text.is_empty());
        let line = |text: Option<String>, max| cut(&Vec::from_iter(text?.split_whitespace()).join(" "), max);
        let is_link = |url: &str| {
            (url.starts_with("https://") || url.starts_with("http://")) && !url.contains(char::is_whitespace)
        };
        let mut seen = BTreeSet::new();
        let sources = findings
            .sources
            .into_iter()
            .filter(|it| is_link(&it.url) && it.url.len() <= 2048 && seen.insert(it.url.clone()));
        let sources = sources.take(MAX_SOURCES as usize).map(|source| Source {
            url: source.url,
            title: line(source.title, 200),
            snippet: line(source.snippet, 1000),
            published_at: line(source.published_at, 40),
        });
        Self { provider, answer: findings.answer.and_then(|answer| cut(&answer, 8000)), sources: sources.collect() }
    }

    fn text(&self) -> String {
        let sources = self.sources.iter().map(|Source { url, title, snippet, published_at }| {
            let lines = [title.as_ref(), Some(url), published_at.as_ref(), snippet.as_ref()];
            Vec::from_iter(lines.into_iter().flatten().cloned()).join("\n")
        });
        let parts = self.answer.clone().into_iter().chain(sources);
        parts.reduce(|all, part| all + "\n\n" + &part).unwrap_or("Nothing was found.".into())
    }
}
