//! The chat without a screen, for `--json`, a redirected stdout and `TERM=dumb`: each line of input is a message, and
//! its turn is printed before the next is read. Nobody can be asked for approval.

use serde::{Deserialize, Serialize};
use tenon_front::output::{self, complain};
use tenon_front::{Ending, Item, event_json, header_json, summarize_call};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::log::Event;
use tenon_sdk::messages::Block;
use tenon_sdk::{Parcel, Result, Scope, Session, keep, stdio};

use crate::{Options, types};

const KEPT: &str = "plain";
const MAX_LINE: u32 = 8 << 20;

/// What the next version of this plugin goes on from.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The seq of the first event that has not been printed.
    next: u64,
    /// A line that has been read but not passed on.
    line: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let (session, mut progress) = match keep::get(Scope::Row, KEPT)? {
        Some(kept) => (kept.value.get(0)?, kept.value.parse()?),
        None => {
            options.launch.ensure_model()?;
            let opened = options.launch.open()?;
            if options.json {
                stdio::stdout().write((header_json(&opened.session.info()) + "\n").as_bytes())?;
            }
            (opened.session, Progress { next: opened.start, line: None })
        }
    };
    let outcome = converse(&session, &mut progress, options.json);
    keep::put(Scope::Row, KEPT, Some(Parcel::json(&progress)?.with(&session)), None).and(outcome)
}

fn converse(session: &Session, Progress { next, line }: &mut Progress, as_json: bool) -> Result<()> {
    let wanted = types(if as_json { &["*"] } else { &Item::TYPES });
    loop {
        if let Some(text) = line {
            tolerate(say(session, text, as_json))?;
            *line = None;
        }
        let feed = session.follow(*next, &wanted)?;
        loop {
            let update = feed.read(4096)?;
            if as_json { print_json(&update.events) } else { print_text(&update.events) }?;
            *next = update.events.last().map_or(*next, |event| event.seq + 1);
            if update.idle {
                break;
            }
        }
        if !as_json {
            stdio::stderr().write(b"> ")?;
        }
        match stdio::stdin().read_line(MAX_LINE) {
            Err(error) if error.code == "LINE_TOO_LONG" => complain(&error.message),
            read => match String::from_utf8(read?)
                .as_deref()
                .map(|text| (text, text.trim_start_matches('\u{feff}').trim()))
            {
                Ok(("", _) | (_, "/quit" | "/exit")) => return Ok(()),
                Ok((_, "")) => {}
                Ok((_, text)) => *line = Some(text.into()),
                Err(_) => complain("a line is not UTF-8 and was left out; convert the input, for example with iconv"),
            },
        }
    }
}

/// A message or command that fails does not end the chat.
fn tolerate(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if !error.is_cancelled() && error.code != "CLOSED" => complain(&error.message),
        outcome => outcome?,
    }
    Ok(())
}

fn say(session: &Session, line: &str, as_json: bool) -> Result<()> {
    match agents::command(session, line)? {
        Some(_) if as_json => Ok(()),
        Some(answer) => output::print(&format!("{answer}\n")),
        None => agents::prompt(session, &[Block::Text(line.into())], Delivery::Followup).map(drop),
    }
}

fn print_json(events: &[Event]) -> Result<()> {
    let mut lines = String::new();
    for event in events {
        event_json(event, &mut lines);
        lines.push('\n');
    }
    stdio::stdout().write(lines.as_bytes())
}

fn print_text(events: &[Event]) -> Result<()> {
    let lines = events.iter().filter_map(Item::of).filter_map(|item| match item {
        Item::Assistant { text, .. } | Item::Notice(text) if !text.trim().is_empty() => Some(text),
        Item::Call { name, arguments, .. } => Some(format!("* {}", summarize_call(&name, &arguments, 76))),
        Item::End(Ending::Failed(cause)) => Some(format!("error: {cause}")),
        _ => None,
    });
    output::print(&String::from_iter(lines.map(|line| line + "\n")))
}
