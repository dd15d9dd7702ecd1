//! `tenon run`: one task, with the answer or the events on stdout.
//!
//! The session and how far its log has been shown are in `keep`, so a new version goes on where this one stopped.

mod progress;

use serde::{Deserialize, Serialize};
use tenon_front::{Ending, Item, Launch, output::complain, text::scrub};
use tenon_sdk::agent::{agents, types::Delivery};
use tenon_sdk::log::Event;
use tenon_sdk::messages::Block;
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::tasks::{self, Deadline};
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

    /// Shows the log until the agent is idle.
    fn follow(&mut self) -> Result<()> {
        let mut progress = if self.state.json { None } else { Progress::on_terminal() };
        let types: &[&str] = match &progress {
            _ if self.state.json => &["*"],
            Some(_) => &Item::TYPES,
            None => &["turn/end"],
        };
        let feed = self.session.follow(self.state.shown, &Vec::from_iter(types.iter().map(|name| name.to_string())))?;
        let ready = feed.ready();
        loop {
            if let Some(progress) = &mut progress {
                while tasks::wait(&[&ready], Some(progress::TICK_MS))?.is_none() {
                    progress.show(&[])?;
                }
            }
            let update = feed.read(4096)?;
            if let Some(progress) = &mut progress {
                progress.show(&update.events)?;
            } else if self.state.json {
                print(&json_lines(&update.events))?;
            }
            self.state.shown = update.events.last().map_or(self.state.shown, |event| event.seq + 1);
            if update.idle {
                if let Some(progress) = &mut progress {
                    progress.sum_up(&self.session, self.state.start)?;
                }
                return Ok(());
            }
        }
    }

    fn conclude(self) -> Result<u8> {
        let ending = self.session.last("turn/end")?.filter(|event| event.seq >= self.state.start);
        let (answer, ending) = match (ending.as_ref().and_then(Item::of), &self.state.command_answer) {
            (Some(Item::End(ending)), _) => (self.last_answer()?, ending),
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

    /// The last thing that the model said in this run.
    fn last_answer(&self) -> Result<String> {
        let (mut end, types) = (self.session.position().next_seq, ["assistant/message".to_owned()]);
        while let Some(event) =
            self.session.read_back(end, &types, 1)?.pop().filter(|last| last.seq >= self.state.start)
        {
            match Item::of(&event) {
                Some(Item::Assistant { text, .. }) if !text.trim().is_empty() => return Ok(text),
                _ => end = event.seq,
            }
        }
        Ok(String::new())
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
