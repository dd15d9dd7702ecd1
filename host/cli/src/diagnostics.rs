//! What tenon itself says, on standard error: warnings, errors and the progress of compiling.

use std::fmt::{Debug, Display};
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::ProgressBar;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// The spinner, and the work that it is for.
static AT_WORK: Mutex<Option<(ProgressBar, Vec<String>)>> = Mutex::new(None);

/// Shows warnings and errors, or as much as `TENON_LOG` asks for.
pub fn install() {
    let shown = std::env::var("TENON_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::WARN);
    let _ = tracing_subscriber::registry().with(Printer { shown }).try_init();
}

static SHOW_INFO: AtomicBool = AtomicBool::new(false);

/// Also shows the plugins' own logs. Call it before any has run.
pub fn show_info() {
    SHOW_INFO.store(true, Ordering::Relaxed);
}

struct Printer {
    shown: Level,
}

impl<S: Subscriber> Layer<S> for Printer {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        let shown = if SHOW_INFO.load(Ordering::Relaxed) { self.shown.max(Level::INFO) } else { self.shown };
        // Libraries log headers and bodies, which may hold keys.
        metadata.target().starts_with("tenon") && *metadata.level() <= shown
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut source, mut text) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => text.insert_str(0, &format!("{value:?}")),
            "plugin" => source = format!("{value:?}: ").replace('"', ""),
            name => text.push_str(&format!(" {name}={value:?}")),
        });
        let level = *event.metadata().level();
        say(&if level == Level::WARN { "warning".into() } else { level.as_str().to_lowercase() }, source + &text);
    }
}

pub fn say(label: &str, text: impl Display) {
    let line = scrub(&format!("{label}: {text}"));
    if tenon_os::terminal::divert(&line) {
        return;
    }
    let mut stderr = std::io::stderr();
    // A front end may have the terminal in raw mode, where a line feed does not return the cursor.
    let ending = if stderr.is_terminal() { "\r\n" } else { "\n" };
    let line = (line + "\n").replace('\n', ending);
    let mut write = || drop(stderr.write_all(line.as_bytes()));
    match &*AT_WORK.lock().unwrap_or_else(PoisonError::into_inner) {
        Some((spinner, _)) => spinner.suspend(write),
        None => write(),
    }
}

/// Text that a terminal shows and does not act on. Line breaks and tabs stay.
pub fn scrub(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| (c.is_control() && c != '\n' && c != '\t') || reorders(c), "\u{fffd}")
}

pub fn on_compile(plugin: &str, started: bool) {
    show_work(&format!("Compiling {plugin}, which happens once"), started);
}

/// A spinner on the terminal, until it is dropped.
pub struct Busy(String);

impl Busy {
    pub fn with(work: String) -> Self {
        show_work(&work, true);
        Self(work)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        show_work(&self.0, false);
    }
}

fn show_work(work: &str, started: bool) {
    if !std::io::stderr().is_terminal() || (started && tenon_os::terminal::is_taken()) {
        return;
    }
    let mut at_work = AT_WORK.lock().unwrap_or_else(PoisonError::into_inner);
    let (spinner, works) = at_work.get_or_insert_with(|| (ProgressBar::new_spinner(), Vec::new()));
    if started {
        works.push(work.into());
    } else if let Some(at) = works.iter().position(|name| name == work) {
        works.remove(at);
    }
    let Some(first) = works.first() else {
        spinner.finish_and_clear();
        *at_work = None;
        return;
    };
    let others = if works.len() > 1 { format!(", and {} more", works.len() - 1) } else { String::new() };
    spinner.set_message(scrub(&format!("{first}{others}")));
    spinner.enable_steady_tick(Duration::from_millis(100));
}
