//! The `rewind` service. All that it needs is in the log: see `tenon-file-log`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tenon_diff::Diff;
use tenon_file_log::{Changed, MAX_FILE_BYTES, digest};
use tenon_sdk::exec::rewind::{Guest, Restoration, RewindPlan, Rewound};
use tenon_sdk::exec::{fs, fs_write};
use tenon_sdk::file_types::{Contents, Expected};
use tenon_sdk::log::{Event, LogEntry};
use tenon_sdk::sessions::{self, Creation, Seed, Selection};
use tenon_sdk::streams::Buffer;
use tenon_sdk::{Error, EventData, Result, Session, jobs};

pub struct Plugin;
tenon_sdk::export!(Plugin: exec::rewind);

impl Guest for Plugin {
    fn plan(session: &Session, turn: u32) -> Result<RewindPlan> {
        let steps = steps(session, boundary(session, turn)?.as_ref())?;
        Ok(RewindPlan { state: fingerprint(&steps), files: steps.into_iter().map(|step| step.shown).collect() })
    }

    fn apply(session: &Session, turn: u32, state: String, overwrite: bool) -> Result<Rewound> {
        let _idle = jobs::hold(session)?;
        let boundary = boundary(session, turn)?;
        let mut steps = steps(session, boundary.as_ref())?;
        if fingerprint(&steps) != state {
            return Err(Error::conflict("REWIND_STALE", "files have changed since the diff was shown; try again"));
        }
        let (info, options) = (session.info(), session.last("agent/options")?);
        let seed = boundary.map(|event| Seed { session: info.id.clone(), through: Some(event.seq) });
        let options = options.filter(|event| seed.is_none() && event.author.is_some());
        let creation = Creation {
            id: None,
            cwd: info.cwd,
            parent: Some(info.id),
            seed,
            depth: 0,
            preset: info.preset,
            extra: None,
        };
        let fork = sessions::create(&creation)?;
        // A fork from the very start copies nothing, and must not get wider permissions by that.
        if let Some(options) = options {
            fork.append(&[LogEntry::custom("agent/options", &options.parse::<Value>()?)?], None)?;
        }

        for step in steps.iter_mut().filter(|step| step.shown.conflict && !overwrite) {
            step.shown.problem = Some("someone else has changed it too".into());
        }
        // What is about to be replaced is stored first, so that nothing is lost for good.
        let mut replaced = BTreeMap::new();
        for step in steps.iter().filter(|step| step.shown.problem.is_none()) {
            replaced.insert(&step.shown.path, step.now.as_ref().map(|now| fork.attach(&now.bytes)).transpose()?);
        }
        fork.append(&[LogEntry::custom("files/rewound", &json!({ "turn": turn, "replaced": replaced }))?], None)?;
        fork.sync()?;
        for step in steps.iter_mut().filter(|step| step.shown.problem.is_none()) {
            step.shown.problem = step.take(session).err().map(|error| error.message);
        }
        let id = fork.id();
        sessions::close(&fork)?;
        Ok(Rewound { fork: id, files: steps.into_iter().map(|step| step.shown).collect() })
    }
}

/// The event that ends the turn, or none for the session's start.
fn boundary(session: &Session, turn: u32) -> Result<Option<Event>> {
    let Some(index) = turn.checked_sub(1) else { return Ok(None) };
    let mut ends = session.read(0, &["turn/end".into()], turn)?;
    if ends.len() <= index as usize {
        let message = format!("the session has no turn {turn}; choose from 0, its start, to {}", ends.len());
        return Err(Error::invalid("INVALID_TURN", message));
    }
    Ok(ends.pop())
}

/// One file's way back.
struct Step {
    shown: Restoration,
    now: Option<Contents>,
    /// None if there was no file.
    then: Option<Buffer>,
}

