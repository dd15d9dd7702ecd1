//! `session_search` and `session_event_search`.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_sdk::sessions::{self, Hit, Query, Summary};
use tenon_sdk::{Call, Outcome, Result, Session, Tool};

use crate::{MAX_HITS, date, describe, lines, nearby, period, surface, target};

/// Filters apply to this many of a session's latest matches.
const MAX_CANDIDATES: u32 = 5000;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Surface {
    Current,
    Shadowed,
    LogOnly,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Availability {
    Live,
    Persisted,
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Literal text, in any letter case.
    query: String,
    session_ids: Option<Vec<String>>,
    /// Only forks and subagents of these sessions.
    parent_session_ids: Option<Vec<String>>,
    /// Sessions with no parent, beside those that parent_session_ids selects.
    include_root_sessions: Option<bool>,
    availability: Option<Vec<Availability>>,
    /// Times are ISO 8601 with a zone.
    created_at_from: Option<String>,
    created_at_to: Option<String>,
    event_seq_from: Option<u64>,
    event_seq_to: Option<u64>,
    event_time_from: Option<String>,
    event_time_to: Option<String>,
    /// Such as user/message or tool/result.
    event_types: Option<Vec<String>>,
    event_surfaces: Option<Vec<Surface>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct EventSearch {
    /// Literal text, in any letter case.
    query: String,
    /// By default this session.
    session_id: Option<String>,
    seq_from: Option<u64>,
    seq_to: Option<u64>,
    /// Times are ISO 8601 with a zone.
    time_from: Option<String>,
    time_to: Option<String>,
    /// Such as user/message or tool/result.
    event_types: Option<Vec<String>>,
    /// `shadowed` messages were removed from the context to make room.
    surfaces: Option<Vec<Surface>>,
}

struct Filter<T> {
    seqs: RangeInclusive<u64>,
    times: T,
    surfaces: Vec<Surface>,
}

impl<T: Fn(u64) -> bool> Filter<T> {
    fn apply(&self, session: Option<&Session>, hit: &Hit) -> Option<Value> {
        let surface = session.map(|session| surface(session, &hit.type_, hit.seq));
        let is_on = self.surfaces.is_empty() || self.surfaces.iter().any(|wanted| json!(wanted).as_str() == surface);
        let mut found = json!({ "seq": hit.seq, "time": date(hit.time), "type": hit.type_, "surface": surface, "snippet": hit.snippet });
        tenon_sdk::tool::drop_nulls(&mut found);
        (is_on && self.seqs.contains(&hit.seq) && (self.times)(hit.time)).then_some(found)
    }
}

impl Tool for Search {
    const NAME: &str = "session_search";
    const DESCRIPTION: &str = "Find other sessions in this folder whose messages, tool calls or results contain some text. \
                               Gives each session's latest match, the most recent session first.";
    const READ_ONLY: bool = true;
    const TIMEOUT_MS: Option<u64> = Some(30_000);

    fn run(self, call: &Call) -> Result<Outcome> {
        let (own, created) = (call.session()?.id(), period(&self.created_at_from, &self.created_at_to)?);
        let (parents, availability) =
            (self.parent_session_ids.unwrap_or_default(), self.availability.unwrap_or_default());
        let is_wanted = |Summary { info, live, .. }: &Summary| {
            let in_family = match &info.parent {
                Some(parent) => {
                    parents.contains(parent) || (parents.is_empty() && self.include_root_sessions != Some(true))
                }
                None => self.include_root_sessions.unwrap_or(parents.is_empty()),
            };
            let is_available = *live || availability.is_empty() || availability.contains(&Availability::Persisted);
            info.id != own && created(info.created_at) && in_family && is_available
        };
        let sessions = sessions::list(&nearby(call, self.session_ids.unwrap_or_default())?, 0, u32::MAX)?;
        let ids: Vec<_> = sessions.into_iter().filter(is_wanted).map(|session| session.info.id).collect();
        if ids.is_empty() {
            return lines(Vec::new(), "There are no such sessions");
        }

        let (seqs, surfaces) = (
            self.event_seq_from.unwrap_or(0)..=self.event_seq_to.unwrap_or(u64::MAX),
            self.event_surfaces.unwrap_or_default(),
        );
        let takes_any = seqs == (0..=u64::MAX) && surfaces.is_empty() && self.event_time_to.is_none();
        let filter = Filter { seqs, times: period(&self.event_time_from, &self.event_time_to)?, surfaces };
        let (per_session, max) =
            if takes_any { (1, MAX_HITS as u32 + 1) } else { (MAX_CANDIDATES, 4 * MAX_CANDIDATES) };
        let query = Query {
            text: self.query,
            among: nearby(call, ids)?,
            types: self.event_types.unwrap_or_default(),
            per_session,
            max,
        };
        let mut found = Vec::new();
        for hits in sessions::search(&query)?.chunk_by(|a, b| a.session.info.id == b.session.info.id) {
            let session =
                (!filter.surfaces.is_empty()).then(|| sessions::inspect(&hits[0].session.info.id)).transpose()?;
            if let Some(hit) = hits.iter().find_map(|hit| filter.apply(session.as_ref(), hit)) {
                let mut item = describe(&hits[0].session);
                item["match"] = hit;
                found.push(item);
            }
        }
        lines(found, "No session matches")
    }
}

impl Tool for EventSearch {
    const NAME: &str = "session_event_search";
    const DESCRIPTION: &str = "Find text in one session's messages, tool calls and results, also those that are no longer in \
                               the context. The latest come first; session_event_read gives one in full.";
    const READ_ONLY: bool = true;
    const TIMEOUT_MS: Option<u64> = Some(30_000);

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = target(call, self.session_id)?;
        // This very call has the text in it.
        let this_step = if session.id() == call.session()?.id() { session.last("step/start")? } else { None };
        let seqs = self.seq_from.unwrap_or(0)
            ..=self.seq_to.unwrap_or(u64::MAX).min(this_step.map_or(u64::MAX, |start| start.seq));
        let filter = Filter {
            seqs,
            times: period(&self.time_from, &self.time_to)?,
            surfaces: self.surfaces.unwrap_or_default(),
        };
        let (among, types) = (nearby(call, vec![session.id()])?, self.event_types.unwrap_or_default());
        let hits = sessions::search(&Query {
            text: self.query,
            among,
            types,
            per_session: MAX_CANDIDATES,
            max: MAX_CANDIDATES,
        })?;
        lines(
            hits.iter().filter_map(|hit| filter.apply(Some(&session), hit)).take(MAX_HITS + 1).collect(),
            "No event matches",
        )
    }
}
