//! `tenon session`: the commands on stored sessions. profiles/session.yml describes their options.

mod import;
mod listing;
mod replay;
mod rewind;
mod show;

use serde::Deserialize;
use serde_json::json;
use tenon_sdk::log::Event;
use tenon_sdk::sessions::{self, Creation, Seed, Selection, Summary};
use tenon_sdk::{Result, Session, app, context, stdio};

use tenon_front::output::{self, complain, count, print};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

pub struct SessionCommand;
tenon_sdk::export!(SessionCommand: app, worker, agent::pre_step, agent::request, agent::turn_stopping, llm::stream,
    tools::pre_execute, tools::execute, tools::post_execute);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    command: String,
    id: String,
    ids: Vec<String>,
    files: Vec<String>,
    text: String,
    new_id: Option<String>,
    cwd: Option<String>,
    at: Option<u64>,
    limit: Option<u32>,
    to: u32,
    ignore: Vec<String>,
    conflicts: Option<String>,
    dry_run: bool,
    yes: bool,
    here: bool,
    full: bool,
    json: bool,
}

impl Options {
    fn among(&self) -> Selection {
        Selection {
            cwd: self.here.then(context::launch_directory),
            ids: self.ids.clone(),
            top_level: false,
            extra: None,
        }
    }
}

impl app::Guest for SessionCommand {
    fn main(options: String) -> Result<u8> {
        let mut options: Options = serde_json::from_str(&options)?;
        for id in options.ids.iter_mut().chain([&mut options.id]) {
            *id = tenon_front::full_id(id)?;
        }
        let outcome = match options.command.as_str() {
            "list" => listing::list(&options),
            "search" => listing::search(&options),
            "show" => show::run(&options),
            "fork" => fork(&options),
            "rewind" => rewind::run(&options),
            "export" => export(&options.id),
            "import" => import::run(&options),
            "verify" => verify(&options),
            "replay" => replay::run(&options),
            "delete" => each(&options.ids, |id| {
                tenon_front::delete_session(id).and_then(|()| print(&format!("Deleted {id}\n")))
            }),
            other => Err(format!("there is no command `session {other}`").into()),
        };
        Ok(match outcome {
            Ok(code) => code,
            // A reader such as `head` has seen enough.
            Err(error) if error.code == "CLOSED" => 0,
            Err(error) if error.is_cancelled() => INTERRUPTED,
            Err(error) => {
                complain(&error.message);
                if error.code == "INVALID_QUERY" { USAGE } else { FAILED }
            }
        })
    }
}

/// One item's failure is reported, and does not keep the others from being done.
fn each(items: &[String], mut act: impl FnMut(&str) -> Result<()>) -> Result<u8> {
    let mut code = 0;
    for item in items {
        match act(item) {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) if error.code != "CLOSED" => {
                complain(&error.message);
                code = FAILED;
            }
            _ => {}
        }
    }
    Ok(code)
}

/// Hands `visit` the events of these types from the seq `start` on, a page at a time.
fn pages(
    session: &Session,
    mut start: u64,
    types: &[&str],
    mut visit: impl FnMut(&[Event]) -> Result<()>,
) -> Result<()> {
    let types: Vec<String> = types.iter().map(|kind| kind.to_string()).collect();
    loop {
        let events = session.read(start, &types, 256)?;
        let Some(last) = events.last() else { return Ok(()) };
        start = last.seq + 1;
        visit(&events)?;
    }
}

fn summary(id: &str) -> Result<Option<Summary>> {
    Ok(sessions::list(&Selection { cwd: None, ids: vec![id.into()], top_level: false, extra: None }, 0, 1)?.pop())
}

fn fork(options: &Options) -> Result<u8> {
    let (id, preset) = (options.new_id.clone(), summary(&options.id)?.and_then(|parent| parent.info.preset));
    let (seed, cwd) =
        (Some(Seed { session: options.id.clone(), through: options.at }), options.cwd.clone().unwrap_or_default());
    let session = sessions::create(&Creation { id, cwd, parent: None, seed, depth: 0, preset, extra: None })?;
    session.sync()?;
    listing::announce(summary(&session.id())?.as_slice(), options.json).map(|()| 0)
}

fn export(id: &str) -> Result<u8> {
    let mut next = Some(0);
    while let Some(start) = next {
        let page = sessions::export(id, start)?;
        // JSON escapes ESC, but not every character that a terminal acts on.
        if stdio::is_terminal(stdio::StandardStream::Stdout) {
            print(&page.text)
        } else {
            stdio::stdout().write(page.text.as_bytes())
        }?;
        next = page.next;
    }
    Ok(0)
}

fn verify(options: &Options) -> Result<u8> {
    let all =
        || Ok(sessions::list(&options.among(), 0, u32::MAX)?.into_iter().map(|session| session.info.id).collect());
    let ids: Result<Vec<String>> = if options.ids.is_empty() { all() } else { Ok(options.ids.clone()) };
    let mut results = Vec::new();
    let code = each(&ids?, |id| {
        let verified = sessions::verify(id);
        results.push(match &verified {
            Ok(found) => json!({ "id": id, "ok": true, "events": found.events, "requests": found.requests }),
            Err(error) => json!({ "id": id, "ok": false, "code": error.code, "message": error.message }),
        });
        let (events, requests) =
            verified.map(|found| (count(found.events, "event"), count(found.requests, "request")))?;
        if options.json {
            Ok(())
        } else {
            print(&format!("{id}: ok, {events} well formed, {requests} rebuilt and matched\n"))
        }
    })?;
    if options.json {
        output::json(&results)?;
    }
    Ok(code)
}
