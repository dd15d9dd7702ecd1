//! `session_trace`, `session_event_trace` and `session_event_read`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::log::Event;
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool, sessions};

use crate::{date, describe, lines, nearby, surface, target};

const MAX_NEIGHBOURS: u32 = 20;
const NEIGHBOUR_BYTES: usize = 2000;
/// What an event's neighbours are drawn from: the conversation, without its chunks and bookkeeping.
const CONVERSATION: [&str; 4] = ["user/message", "assistant/message", "tool/call", "tool/result"];

#[derive(Deserialize, JsonSchema)]
pub struct Trace {
    /// By default this session.
    session_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct EventTrace {
    /// By default this session.
    session_id: Option<String>,
    seq: u64,
}

#[derive(Deserialize, JsonSchema)]
pub struct EventRead {
    /// By default this session.
    session_id: Option<String>,
    seq: u64,
    /// How many messages and calls to add on each side, shortened. At most 20.
    before: Option<u32>,
    after: Option<u32>,
}

impl Tool for Trace {
    const NAME: &str = "session_trace";
    const DESCRIPTION: &str = "List the sessions that a session came from, and its forks and subagents.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let id = target(call, self.session_id)?.id();
        let mut others = sessions::list(&nearby(call, Vec::new())?, 0, u32::MAX)?;
        let (mut family, mut next) = (Vec::new(), Some(id.clone()));
        // Each session is taken out when it is found, so imported headers that form a circle do no harm.
        while let Some(at) = others.iter().position(|other| Some(&other.info.id) == next.as_ref()) {
            let session = others.remove(at);
            next = session.info.parent.clone();
            family.insert(0, (if session.info.id == id { "itself" } else { "ancestor" }, session));
        }
        let mut parents = vec![id];
        while let Some(parent) = parents.pop() {
            for child in others.extract_if(.., |other| other.info.parent.as_ref() == Some(&parent)) {
                parents.push(child.info.id.clone());
                family.push(("descendant", child));
            }
        }
        let item = |(relation, session): (&str, sessions::Summary)| {
            let mut item = describe(&session);
            (item["relation"], item["parent"]) = (relation.into(), session.info.parent.into());
            item
        };
        lines(family.into_iter().map(item).collect(), "It has no relatives")
    }
}

impl Tool for EventTrace {
    const NAME: &str = "session_event_trace";
    const DESCRIPTION: &str = "Show which events an event was made from, and which later messages cite or replace it.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = target(call, self.session_id)?;
        let event = event_at(&session, self.seq)?;
        let (mut cited_by, mut replaced_by, mut start) = (Vec::new(), Vec::new(), self.seq + 1);
        while let page = session.read(start, &CONVERSATION.map(String::from), 256)?
            && let Some(last) = page.last()
        {
            start = last.seq + 1;
            for later in page.iter().filter(|later| sources(later).contains(&self.seq)) {
                if later.is_replacement() { &mut replaced_by } else { &mut cited_by }.push(later.seq);
            }
        }
        let ranges: Vec<_> =
            sources(&event).chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[run.len() - 1]]).collect();
        let surface = surface(&session, &event.type_, event.seq);
        let trace = json!({ "seq": event.seq, "type": event.type_, "surface": surface, "source_ranges": ranges, "cited_by": cited_by, "replaced_by": replaced_by });
        lines(vec![trace], "")
    }
}

impl Tool for EventRead {
    const NAME: &str = "session_event_read";
    const DESCRIPTION: &str = "Read one event of a session in full, and optionally the conversation around it.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, types) = (target(call, self.session_id)?, CONVERSATION.map(String::from));
        let wanted = event_at(&session, self.seq)?;
        let before = session.read_back(self.seq, &types, self.before.unwrap_or(0).min(MAX_NEIGHBOURS))?;
        let after = session.read(self.seq + 1, &types, self.after.unwrap_or(0).min(MAX_NEIGHBOURS))?;
        let item = |event: &Event| {
            let mut data: Value = event.parse().unwrap_or_default();
            // It is for front ends, and may hold what a listener took out of the result.
            if let Some(data) = data.as_object_mut() {
                data.remove("meta");
            }
            let text = data.to_string();
            if event.seq != self.seq && text.len() > NEIGHBOUR_BYTES {
                data = format!("{}…", &text[..text.floor_char_boundary(NEIGHBOUR_BYTES)]).into();
            }
            json!({ "seq": event.seq, "time": date(event.time), "type": event.type_, "data": data })
        };
        lines(before.iter().chain([&wanted]).chain(&after).map(item).collect(), "")
    }
}

fn event_at(session: &Session, seq: u64) -> Result<Event> {
    let missing =
        || format!("there is no event {seq}; the session has {}, counted from 0", session.position().next_seq);
    session.read(seq, &["*".into()], 1)?.pop().ok_or_else(|| Error::not_found("EVENT_NOT_FOUND", missing()))
}

fn sources(event: &Event) -> Vec<u64> {
    let mut extra: Value = serde_json::from_str(event.extra.as_deref().unwrap_or("{}")).unwrap_or_default();
    serde_json::from_value(extra["sourceEventSeqs"].take()).unwrap_or_default()
}
