//! Work that may take long, done in a task so that the chat goes on answering keys.

use serde_json::json;
use tenon_front::text::one_line;
use tenon_sdk::agent::{agents, inbox, types::Delivery};
use tenon_sdk::exec::{fs, shell};
use tenon_sdk::file_types::GlobQuery;
use tenon_sdk::messages::Block;
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Parcel, Result, Session, worker};

use crate::chat::Chat;
use crate::{Plugin, export, footer};

pub const COMMAND: &str = "command";
pub const SHELL: &str = "shell";
pub const EXPORT: &str = "export";
pub const FILES: &str = "files";
pub const METERS: &str = "meters";
const MAX_FILES: u32 = 10_000;

impl Chat {
    /// `line` is what the user typed.
    pub fn start_errand(&mut self, name: &str, input: &str, line: &str) -> Result<()> {
        if let Some((_, running)) = &self.errand {
            return Err(format!("{running} is still running; wait for it, or stop it with Esc").into());
        }
        let task = tasks::spawn(name, Parcel::text(input).with(&self.session), Owner::Handle)?;
        self.state.transcript.expect_turn(self.is_running);
        self.errand = Some((task, one_line(line, 60)));
        Ok(())
    }

    pub fn finish_errand(&mut self) -> Result<()> {
        let Some((task, _)) = self.errand.take() else { return Ok(()) };
        let said = task.join();
        self.catch_up(1000)?;
        self.refresh();
        match said {
            Err(error) if error.is_cancelled() => self.note("Stopped"),
            said => self.note(&said?.data),
        }
        Ok(())
    }
}

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        let (session, text): (Session, _) = (input.get(0)?, &input.data);
        match name.as_str() {
            // Its answer or its error is in the log.
            COMMAND => Ok(agents::command(&session, text).map_or(Parcel::empty(), |_| Parcel::empty())),
            SHELL => run_shell(&session, text).map(Parcel::text),
            EXPORT => export::write(&session, text).map(Parcel::text),
            METERS => footer::read_meters(&session),
            _ => Parcel::json(&list_files(&session, text)?),
        }
    }
}

/// The agent reads the command and its output with the next message.
fn run_shell(session: &Session, command: &str) -> Result<String> {
    let (env, timeout_ms) = (Vec::new(), Some(600_000));
    let script = shell::Script { command: command.into(), cwd: None, env, timeout_ms, escalation: None, extra: None };
    let done = shell::run(session, &script)?;
    let status = match (done.exit.code, done.exit.signal) {
        (Some(0), _) => String::new(),
        (Some(code), _) => format!("[exit code: {code}]"),
        (None, signal) => format!("[killed by signal: {}]", signal.unwrap_or_default()),
    };
    let parts = [done.stdout.text, done.stderr.text, done.denial.unwrap_or_default(), status];
    let output = Vec::from_iter(parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty())).join("\n");
    if !done.aborted {
        let told = Block::Text(format!("The user ran a command.\n$ {command}\n{output}"));
        inbox::send(session, &[told], Some(&json!({ "command": command }).to_string()), Delivery::Inject)?;
    }
    Ok(format!("$ {command}\n{output}"))
}

/// The files whose names or folders hold `part`, the most recently changed first, and whether those are all.
fn list_files(session: &Session, part: &str) -> Result<(Vec<String>, bool)> {
    let workspace = fs::locate(session)?.workspace;
    let in_any_case = |c: char| match c {
        'a'..='z' | 'A'..='Z' => format!("[{}{}]", c.to_ascii_lowercase(), c.to_ascii_uppercase()),
        _ if c.is_alphanumeric() => c.into(),
        _ => "?".into(),
    };
    let name = String::from_iter(part.chars().map(in_any_case));
    let pattern = if part.is_empty() { "*".into() } else { format!("**/*{name}*{{/**,*}}") };
    let found = fs::glob(session, &GlobQuery { path: workspace.clone(), pattern, max_paths: MAX_FILES, extra: None })?;
    let relative = |path: &String| path.trim_prefix(&workspace).trim_start_matches('/').to_owned();
    Ok((found.paths.iter().map(relative).collect(), found.total <= MAX_FILES.into()))
}
