//! The HTTP API. `openapi.yml` describes each operation; this file says which function does it.

mod bell;
mod conversation;
mod history;
mod live;
mod plugins;
mod prompts;
mod pump;
mod sessions;
mod settings;
mod state;
mod stream;

use serde_json::json;
use tenon_sdk::streams::Buffer;
use tenon_sdk::web::api;
use tenon_sdk::{Error, Parcel, Registration, Result, lifecycle, worker};
use tenon_web_kit::{WebRequest, WebResponse, decode, json_value, respond};

struct Api;
tenon_sdk::export!(Api: lifecycle, worker, web::api, session::status, session::event, user::approver, user::questions);

/// Is given the parts of the path that the pattern's stars stand for.
type Operation = fn(&WebRequest, &[String]) -> Result<WebResponse>;

const OPERATIONS: &[(&str, &str, Operation)] = &[
    ("GET", "/api/info", settings::info),
    ("GET", "/api/openapi.yml", describe),
    ("GET", "/api/events", stream::overview),
    ("GET", "/api/search", sessions::search),
    ("GET", "/api/files", conversation::files),
    ("GET", "/api/commands", conversation::commands),
    ("GET", "/api/sessions", sessions::list),
    ("POST", "/api/sessions", sessions::create),
    ("GET", "/api/sessions/*", sessions::show),
    ("PATCH", "/api/sessions/*", sessions::amend),
    ("DELETE", "/api/sessions/*", sessions::delete),
    ("POST", "/api/sessions/*/fork", sessions::fork),
    ("GET", "/api/sessions/*/rewind", sessions::plan_rewind),
    ("POST", "/api/sessions/*/rewind", sessions::rewind),
    ("GET", "/api/sessions/*/events", stream::session),
    ("GET", "/api/sessions/*/log", history::page),
    ("GET", "/api/sessions/*/export", history::export),
    ("GET", "/api/sessions/*/requests/*", history::request),
    ("POST", "/api/sessions/*/messages", conversation::send),
    ("DELETE", "/api/sessions/*/messages/*", conversation::withdraw),
    ("POST", "/api/sessions/*/messages/*/steer", conversation::promote),
    ("POST", "/api/sessions/*/cancel", conversation::cancel),
    ("POST", "/api/sessions/*/commands", conversation::command),
    ("POST", "/api/sessions/*/attachments", conversation::attach),
    ("GET", "/api/sessions/*/attachments/*", conversation::attachment),
    ("POST", "/api/sessions/*/prompts/*", prompts::answer),
    ("GET", "/api/models", settings::models),
    ("GET", "/api/plugins", plugins::list),
    ("GET", "/api/ui", plugins::ui),
    ("GET", "/metrics", plugins::metrics),
];

/// These show or change where keys go and what code runs.
const LOCAL_OPERATIONS: &[(&str, &str, Operation)] = &[
    ("GET", "/api/settings", settings::show),
    ("POST", "/api/settings", settings::change),
    ("GET", "/api/providers", settings::providers),
    ("POST", "/api/providers/*/discover", settings::discover),
    ("PUT", "/api/credentials/*", settings::store_key),
    ("DELETE", "/api/credentials/*", settings::remove_key),
    ("POST", "/api/inspect", plugins::inspect),
    ("POST", "/api/plugins", plugins::add),
    ("PUT", "/api/plugins/*", plugins::swap),
    ("PATCH", "/api/plugins/*", plugins::amend),
    ("DELETE", "/api/plugins/*", plugins::remove),
    ("POST", "/api/plugins/*/rollback", plugins::roll_back),
];

impl api::Guest for Api {
    fn handle(request: WebRequest) -> Result<WebResponse> {
        let WebRequest { method, path, .. } = &request;
        let mut allowed = Vec::new();
        for (position, (verb, pattern, operation)) in OPERATIONS.iter().chain(LOCAL_OPERATIONS).enumerate() {
            let Some(parts) = capture(pattern, path) else { continue };
            if verb != method {
                allowed.push(*verb);
            } else if position < OPERATIONS.len() || request.local {
                return operation(&request, &parts);
            } else {
                return Err(Error::denied(
                    "LOCAL_ONLY",
                    "this works only on the server's machine, at a loopback address",
                ));
            }
        }
        Err(match allowed.join(", ") {
            verbs if verbs.is_empty() => {
                Error::not_found("NOT_FOUND", format!("there is no {path}; see /api/openapi.yml"))
            }
            verbs => Error::invalid("METHOD_NOT_ALLOWED", format!("{path} takes {verbs}")),
        })
    }

    fn finish() -> Result<()> {
        stream::finish_all()
    }
}

fn capture(pattern: &str, path: &str) -> Option<Vec<String>> {
    let (mut given, mut parts) = (path.split('/'), Vec::new());
    for wanted in pattern.split('/') {
        match given.next()? {
            part if wanted == "*" && !part.is_empty() => parts.push(decode(part)),
            part if part == wanted => {}
            _ => return None,
        }
    }
    given.next().is_none().then_some(parts)
}

fn describe(_: &WebRequest, _: &[String]) -> Result<WebResponse> {
    Ok(respond("application/yaml", Buffer::new(include_bytes!("../openapi.yml"))))
}

/// The answer to a change that has nothing to tell.
fn done() -> WebResponse {
    json_value(json!({}))
}

impl lifecycle::Guest for Api {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![Registration::worker("housekeeping")])
    }
}

impl worker::Guest for Api {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        match name.as_str() {
            pump::SHARED | pump::ALONE => pump::run(&name, input),
            history::EXPORT_TASK => history::write_export(&input),
            _ => live::keep_house(),
        }
        .map(|()| Parcel::empty())
    }
}
