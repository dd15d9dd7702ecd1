//! `tenon run`: one task, with the answer or the events on stdout.
//!
//! The session and how far its log has been shown are in `keep`, so a new version goes on where this one stopped.

mod progress;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_front::{Ending, Item, Launch, output::complain, text::scrub};
use tenon_sdk::agent::{agents, subagents, types::Delivery};
use tenon_sdk::log::Event;
use tenon_sdk::messages::Block;
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::types::Signal;
use tenon_sdk::{Error, ErrorKind, Parcel, Result, Scope, Session, app, context, keep};

use progress::Progress;

const COMPLETED: u8 = 0;
const FAILED: u8 = 1;
const USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;
const MAX_TASK_BYTES: u64 = 8 << 20;
const RUN: &str = "run";

struct Headless;
tenon_sdk::export!(Headless: app);

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    task: String,
    #[serde(default)]
    json: bool,
    #[serde(flatten)]
    launch: Launch,
}

impl app::Guest for Headless {
    fn main(options: String) -> Result<u8> {
        let options: Options = serde_json::from_str(&options)?;
        match Run::adopt_or_start(&options).and_then(Run::complete) {
            Ok(code) => Ok(code),
            Err(error) if is_swapped() => Err(error),
            Err(error) if error.is_cancelled() => Ok(INTERRUPTED),
            Err(error) => {
                complain(&error.message);
                Ok(if matches!(&*error.code, "BAD_TASK" | "INVALID_OPTIONS" | "PRESET_LOCKED") {
                    USAGE
                } else {
                    FAILED
                })
            }
        }
    }
}

struct Run {
    session: Session,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct State {
    json: bool,
    /// The seqs of the run's first event, and of the first that has not been shown.
    start: u64,
    shown: u64,
    /// What the task answered, if it was a slash command.
    command_answer: Option<String>,
}

impl Run {
    fn adopt_or_start(options: &Options) -> Result<Self> {
        if let Some(kept) = keep::get(Scope::Row, RUN)? {
            return Ok(Self { session: kept.value.get(0)?, state: kept.value.parse()? });
        }
        let task = read_task(&options.task)?;
        options.launch.ensure_model()?;
        let tenon_front::Opened { session, start } = options.launch.open()?;
        if options.json {
            print(&(tenon_front::header_json(&session.info()) + "\n"))?;
        }
        let command_answer = agents::command(&session, &task)?;
        if command_answer.is_none() {
            agents::prompt(&session, &[Block::Text(task)], Delivery::Followup)?;
        }
        let run = Self { session, state: State { json: options.json, start, shown: start, command_answer } };
        run.save()?;
        Ok(run)
    }

    fn save(&self) -> Result<()> {
        keep::put(Scope::Row, RUN, Some(Parcel::json(&self.state)?.with(&self.session)), None)
    }

    fn complete(mut self) -> Result<u8> {
        match self.follow() {
            Ok(()) => self.conclude(),
            Err(error) if is_swapped() => self.save().and(Err(error)),
            Err(error) => {
                let cause = context::cancelled().unwrap_or("user".into());
                let _grace = Deadline::grace(3000);
                agents::cancel(&self.session, &cause, false)?;
                if error.is_cancelled() {
                    self.follow()?;
                } else if error.code != "CLOSED" {
                    return Err(error);
                }
                Ok(INTERRUPTED)
            }
        }
    }

    /// Shows the log until the agent is idle, and no subagent can wake it.
    fn follow(&mut self) -> Result<()> {
        let mut progress = if self.state.json { None } else { Progress::on_terminal() };
        let types = match &progress {
            _ if self.state.json => vec!["*"],
            Some(_) => [&Item::TYPES[..], &progress::DELEGATED].concat(),
            None => vec!["turn/end"],
        };
        let types = Vec::from_iter(types.into_iter().map(String::from));
        let mut feed = self.session.follow(self.state.shown, &types)?;
        let (mut signals, mut settled) = (vec![feed.ready()], false);
        loop {
            let tick = progress.as_ref().map(|_| progress::TICK_MS);
            let Some(ready) = tasks::wait(&Vec::from_iter(&signals), tick)? else {
                progress.as_mut().map_or(Ok(()), |progress| progress.show(&[]))?;
                continue;
            };
            if ready > 0 {
                // A new feed says at once where things stand.
                feed = self.session.follow(self.state.shown, &types)?;
                signals = vec![feed.ready()];
            }
            let update = feed.read(4096)?;
            if let Some(progress) = &mut progress {
                progress.show(&update.events)?;
            } else if self.state.json {
                print(&json_lines(&update.events))?;
            }
            self.state.shown = update.events.last().map_or(self.state.shown, |event| event.seq + 1);
            if !update.idle {
                settled = false;
                continue;
            }
            if settled {
                return progress.map_or(Ok(()), |mut progress| progress.sum_up(&self.session, self.state.start));
            }
            let outstanding = self.outstanding()?;
            settled = outstanding.is_empty();
            if settled {
                // The last subagent may have ended, and been answered, since that read.
                feed = self.session.follow(self.state.shown, &types)?;
            }
            signals = [feed.ready()].into_iter().chain(outstanding).collect();
        }
    }

