//! A fold of the log into rows: settled ones for the scrollback, and those of what is still going on.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_front::text::{one_line, scrub, short_count};
use tenon_front::{Ending, Item, summarize_call};
use tenon_screen::Line;
use tenon_screen::markdown::Stream;
use tenon_screen::style::{self, Style};
use tenon_sdk::log::Event;
use tenon_sdk::{Result, Session};

use crate::calls::{self, Outcome};
use crate::{now, types};

const PROMPT_ROWS: usize = 30;
const REPLAYED_EVENTS: u32 = 150;

/// The last events before `end` that leave rows behind, of about `bytes` at most, and whether there may be more.
pub fn latest_events(session: &Session, end: u64, bytes: usize) -> Result<(Vec<Event>, bool)> {
    let mut events = session.read_back(end, &Transcript::lasting_types(), REPLAYED_EVENTS)?;
    let (is_full, mut size) = (events.len() == REPLAYED_EVENTS as usize, 0);
    let first = events.iter().rposition(|event| {
        size += event.data.len();
        size > bytes
    });
    events.drain(..first.unwrap_or(0));
    Ok((events, is_full || first.is_some()))
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    #[serde(skip)]
    settled: Vec<Line>,
    last: Last,
    /// Nothing is folded.
    in_full: bool,
    reply: Stream,
    /// How many bytes of the reply have come as deltas.
    streamed: usize,
    /// The end of the reasoning that is streaming, and when that began.
    thought: String,
    thinking_since: Option<u64>,
    /// Calls and subagents that have not ended: id and summary.
    running: Vec<(String, String)>,
    pub activity: String,
    pub began: u64,
    pub retry_at: Option<u64>,
    /// Status and text.
    pub todos: Vec<(String, String)>,
}

/// What was settled last, which decides whether a blank row comes next.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Last {
    #[default]
    Nothing,
    Block,
    /// A call on one row. These stand close together.
    Call,
    /// Part of the reply that is streaming.
    Reply,
}

impl Transcript {
    /// The types that leave rows behind.
    pub fn lasting_types() -> Vec<String> {
        types(&[
            "assistant/message",
            "command/*",
            "compaction/end",
            "compaction/start",
            "llm/retry",
            "subagent/finished",
            "subagent/started",
            "todo/write",
            "tool/*",
            "turn/*",
            "user/message",
            "workflow/progress",
        ])
    }

    pub fn replay(events: &[Event], in_full: bool, width: usize) -> Vec<Line> {
        let mut transcript = Self { in_full, ..Self::default() };
        events.iter().for_each(|event| transcript.take(event, width));
        transcript.settled
    }

    pub fn start_over(&mut self) {
        *self = Self { settled: std::mem::take(&mut self.settled), last: Last::Block, ..Self::default() };
    }

    pub fn expect_turn(&mut self, is_running: bool) {
        if !is_running {
            (self.began, self.activity) = (now(), "Working".into());
        }
    }

    pub fn take(&mut self, event: &Event, width: usize) {
        let Some(item) = Item::of(event) else { return self.take_other(event, width) };
        self.retry_at = None;
        match item {
            Item::User { text } => self.prompt(&text, width),
            Item::Context { plugin, text } if self.in_full => {
                self.note(&format!("[{plugin}] {text}"), style::DIM, width)
            }
            Item::Context { .. } => {}
            Item::Asking => self.end_reply(event.time, width),
            Item::ReasoningDelta(delta) => {
                self.thinking_since.get_or_insert(event.time);
                self.thought.push_str(&delta);
                if self.thought.len() > 8000 {
                    let paragraph = self.thought[..self.thought.floor_char_boundary(4000)].rfind('\n');
                    self.thought
                        .drain(..paragraph.filter(|at| *at > 0).unwrap_or(self.thought.floor_char_boundary(4000)));
                }
            }
            Item::TextDelta(delta) => {
                self.end_thought(event.time);
                self.streamed += delta.len();
                self.reply.push(&scrub(&delta));
            }
            Item::Assistant { text, reasoning, .. } => {
                if self.in_full {
                    self.note(&reasoning, style::DIM.italic(), width);
                }
                // A replay has no deltas.
                if self.streamed == 0 {
                    self.reply.push(&scrub(&text));
                }
                self.end_reply(event.time, width);
            }
            Item::Call { id, name, arguments } => self.running.push((id, summarize_call(&name, &arguments, 2000))),
            Item::Result { id, is_error, text, meta } => {
                self.finish(&id, &Outcome { is_error, text: &text, meta: &meta.unwrap_or_default() }, width);
            }
            Item::Notice(text) => {
                self.end_reply(event.time, width);
                let delay = event.parse::<Value>().ok().and_then(|data| data["delayMs"].as_f64());
                self.retry_at = delay.map(|delay| event.time.saturating_add(delay as u64));
                self.note(&text, style::YELLOW, width);
            }
            Item::End(ending) => {
                self.end_reply(event.time, width);
                self.activity = "Waiting for subagents".into();
                self.running.retain(|(id, _)| id.starts_with("subagent "));
                match ending {
                    Ending::Completed => {}
                    Ending::Stopped => self.note("■ Stopped", style::YELLOW, width),
                    Ending::Failed(cause) => self.fail(&cause, width),
                }
            }
        }
    }

