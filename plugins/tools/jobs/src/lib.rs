//! The `background` service. A job is a process and a capture of its output, kept with the session.

mod notice;
mod tools;

use serde::{Deserialize, Serialize};
use tenon_commands::{ended_within, excerpt_text, is_ready, without_partial_character};
use tenon_sdk::exec::background::{Guest, Job, Progress};
use tenon_sdk::processes::{Capture, Exit, Process};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, keep};

const HEAD_BYTES: u32 = 16_000;
const TAIL_BYTES: u32 = 32_000;
const GRACE_MS: u32 = 3000;
/// Ended jobs beyond this many are forgotten, the oldest first.
const MAX_ENDED: usize = 64;
const PREFIX: &str = "job/";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    max_running: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    id: String,
    number: u64,
    label: String,
    /// How much of the output has been read.
    offset: u64,
    killed: bool,
    /// The agent knows that it has ended.
    reported: bool,
}

struct Kept {
    state: State,
    process: Process,
    output: Capture,
}

impl Kept {
    fn load(id: &str) -> Result<Self> {
        let unknown = || Error::not_found("NO_JOB", format!("there is no job `{id}`; job_list shows those that exist"));
        let parcel = keep::get(Scope::Session, &format!("{PREFIX}{id}"))?.ok_or_else(unknown)?.value;
        Ok(Self { state: parcel.parse()?, process: parcel.get(0)?, output: parcel.get(1)? })
    }

    fn all() -> Result<Vec<Self>> {
        let keys = keep::keys(Scope::Session, PREFIX)?;
        let mut all = keys.iter().map(|key| Self::load(&key[PREFIX.len()..])).collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|kept| kept.state.number);
        Ok(all)
    }

    /// Changes a job while no other call does.
    fn update<T>(id: &str, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _lock = keep::acquire(Scope::Session, id)?;
        let mut kept = Self::load(id)?;
        let result = change(&mut kept)?;
        kept.save().map(|()| result)
    }

    fn save(&self) -> Result<()> {
        let parcel = Parcel::json(&self.state)?.with(&self.process).with(&self.output);
        keep::put(Scope::Session, &format!("{PREFIX}{}", self.state.id), Some(parcel), None)
    }

    fn job(&self) -> Result<Job> {
        let lost = |_| Exit { code: None, signal: None, lingers: false, changed: Vec::new(), extra: None };
        let exit = is_ready(&self.process.ready())?.then(|| self.process.wait().unwrap_or_else(lost));
        Ok(Job {
            id: self.state.id.clone(),
            label: self.state.label.clone(),
            exit,
            killed: self.state.killed,
            extra: None,
        })
    }

    fn read(&mut self) -> Result<Progress> {
        let job = self.job()?;
        if job.exit.is_some() {
            ended_within(&[&self.output], 100);
            self.state.reported = true;
        }
        let mut excerpt = self.output.excerpt(self.state.offset, HEAD_BYTES, TAIL_BYTES);
        let last = if excerpt.tail.is_empty() { &mut excerpt.head } else { &mut excerpt.tail };
        let unfinished = if job.exit.is_none() { last.len() - without_partial_character(last).len() } else { 0 };
        last.truncate(last.len() - unfinished);
        self.state.offset = excerpt.end - unfinished as u64;
        let mut output = excerpt_text(&excerpt);
        if let Some(Err(error)) = job.exit.as_ref().map(|_| self.process.wait()) {
            output += &format!("\n[the job failed: {error}]");
        }
        Ok(Progress { job, output })
    }
}

struct Plugin;
tenon_sdk::export_tools!(Plugin: exec::background, worker => tools::Output, tools::List, tools::Kill);

impl Guest for Plugin {
    fn add(_: &Session, kind: String, label: String, process: &Process) -> Result<String> {
        let _lock = keep::acquire(Scope::Session, "")?;
        let jobs = Kept::all()?;
        let number = jobs.last().map_or(0, |last| last.state.number) + 1;
        let ended: Vec<_> = jobs.iter().filter(|kept| is_ready(&kept.process.gone()) == Ok(true)).collect();
        let limit = tenon_sdk::config::<Config>()?.max_running.unwrap_or(10);
        if jobs.len() - ended.len() >= limit {
            return Err(Error::limit("JOB_LIMIT", format!("{limit} jobs are running; wait for one, or use job_kill")));
        }
        for old in ended.iter().rev().skip(MAX_ENDED) {
            keep::put(Scope::Session, &format!("{PREFIX}{}", old.state.id), None, None)?;
        }

        let stream = process.stdout().unwrap_or_else(|| tenon_sdk::streams::pipe().1);
        let output = Capture::start(&stream, HEAD_BYTES, HEAD_BYTES + TAIL_BYTES, 0)?;
        let id = format!("{kind}-{number}");
        let label = label.lines().next().unwrap_or_default().chars().take(200).collect();
        let state = State { id: id.clone(), number, label, ..State::default() };
        Kept { state, process: Parcel::empty().with(process).get(0)?, output }.save()?;
        tasks::spawn("notice", Parcel::text(&id), Owner::Session)?;
        Ok(id)
    }

    fn jobs(_: &Session) -> Result<Vec<Job>> {
        Kept::all()?.iter().map(Kept::job).collect()
    }

    fn read(_: &Session, id: String, wait_ms: u64) -> Result<Progress> {
        // Waiting under the lock keeps the notice back, which this read makes needless.
        Kept::update(&id, |kept| tasks::wait(&[&kept.process.ready()], Some(wait_ms)).and_then(|_| kept.read()))
    }

    fn kill(_: &Session, id: String) -> Result<Job> {
        let kept = Kept::load(&id)?;
        let was_running = !is_ready(&kept.process.ready())?;
        // This mark needs no lock, which a reader may hold until the job has ended.
        Scope::Session.keep(&notice::silenced(&id), &true)?;
        kept.process.terminate(GRACE_MS);
        tasks::wait(&[&kept.process.gone()], Some(2 * u64::from(GRACE_MS)))?;
        Kept::update(&id, |kept| {
            kept.state.killed |= was_running;
            kept.job()
        })
    }
}

fn status(job: &Job) -> String {
    match &job.exit {
        None => "[running]".into(),
        Some(_) if job.killed => "[killed]".into(),
        Some(exit) => tenon_commands::describe_exit(exit),
    }
}
