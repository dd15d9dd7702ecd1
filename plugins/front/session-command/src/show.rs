//! `show`: the whole conversation as it happened, whatever has since been compacted away for the model.

use serde_json::json;
use tenon_front::text::one_line;
use tenon_front::{Ending, Item, event_json, summarize_call};
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::{Result, sessions};

use crate::output::{age, count, print};
use crate::{Options, pages, summary};
use tenon_front::Listed;

const TYPES: [&str; 7] =
    ["user/message", "assistant/message", "tool/call", "tool/result", "compaction/start", "compaction/end", "turn/end"];
/// How much of each tool result a terminal gets.
const RESULT_LINES: usize = 6;

pub fn run(options: &Options) -> Result<u8> {
    let (session, summary) = (sessions::inspect(&options.id)?, summary(&options.id)?);
    if options.json {
        let write = |text: &str| stdio::stdout().write(tenon_front::text::escape_json(text).as_bytes());
        write(&format!(r#"{{"session":{},"events":["#, json!(summary.as_ref().map(Listed::from))))?;
        let mut separator = "";
        pages(&session, 0, &TYPES, |events| {
            let mut text = String::new();
            for event in events.iter().filter(|event| !event.is_replacement()) {
                text += std::mem::replace(&mut separator, ",");
                event_json(event, &mut text);
            }
            write(&text)
        })?;
        return write("]}\n").map(|()| 0);
    }
    if let Some(summary) = summary {
        let (info, turns) = (&summary.info, count(session.position().turn.into(), "turn"));
        let parent = info.parent.as_ref().map(|parent| format!(", from {parent}")).unwrap_or_default();
        let title = summary.title.as_ref().map(|title| format!(": {}", one_line(title, 200))).unwrap_or_default();
        print(&format!("{}{title}\n{turns} in {}, active {}{parent}\n", info.id, info.cwd, age(summary.updated_at)))?;
    }
    let is_brief = !options.full && stdio::is_terminal(StandardStream::Stdout);
    pages(&session, 0, &TYPES, |events| {
        let shown = events.iter().filter_map(|event| render(Item::of(event)?, event.seq, options.full, is_brief));
        print(&shown.collect::<String>())
    })?;
    Ok(0)
}

fn render(item: Item, seq: u64, is_full: bool, is_brief: bool) -> Option<String> {
    let section = |heading: &str, text: &str| {
        (!text.trim().is_empty()).then(|| format!("\n[{seq}] {heading}\n{}", indent("  ", text.trim_end().lines())))
    };
    match item {
        Item::User { text } => section("user", &text),
        Item::Context { plugin, text } => section(&one_line(&plugin, 80), &text).filter(|_| is_full),
        Item::Assistant { text, reasoning, .. } => {
            let thought = section("assistant, thinking", &reasoning).filter(|_| is_full);
            Some(thought.into_iter().chain(section("assistant", &text)).collect())
        }
        Item::Call { name, arguments, .. } if is_full => section(&format!("call {}", one_line(&name, 80)), &arguments),
        Item::Call { name, arguments, .. } => {
            Some(format!("\n[{seq}] call {}\n", summarize_call(&name, &arguments, 200)))
        }
        Item::Result { text, is_error, .. } => {
            let (mark, mut lines) = (if is_error { "  ! " } else { "  | " }, text.trim_end().lines());
            if !is_brief {
                return Some(indent(mark, lines));
            }
            let shown =
                indent(mark, lines.by_ref().take(RESULT_LINES).map(|line| &line[..line.floor_char_boundary(200)]));
            Some(match lines.count() as u64 {
                0 => shown,
                more => format!("{shown}{mark}… {}; --full shows all\n", count(more, "more line")),
            })
        }
        Item::Notice(text) => Some(format!("\n[{seq}] {}\n", one_line(&text, 400))),
        Item::End(Ending::Completed) => Some(format!("\n[{seq}] end of turn\n")),
        Item::End(Ending::Stopped) => Some(format!("\n[{seq}] end of turn: stopped\n")),
        Item::End(Ending::Failed(cause)) => Some(format!("\n[{seq}] end of turn: {}\n", one_line(&cause, 400))),
        _ => None,
    }
}

/// Nothing that was said starts in the first column, so none of it can pass for a heading.
fn indent<'a>(mark: &'a str, lines: impl Iterator<Item = &'a str>) -> String {
    lines.flat_map(|line| [if line.is_empty() { mark.trim_end() } else { mark }, line, "\n"]).collect()
}