    fn take_other(&mut self, event: &Event, width: usize) {
        if event.type_.starts_with("assistant/") {
            return;
        }
        let data: Value = event.parse().unwrap_or_default();
        let text = |key: &str| data[key].as_str().unwrap_or_default();
        match event.type_.as_str() {
            "turn/start" => (self.began, self.activity, self.todos) = (event.time, "Working".into(), Vec::new()),
            "command/run" => self.prompt(format!("/{} {}", text("name"), text("input")).trim_end(), width),
            "command/done" => match data["error"]["message"].as_str() {
                Some(error) => self.fail(error, width),
                None => self.note(text("text"), style::PLAIN, width),
            },
            "todo/write" => {
                let field = |todo: &Value, key| one_line(todo[key].as_str().unwrap_or_default(), 400);
                let todos = data["todos"].as_array().into_iter().flatten();
                self.todos = todos.map(|todo| (field(todo, "status"), field(todo, "content"))).collect();
            }
            "workflow/progress" => self.activity = one_line(&[text("phase"), text("message")].join(" "), 60),
            "tool/code-dispatch-start" => {
                let summary = summarize_call(text("name"), &data["arguments"].to_string(), 2000);
                self.running.push((text("subCallId").into(), summary));
            }
            "tool/code-dispatch" => {
                let blocks =
                    data["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
                let said = Vec::from_iter(blocks).join("\n");
                self.finish(
                    text("subCallId"),
                    &Outcome { is_error: data["isError"] == true, text: &said, meta: &data["meta"] },
                    width,
                );
            }
            // One in the foreground is in view as its call.
            "subagent/started" if data["background"] == true => {
                let summary = one_line(&format!("subagent {}", text("label")), 400);
                self.running.push((format!("subagent {}", text("childSessionId")), summary));
            }
            "subagent/finished" => {
                let id = format!("subagent {}", text("childSessionId"));
                let outcome =
                    Outcome { is_error: data["status"] != "ok", text: text("stopReason"), meta: &Value::Null };
                self.finish(&id, &outcome, width);
            }
            _ => {}
        }
    }

    fn prompt(&mut self, text: &str, width: usize) {
        let (most_rows, most_bytes) = if self.in_full { (usize::MAX, 1 << 20) } else { (PROMPT_ROWS, 64 << 10) };
        let start = scrub(&text[..text.floor_char_boundary(most_bytes)]);
        let mut rows = Vec::from_iter(start.lines().flat_map(|line| Line::new(line, style::BOLD).wrap(width - 2)));
        if rows.len() > most_rows || text.len() > most_bytes {
            rows.truncate(most_rows);
            let size = format!("… {} bytes in all", short_count(text.len() as u64));
            rows.push(Line::new(&size, style::DIM.italic()));
        }
        let marks = ["› "].into_iter().chain(std::iter::repeat("  "));
        self.block(rows.iter().zip(marks).map(|(row, mark)| Line::new(mark, style::CYAN.bold()).join(row)).collect());
    }

    fn finish(&mut self, id: &str, outcome: &Outcome, width: usize) {
        let Some(at) = self.running.iter().position(|(running, _)| running == id) else { return };
        let rows = calls::finished(&self.running.remove(at).1, outcome, self.in_full, width);
        self.settle(if rows.len() == 1 { Last::Call } else { Last::Block }, rows);
    }

    fn end_thought(&mut self, time: u64) {
        self.thought.clear();
        if let Some(since) = self.thinking_since.take() {
            let spent = crate::view::duration(time.saturating_sub(since).max(1000));
            self.settle(Last::Call, vec![Line::new(&format!("∴ Thought for {spent}"), style::DIM.italic())]);
        }
    }

    fn end_reply(&mut self, time: u64, width: usize) {
        self.end_thought(time);
        let rows = std::mem::take(&mut self.reply).finish(width);
        self.settle(Last::Reply, rows);
        self.streamed = 0;
        if self.last == Last::Reply {
            self.last = Last::Block;
        }
    }

    pub fn block(&mut self, rows: Vec<Line>) {
        self.settle(Last::Block, rows);
    }

    /// Adds a row to the last block.
    pub fn attach(&mut self, row: Line) {
        self.settled.push(row);
    }

    pub fn note(&mut self, text: &str, style: Style, width: usize) {
        self.block(scrub(text.trim_end()).lines().flat_map(|line| Line::new(line, style).wrap(width)).collect());
    }

    pub fn fail(&mut self, cause: &str, width: usize) {
        self.note(&format!("error: {cause}"), style::RED, width);
    }

    fn settle(&mut self, kind: Last, rows: Vec<Line>) {
        if !rows.is_empty() {
            self.settled.extend(self.gap(kind).into_iter().chain(rows));
            self.last = kind;
        }
    }

    fn gap(&self, before: Last) -> Option<Line> {
        (self.last == Last::Block || self.last != before && self.last != Last::Nothing).then(Line::default)
    }

    pub fn settled(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.settled)
    }

    /// A subagent may work on while its parent is idle.
    pub fn has_work_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn is_thinking(&self) -> bool {
        self.thinking_since.is_some()
    }

    /// Settles what it can of the reply, and returns the rows that follow the settled ones.
    pub fn unsettled(&mut self, spinner: &str, width: usize, height: usize) -> Vec<Line> {
        let (settled, open) = self.reply.advance(width, height);
        self.settle(Last::Reply, settled);
        let (kind, mut rows) = match open.is_empty() {
            true => (Last::Call, Vec::new()),
            false => (Last::Reply, open),
        };
        let thought = scrub(&self.thought);
        let thought = thought.lines().filter(|line| !line.trim().is_empty());
        let thought = Vec::from_iter(thought.flat_map(|line| Line::new(line, style::DIM.italic()).wrap(width)));
        rows.extend_from_slice(&thought[thought.len().saturating_sub(3)..]);
        rows.extend(self.running.iter().take(8).map(|(_, summary)| calls::heading(spinner, style::CYAN, summary)));
        if self.running.len() > 8 {
            rows.push(Line::new(&format!("  and {} more", self.running.len() - 8), style::DIM));
        }
        if rows.is_empty() { rows } else { self.gap(kind).into_iter().chain(rows).collect() }
    }
}
