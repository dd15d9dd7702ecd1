//! Sessions and search hits as JSON.

use serde::Serialize;
use tenon_sdk::sessions::{Hit, Summary};

/// A session in a list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed<'a> {
    id: &'a str,
    title: Option<&'a str>,
    cwd: &'a str,
    created_at: u64,
    updated_at: u64,
    events: u64,
    parent_session: Option<&'a str>,
    delegation_depth: u32,
}

impl<'a> From<&'a Summary> for Listed<'a> {
    fn from(Summary { info, title, updated_at, events, .. }: &'a Summary) -> Self {
        Self {
            id: &info.id,
            title: title.as_deref(),
            cwd: &info.cwd,
            created_at: info.created_at,
            updated_at: *updated_at,
            events: *events,
            parent_session: info.parent.as_deref(),
            delegation_depth: info.depth,
        }
    }
}

#[derive(Serialize)]
pub struct Found<'a> {
    session: Listed<'a>,
    seq: u64,
    time: u64,
    r#type: &'a str,
    snippet: &'a str,
}

impl<'a> From<&'a Hit> for Found<'a> {
    fn from(Hit { session, seq, time, type_, snippet }: &'a Hit) -> Self {
        Self { session: session.into(), seq: *seq, time: *time, r#type: type_, snippet }
    }
}
