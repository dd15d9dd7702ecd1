//! One session's connection to one server, and JSON-RPC over it.
//!
//! A connection is made when it is needed and there is none, so a server that died is started again by the next call.
//! Its *listener* is a task that takes what the server says unasked, and ends when the connection does.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_commands::is_ready;
use tenon_sdk::streams::Writer;
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::{Error, ErrorKind, FromShared, Parcel, Result, Scope, context, keep};

use crate::config::Server;
use crate::{catalog, form, http, session, stdio};

/// The newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// The connection is of no more use.
pub const BROKEN: &str = "MCP_UNAVAILABLE";
/// The server answered with a JSON-RPC error.
const REFUSED: &str = "MCP_ERROR";
const PING_MS: u64 = 2000;
const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub server: Server,
    /// The result of `initialize`.
    pub greeting: Value,
    pub http_session: Option<String>,
    #[serde(skip)]
    pub stdin: Option<Writer>,
    #[serde(skip)]
    pub listener: Option<Task>,
}

impl Link {
    /// The live connection, or a new one whose tools have been published.
    pub fn to(server: &Server) -> Result<Self> {
        let _lock = keep::acquire(Scope::Session, &key("link", server))?;
        if let Some(link) = Self::live(server)? {
            return Ok(link);
        }
        let mut link =
            Self { server: server.clone(), greeting: Value::Null, http_session: None, stdin: None, listener: None };
        let opened =
            link.open().map_err(|error| error.context(format!("the MCP server {} did not start", server.name)));
        Scope::Session.keep(&key("fault", server), &opened.as_ref().err().map(|error| &error.message))?;
        opened.inspect_err(|_| link.close()).map(|()| link)
    }

    pub fn live(server: &Server) -> Result<Option<Self>> {
        let Some(kept) = keep::get(Scope::Session, &key("link", server))? else { return Ok(None) };
        let link = Self::unpack(&kept.value)?;
        let is_live = link.listener.as_ref().map(|listener| is_ready(&listener.ready())).transpose()? == Some(false);
        Ok(is_live.then_some(link))
    }

    fn open(&mut self) -> Result<()> {
        if self.server.url.is_none() {
            stdio::start(self)?;
        }
        let parameters = json!({
            "protocolVersion": VERSIONS[0],
            "capabilities": { "roots": {}, "elicitation": {} },
            "clientInfo": { "name": "tenon", "version": env!("CARGO_PKG_VERSION") },
        });
        (self.greeting, self.http_session) = self.exchange("initialize", parameters, self.server.timeout_ms)?;
        let version = &self.greeting["protocolVersion"];
        if !VERSIONS.iter().any(|known| version == known) {
            return Err(Error::unavailable(
                BROKEN,
                format!("it speaks version {version} of MCP, and tenon {}", VERSIONS.join(", ")),
            ));
        }
        self.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        if self.listener.is_none() {
            self.listener = Some(tasks::spawn("listen-http", self.pack()?, Owner::Session)?);
        }
        catalog::discover(self)?;
        keep::put(Scope::Session, &key("link", &self.server), Some(self.pack()?), None)
    }

    /// Ends the connection, and waits until it has.
    pub fn close(&self) {
        if let Some(listener) = &self.listener {
            listener.cancel("disposed");
            let _ = tasks::wait(&[&listener.ready()], Some(PING_MS));
        }
    }

    pub fn request(&self, method: &str, parameters: Value) -> Result<Value> {
        let result = self.exchange(method, parameters, self.server.timeout_ms);
        let is_broken = |error: &Error| match error.kind {
            // A slow call is no reason to lose a server's state, but a server that answers nothing is started anew.
            ErrorKind::TimedOut => self.exchange("ping", json!({}), PING_MS).is_err_and(|error| error.code != REFUSED),
            _ => [BROKEN, http::EXPIRED].contains(&&*error.code),
        };
        if result.as_ref().is_err_and(is_broken) {
            self.close();
        }
        Ok(result?.0)
    }

