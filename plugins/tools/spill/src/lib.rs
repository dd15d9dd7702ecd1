//! Large results become attachments, which go wherever their session goes: into its forks, and away when it is deleted.

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_sdk::messages::Block;
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Call, Error, Next, Outcome, Result, Session, Tool, tools::post_execute};

/// These page by themselves, and a spilled page would never be read.
const PAGED_TOOLS: [&str; 2] = ["read", ReadSpill::NAME];
/// Enough for a notice, whatever its numbers.
const NOTICE_BYTES: usize = 256;

struct Spill;
tenon_sdk::export_tools!(Spill: tools::post_execute => ReadSpill);

fn limit() -> Result<usize> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Config {
        max_inline_bytes: Option<usize>,
    }
    Ok(tenon_sdk::config::<Config>()?.max_inline_bytes.unwrap_or(50_000))
}

impl post_execute::Guest for Spill {
    fn intercept(next: &Next, session: &Session, call: &Call, outcome: Outcome) -> Result<Outcome> {
        let mut outcome = post_execute::intercept(next, session, call, &outcome)?;
        let size: Option<usize> = outcome.content.iter().map(|block| block.as_text().map(str::len)).sum();
        let limit = limit()?;
        if size.is_some_and(|size| size > limit) && call.parent().is_none() && !PAGED_TOOLS.contains(&&*call.name()) {
            match spill(session, &Block::join_text(&outcome.content), limit) {
                Ok(ends) => outcome.content = vec![Block::Text(ends)],
                Err(error) => {
                    tenon_sdk::warn(format!("a large result of {} stays in the conversation: {error}", call.name()))
                }
            }
        }
        Ok(outcome)
    }
}

fn spill(session: &Session, text: &str, limit: usize) -> Result<String> {
    let id = session.attach(&Buffer::new(text.as_bytes()))?;
    let part = limit.saturating_sub(NOTICE_BYTES) / 2;
    let (head, tail) = (text.floor_char_boundary(part), text.ceil_char_boundary(text.len() - part));
    let notice =
        format!("[{} bytes left out; to see them, call read_spill with id {id} and offset {head}]", tail - head);
    Ok(format!("{}\n{notice}\n{}", &text[..head], &text[tail..]))
}

#[derive(Deserialize, JsonSchema)]
struct ReadSpill {
    /// From the notice in the result.
    id: String,
    /// The byte to start at.
    #[serde(default)]
    offset: u64,
}

impl Tool for ReadSpill {
    const NAME: &str = "read_spill";
    const DESCRIPTION: &str = "Read the part that was left out of a large tool result.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let whole = call.session()?.attachment(&self.id)?;
        let size = whole.size();
        if self.offset >= size {
            return Err(Error::invalid(
                "OFFSET_PAST_END",
                format!("the offset must be below {size}, the result's size"),
            ));
        }
        let bytes = whole.read(self.offset, limit()?.saturating_sub(NOTICE_BYTES) as u64);
        // Either end of the page may lie inside a character.
        let start = bytes.iter().take_while(|byte| matches!(byte, 0x80..0xc0)).count();
        let text = bytes[start..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let end = self.offset + (start + text.len()) as u64;
        match (text, end < size) {
            ("", true) => Err(Error::invalid("NOT_TEXT", "that id names an attachment that is not text")),
            (_, true) => Ok(format!("{text}\n[{} more bytes; continue at offset {end}]", size - end).into()),
            (_, false) => Ok(text.into()),
        }
    }
}
