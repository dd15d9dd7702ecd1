//! One language server of one session, and the conversation with it.
//!
//! Nothing reads from a server between queries: what it says meanwhile waits in its pipe for the next one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_commands::{excerpt_text, is_ready, read_exactly};
use tenon_sdk::exec::subprocess::{self, Launch};
use tenon_sdk::processes::{Capture, Process, Wiring};
use tenon_sdk::streams::{Reader, Writer};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, context, keep, tasks};

use crate::show::uri;

pub const UNAVAILABLE: &str = "LSP_UNAVAILABLE";
const MAX_MESSAGE: u32 = 16 << 20;
const METHOD_NOT_FOUND: i64 = -32601;
/// `ContentModified` and `ServerCancelled`: the server was busy, and wants to be asked again.
const ASK_AGAIN: [i64; 2] = [-32801, -32802];

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    pub extension_to_language: BTreeMap<String, String>,
    #[serde(default)]
    initialization_options: Value,
    #[serde(default)]
    configuration: Value,
}

/// What is kept between queries.
#[derive(Default, Deserialize, Serialize)]
pub struct State {
    /// The settings and permissions that it was started with. It is replaced when they change.
    started_with: String,
    pub capabilities: Value,
    last_number: u64,
    /// The tokens of work that is in progress, such as indexing.
    work: BTreeSet<String>,
}

pub struct Server<'a> {
    name: &'a str,
    settings: &'a Settings,
    pub state: State,
    process: Process,
    errors: Capture,
    pipes: (Writer, Reader),
    /// False once a message was left half read or half written, or before the server is initialised.
    reusable: bool,
    /// The open document's URI and version, and the latest diagnostics for it.
    document: (String, u64),
    pub published: Option<Value>,
}

impl<'a> Server<'a> {
    /// The running server or a new one, and whether it is new. The caller holds the lock `name`.
    pub fn get(session: &Session, name: &'a str, settings: &'a Settings, workspace: &str) -> Result<(Self, bool)> {
        let started_with = json!([settings, tenon_commands::current_rights(session)?]).to_string();
        if let Some(kept) = keep::get(Scope::Session, name)? {
            keep::put(Scope::Session, name, None, None)?;
            let (state, process) = (kept.value.parse::<State>()?, kept.value.get::<Process>(0)?);
            if state.started_with == started_with && !is_ready(&process.ready())? {
                let mut server = Self::new(name, settings, state, process, kept.value.get(1)?)?;
                server.reusable = true;
                return Ok((server, false));
            }
        }
        let argv = [std::slice::from_ref(&settings.command), &settings.args].concat();
        let env = settings.env.clone().into_iter().collect();
        let launch = Launch { argv, cwd: None, env, wiring: Wiring::Pipes, escalation: None, extra: None };
        let process = subprocess::spawn(session, &launch)
            .map_err(|error| error.context(format!("cannot start the language server {name}")))?;
        let errors = Capture::start(&process.stderr().ok_or("the server has no pipes")?, 0, 500, 0)?;
        let mut server = Self::new(name, settings, State { started_with, ..State::default() }, process, errors)?;
        let parameters = json!({
            // Tenon's process is not one that the server can see.
            "processId": null,
            "rootUri": uri(workspace),
            "workspaceFolders": [{ "uri": uri(workspace), "name": "workspace" }],
            "initializationOptions": settings.initialization_options,
            "capabilities": {
                "window": { "workDoneProgress": true },
                "workspace": { "configuration": true },
                "textDocument": {
                    "hover": { "contentFormat": ["markdown", "plaintext"] },
                    "publishDiagnostics": { "versionSupport": true },
                    "diagnostic": {},
                },
            },
        });
        server.state.capabilities = server.request("initialize", parameters)?["capabilities"].clone();
        server.notify("initialized", json!({}))?;
        server.reusable = true;
        Ok((server, true))
    }

    fn new(name: &'a str, settings: &'a Settings, state: State, process: Process, errors: Capture) -> Result<Self> {
        let pipes = process.stdin().zip(process.stdout()).ok_or("the server has no pipes")?;
        Ok(Self {
            name,
            settings,
            state,
            process,
            errors,
            pipes,
            reusable: false,
            document: Default::default(),
            published: None,
        })
    }

