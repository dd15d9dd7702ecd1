//! One request, from the fence to the headers that tell a browser what the response may do.

use constant_time_eq::constant_time_eq;
use serde_json::json;
use tenon_sdk::server::{Exchange, RequestHead};
use tenon_sdk::streams::Buffer;
use tenon_sdk::tasks::Deadline;
use tenon_sdk::web::{api, assets, route};
use tenon_sdk::{Error, Result, Scope, keep, registry};
use tenon_web_kit::{WebRequest, WebResponse, failure, header, json_value, parameter, respond};

use crate::Config;
use crate::site::Site;

pub const LAUNCH_CODE: &str = "launch-code";
const ROUTE: &str = "web/route";
const ROUTE_MS: u64 = 60_000;

/// The page loads nothing from outside, and runs only its own scripts.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// A plugin's UI has an origin of its own, and can load nothing at all.
const FRAME_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";
const DATA_POLICY: &str = "sandbox; default-src 'none'; frame-ancestors 'none'";

pub fn serve(exchange: &Exchange) -> Result<()> {
    let head = exchange.head();
    let policy = match head.path.as_str() {
        path if is_private(path) => DATA_POLICY,
        "/frame.html" => FRAME_POLICY,
        _ => PAGE_POLICY,
    };
    let WebResponse { status, mut headers, body, rest, .. } =
        answer(exchange, head).unwrap_or_else(|error| failure(&error));
    let uncached = header(&headers, "cache-control").is_none().then_some(("cache-control", "no-store"));
    let challenge = (status == 401).then_some(("www-authenticate", "Bearer"));
    let guards = [
        ("content-security-policy", policy),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("x-content-type-options", "nosniff"),
        ("x-dns-prefetch-control", "off"),
    ];
    headers
        .extend(guards.into_iter().chain(uncached).chain(challenge).map(|(name, value)| (name.into(), value.into())));
    exchange.respond(status, &headers, &body, rest)
}

fn is_private(path: &str) -> bool {
    matches!(path, "/api" | "/metrics") || path.starts_with("/api/")
}

fn answer(exchange: &Exchange, head: RequestHead) -> Result<WebResponse> {
    let site = Site::load()?;
    let local = site.fence(&head)?;
    if !is_private(&head.path) {
        return match (head.method.as_str(), head.path.as_str()) {
            ("GET" | "HEAD", "/healthz") => Ok(json_value(json!({ "status": "ok" }))),
            ("GET", "/launch") => launch(&site, &head.query),
            ("GET" | "HEAD", path) => assets::get(path),
            (method, _) => Err(Error::invalid("METHOD_NOT_ALLOWED", format!("only /api/ takes {method}"))),
        };
    }
    site.authenticate(&head)?;
    let body = exchange.body(tenon_sdk::config::<Config>()?.max_body_mib << 20)?;
    let RequestHead { method, path, query, mut headers, .. } = head;
    headers.retain(|(name, _)| !matches!(name.as_str(), "authorization" | "cookie" | "referer"));
    let query = Vec::from_iter(query.split('&').filter(|pair| !pair.starts_with("token="))).join("&");
    let request = WebRequest { method, path, query, headers, body, local, extra: None };
    match request.path.strip_prefix("/api/ext/").map(String::from) {
        Some(rest) => extension(&rest, request),
        None => api::handle(request),
    }
}

/// Trades the code that the browser was started with for the token, once.
fn launch(site: &Site, query: &str) -> Result<WebResponse> {
    let given: String = parameter(query, "code")?.unwrap_or_default();
    let code = keep::get(Scope::Row, LAUNCH_CODE)?;
    let code = code.filter(|code| constant_time_eq(code.value.data.as_bytes(), given.as_bytes()));
    let is_first = code.is_some_and(|code| keep::put(Scope::Row, LAUNCH_CODE, None, Some(code.revision)).is_ok());
    let mut response = WebResponse { status: 303, ..respond("text/plain", Buffer::new(&[])) };
    let location = if is_first { format!("/#token={}", site.token) } else { "/".into() };
    response.headers.push(("location".into(), location));
    Ok(response)
}

fn extension(rest: &str, request: WebRequest) -> Result<WebResponse> {
    let (row, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let owned = registry::entries(ROUTE).into_iter().find(|entry| entry.row == row);
    let entry = owned.and_then(|entry| registry::find(ROUTE, &entry.name)).filter(|entry| entry.info().row == row);
    let entry = entry.ok_or_else(|| Error::not_found("NO_ROUTE", format!("no plugin answers under /api/ext/{row}")))?;
    let _deadline = Deadline::new(ROUTE_MS);
    let path = if path.is_empty() { "/" } else { path }.into();
    let mut response = route::handle(&entry, WebRequest { path, ..request })?;
    response.headers.retain(|(name, _)| {
        ["content-type", "content-disposition", "etag"].iter().any(|passed| name.eq_ignore_ascii_case(passed))
    });
    Ok(response)
}