    /// The transport's part runs in a task, so that the clock can stand still while the user fills in a form.
    fn exchange(&self, method: &str, parameters: Value, limit_ms: u64) -> Result<(Value, Option<String>)> {
        let id = next_id()?;
        let message = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": parameters });
        let task = tasks::spawn("exchange", self.pack_with(&message)?, Owner::Handle)?;
        let error = loop {
            match (tasks::wait(&[&task.ready()], Some(limit_ms)), form::open_form(&self.server)?) {
                (Ok(Some(_)), _) if context::cancelled().is_none() => {
                    let (mut response, http_session): (Value, _) = task.join()?.parse()?;
                    return match &response["error"] {
                        Value::Null => Ok((response["result"].take(), http_session)),
                        error => Err(Error::failed(
                            REFUSED,
                            error["message"].as_str().map_or(error.to_string(), String::from),
                        )),
                    };
                }
                (Ok(None), Some(form)) => drop(tasks::wait(&[&task.ready(), &form.ready()], None)),
                (Ok(None), None) => {
                    break Error::timed_out(
                        "MCP_TIMEOUT",
                        format!("no answer came within {limit_ms} ms; `timeoutMs` allows more"),
                    );
                }
                (_, form) => {
                    form.iter().for_each(|form| form.cancel("user"));
                    break Error::cancelled("ABORTED", "the call was cancelled");
                }
            }
        };
        task.cancel("timeout");
        if method != "initialize" {
            let _grace = Deadline::grace(200);
            let _ = self
                .send(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
        }
        Err(error)
    }

    /// A notification or a response.
    pub fn send(&self, message: &Value) -> Result<()> {
        let _deadline = Deadline::new(self.server.timeout_ms);
        if self.stdin.is_some() { stdio::write(self, message) } else { http::post(self, message).map(drop) }
    }

    /// Acts on the requests and notifications in a message or a batch, and returns the responses. What is not JSON-RPC,
    /// such as a start-up banner, is passed over.
    pub fn receive(&self, bytes: &[u8]) -> Vec<Value> {
        let messages = match serde_json::from_slice(bytes) {
            Ok(Value::Array(batch)) => batch,
            single => Vec::from_iter(single),
        };
        let (responses, others): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| message["method"].is_null());
        for message in others {
            let _ = match (message["method"].as_str(), message.get("id")) {
                (Some("notifications/tools/list_changed"), _) => catalog::mark_stale(&self.server),
                (_, None) => Ok(()),
                (Some("ping"), _) => self.answer(&message, json!({})),
                (Some("roots/list"), _) => session().and_then(|session| {
                    let path = percent_encoding::utf8_percent_encode(&session.info().cwd, IN_PATHS).to_string();
                    self.answer(
                        &message,
                        json!({ "roots": [{ "uri": format!("file://{path}"), "name": "workspace" }] }),
                    )
                }),
                (Some("elicitation/create"), _) => form::start(self, &message),
                (_, id) => {
                    let error = json!({ "code": METHOD_NOT_FOUND, "message": "tenon does not offer that method" });
                    self.send(&json!({ "jsonrpc": "2.0", "id": id, "error": error }))
                }
            };
        }
        responses.into_iter().filter(|response| response.get("result").or(response.get("error")).is_some()).collect()
    }

    pub fn answer(&self, request: &Value, result: Value) -> Result<()> {
        self.send(&json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    }

    pub fn pack(&self) -> Result<Parcel> {
        self.pack_with(&Value::Null)
    }

    pub fn pack_with(&self, message: &Value) -> Result<Parcel> {
        let mut parcel = Parcel::json(&(self, message))?;
        parcel.handles.extend(self.stdin.iter().map(Writer::share).chain(self.listener.iter().map(Task::share)));
        Ok(parcel)
    }

    pub fn unpack(parcel: &Parcel) -> Result<Self> {
        Ok(Self::unpack_with(parcel)?.0)
    }

    pub fn unpack_with(parcel: &Parcel) -> Result<(Self, Value)> {
        let (link, message) = parcel.parse()?;
        Ok((Self { stdin: find(parcel), listener: find(parcel), ..link }, message))
    }
}

const IN_PATHS: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// The parcel's handle of this type.
pub fn find<R: FromShared>(parcel: &Parcel) -> Option<R> {
    parcel.handles.iter().find_map(|handle| R::from_shared(handle).ok())
}

/// Where something of a server's is in the session's `keep`.
pub fn key(what: &str, server: &Server) -> String {
    format!("{what} {}", server.name)
}

/// Some servers answer the id 7 with "7".
pub fn id_of(message: &Value) -> String {
    message["id"].to_string().trim_matches('"').into()
}

fn next_id() -> Result<u64> {
    let _lock = keep::acquire(Scope::Session, "id")?;
    let id = Scope::Session.kept("id")?.unwrap_or(0) + 1;
    Scope::Session.keep("id", &id).map(|()| id)
}
