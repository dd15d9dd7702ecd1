//! `tenon`: a chat in the terminal.
//!
//! One call of `main` reads keys, follows the session's log and draws. What may take long runs as a task, and requests
//! for approval arrive in calls of their own, which leave them in `keep` (see `asks`).

mod asks;
mod calls;
mod chat;
mod commands;
mod completion;
mod dialog;
mod errands;
mod export;
mod footer;
mod history;
mod images;
mod input;
mod plain;
mod rewind;
mod transcript;
mod view;

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use tenon_front::{Launch, output::complain};
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::{Error, Result, app, context};

struct Plugin;
tenon_sdk::export!(Plugin: app, worker, user::approver, user::questions);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    json: bool,
    resume: bool,
    #[serde(flatten)]
    launch: Launch,
}

impl app::Guest for Plugin {
    fn main(options: String) -> Result<u8> {
        match start(serde_json::from_str(&options)?) {
            Err(error) if !error.is_cancelled() && error.code != "CLOSED" => {
                complain(&error.message);
                Ok(if matches!(&*error.code, "NO_TERMINAL" | "INVALID_OPTIONS" | "PRESET_LOCKED") { 2 } else { 1 })
            }
            outcome => outcome.map(|()| 0),
        }
    }
}

fn start(options: Options) -> Result<()> {
    if !options.json && !stdio::is_terminal(StandardStream::Stdin) {
        return Err(Error::invalid("NO_TERMINAL", "the chat needs a terminal; to pipe in a task, use `tenon run -`"));
    }
    if options.json || !stdio::is_terminal(StandardStream::Stdout) || variable("TERM") == "dumb" {
        return plain::run(&options);
    }
    chat::run(options)
}

fn variable(name: &str) -> String {
    context::variable(name).ok().flatten().unwrap_or_default()
}

fn is_swapped() -> bool {
    context::cancelled().is_some_and(|cause| cause == "swapped")
}

/// In milliseconds, as the times of events are.
fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

fn types(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}
