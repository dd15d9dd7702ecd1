//! Full-text search. Any text is found anywhere, in any letter case and any script.
//!
//! The index is a separate FTS5 database of which trigrams each event has. It holds no text, and only
//! proposes events: each is then read from the store and checked. What it lacks is read in full. It catches
//! up after each search, for about as long as that took, so neither a step nor a first search pays for all of it.
//! It can be deleted at any time.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior::Immediate, params};
use serde_json::Value;

use crate::event::{Event, Record};
use crate::frame::{self, scan};
use crate::store::{Direction, IN_MEMORY, Listing, Selection, Store};
use crate::{Error, ErrorKind, Result, Sessions, Summary, TypeFilter};

const SEARCHED: [&str; 6] =
    ["user/message", "assistant/message", "tool/call", "tool/result", "session/title", "turn/end"];
/// An event's rowid is its session's key and its seq in one integer.
const SCHEMA: &str = "
    PRAGMA page_size = 1024; PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS indexed (key INTEGER PRIMARY KEY, id TEXT UNIQUE, header TEXT, events INTEGER);
    CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING
        fts5(text, content = '', contentless_delete = 1, detail = none, tokenize = 'trigram case_sensitive 1');
    CREATE VIRTUAL TABLE IF NOT EXISTS occurrences USING fts5vocab(trigrams, instance);";
/// One or two letters are looked up as the start of a trigram, unless they occur this often.
const COMMON: usize = 20_000;
const MAX_QUERY_BYTES: usize = 4096;
const SNIPPET_CHARS: usize = 240;
const LEAST_INDEXING: Duration = Duration::from_millis(40);
/// How many events are indexed between two looks at the clock.
const STRIDE: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub text: String,
    pub among: Selection,
    /// Empty means all.
    pub types: TypeFilter,
    pub per_session: usize,
    pub max: usize,
}

#[derive(Clone, Debug)]
pub struct Hit {
    pub session: Summary,
    pub seq: u64,
    pub time: u64,
    pub kind: String,
    pub snippet: String,
}

impl Sessions {
    /// The most recently active sessions come first, and within each the latest events. A search for no hits brings
    /// the index up to date.
    pub async fn search(&self, query: Query) -> Result<Vec<Hit>> {
        let needle: String = query.text.trim().chars().map(plain).collect();
        if needle.is_empty() || query.text.len() > MAX_QUERY_BYTES {
            return Err(Error::new(ErrorKind::Invalid, "INVALID_QUERY", "give 1 to 4096 bytes of text to search for"));
        }
        let types = TypeFilter::new(SEARCHED.iter().filter(|kind| query.types.is_empty() || query.types.matches(kind)));
        self.settled(move |sessions| {
            let listings = sessions.store().list(&query.among, 0, usize::MAX)?;
            let (index, started) = (&sessions.0.index, Instant::now());
            let slower = |error: &Error| tracing::warn!("searching without the index, which is slower: {error}");
            let proposed = index.propose(&listings, &needle).inspect_err(slower).unwrap_or_default();
            let mut hits = Vec::new();
            for (at, listing) in listings.iter().enumerate() {
                let max = query.per_session.min(query.max - hits.len());
                let found = check(
                    sessions.store(),
                    listing,
                    proposed.get(at).unwrap_or(&Proposal::default()),
                    &types,
                    &needle,
                    max,
                );
                hits.extend(found.into_iter().map(|(event, snippet)| {
                    let (session, kind) = (sessions.summary(listing.clone()), event.kind.to_string());
                    Hit { session, seq: event.seq, time: event.time, kind, snippet }
                }));
            }
            let until = (query.max > 0).then(|| Instant::now() + started.elapsed().max(LEAST_INDEXING));
            let behind = listings.iter().zip(&proposed).filter(|(listing, known)| known.indexed < listing.events);
            let behind: Vec<_> = behind.map(|(listing, _)| listing).collect();
            if !behind.is_empty() {
                let _ = index.using(|db| catch_up(db, sessions.store(), &behind, until)).inspect_err(slower);
            }
            Ok(hits)
        })
        .await
    }
}

