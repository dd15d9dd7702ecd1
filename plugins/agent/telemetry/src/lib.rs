//! OTLP export. It follows the log after the fact, so a slow collector delays no turn.

mod spans;

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::http::{self, Field, HttpRequest, SecretField};
use tenon_sdk::log::Event;
use tenon_sdk::streams::Buffer;
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Result, Scope, Session, session::event};

const TIMEOUT_MS: u64 = 2500;
/// Keeps a batch well below the 4 MiB that collectors commonly accept.
const SPANS_A_REQUEST: usize = 100;
const FAILING: &str = "failing";

struct Telemetry;
tenon_sdk::export!(Telemetry: session::event);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    endpoint: String,
    service_name: Option<String>,
    #[serde(default)]
    content: bool,
    secret: Option<String>,
}

impl event::Guest for Telemetry {
    fn notify(session: &Session, events: Vec<Event>) {
        let extra = session.info().extra.and_then(|extra| serde_json::from_str::<Value>(&extra).ok());
        if extra.is_some_and(|extra| extra.get("replayOf").is_some()) {
            return;
        }
        let result = export(session, &events);
        // One warning an outage.
        if Scope::Row.kept(FAILING).ok().flatten().unwrap_or(false) != result.is_err() {
            let _ = Scope::Row.keep(FAILING, &result.is_err());
            if let Err(error) = result {
                tenon_sdk::warn(format!("traces are being dropped: {error}"));
            }
        }
    }
}

fn export(session: &Session, ends: &[Event]) -> Result<()> {
    let config: Config = tenon_sdk::config()?;
    let mut spans = Vec::new();
    for end in ends {
        spans.extend(spans::ended_by(session, end, config.content)?);
    }
    spans.chunks(SPANS_A_REQUEST).try_for_each(|spans| send(&config, spans))
}

fn send(config: &Config, spans: &[Value]) -> Result<()> {
    let service = config.service_name.as_deref().unwrap_or("tenon");
    let body = json!({ "resourceSpans": [{
        "resource": { "attributes": spans::attributes(json!({ "service.name": service })) },
        "scopeSpans": [{ "scope": { "name": "tenon", "version": env!("CARGO_PKG_VERSION") }, "spans": spans }],
    }]});
    let bearer = |secret: &String| SecretField {
        name: "authorization".into(),
        prefix: "Bearer ".into(),
        secret: secret.clone(),
    };
    let request = HttpRequest {
        method: "POST".into(),
        url: format!("{}/v1/traces", config.endpoint.trim_end_matches('/')),
        headers: vec![Field { name: "content-type".into(), value: "application/json".into() }],
        secrets: config.secret.iter().map(bearer).collect(),
        timeout_ms: Some(TIMEOUT_MS),
        public_only: false,
        extra: None,
    };
    let response = http::send(&request, Some(&Buffer::new(body.to_string().as_bytes())))?;
    // Only so that the connection can serve the next request.
    let _deadline = Deadline::new(TIMEOUT_MS);
    let _ = response.body.read_all(1 << 16);
    match response.status {
        200..300 => Ok(()),
        status => Err(format!("{} answered with status {status}", request.url).into()),
    }
}
