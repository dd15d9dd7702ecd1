//! The frame at the end of the output: what is going on, the draft or a dialog, and the footer.

use serde_json::Value;
use tenon_front::text::{one_line, short_count};
use tenon_screen::style::{self, Style};
use tenon_screen::{Frame, Line};
use tenon_sdk::Session;
use tenon_sdk::agent::usage;
use tenon_sdk::llm::models;
use tenon_sdk::messages::CallConfig;

use crate::chat::{Chat, TICK_MS};
use crate::commands::shell_command;
use crate::now;

pub const MARGIN_WIDTH: usize = 2;
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const TODO_ROWS: usize = 6;

pub fn margin(style: Style) -> Line {
    Line::new("┃ ", style)
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

impl Chat {
    pub fn frame(&mut self) -> Frame {
        let (width, height) = (self.screen.width(), self.screen.height());
        let is_asking = self.state.dialog.as_ref().is_some_and(|dialog| dialog.request().is_some());
        let spinner = SPINNER[(now() / TICK_MS % 10) as usize];
        let mut rows = self.state.transcript.unsettled(spinner, width, height.saturating_sub(12).max(1));
        if is_asking {
            rows.clear();
        } else {
            let progress = self.progress(spinner);
            rows.extend((!progress.is_empty()).then(Line::default).into_iter().chain(progress));
        }
        rows.push(Line::default());
        let below = match &mut self.state.dialog {
            Some(dialog) => dialog.view(width, height),
            None => self.composer(width, height),
        };
        let cursor = (rows.len() + below.cursor.0, below.cursor.1);
        rows.extend(below.rows);
        Frame { rows, cursor }
    }

    fn progress(&self, spinner: &str) -> Vec<Line> {
        let (transcript, mut rows) = (&self.state.transcript, Vec::new());
        if self.is_busy() {
            let activity = match (&self.errand, transcript.retry_at) {
                (Some((_, line)), _) => line.clone(),
                (_, Some(time)) => format!("Trying again in {}", duration(time.saturating_sub(now()) + 999)),
                _ if transcript.is_thinking() => "Thinking".into(),
                _ => transcript.activity.clone(),
            };
            let spent = format!("  {} · Esc stops", duration(now().saturating_sub(transcript.began)));
            rows.push(Line::new(&format!("{spinner} {activity}"), style::CYAN).and(&spent, style::DIM));
        }
        if let Some(open) = transcript.todos.iter().position(|(status, _)| status != "completed") {
            let first = open.saturating_sub(1).min(transcript.todos.len().saturating_sub(TODO_ROWS));
            rows.extend(transcript.todos.iter().skip(first).take(TODO_ROWS).map(|(status, text)| match &**status {
                "completed" => Line::new("  ✓ ", style::GREEN).and(text, style::DIM),
                "in_progress" => Line::new("  ▸ ", style::CYAN).and(text, style::BOLD),
                _ => Line::new("  ○ ", style::DIM).and(text, style::PLAIN),
            }));
            let later = transcript.todos.len().saturating_sub(first + TODO_ROWS);
            rows.extend((later > 0).then(|| Line::new(&format!("    and {later} more"), style::DIM)));
        }
        let waiting = self.waiting.iter().rev().take(4).rev();
        rows.extend(
            waiting.map(|(_, text)| Line::new("  ↳ waiting: ", style::DIM).and(&one_line(text, 400), style::PLAIN)),
        );
        rows
    }

    fn composer(&self, width: usize, height: usize) -> Frame {
        let draft = &self.state.draft;
        let placeholder = match self.is_running {
            true => "Enter steers · Tab waits for the next turn",
            false => "Say what to do · / commands · @ files",
        };
        let colour = if shell_command(draft.text()).is_some() { style::MAGENTA } else { style::CYAN };
        let mut frame = draft.view(&margin(colour), placeholder, width, (height / 3).max(2));
        match (self.completion.menu(), self.hint) {
            (Some(menu), _) => frame.rows.extend(menu.view(width, (height / 3).clamp(1, 8))),
            (None, Some(hint)) => frame.rows.push(Line::new("  ", style::PLAIN).and(hint, style::YELLOW)),
            (None, None) => frame.rows.push(self.footer.view(width)),
        }
        frame
    }
}

/// The session's choices and meters. A service that is absent or fails leaves its part out.
#[derive(Default)]
pub struct Footer {
    pub model: String,
    pub effort: String,
    pub efforts: Vec<String>,
    pub permission: String,
    pub has_network: bool,
    /// In order, each with how soon it gives way on a narrow screen.
    parts: Vec<(u8, Line)>,
}

impl Footer {
    pub fn refresh(&mut self, session: &Session) {
        let latest = |kind| session.last(kind).ok().flatten().and_then(|event| event.parse::<Value>().ok());
        let (options, goal) = (latest("agent/options").unwrap_or_default(), latest("goal/change").unwrap_or_default());
        let option = |key: &str| options[key].as_str().unwrap_or_default().to_owned();
        let info = models::resolve(&CallConfig::named(&option("model"))).ok();
        let facts = info.as_ref().and_then(|info| serde_json::from_str::<Value>(info.extra.as_ref()?).ok());
        self.model = info.as_ref().map_or(option("model"), |it| format!("{}/{}", it.config.provider, it.config.model));
        self.efforts = facts
            .and_then(|mut it| serde_json::from_value(it.get_mut("reasoningEfforts")?.take()).ok())
            .unwrap_or_default();
        self.effort = option("reasoningEffort");
        self.permission = options["permission"].as_str().unwrap_or("workspace-write").into();
        self.has_network = options["allowNetwork"] == true;

        let name = self.model.split_once('/').map_or("no model", |(_, name)| name);
        let rights = format!("{}{}", self.permission, if self.has_network { " + network" } else { "" });
        let mut parts = vec![(2, Line::new(format!("{name} {}", self.effort).trim_end(), style::DIM))];
        parts.push(match self.permission.as_str() {
            "danger-full-access" => (0, Line::new(&self.permission, style::RED.bold())),
            _ if rights == "workspace-write" => (4, Line::new(&rights, style::DIM)),
            _ => (0, Line::new(&rights, style::YELLOW)),
        });
        parts.extend((options["plan"] == true).then(|| (0, Line::new("plan mode", style::MAGENTA))));
        if let Some(phase) = goal["goal"]["phase"].as_str().filter(|phase| *phase != "complete") {
            parts.push((1, Line::new(&format!("goal {phase}"), style::MAGENTA)));
        }
        if session.position().turn > 0 {
            parts.extend(usage::context(session).ok().map(|context| {
                let percent = context.window.map(|window| context.tokens * 100 / u64::from(window.max(1)));
                let text = percent.map_or(format!("{} tokens", short_count(context.tokens)), |percent| {
                    format!("{} ({percent}%) in context", short_count(context.tokens))
                });
                (1, Line::new(&text, if percent >= Some(70) { style::YELLOW } else { style::DIM }))
            }));
            parts.extend(usage::spent(session).ok().map(|spent| match spent.session.cost {
                Some(cost) => (3, Line::new(&format!("${cost:.*}", if cost < 0.1 { 4 } else { 2 }), style::DIM)),
                None => (6, Line::new(&format!("{} out", short_count(spent.session.output_tokens)), style::DIM)),
            }));
        }
        let cwd = session.info().cwd;
        parts.push((5, Line::new(cwd.rsplit('/').find(|name| !name.is_empty()).unwrap_or("/"), style::DIM)));
        self.parts = parts;
    }

    fn view(&self, width: usize) -> Line {
        let with_ranks_to = |most: u8| {
            let parts = self
                .parts
                .iter()
                .filter(|(rank, _)| *rank <= most)
                .zip(["  "].into_iter().chain(std::iter::repeat(" · ")));
            parts.fold(Line::default(), |row, ((_, part), gap)| row.and(gap, style::DIM).join(part))
        };
        (1..=6).rev().map(with_ranks_to).find(|row| row.width() <= width).unwrap_or_else(|| with_ranks_to(0))
    }
}