/// The events of a session that may match: these seqs, in order, and all from `indexed` on.
#[derive(Default)]
struct Proposal {
    seqs: Vec<u64>,
    indexed: u64,
}

/// The latest `max` matches among the proposed events. A damaged session gives what can be read.
fn check(
    store: &dyn Store,
    session: &Listing,
    Proposal { seqs, indexed }: &Proposal,
    types: &TypeFilter,
    needle: &str,
    max: usize,
) -> Vec<(Event, String)> {
    let before = |end: u64| match end > *indexed {
        true => Some(end - 1),
        false => seqs[..seqs.partition_point(|seq| *seq < end)].last().copied(),
    };
    let (mut found, mut end, mut frames) = (Vec::new(), session.events, Vec::new());
    while found.len() < max
        && let Some(seq) = before(end)
    {
        frames.retain(|frame: &frame::Frame| frame.seqs.start <= seq);
        if frames.is_empty() {
            frames = frame::page(store, &session.id, seq, Direction::Backward).unwrap_or_default();
        }
        let Some(frame) = frames.pop() else { break };
        let mut events = Vec::new();
        let _ = frame.records(&session.id, types, |record| {
            events.extend(record.events(&(0..end)));
            Ok(())
        });
        events.retain(|event| event.seq >= *indexed || seqs.binary_search(&event.seq).is_ok());
        let matches =
            events.into_iter().rev().filter_map(|event| snippet(&text_of(&event), needle).map(|text| (event, text)));
        found.extend(matches.take(max - found.len()));
        end = frame.seqs.start.min(seq);
    }
    found
}

pub(crate) struct Index {
    path: PathBuf,
    db: Mutex<Option<Connection>>,
}

impl Index {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), db: Mutex::default() }
    }

    /// One for each session, or none at all if the text is so short and common that reading is quicker.
    fn propose(&self, sessions: &[Listing], needle: &str) -> Result<Vec<Proposal>> {
        if sessions.is_empty() {
            return Ok(Vec::new());
        }
        self.using(|db| {
            let db = db.transaction()?;
            let known = progress_of_all(&db, sessions)?;
            let keys = || known.iter().flatten().map(|(key, _)| *key);
            let rowids = keys().min().unwrap_or(0) << 32..(keys().max().unwrap_or(0) + 1) << 32;
            let Some(rowids) = candidates(&db, needle, rowids)? else { return Ok(Vec::new()) };
            let mut seqs: HashMap<u64, Vec<u64>> = HashMap::new();
            for rowid in rowids {
                seqs.entry(rowid >> 32).or_default().push(rowid & u64::from(u32::MAX));
            }
            let mut proposal = |(key, indexed)| Proposal { seqs: seqs.remove(&key).unwrap_or_default(), indexed };
            Ok(known.iter().map(|known| known.map(&mut proposal).unwrap_or_default()).collect())
        })
    }

    pub fn forget(&self, id: &str) -> Result<()> {
        if !self.path.exists() && self.db.lock().is_none() {
            return Ok(());
        }
        self.using(|db| {
            let transaction = db.transaction_with_behavior(Immediate)?;
            if remove(&transaction, id)? {
                // Until its segments are merged, FTS5 only marks entries as gone.
                transaction.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')", [])?;
            }
            transaction.commit()
        })
    }

    /// A damaged index is thrown away and built again.
    fn using<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        let mut slot = self.db.lock();
        let mut attempt = || {
            let mut db = slot.take().map_or_else(|| self.connect(), Ok)?;
            work(&mut db).inspect(|_| *slot = Some(db))
        };
        let result = attempt().or_else(|error| match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) if std::fs::remove_file(&self.path).is_ok() => attempt(),
            _ => Err(error),
        });
        result.map_err(|cause| Error::storage(&self.path, cause))
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        // SQLite would make the file readable by all. If this fails, opening it says why.
        if self.path != Path::new(IN_MEMORY) {
            let _ = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.path);
        }
        let db = Connection::open(&self.path)?;
        db.busy_timeout(std::time::Duration::from_secs(120))?;
        db.execute_batch(SCHEMA)?;
        Ok(db)
    }
}

