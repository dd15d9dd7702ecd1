//! Progress on a terminal: a line for each thing done, above one that says what is happening now.

use std::time::Instant;

use serde_json::Value;
use tenon_front::text::{one_line, scrub};
use tenon_front::{Item, describe_tally, summarize_call};
use tenon_sdk::agent::usage::{self, Spending, Tally};
use tenon_sdk::log::Event;
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::tasks::Deadline;
use tenon_sdk::{Result, Session, context};

pub const TICK_MS: u64 = 100;
/// Work that goes on within a call, or beside the agent.
pub const DELEGATED: [&str; 4] =
    ["subagent/started", "subagent/finished", "tool/code-dispatch-start", "workflow/progress"];
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";
const DIM: &str = "2";
const RED: &str = "31";
const YELLOW: &str = "33";
const CYAN: &str = "36";

pub struct Progress {
    /// False on a terminal that cannot move its cursor.
    has_status: bool,
    has_colour: bool,
    began: Instant,
    /// When the status line was last drawn.
    tick: Option<u64>,
    activity: &'static str,
    /// When a failed request is next tried, in ticks.
    retry_at: u64,
    /// The end of the line that the model is writing.
    streaming: String,
    unwritten: String,
    /// The id and label of each subagent that is at work.
    subagents: Vec<(Value, String)>,
}

impl Progress {
    pub fn on_terminal() -> Option<Self> {
        stdio::is_terminal(StandardStream::Stderr).then(|| {
            let variable = |name| context::variable(name).ok().flatten().unwrap_or_default();
            let has_status = variable("TERM") != "dumb";
            Self {
                has_status,
                has_colour: has_status && variable("NO_COLOR").is_empty(),
                began: Instant::now(),
                tick: None,
                activity: "starting",
                retry_at: 0,
                streaming: String::new(),
                unwritten: String::new(),
                subagents: Vec::new(),
            }
        })
    }

    pub fn show(&mut self, events: &[Event]) -> Result<()> {
        let width = stdio::size().map_or(80, |window| window.columns as usize).max(20) - 1;
        for event in events {
            match Item::of(event) {
                Some(item) => self.take(item, width),
                None if DELEGATED.contains(&&*event.type_) => self.take_delegated(event, width),
                None => {}
            }
        }
        let tick = self.began.elapsed().as_millis() as u64 / TICK_MS;
        if let Some(retry) = events.iter().rfind(|event| event.type_ == "llm/retry") {
            self.retry_at = tick + retry.parse::<serde_json::Value>()?["delayMs"].as_u64().unwrap_or(0) / TICK_MS;
        }
        if self.activity == "waiting" {
            let left = (self.retry_at.saturating_sub(tick) * TICK_MS).div_ceil(1000);
            self.streaming = if left > 0 { format!("{left} s to try again") } else { String::new() };
        }
        if self.unwritten.is_empty() && self.tick == Some(tick) {
            return Ok(());
        }
        self.tick = Some(tick);
        let mut text = std::mem::take(&mut self.unwritten);
        if self.has_status {
            let (frame, seconds) = (SPINNER[tick as usize % SPINNER.len()], tick * TICK_MS / 1000);
            let status = one_line(&format!("{frame} {seconds}s {} {}", self.activity, self.streaming), width);
            // With wrapping off, wide characters cannot spill onto a line that would not be erased. The cursor waits
            // at the start, so that a warning from elsewhere writes over the status.
            text = format!("{ERASE_LINE}{text}\x1b[?7l{}\x1b[?7h\r", self.paint(DIM, &status));
        }
        stdio::stderr().write(text.as_bytes())
    }

    /// Shows what the turn cost, if one was taken since `start` and a row counts usage.
    pub fn sum_up(&mut self, session: &Session, start: u64) -> Result<()> {
        if session.last("turn/start")?.is_some_and(|turn| turn.seq >= start)
            && let Ok(Spending { turn: turn @ Tally { replies: 1.., .. }, .. }) = usage::spent(session)
        {
            self.line(DIM, &format!("{:.1?}, {}", self.began.elapsed(), describe_tally(&turn)));
        }
        self.show(&[])
    }

    fn take(&mut self, item: Item, width: usize) {
        match item {
            Item::Asking => self.begin("waiting for the model"),
            Item::ReasoningDelta(delta) => self.stream("thinking:", &delta, width),
            Item::TextDelta(delta) => self.stream("writing:", &delta, width),
            // What the model says without a call is the answer, which goes to stdout.
            Item::Assistant { text, calls_tools: true, .. } if !text.trim().is_empty() => {
                self.line("", scrub(&text).trim())
            }
            Item::Call { name, arguments, .. } => {
                self.line(CYAN, &format!("• {}", summarize_call(&name, &arguments, width - 2)));
                self.begin("running");
            }
            Item::Result { is_error: true, text, .. } => self.line(RED, &format!("  {}", one_line(&text, width - 2))),
            Item::Notice(text) => {
                self.line(YELLOW, &one_line(&text, 400));
                self.begin("waiting");
            }
            Item::End(_) if !self.subagents.is_empty() => self.begin("waiting for subagents"),
            _ => {}
        }
    }

    fn take_delegated(&mut self, event: &Event, width: usize) {
        let data: Value = event.parse().unwrap_or_default();
        let text = |key: &str| data[key].as_str().unwrap_or_default();
        let line = match &*event.type_ {
            "subagent/started" => return self.subagents.push((data["childSessionId"].clone(), text("label").into())),
            "subagent/finished" => {
                let ended = self.subagents.extract_if(.., |(id, _)| *id == data["childSessionId"]).last();
                let label = ended.map(|(_, label)| label).unwrap_or_default();
                format!("subagent {label}: {}", data["failure"].as_str().unwrap_or("finished"))
            }
            "workflow/progress" => [text("phase"), text("message")].concat(),
            _ => summarize_call(text("name"), &data["arguments"].to_string(), width),
        };
        self.line(DIM, &format!("  {}", one_line(&line, width - 2)));
    }

    fn begin(&mut self, activity: &'static str) {
        self.activity = activity;
        self.streaming.clear();
    }

    fn stream(&mut self, activity: &'static str, delta: &str, width: usize) {
        if self.activity != activity {
            self.begin(activity);
        }
        self.streaming.push_str(delta);
        let excess = self.streaming.len().saturating_sub(width.saturating_sub(20));
        self.streaming.drain(..self.streaming.floor_char_boundary(excess));
    }

    fn line(&mut self, colour: &str, text: &str) {
        self.unwritten += &(self.paint(colour, text) + "\n");
    }

    fn paint(&self, colour: &str, text: &str) -> String {
        if self.has_colour && !colour.is_empty() { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.into() }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.has_status {
            let _grace = Deadline::grace(100);
            let _ = stdio::stderr().write(ERASE_LINE.as_bytes());
        }
    }
}
