//! `tenon sdk`: the JSON-RPC SDK protocol. docs/sdk.md describes its messages.

mod client;
mod methods;
mod progress;

use serde_json::{Value, json};
use tenon_rpc::{Id, Protocol, Request, Thread, command};
use tenon_sdk::log::Event;
use tenon_sdk::session::{event, status};
use tenon_sdk::{Parcel, Result, Scope, Session, app, worker};

use progress::Progress;

struct Server;
tenon_sdk::export!(Server: app, worker, session::event, session::status, tools::tool, user::approver, user::questions);

/// The key of the command line, as JSON.
const COMMAND_LINE: &str = "command-line";

impl app::Guest for Server {
    fn main(options: String) -> Result<u8> {
        Scope::Row.keep(COMMAND_LINE, &serde_json::from_str::<Value>(&options)?)?;
        tenon_rpc::serve::<Progress>()
    }
}

impl worker::Guest for Server {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        match name.as_str() {
            progress::WATCH => progress::watch(&input.get(0)?).map(|()| Parcel::empty()),
            _ => command::run::<Progress>(&input),
        }
    }
}

impl event::Guest for Server {
    fn notify(session: &Session, events: Vec<Event>) {
        Thread::<Progress>::hear(session, &events);
    }
}

impl status::Guest for Server {
    fn notify(session: &Session, state: status::State) {
        progress::report(session, state).unwrap_or_else(tenon_sdk::warn);
    }
}

impl Protocol for Progress {
    const ANSWERS_NOISE: bool = false;
    const TYPES: &[&str] = &["*"];

    fn handle(request: &Request) -> Result<Option<Value>> {
        methods::handle(request)
    }

    fn relay(thread: &mut Thread<Self>, events: &[Event]) {
        let (id, mut json) = (Value::from(thread.id.as_str()).to_string(), String::new());
        for event in events {
            json.clear();
            tenon_front::event_json(event, &mut json);
            thread.out.notify("session.event", format_args!(r#"{{"sessionId":{id},"event":{json}}}"#));
            if event.type_ == "subagent/finished" {
                progress::finish_subagent(thread, event).unwrap_or_else(tenon_sdk::warn);
            }
        }
    }

    fn command_done(thread: &mut Thread<Self>, id: Id, outcome: Result<String>) -> Result<()> {
        thread.out.respond(&id, outcome.map(|text| json!({ "text": text })));
        Ok(())
    }
}
