//! The search services that ship with tenon. They are reached through the registry, as another plugin's would be.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::http::{self, Field, HttpRequest, SecretField};
use tenon_sdk::log::LogEntry;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Entry, Error, Registration, Result, Session, secrets};

use crate::exports::tenon::search::provider::Guest;
use crate::tenon::search::types::{Findings, Source};
use crate::{KIND, NOT_SET_UP, Plugin, setting};

const FAILED: &str = "WEB_PROVIDER_ERROR";
const MAX_RESPONSE_BYTES: u64 = 8 << 20;

#[derive(Deserialize)]
struct Config {
    #[serde(rename = "deepseekURL")]
    deepseek_url: String,
    #[serde(rename = "exaURL")]
    exa_url: String,
}

/// What the user set up for searching comes before a key that is there for the model.
pub fn entries(_config: &str) -> Result<Vec<Registration>> {
    let services = [("searxng", 10), ("exa", 20), ("deepseek", 30)];
    Ok(services.map(|(name, order)| Registration::new(KIND, name, json!({ "order": order }))).into())
}

impl Guest for Plugin {
    fn search(service: &Entry, session: &Session, query: String, max_sources: u32) -> Result<Findings> {
        let config: Config = tenon_sdk::config()?;
        match service.name().as_str() {
            "searxng" => searxng(&query),
            "exa" => exa(&config.exa_url, &query, max_sources),
            _ => deepseek(session, &config.deepseek_url, &query),
        }
    }
}

fn searxng(query: &str) -> Result<Findings> {
    let base = setting("searxng")?
        .ok_or_else(|| Error::unavailable(NOT_SET_UP, "its URL in the setting webSearch.searxng"))?;
    let path = format!("search?format=json&q={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
    let reply =
        send(request(base.trim_end_matches('/').trim_end_matches("/search"), &path), None).map_err(|error| {
            let is_off = error.detail("status").is_some_and(|status| status == 403);
            if is_off {
                Error::failed(FAILED, "HTTP 403; add json to `search.formats` in the server's settings.yml")
            } else {
                error
            }
        })?;
    let sources = results(&reply)?.iter().map(|hit| source(hit, text(&hit["content"]), "publishedDate"));
    // Older versions give an answer as a string.
    let answer = text(&reply["answers"][0]["answer"]).or(text(&reply["answers"][0]));
    Ok(Findings { answer, sources: sources.collect(), extra: None })
}

fn exa(base: &str, query: &str, max_sources: u32) -> Result<Findings> {
    let body =
        json!({ "query": query, "numResults": max_sources, "contents": { "highlights": { "maxCharacters": 1000 } } });
    let reply = send(with_key(request(base, "search"), "EXA_API_KEY")?, Some(&body))?;
    let snippet = |hit: &Value| items(&hit["highlights"]).filter_map(text).reduce(|all, more| all + " … " + &more);
    let sources = results(&reply)?.iter().map(|hit| source(hit, snippet(hit), "publishedDate"));
    Ok(Findings { answer: None, sources: sources.collect(), extra: None })
}

/// A model with a search tool on the server. Only that tool's results count as sources: the model could make one up.
fn deepseek(session: &Session, base: &str, query: &str) -> Result<Findings> {
    let mut request = with_key(request(base, "messages"), "DEEPSEEK_API_KEY")?;
    request.headers.push(field("anthropic-version", "2023-06-01"));
    let body = json!({
        "model": "deepseek-v4-flash",
        "max_tokens": 4096,
        "messages": [{ "role": "user", "content": format!("Search the web for this, and say briefly what you find:\n{query}") }],
        "tools": [{ "type": "web_search_20250305", "name": "web_search", "max_uses": 5 }],
    });
    session.append(
        &[LogEntry::custom("web/deepseek-search-llm-request", &json!({ "url": request.url, "body": body }))?],
        None,
    )?;
    let reply = send(request, Some(&body))?;

    let blocks = Vec::from_iter(items(&reply["content"]));
    let is_search = |block: &&Value| block["type"] == "web_search_tool_result";
    let last = blocks.iter().rposition(is_search).ok_or_else(|| Error::failed(FAILED, "the reply holds no search"))?;
    let cited = |url: &Value| {
        text(&blocks.iter().flat_map(|block| items(&block["citations"])).find(|it| it["url"] == *url)?["cited_text"])
    };
    let hits = blocks.iter().copied().filter(is_search).flat_map(|block| items(&block["content"]));
    let mut sources = Vec::from_iter(hits.map(|hit| source(hit, cited(&hit["url"]), "page_age")));
    if let (true, Some(code)) = (sources.is_empty(), text(&blocks[last]["content"]["error_code"])) {
        return Err(Error::failed(FAILED, format!("the server's search tool says {code}")));
    }
    // Five searches find more than is shown, and the answer rests on those that it cites.
    sources.sort_by_key(|source| source.snippet.is_none());
    let answer = blocks[last..].iter().filter_map(|block| block["text"].as_str()).collect();
    Ok(Findings { answer: Some(answer), sources, extra: None })
}

fn request(base: &str, path: &str) -> HttpRequest {
    let (url, headers) = (format!("{}/{path}", base.trim_end_matches('/')), vec![field("accept", "application/json")]);
    HttpRequest {
        method: "GET".into(),
        url,
        headers,
        secrets: Vec::new(),
        timeout_ms: None,
        public_only: false,
        extra: None,
    }
}

fn with_key(request: HttpRequest, name: &str) -> Result<HttpRequest> {
    secrets::locate(name)?.ok_or_else(|| Error::unavailable(NOT_SET_UP, format!("the key {name}")))?;
    Ok(HttpRequest {
        secrets: vec![SecretField { name: "x-api-key".into(), prefix: String::new(), secret: name.into() }],
        ..request
    })
}

fn send(mut request: HttpRequest, body: Option<&Value>) -> Result<Value> {
    if body.is_some() {
        request.method = "POST".into();
        request.headers.push(field("content-type", "application/json"));
    }
    let response = http::send(&request, body.map(|body| Buffer::new(body.to_string().as_bytes())).as_ref())?;
    let bytes = response.body.read_all(MAX_RESPONSE_BYTES)?.read(0, MAX_RESPONSE_BYTES);
    let status = response.status;
    serde_json::from_slice(&bytes).ok().filter(|_| (200..300).contains(&status)).ok_or_else(|| {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(300)]);
        Error::failed(FAILED, format!("HTTP {status}: {}", start.trim())).with_details(json!({ "status": status }))
    })
}

fn results(reply: &Value) -> Result<&Vec<Value>> {
    reply["results"].as_array().ok_or_else(|| Error::failed(FAILED, "the reply has no list of results"))
}

fn source(hit: &Value, snippet: Option<String>, date_key: &str) -> Source {
    Source {
        url: text(&hit["url"]).unwrap_or_default(),
        title: text(&hit["title"]),
        snippet,
        published_at: text(&hit[date_key]),
    }
}

fn field(name: &str, value: &str) -> Field {
    Field { name: name.into(), value: value.into() }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}
