//! Reading the surface a page at a time, and pruning its large messages.

use serde_json::{Value, json};
use tenon_sdk::log::{LogEntry, Node, Replacement};
use tenon_sdk::messages::{Block, Message, Source};
use tenon_sdk::{Result, Session, context};

use crate::BYTES_PER_TOKEN;

/// In characters: text longer than the first keeps the other two, from its start and its end.
const PRUNE_ABOVE: usize = 8192;
const HEAD: usize = 4096;
const TAIL: usize = 1024;

/// A node without its content.
pub struct Outline {
    pub seq: u64,
    pub bytes: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Input,
    Reply,
    Result,
    /// Written by this row.
    Summary,
}

pub fn outline(session: &Session) -> Result<Vec<Outline>> {
    let (mut outline, row) = (Vec::new(), context::row());
    while let page @ [_, ..] = &*session.surface(outline.len() as u32, 64)? {
        outline.extend(page.iter().map(|Node { seq, bytes, message }| {
            let kind = match &message.source {
                Source::Model(_) => Kind::Reply,
                Source::Tool(_) => Kind::Result,
                Source::Plugin(plugin) if *plugin == row && message.extra.is_some() => Kind::Summary,
                Source::User | Source::Plugin(_) => Kind::Input,
            };
            Outline { seq: *seq, bytes: *bytes, kind }
        }));
    }
    Ok(outline)
}

pub fn bytes(nodes: &[Outline]) -> u64 {
    nodes.iter().map(|node| node.bytes).sum()
}

/// What the log says of the nodes that a replacement hides.
pub fn shadowed(nodes: &[Outline]) -> Value {
    let seqs = Vec::from_iter(nodes.iter().map(|node| node.seq));
    json!({
        "shadowedRange": { "start": seqs.first(), "end": seqs.last() },
        "shadowedSeqs": seqs,
        "shadowedTokenCount": bytes(nodes) / BYTES_PER_TOKEN,
    })
}

#[derive(Clone, Copy)]
pub enum Prunable {
    /// Those that the model has replied to. It would only ask again for the others.
    SeenResults,
    Results,
    /// Messages from the user or a plugin, but not the newest.
    EarlierInput,
}

/// Returns how many messages it shortened.
pub fn prune(session: &Session, which: Prunable) -> Result<usize> {
    let outline = outline(session)?;
    let (kind, end) = match which {
        Prunable::SeenResults => (Kind::Result, outline.iter().rposition(|node| node.kind == Kind::Reply).unwrap_or(0)),
        Prunable::Results => (Kind::Result, outline.len()),
        Prunable::EarlierInput => (Kind::Input, outline.len().saturating_sub(1)),
    };
    let mut pruned = 0;
    for (position, node) in outline[..end].iter().enumerate() {
        if node.kind != kind || node.bytes <= PRUNE_ABOVE as u64 {
            continue;
        }
        let Some(Node { message, .. }) = session.surface(position as u32, 1)?.pop() else { continue };
        let Some(text) = shorten(&message.text()) else { continue };
        let others = message.content.into_iter().filter(|block| block.as_text().is_none());
        let source = if kind == Kind::Result { message.source } else { Source::Plugin(context::row()) };
        let message = Message::new(source, [Block::Text(text)].into_iter().chain(others).collect());
        let record = LogEntry::custom("compaction/prune", &shadowed(std::slice::from_ref(node)))?;
        session.append(&[record, LogEntry::Replace(Replacement { first: node.seq, last: node.seq, message })], None)?;
        pruned += 1;
    }
    Ok(pruned)
}

fn shorten(text: &str) -> Option<String> {
    let length = Some(text.chars().count()).filter(|length| *length > PRUNE_ABOVE)?;
    let (head, tail) = (text.char_indices().nth(HEAD)?.0, text.char_indices().nth_back(TAIL - 1)?.0);
    let removed = length - HEAD - TAIL;
    Some(format!("{}\n[{removed} characters were removed here to make room]\n{}", &text[..head], &text[tail..]))
}
