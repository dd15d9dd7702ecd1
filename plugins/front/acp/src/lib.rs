//! `tenon acp`: version 1 of the Agent Client Protocol. docs/acp.md says what it covers.

mod ask;
mod calls;
mod choices;
mod sessions;
mod turn;
mod updates;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_rpc::{Id, Protocol, Request, Thread, command};
use tenon_sdk::log::Event;
use tenon_sdk::session::{event, status};
use tenon_sdk::{Parcel, Result, Scope, Session, app, worker};

tenon_sdk::bind!("tenon:mcp/client@0.1.0" in ["../../sdk/wit", "../../tools/mcp/wit"]);

const VERSION: u32 = 1;
/// Keys in `keep`.
const COMMAND_LINE: &str = "command-line";
const CLIENT: &str = "client";

struct Acp;
tenon_sdk::export!(Acp: app, worker, session::event, session::status, user::approver, user::questions);

/// What the client has been told of a session, and what it waits for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Shown {
    prompt: Option<turn::Prompt>,
    reply: updates::Reply,
    choices: choices::Chosen,
    /// Whether the client shows a list of todos.
    has_plan: bool,
    /// The time of the event that usage was last sent after.
    metered_at: u64,
}

type Conversation<'a> = Thread<'a, Shown>;

impl app::Guest for Acp {
    fn main(options: String) -> Result<u8> {
        Scope::Row.keep(COMMAND_LINE, &serde_json::from_str::<Value>(&options)?)?;
        tenon_rpc::serve::<Shown>()
    }
}

impl worker::Guest for Acp {
    fn run(_: String, input: Parcel) -> Result<Parcel> {
        command::run::<Shown>(&input)
    }
}

impl event::Guest for Acp {
    fn notify(session: &Session, events: Vec<Event>) {
        Conversation::hear(session, &events);
    }
}

impl status::Guest for Acp {
    fn notify(session: &Session, state: status::State) {
        let outcome = match state {
            status::State::Opened | status::State::Running => Ok(()),
            status::State::Idle => Conversation::with(session, turn::settle),
            status::State::Closed => sessions::let_go(session),
        };
        outcome.unwrap_or_else(tenon_sdk::warn);
    }
}

impl Protocol for Shown {
    const ANSWERS_NOISE: bool = true;
    const TYPES: &[&str] = &[
        "agent/options",
        "assistant/*",
        "compaction/end",
        "compaction/start",
        "llm/retry",
        "session/title",
        "todo/write",
        "tool/*",
        "turn/end",
        "turn/start",
    ];

    fn handle(request: &Request) -> Result<Option<Value>> {
        let done = |()| json!({});
        Ok(Some(match request.method.as_str() {
            "initialize" => initialize(request.params()?)?,
            "authenticate" => json!({}),
            "session/new" | "session/load" | "session/resume" => return sessions::open(request).map(|()| None),
            "session/list" => sessions::list(request.params()?)?,
            "session/close" => sessions::close(request.params()?).map(done)?,
            "session/delete" => sessions::delete(request.params()?).map(done)?,
            "session/prompt" => return turn::prompt(&request.id, request.params()?).map(|()| None),
            "session/cancel" => turn::cancel(request.params()?).map(done)?,
            "session/set_mode" => choices::set_mode(request.params()?).map(done)?,
            "session/set_config_option" => choices::set_option(request.params()?)?,
            method => return Err(tenon_rpc::unknown_method(method)),
        }))
    }

    fn relay(conversation: &mut Conversation, events: &[Event]) {
        updates::relay(conversation, events);
    }

    fn command_done(conversation: &mut Conversation, _: Id, outcome: Result<String>) -> Result<()> {
        turn::command_done(conversation, outcome)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize {
    #[serde(rename = "protocolVersion")]
    _version: u16,
    #[serde(default)]
    client_capabilities: Value,
}

/// The optional parts of the protocol that the client has.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Client {
    forms: bool,
    notices: bool,
}

impl Client {
    fn current() -> Self {
        Scope::Row.kept(CLIENT).ok().flatten().unwrap_or_default()
    }
}

fn initialize(Initialize { client_capabilities: has, .. }: Initialize) -> Result<Value> {
    let client =
        Client { forms: has["elicitation"]["form"].is_object(), notices: has["session"]["notices"].is_object() };
    Scope::Row.keep(CLIENT, &client)?;
    Ok(json!({
        "protocolVersion": VERSION,
        "agentInfo": { "name": "tenon", "title": "tenon", "version": env!("CARGO_PKG_VERSION") },
        "authMethods": [],
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "audio": false, "embeddedContext": true },
            "mcpCapabilities": { "http": true, "sse": false },
            "sessionCapabilities": { "list": {}, "resume": {}, "close": {}, "delete": {}, "additionalDirectories": {} },
        },
    }))
}
