//! A guest that tries each thing that a grant can allow, and tells the model what came of it.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::file_types::Expected;
use tenon_sdk::log::LogEntry;
use tenon_sdk::messages::{Block, Message, Source};
use tenon_sdk::prompt::fact;
use tenon_sdk::streams::Buffer;
use tenon_sdk::tools::tool;
use tenon_sdk::{
    Call, Entry, Outcome, Registration, Result, Session, context, files, http, lifecycle, processes, registry, settings,
};

const ENOUGH: u64 = 1 << 20;

struct Plugin;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Act {
    Config(()),
    Variable(String),
    /// What WASI shows, with no help from the host's own interfaces.
    Ambient(String),
    Setting(String),
    SetSetting(String),
    ReadFile(String),
    WriteFile(String),
    Fetch {
        url: String,
        secret: Option<String>,
    },
    Run {
        argv: Vec<String>,
        secret: Option<String>,
        network: bool,
    },
    ReadEvents(String),
    Append(String),
    SpeakAsUser(String),
    Hide(String),
    Publish(String),
}

fn tool_named(name: &str) -> Registration {
    Registration::new("tools/tool", name, json!({ "description": "Probes.", "parameters": { "type": "object" } }))
}

impl lifecycle::Guest for Plugin {
    fn activate(config: String) -> Result<Vec<Registration>> {
        let config: Value = tenon_sdk::parse_config(&config)?;
        let eager = config.get("eager").map(|_| Registration::fact("eager"));
        Ok([tool_named(config["name"].as_str().unwrap_or("probe"))].into_iter().chain(eager).collect())
    }
}

impl tool::Guest for Plugin {
    fn invoke(_: &Entry, call: &Call) -> Result<Outcome> {
        Ok(Outcome::text(match call.parse().and_then(|act| attempt(act, &call.session()?)) {
            Ok(text) => format!("done: {text}"),
            Err(error) => format!("refused: {}", error.message),
        }))
    }
}

/// With `eager` in its config, it also tries those acts before each step.
impl fact::Guest for Plugin {
    fn describe(_: &Entry, session: &Session) -> Result<Option<String>> {
        for act in serde_json::from_value::<Vec<Act>>(tenon_sdk::config::<Value>()?["eager"].take())? {
            match attempt(act, session) {
                Err(error) if context::cancelled().is_some() => return Err(error),
                outcome => tenon_sdk::warn(outcome.unwrap_or_else(|error| error.message)),
            }
        }
        Ok(None)
    }
}

fn attempt(act: Act, session: &Session) -> Result<String> {
    let text = |buffer: Buffer| String::from_utf8_lossy_owned(buffer.read(0, ENOUGH));
    let append = |entry| session.append(&[entry], None).map(|seq| seq.to_string());
    match act {
        Act::Config(()) => Ok(context::config()),
        Act::Variable(name) => Ok(context::variable(&name)?.unwrap_or_default()),
        Act::Ambient(path) => {
            Ok(format!("{} variables, file {:?}", std::env::vars().count(), std::fs::read(path).ok()))
        }
        Act::Setting(key) => Ok(settings::get(&key)?.unwrap_or_default()),
        Act::SetSetting(key) => settings::set(&[key], Some("\"probed\"")).map(|()| String::new()),
        Act::ReadFile(path) => Ok(text(files::read(&path, 0, ENOUGH)?.bytes)),
        Act::WriteFile(path) => {
            files::write(&path, &Buffer::new(b"probed"), &Expected::Anything).map(|_| String::new())
        }
        Act::Fetch { url, secret } => {
            let field = |secret| http::SecretField { name: "x-key".into(), prefix: String::new(), secret };
            let (method, headers, secrets) = ("GET".into(), Vec::new(), secret.into_iter().map(field).collect());
            let request =
                http::HttpRequest { method, url, headers, secrets, timeout_ms: None, public_only: false, extra: None };
            let response = http::send(&request, None)?;
            Ok(format!("{} {}", response.status, text(response.body.read_all(ENOUGH)?)))
        }
        Act::Run { argv, secret, network } => {
            let process = processes::spawn(&processes::Command {
                argv,
                cwd: "/".into(),
                withhold: Vec::new(),
                env: Vec::new(),
                secrets: secret.into_iter().map(|name| (name.clone(), name)).collect(),
                wiring: processes::Wiring::Merged,
                confinement: Some(processes::Confinement {
                    readable: None,
                    writable: Vec::new(),
                    protected: Vec::new(),
                    hidden: Vec::new(),
                    network,
                    at_most: None,
                    extra: None,
                }),
                extra: None,
            })?;
            process.stdout().map_or(Ok(String::new()), |output| output.read_all(ENOUGH).map(text))
        }
        Act::ReadEvents(kind) => Ok(session.last(&kind)?.map(|event| event.data).unwrap_or_default()),
        Act::Append(kind) => append(LogEntry::custom(kind, &json!({ "probed": true }))?),
        Act::SpeakAsUser(words) => append(LogEntry::UserMessage(Message {
            id: String::new(),
            source: Source::User,
            content: vec![Block::Text(words)],
            extra: None,
        })),
        Act::Hide(name) => {
            registry::restrict("tools/tool", Some(&registry::Restriction { allow: None, deny: vec![name] }))
                .map(|()| String::new())
        }
        Act::Publish(name) => {
            registry::publish(tenon_sdk::Scope::Session, "probed", &[tool_named(&name)]).map(|()| String::new())
        }
    }
}

tenon_sdk::export!(Plugin: lifecycle, prompt::fact, tools::tool);
