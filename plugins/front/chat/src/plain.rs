//! The chat without a screen, for `--json`, a redirected stdout and `TERM=dumb`: each line of input is a message, and
//! its turn is printed before the next is read. Nobody can be asked for approval.

use tenon_front::output::{self, complain};
use tenon_front::{Ending, Item, event_json, header_json, summarize_call};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::log::Event;
use tenon_sdk::messages::Block;
use tenon_sdk::{Parcel, Result, Scope, Session, keep, stdio};

use crate::{Options, types};

const KEPT: &str = "plain";
const MAX_LINE: u32 = 8 << 20;

pub fn run(options: &Options) -> Result<()> {
    let (session, mut next): (Session, u64) = match keep::get(Scope::Row, KEPT)? {
        Some(kept) => (kept.value.get(0)?, kept.value.parse()?),
        None => {
            options.launch.ensure_model()?;
            let opened = options.launch.open()?;
            if options.json {
                stdio::stdout().write((header_json(&opened.session.info()) + "\n").as_bytes())?;
            }
            (opened.session, opened.start)
        }
    };
    let outcome = converse(&session, &mut next, options.json);
    keep::put(Scope::Row, KEPT, Some(Parcel::json(&next)?.with(&session)), None).and(outcome)
}

fn converse(session: &Session, next: &mut u64, as_json: bool) -> Result<()> {
    let wanted = types(if as_json { &["*"] } else { &Item::TYPES });
    loop {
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
        let said = stdio::stdin().read_line(MAX_LINE).and_then(|bytes| {
            let line = String::from_utf8_lossy(&bytes);
            match line.trim_start_matches('\u{feff}').trim() {
                _ if bytes.is_empty() => Ok(false),
                "/quit" | "/exit" => Ok(false),
                "" => Ok(true),
                line => say(session, line, as_json).map(|()| true),
            }
        });
        match said {
            Ok(false) => return Ok(()),
            Err(error) if error.is_cancelled() || error.code == "CLOSED" => return Err(error),
            Err(error) => complain(&error.message),
            Ok(true) => {}
        }
    }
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
