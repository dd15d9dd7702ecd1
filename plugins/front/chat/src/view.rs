//! The frame at the end of the output: what is going on, the draft or a dialog, and the footer.

use tenon_front::text::one_line;
use tenon_screen::style::{self, Style};
use tenon_screen::{Frame, Line};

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
        rows.extend(waiting.map(|(_, text)| {
            Line::new("  ↳ waiting: ", style::DIM)
                .and(&one_line(&text[..text.floor_char_boundary(2000)], 400), style::PLAIN)
        }));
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