    /// The document is closed again when the server is dropped.
    pub fn open(&mut self, uri: &str, language: &str, text: &str) -> Result<()> {
        // What the server said of an earlier version must not count for this one.
        while is_ready(&self.pipes.1.ready())? {
            self.receive()?;
        }
        self.document = (uri.to_owned(), self.number());
        let document = json!({ "uri": uri, "languageId": language, "version": self.document.1, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }))
    }

    /// Listens until `ready` holds, no work is in progress and nothing has come for `quiet_ms`. False if that takes
    /// longer than `patience`.
    pub fn settle(&mut self, quiet_ms: u64, patience: Duration, ready: impl Fn(&Self) -> bool) -> Result<bool> {
        let end = Instant::now() + patience;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let done = self.state.work.is_empty() && ready(self);
            let wait_ms = if done { quiet_ms } else { left.as_millis() as u64 };
            if tasks::wait(&[&self.pipes.1.ready()], Some(wait_ms))?.is_none() {
                return Ok(done);
            }
            self.receive()?;
        }
        Ok(false)
    }

    pub fn request(&mut self, method: &str, parameters: Value) -> Result<Value> {
        loop {
            let id = self.number();
            self.send(json!({ "id": id, "method": method, "params": parameters }))?;
            let mut answer = Value::Null;
            while answer["id"] != id || answer.get("method").is_some() {
                answer = self.receive()?;
            }
            match &answer["error"] {
                Value::Null => return Ok(answer["result"].take()),
                error if error["code"].as_i64().is_some_and(|code| ASK_AGAIN.contains(&code)) => tasks::sleep(200)?,
                error => {
                    return Err(Error::failed("LSP_FAILED", format!("{} answered: {}", self.name, error["message"])));
                }
            }
        }
    }

    fn number(&mut self) -> u64 {
        self.state.last_number += 1;
        self.state.last_number
    }

    fn notify(&mut self, method: &str, parameters: Value) -> Result<()> {
        self.send(json!({ "method": method, "params": parameters }))
    }

    fn send(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let sent = self.pipes.0.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
        sent.map_err(|_| self.broken("stopped"))
    }

    /// The next message, after doing what it asks of a client.
    fn receive(&mut self) -> Result<Value> {
        // A call that is cancelled here leaves the server to finish its indexing.
        tasks::wait(&[&self.pipes.1.ready()], None)?;
        let mut message = self.read_message().ok_or_else(|| self.broken("stopped, or does not speak the protocol"))?;
        let (parameters, id) = (message["params"].take(), message.get("id"));
        match (message["method"].as_str(), id) {
            (Some("$/progress"), _) => match (parameters["value"]["kind"].as_str(), parameters["token"].to_string()) {
                (Some("begin"), token) => drop(self.state.work.insert(token)),
                (Some("end"), token) => drop(self.state.work.remove(&token)),
                _ => {}
            },
            (Some("textDocument/publishDiagnostics"), _) => {
                let same = crate::show::path(&parameters["uri"]) == crate::show::path(&self.document.0.as_str().into());
                if same && parameters["version"].as_u64().is_none_or(|version| version == self.document.1) {
                    self.published = Some(parameters["diagnostics"].clone());
                }
            }
            (Some("workspace/configuration"), Some(id)) => {
                let section = |item: &Value| {
                    let keys = item["section"].as_str().unwrap_or_default().split_terminator('.');
                    keys.fold(&self.settings.configuration, |value, key| &value[key]).clone()
                };
                let sections: Value = parameters["items"].as_array().into_iter().flatten().map(section).collect();
                self.send(json!({ "id": id, "result": sections }))?;
            }
            (Some(method), Some(id)) if method.starts_with("window/") || method.starts_with("client/") => {
                self.send(json!({ "id": id, "result": null }))?;
            }
            // That includes `workspace/applyEdit`.
            (Some(_), Some(id)) => {
                self.send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "refused" } }))?
            }
            _ => {}
        }
        Ok(message)
    }

    fn read_message(&self) -> Option<Value> {
        let mut length = None;
        loop {
            let line = String::from_utf8(self.pipes.1.read_line(1024).ok()?).ok()?.to_ascii_lowercase();
            match line.split_once(':') {
                Some(("content-length", value)) => length = value.trim().parse().ok(),
                Some(_) => {}
                None => break,
            }
        }
        let body = read_exactly(&self.pipes.1, length.filter(|length| *length <= MAX_MESSAGE)?).ok()??;
        serde_json::from_slice(&body).ok().filter(Value::is_object)
    }

    fn broken(&mut self, what: &str) -> Error {
        self.reusable = false;
        if let Some(cause) = context::cancelled() {
            return Error::cancelled("ABORTED", format!("cancelled ({cause})"));
        }
        tenon_commands::ended_within(&[&self.errors], 300);
        let errors = excerpt_text(&self.errors.excerpt(0, 0, 500));
        Error::unavailable(UNAVAILABLE, format!("the language server {} {what}\n{errors}", self.name).trim_end())
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        if self.reusable && !self.document.0.is_empty() {
            let _ = self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.document.0 } }));
        }
        if let (true, Ok(parcel)) = (self.reusable, Parcel::json(&self.state)) {
            let _ = keep::put(Scope::Session, self.name, Some(parcel.with(&self.process).with(&self.errors)), None);
        }
    }
}