/// The rowids of the events that may hold the text, in order. Those outside `among` may be left out.
fn candidates(db: &Connection, needle: &str, among: Range<u64>) -> rusqlite::Result<Option<Vec<u64>>> {
    let letters: Vec<char> = spaced(needle).collect();
    if letters.len() < 3 {
        let sql = "SELECT doc FROM occurrences WHERE term >= ?1 AND term <= ?1 || char(0x10ffff, 0x10ffff) LIMIT ?2";
        let mut statement = db.prepare_cached(sql)?;
        let rowids = statement.query_map(params![String::from_iter(letters), COMMON], |row| row.get(0))?;
        let mut rowids = rowids.collect::<Result<Vec<u64>, _>>()?;
        rowids.sort_unstable();
        return Ok((rowids.len() < COMMON).then_some(rowids));
    }
    let trigrams: BTreeSet<String> = letters.windows(3).take(64).map(|three| three.iter().collect()).collect();
    let terms: Vec<_> = trigrams.iter().map(|trigram| format!("\"{}\"", trigram.replace('"', "\"\""))).collect();
    let mut statement = db.prepare_cached("SELECT rowid FROM trigrams(?) WHERE rowid >= ? AND rowid < ?")?;
    let rowids = statement.query_map(params![terms.join(" "), among.start, among.end], |row| row.get(0))?;
    rowids.collect::<Result<_, _>>().map(Some)
}

/// A session's key, and how many of its events are indexed.
fn progress(db: &Connection, session: &Listing) -> rusqlite::Result<Option<(u64, u64)>> {
    let mut statement = db.prepare_cached("SELECT key, events FROM indexed WHERE id = ? AND header = ?")?;
    statement.query_row([&session.id, &session.header], |row| row.try_into()).optional()
}

/// One pass over the table, which costs a fraction of a lookup for each.
fn progress_of_all(db: &Connection, sessions: &[Listing]) -> rusqlite::Result<Vec<Option<(u64, u64)>>> {
    let positions: HashMap<&str, usize> = sessions.iter().enumerate().map(|(at, it)| (&*it.id, at)).collect();
    let mut statement = db.prepare_cached("SELECT id, header, key, events FROM indexed")?;
    let (mut rows, mut known) = (statement.query([])?, vec![None; sessions.len()]);
    while let Some(row) = rows.next()? {
        if let Some(&at) = positions.get(row.get_ref(0)?.as_str()?)
            && sessions[at].header == row.get_ref(1)?.as_str()?
        {
            known[at] = Some((row.get(2)?, row.get(3)?));
        }
    }
    Ok(known)
}

/// Indexes what is new in these sessions, until they are done or the time has come.
fn catch_up(
    db: &mut Connection,
    store: &dyn Store,
    behind: &[&Listing],
    until: Option<Instant>,
) -> rusqlite::Result<()> {
    // In parts, so that an interruption loses little.
    for part in behind.chunks(1000) {
        let db = db.transaction_with_behavior(Immediate)?;
        for session in part {
            let Listing { id, header, events, .. } = session;
            let (key, indexed) = match progress(&db, session)? {
                Some(progress) => progress,
                None => {
                    remove(&db, id)?;
                    (db.prepare_cached("INSERT INTO indexed VALUES (NULL, ?, ?, 0)")?.insert([id, header])? as u64, 0)
                }
            };
            for start in (indexed..*events).step_by(STRIDE as usize) {
                index(&db, store, id, key, start..(start + STRIDE).min(*events))?;
                if until.is_some_and(|until| Instant::now() > until) {
                    return db.commit();
                }
            }
        }
        db.commit()?;
    }
    Ok(())
}