    fn conclude(self) -> Result<u8> {
        let end = self.last_own("turn/end")?;
        let unread = end.as_ref().map_or(Ok(false), |end| self.left_unread(end))?;
        let (answer, ending) = match (end.as_ref().and_then(Item::of), &self.state.command_answer) {
            (Some(Item::End(Ending::Completed)), _) if unread => {
                let cause = "the budget was used up before the agent heard from its subagents; continue the session";
                (String::new(), Ending::Failed(cause.into()))
            }
            (Some(Item::End(ending)), _) => (tenon_front::last_answer(&self.session, self.state.start)?, ending),
            (_, Some(answer)) => (answer.clone(), Ending::Completed),
            _ => (String::new(), Ending::Failed("the agent stopped without taking a turn".into())),
        };
        if !self.state.json && !answer.is_empty() {
            let printed = print(&format!("{}\n", answer.trim_end_matches('\n')));
            printed.or_else(|error| if error.code == "CLOSED" { Ok(()) } else { Err(error) })?;
        }
        match ending {
            Ending::Completed => self.session.commit().map(|()| COMPLETED),
            Ending::Stopped => Ok(INTERRUPTED),
            Ending::Failed(cause) => Err(Error::from(cause)),
        }
    }

    /// What to wait for while the agent is idle: the subagents that will wake it.
    fn outstanding(&self) -> Result<Vec<Signal>> {
        if self.last_own("subagent/started")?.is_none() {
            return Ok(Vec::new());
        }
        let went_well = |end| matches!(Item::of(&end), Some(Item::End(Ending::Completed)));
        if !self.last_own("turn/end")?.is_none_or(went_well) {
            subagents::stop(&self.session, None)?;
        }
        subagents::outstanding(&self.session)
    }

    /// Whether a subagent finished after the last turn. It wakes no agent whose budget is used up.
    fn left_unread(&self, end: &Event) -> Result<bool> {
        let later = self.session.read(end.seq, &["subagent/finished".into()], u32::MAX)?;
        Ok(later.iter().any(|event| event.parse::<Value>().is_ok_and(|data| data["stopReason"] != "aborted")))
    }

    fn last_own(&self, kind: &str) -> Result<Option<Event>> {
        Ok(self.session.last(kind)?.filter(|event| event.seq >= self.state.start))
    }
}

fn read_task(argument: &str) -> Result<String> {
    let refuse = |message: &str| Error::invalid("BAD_TASK", message);
    let mut task = argument.to_owned();
    if argument == "-" {
        let input = stdio::stdin().read_all(MAX_TASK_BYTES).map_err(|error| match error.kind {
            ErrorKind::Limit => refuse("the task on stdin is larger than 8 MiB; put it in a file, and name that"),
            _ => error,
        })?;
        let text = String::from_utf8(input.read(0, MAX_TASK_BYTES));
        task = text.map_err(|_| refuse("the task on stdin is not UTF-8; convert it, for example with iconv"))?;
    }
    let task = task.trim_start_matches('\u{feff}').trim_start_matches(['\r', '\n']).trim_end();
    if task.is_empty() {
        return Err(refuse("the task is empty; say what to do, as in: tenon run \"fix the failing test\""));
    }
    Ok(task.into())
}

fn json_lines(events: &[Event]) -> String {
    let mut lines = String::new();
    for event in events {
        tenon_front::event_json(event, &mut lines);
        lines.push('\n');
    }
    lines
}

/// A pipe gets the text exactly; a terminal gets nothing that it would act on.
fn print(text: &str) -> Result<()> {
    let text = if stdio::is_terminal(StandardStream::Stdout) { scrub(text) } else { text.into() };
    stdio::stdout().write(text.as_bytes()).map_err(|error| error.context("cannot write to stdout"))
}

fn is_swapped() -> bool {
    context::cancelled().is_some_and(|cause| cause == "swapped")
}
