//! Logs a step's header. The tools' schemas are most of it, so they are fetched only when they may have changed.

use tenon_sdk::log::{LogEntry, Precondition};
use tenon_sdk::messages::{CallConfig, Header};
use tenon_sdk::{Parcel, Result, Scope, Session, keep, prompt::system, registry, tools::runtime};

const TYPE: &str = "request/header";

pub fn log(session: &Session, config: &CallConfig) -> Result<()> {
    let system = system::render(session, config)?;
    let options = session.last("agent/options")?.map(|event| event.seq);
    let inputs = format!("{} {options:?} {} {system}", registry::generation(), serde_json::to_string(config)?);

    // Kept as the seq of the header that was made from the inputs, a space, and the inputs.
    if let Some(kept) = keep::get(Scope::Session, TYPE)?
        && let Some((seq, made_from)) = kept.value.data.split_once(' ')
        && made_from == inputs
        && session.append(&[], Some(&Precondition { type_: TYPE.into(), seq: seq.parse().ok() })).is_ok()
    {
        return Ok(());
    }
    let header = Header { system, tools: runtime::schemas(session)?, config: config.clone() };
    session.append(&[LogEntry::RequestHeader(header)], None)?;
    let logged = session.last(TYPE)?.map(|event| Parcel::text(format!("{} {inputs}", event.seq)));
    keep::put(Scope::Session, TYPE, logged, None)
}