impl Step {
    /// None if the file is as it was. `changes` are the file's, in order, each with the session that made it.
    fn new(session: &Session, path: &str, changes: &[(&Session, Changed)]) -> Result<Option<Self>> {
        let Some((maker, first)) = changes.first() else { return Ok(None) };
        let location = fs::resolve(session, path)?;
        if location.path != path {
            return Err("it has become a link".into());
        }
        let now = location.info.map(|_| fs::read(session, path, 0, MAX_FILE_BYTES)).transpose()?;
        if first.before.as_deref() == Some("") || now.as_ref().is_some_and(|now| now.info.size > MAX_FILE_BYTES) {
            return Err(format!("it is, or was, over {} MiB", MAX_FILE_BYTES >> 20).into());
        }
        let now_bytes = now.as_ref().map(|now| now.bytes.read(0, MAX_FILE_BYTES));
        let now_digest = now_bytes.as_deref().map(digest);
        if now_digest == first.before {
            return Ok(None);
        }
        let then = first.before.as_ref().map(|id| maker.attachment(id)).transpose()?;
        let then_bytes = then.as_ref().map(|then| then.read(0, MAX_FILE_BYTES));
        // Any state that the agent left counts as its own, since an earlier rewind may have gone back to it.
        let own = changes.iter().position(|(_, change)| now_digest.as_ref() == Some(&change.after));
        let unbroken =
            |last| changes[..=last].windows(2).all(|pair| pair[1].1.before.as_ref() == Some(&pair[0].1.after));
        let diff = Diff::new(path, now_bytes.as_deref(), then_bytes.as_deref()).unified;
        let shown =
            Restoration { path: path.into(), diff, conflict: !own.is_some_and(unbroken), problem: None, extra: None };
        Ok(Some(Self { shown, now, then }))
    }

    fn take(&self, session: &Session) -> Result<()> {
        let expected = self.now.as_ref().map_or(Expected::Absent, |now| Expected::Version(now.info.version.clone()));
        match &self.then {
            Some(bytes) => fs_write::write(session, &self.shown.path, bytes, &expected, None).map(drop),
            None => fs_write::remove(session, &self.shown.path, &expected, None),
        }
    }
}

fn steps(session: &Session, boundary: Option<&Event>) -> Result<Vec<Step>> {
    let (seq, time) = boundary.map_or((0, 0), |event| (event.seq, event.time));
    let subagents = subagents(session)?;
    let starts = subagents.iter().map(|subagent| (subagent, subagent.info().seed_length, time));
    let mut events = Vec::new();
    for (maker, start, time) in starts.chain([(session, seq, 0)]) {
        let changes = maker.read(start, &[Changed::TYPE.into()], u32::MAX)?;
        // An imported event is about another machine's files, and anyone could have written it.
        events.extend(
            changes
                .into_iter()
                .filter(|event| event.author.is_some() && event.time >= time)
                .map(|event| (maker, event)),
        );
    }
    events.sort_by_key(|(_, event)| event.time);
    let mut files = BTreeMap::<String, Vec<_>>::new();
    for (maker, event) in events {
        let change: Changed = event.parse()?;
        files.entry(change.path.clone()).or_default().push((maker, change));
    }
    let step = |(path, changes): (String, Vec<_>)| {
        Step::new(session, &path, &changes).unwrap_or_else(|error| {
            let shown =
                Restoration { path, diff: String::new(), conflict: false, problem: Some(error.message), extra: None };
            Some(Step { shown, now: None, then: None })
        })
    };
    Ok(files.into_iter().filter_map(step).collect())
}

/// At any depth.
fn subagents(session: &Session) -> Result<Vec<Session>> {
    let among = Selection { cwd: Some(session.info().cwd), ids: Vec::new(), top_level: false, extra: None };
    let mut all: Vec<_> = sessions::list(&among, 0, u32::MAX)?.into_iter().map(|summary| summary.info).collect();
    all.sort_by_key(|info| info.depth);
    let mut family = vec![session.id()];
    for info in all.into_iter().filter(|info| info.depth > 0) {
        family.extend(info.parent.filter(|parent| family.contains(parent)).map(|_| info.id));
    }
    family[1..].iter().map(|id| sessions::inspect(id)).collect()
}

fn fingerprint(steps: &[Step]) -> String {
    let versions: Vec<_> =
        steps.iter().map(|step| (&step.shown.path, step.now.as_ref().map(|now| &now.info.version))).collect();
    digest(json!(versions).to_string().as_bytes())
}
