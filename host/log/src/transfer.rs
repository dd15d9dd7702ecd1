//! Export, import and verification.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path};

use serde_json::Value;

use crate::entry::check_type;
use crate::error::require;
use crate::event::{Event, MESSAGE_TYPES, Record, write_line};
use crate::fold::{Fold, Sent};
use crate::frame::{self, Batch, ZSTD_MAGIC};
use crate::info::REPLAY_OF;
use crate::run::Run;
use crate::session::ATTACHMENTS;
use crate::state::State;
use crate::store::{Direction, find};
use crate::{Error, ErrorKind, FORMAT_VERSION, Info, Result, Sessions, Summary, TypeFilter, attachments, dsh};

const EXPORT_PAGE_BYTES: usize = 1 << 20;
const MAX_IMPORT_BYTES: u64 = 512 << 20;
/// Parsed JSON takes up to a hundred times the room of its text.
const MAX_LINE_VALUES: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct ExportPage {
    /// Whole lines of JSONL.
    pub text: String,
    /// The `start` of the next page, if there is one.
    pub next: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verification {
    pub events: u64,
    pub requests: u64,
}

impl Sessions {
    /// A page of the session as JSONL, an event a line. The page at zero opens with the header.
    /// A page ends before a damaged record, so everything up to it can be saved.
    pub async fn export(&self, id: &str, start: u64) -> Result<ExportPage> {
        let id = id.to_owned();
        self.settled(move |sessions| {
            let (info, events) = sessions.header(&id)?;
            let (mut text, mut next) = (Vec::new(), start);
            if start == 0 {
                write_line(&info, &mut text);
            }
            let frames = if start < events {
                frame::page(sessions.store(), &id, start, Direction::Forward)?
            } else {
                Vec::new()
            };
            let mut unwritten = sessions.store().keys(&id, ATTACHMENTS)?;
            let written = frames.iter().try_for_each(|frame| {
                if text.len() >= EXPORT_PAGE_BYTES {
                    return Ok(());
                }
                frame.records(&id, &TypeFilter::all(), |record| {
                    let seqs = record.seqs();
                    require!(seqs.start <= next || text.len() >= EXPORT_PAGE_BYTES, "it is missing from the store");
                    if text.len() < EXPORT_PAGE_BYTES {
                        for event in record.events(&(next..seqs.end)) {
                            let sources = event.sources.as_ref().filter(|seqs| seqs.precede(event.seq));
                            let event = Event { sources: sources.map(|seqs| seqs.spelled_out()), ..event };
                            attachments::export(sessions.store(), &id, &mut unwritten, &event, &mut text)?;
                        }
                        next = next.max(seqs.end);
                    }
                    Ok(())
                })
            });
            if next == start && start < events {
                return Err(written.err().unwrap_or_else(|| frame::missing(&id, start)));
            }
            Ok(ExportPage { text: String::from_utf8_lossy_owned(text), next: (next < events).then_some(next) })
        })
        .await
    }

    /// Checks every record, and rebuilds each request to compare it with the hash logged when it was sent.
    pub async fn verify(&self, id: &str) -> Result<Verification> {
        let id = id.to_owned();
        self.settled(move |sessions| {
            let (events, mut fold, mut requests) = (sessions.header(&id)?.1, Fold::default(), 0);
            frame::scan(sessions.store(), &id, 0..events, &TypeFilter::all(), |record| {
                if let Record::One(event) = &record
                    && &*event.kind == "request/sent"
                {
                    let sent: Sent = event.parse()?;
                    let same = fold.request(&sent)?.hash() == sent.hash;
                    require!(same, "the request rebuilt from the events before it differs from the one that was sent");
                    requests += 1;
                }
                fold.apply(&record)
            })?;
            if fold.at.next_seq == events {
                Ok(Verification { events, requests })
            } else {
                Err(frame::missing(&id, fold.at.next_seq))
            }
        })
        .await
    }

    /// Stores an export or a dsh log, plain or zstd, whole or not at all. `id` and `cwd` replace the header's.
    pub async fn import(
        &self,
        log: impl AsRef<[u8]> + Send + 'static,
        id: Option<String>,
        cwd: Option<String>,
    ) -> Result<Summary> {
        let read = self.blocking(move |sessions| {
            let is_named = id.is_some();
            let (mut batch, attached) = read_log(&decompress(log.as_ref())?, id, cwd)?;
            if !is_named {
                batch.info.id = sessions.id_for(&batch)?;
            }
            Ok((batch, attached))
        });
        let (batch, attached) = read.await?;
        let hold = self.hold_new(&batch.info.id).await?;
        let summary = self.blocking(move |sessions| {
            let _held = (sessions.claim(&batch.info.id)?, hold);
            let Batch { info, title, updated_at, seqs, .. } = &batch;
            let summary = Summary {
                info: info.clone(),
                title: title.clone(),
                updated_at: *updated_at,
                events: seqs.end,
                live: false,
            };
            attached.iter().try_for_each(|(key, bytes)| sessions.store().put(&info.id, key, Some(bytes), None))?;
            sessions.insert(batch)?;
            Ok(summary)
        });
        let summary = summary.await?;
        self.0.writer.sync().await?;
        Ok(summary)
    }

    /// The log's own id, with a number added if another session has that. One that is here already stays a conflict.
    fn id_for(&self, log: &Batch) -> Result<String> {
        let (mut id, mut number) = (log.info.id.clone(), 1);
        while let Some(found) = find(self.store(), &id)?.map(|listing| self.summary(listing)) {
            if found.info.created_at == log.info.created_at && found.title == log.title && found.events >= log.seqs.end
            {
                break;
            }
            number += 1;
            id = format!("{}-{number}", &log.info.id[..log.info.id.floor_char_boundary(190)]);
        }
        Ok(id)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    let message = format!("this is not a whole session log, so nothing was imported: {cause}");
    Error::new(ErrorKind::Invalid, "INVALID_LOG", message)
}

fn decompress(log: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !log.starts_with(&ZSTD_MAGIC) {
        return Ok(Cow::Borrowed(log));
    }
    let mut text = Vec::new();
    match zstd::Decoder::new(log).and_then(|frames| frames.take(MAX_IMPORT_BYTES + 1).read_to_end(&mut text)) {
        // A writer that was killed leaves its last frame unfinished.
        Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Err(unreadable(cause)),
        _ if text.len() as u64 > MAX_IMPORT_BYTES => {
            Err(Error::new(ErrorKind::Limit, "TOO_LARGE", "a log to import may unpack to at most 512 MiB"))
        }
        _ => Ok(Cow::Owned(text)),
    }
}

fn read_log(log: &[u8], id: Option<String>, cwd: Option<String>) -> Result<(Batch, BTreeMap<String, Vec<u8>>)> {
    let log = log.strip_prefix("\u{feff}".as_bytes()).unwrap_or(log);
    let mut lines =
        (1..).zip(log.split_inclusive(|byte| *byte == b'\n')).filter(|(_, line)| !line.trim_ascii().is_empty());
    if let Some((number, _)) = lines.clone().find(|(_, line)| is_too_wide(line)) {
        return Err(unreadable(format!("line {number} has more than {MAX_LINE_VALUES} values")));
    }
    let header = lines.next().and_then(|(_, line)| serde_json::from_slice::<Value>(line).ok());
    let header = header.filter(|header| header["type"] == "session");
    let header = header.ok_or_else(|| unreadable(r#"its first line must be a header with "type":"session""#))?;
    let version =
        header["version"].as_u64().ok_or_else(|| unreadable("its header needs a whole number as `version`"))?;
    let mut upgrade = dsh::Upgrade::for_header(&header, version)?;
    if upgrade.is_none() && version > FORMAT_VERSION.into() {
        return Err(Error::unsupported("the log", version, FORMAT_VERSION));
    }
    let mut found: Info = serde_json::from_value(header).map_err(|cause| unreadable(format!("line 1: {cause}")))?;
    // Policies stand down in a replay, so a file must not be able to claim that it is one.
    found.extra.iter_mut().filter_map(Value::as_object_mut).for_each(|extra| drop(extra.remove(REPLAY_OF)));
    let here = || std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
    let cwd = cwd.or_else(|| Some(found.cwd).filter(|cwd| is_project(cwd))).unwrap_or_else(here);
    let info = Info { version: FORMAT_VERSION, id: id.unwrap_or(found.id), cwd, ..found };
    info.check()?;

    let (mut batch, mut state, mut held) = (Batch::new(info, 0), State::default(), None);
    let mut attached = BTreeMap::new();
    for (number, line) in lines {
        let record = str::from_utf8(line).map_err(Error::ill_formed).and_then(|line| match &mut upgrade {
            Some(upgrade) => Record::parse(&upgrade.line(line)?),
            None => Record::parse(line),
        });
        if record.is_err() && !line.ends_with(b"\n") {
            tracing::warn!("line {number}, the last, was only half written and is left out");
            break;
        }
        let record = record.and_then(|record| {
            if MESSAGE_TYPES.contains(&record.kind()) {
                attached.extend(attachments::import(line)?);
            }
            admit(record, &mut state)
        });
        let record = record.map_err(|cause| unreadable(format!("line {number}: {cause}")))?;
        let apart = match (&mut held, record) {
            (Some(Record::Run(open)), Record::Run(run)) => open.join(run).map(Record::Run),
            (_, record) => Some(record),
        };
        if let Some(done) = apart.and_then(|record| held.replace(record)) {
            batch.push(&done);
        }
    }
    held.iter().for_each(|record| batch.push(record));
    batch.info.seed_length = upgrade.and_then(|upgrade| upgrade.seed_length()).unwrap_or(batch.info.seed_length);
    state.checkpoint(&mut batch);
    Ok((batch, attached))
}

fn is_too_wide(line: &[u8]) -> bool {
    let (mut in_string, mut escaped) = (false, false);
    let mut separators = line.iter().filter(|byte| {
        in_string ^= **byte == b'"' && !escaped;
        escaped = **byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    });
    line.len() > MAX_LINE_VALUES && separators.nth(MAX_LINE_VALUES).is_some()
}

/// A session may write in its folder, so a file cannot choose the user's home, what holds it, or a dot folder in it.
fn is_project(cwd: &str) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let (folder, home) = (real(Path::new(cwd)), real(&std::env::home_dir().unwrap_or_else(|| "/".into())));
    let is_hidden = |rest: &Path| rest.as_os_str().as_encoded_bytes().starts_with(b".");
    let is_wide = home.starts_with(&folder)
        || folder.strip_prefix(&home).is_ok_and(is_hidden)
        || folder.components().any(|part| part == Component::ParentDir);
    if folder.is_absolute() && is_wide {
        tracing::warn!("the log worked in {cwd}, and will go on in the current folder; to choose, import with --cwd");
    }
    cwd.starts_with('/') && !is_wide
}

/// Checks a foreign record, and packs it. Its author goes: a file must not speak for a row here.
fn admit(mut record: Record, state: &mut State) -> Result<Record> {
    match &mut record {
        Record::Run(run) => run.author = None,
        Record::One(event) => event.author = None,
    }
    state.absorb(record.clone())?;
    let Record::One(event) = &mut record else { return Ok(record) };
    check_type(&event.kind)?;
    if MESSAGE_TYPES.contains(&&*event.kind) {
        let added = state.fold.surface.view(|nodes| nodes.iter().rfind(|node| node.seq == event.seq).cloned());
        added.map(|node| node.message()).transpose()?;
    }
    event.sources = event.sources.as_ref().map(|seqs| seqs.iter().collect());
    Ok(Run::of(event).map_or(record, Record::Run))
}