fn index(db: &Connection, store: &dyn Store, id: &str, key: u64, seqs: Range<u64>) -> rusqlite::Result<()> {
    let (mut insert, mut inserted) = (db.prepare_cached("INSERT INTO trigrams (rowid, text) VALUES (?, ?)")?, Ok(0));
    let scanned = scan(store, id, seqs.clone(), &TypeFilter::new(SEARCHED), |record| {
        if let (Record::One(event), Ok(_)) = (&record, &inserted) {
            let text: String = spaced(&text_of(event)).collect();
            if !text.is_empty() {
                // With the padding, the last two letters start trigrams too.
                inserted = insert.execute(params![key << 32 | event.seq, text + "  "]);
            }
        }
        Ok(())
    });
    inserted?;
    if let Err(error) = scanned {
        tracing::warn!("only part of a session can be searched: {error}");
    }
    db.prepare_cached("UPDATE indexed SET events = ? WHERE key = ?")?.execute([seqs.end, key]).map(drop)
}

fn remove(db: &Connection, id: &str) -> rusqlite::Result<bool> {
    let mut statement = db.prepare_cached("DELETE FROM indexed WHERE id = ? RETURNING key")?;
    let Some(key) = statement.query_row([id], |row| row.get::<_, u64>(0)).optional()? else { return Ok(false) };
    db.execute("DELETE FROM trigrams WHERE rowid >= ?1 << 32 AND rowid < (?1 + 1) << 32", [key])?;
    Ok(true)
}

/// What a person would call the event's text. Reasoning is left out.
fn text_of(event: &Event) -> String {
    fn blocks(content: &Value, text: &mut Vec<String>) {
        for block in content.as_array().into_iter().flatten() {
            text.extend(block["text"].as_str().filter(|_| block["type"] == "text").map(Into::into));
            blocks(&block["content"], text);
        }
    }
    fn leaves(value: &Value, text: &mut Vec<String>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| leaves(item, text)),
            Value::Object(fields) => fields.values().for_each(|field| leaves(field, text)),
            Value::String(leaf) => text.push(leaf.clone()),
            Value::Number(leaf) => text.push(leaf.to_string()),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let (data, mut text) = (event.parse::<Value>().unwrap_or_default(), Vec::new());
    match &*event.kind {
        "user/message" => blocks(&data["content"], &mut text),
        "session/title" => leaves(&data["title"], &mut text),
        "turn/end" => leaves(&data["reason"]["error"], &mut text),
        "tool/call" => {
            let decoded = data["arguments"].as_str().and_then(|arguments| serde_json::from_str(arguments).ok());
            leaves(&data["name"], &mut text);
            leaves(decoded.as_ref().unwrap_or(&data["arguments"]), &mut text);
        }
        _ => blocks(&data["message"]["content"], &mut text),
    }
    text.join("\n")
}

/// One letter for one, so that a position in the plain text is a position in the text.
fn plain(letter: char) -> char {
    match letter {
        _ if letter.is_control() || letter.is_whitespace() => ' ',
        'ς' => 'σ',
        _ => letter.to_lowercase().next().unwrap_or(letter),
    }
}

/// Most Chinese, Japanese and Korean words have two characters. A filler after each makes them long enough for a trigram.
fn spaced(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(plain).flat_map(|letter| [Some(letter), (letter >= '\u{2e80}').then_some('\u{1f}')]).flatten()
}

fn snippet(text: &str, needle: &str) -> Option<String> {
    let plain_text: String = text.chars().map(plain).collect();
    let at = plain_text[..plain_text.find(needle)?].chars().count();
    let start = at.saturating_sub(SNIPPET_CHARS / 6);
    let mut letters = text.chars().skip(start).map(|letter| if letter.is_control() { ' ' } else { letter });
    let shown: String = letters.by_ref().take(SNIPPET_CHARS).collect();
    let mark = |cut: bool| if cut { "…" } else { "" };
    Some(format!(
        "{}{}{}",
        mark(start > 0),
        shown.split_whitespace().collect::<Vec<_>>().join(" "),
        mark(letters.next().is_some())
    ))
}
