//! A shell on a pseudo-terminal, kept with its session, and the rule for when it has finished answering.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tenon_commands::{current_rights, describe_exit, ended_within, excerpt_text, is_ready, shell_environment};
use tenon_sdk::exec::subprocess::{self, Launch};
use tenon_sdk::processes::{Capture, Process, Window, Wiring};
use tenon_sdk::tasks::{self, Deadline, Task};
use tenon_sdk::{Error, Parcel, Result, Scope, Session, keep};

use crate::screen;

pub const MAX_RESULT: u32 = 256 << 10;
const SCROLLBACK: u32 = 4 << 20;
const MAX_TERMINALS: usize = 10;
/// A terminal that takes input by lines drops the rest of a longer one.
const MAX_LINE: usize = 4000;

const QUIET_MS: u64 = 25;
const IDLE: Duration = Duration::from_secs(3);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Bash prints it before it reads each line. Echoed input cannot pass for it, since an echo shows an escape as `^[`.
const PROMPT: &str = "\x1b]633;tenon\x07$ ";
const PREFIX: &str = "terminal/";

#[derive(Serialize, Deserialize)]
struct State {
    id: String,
    name: Option<String>,
    rights: String,
    /// How much of the output has been returned.
    offset: u64,
}

pub struct Terminal {
    state: State,
    process: Process,
    output: Capture,
}

impl Terminal {
    pub fn open(session: &Session, name: Option<String>, cwd: Option<String>) -> Result<String> {
        let open = Self::all()?;
        if open.len() >= MAX_TERMINALS {
            return Err(Error::limit("TERMINAL_LIMIT", format!("{MAX_TERMINALS} terminals are open; close one")));
        }
        let name = name.filter(|name| !name.is_empty());
        if name.is_some() && open.iter().any(|other| other.state.name == name) {
            return Err(Error::conflict("DUPLICATE_NAME", "a terminal has that name already; choose another"));
        }
        let mut env = shell_environment(session);
        // Python's own line editor redraws the screen for each key.
        let own =
            [("PS1", PROMPT), ("PS2", PROMPT), ("PROMPT_COMMAND", ""), ("HISTFILE", ""), ("PYTHON_BASIC_REPL", "1")];
        env.extend(own.map(|(name, value)| (name.into(), value.into())));
        let argv = ["bash", "--noprofile", "--norc", "--noediting", "+H", "-i"].map(String::from).into();
        let wiring = Wiring::Terminal(Window { columns: 160, rows: 40 });
        let rights = current_rights(session)?;
        let process = subprocess::spawn(session, &Launch { argv, cwd, env, wiring, escalation: None, extra: None })?;
        let output = Capture::start(&process.stdout().ok_or("the terminal has no output")?, 0, SCROLLBACK, 0)?;

        let number = Scope::Session.kept("opened")?.unwrap_or(0u64) + 1;
        Scope::Session.keep("opened", &number)?;
        let state = State { id: format!("terminal-{number}"), name, rights, offset: 0 };
        let mut terminal = Self { state, process, output };
        terminal.settle(0, 1, TIMEOUT)?;
        terminal.take_output()?;
        Ok(terminal.state.id)
    }

    pub fn load(id: &str) -> Result<Self> {
        let unknown = || Error::not_found("NO_SESSION", format!("there is no terminal `{id}`; see terminal_list"));
        let parcel = keep::get(Scope::Session, &format!("{PREFIX}{id}"))?.ok_or_else(unknown)?.value;
        Ok(Self { state: parcel.parse()?, process: parcel.get(0)?, output: parcel.get(1)? })
    }

    pub fn all() -> Result<Vec<Self>> {
        keep::keys(Scope::Session, PREFIX)?.iter().map(|key| Self::load(&key[PREFIX.len()..])).collect()
    }

    pub fn summary(&self) -> Result<String> {
        let status = if self.has_exited()? { describe_exit(&self.process.wait()?) } else { "[open]".into() };
        Ok(format!("{} {status} {}", self.state.id, self.state.name.as_deref().unwrap_or_default()).trim_end().into())
    }

    pub fn check_usable(&self, session: &Session) -> Result<()> {
        if self.state.rights != current_rights(session)? {
            self.close()?;
            return Err(Error::denied(
                "RIGHTS_CHANGED",
                "the permissions changed, so it was closed; open a new terminal",
            ));
        }
        if self.is_busy()? {
            return Err(Error::conflict(
                "SEND_ACTIVE",
                "a background send is still waiting; read or kill its job first",
            ));
        }
        if self.has_exited()? {
            return Err(Error::unavailable("CLOSED", "the terminal's shell has exited; close it and open a new one"));
        }
        Ok(())
    }

    /// Other sends are refused until the task ends.
    pub fn mark_busy(&self, task: &Task) -> Result<()> {
        keep::put(Scope::Session, &self.state.id, Some(Parcel::empty().with(task)), None)
    }

    pub fn send(&mut self, input: &str) -> Result<String> {
        if input.split(['\n', '\r']).any(|line| line.len() > MAX_LINE) {
            return Err(Error::limit("LINE_TOO_LONG", format!("a line has over {MAX_LINE} bytes; put it in a file")));
        }
        let before = self.output.size();
        let stdin = self.process.stdin().ok_or("the terminal has no input")?;
        let deadline = Deadline::new(TIMEOUT.as_millis() as u64);
        let ended = match stdin.write(input.as_bytes()) {
            Err(_) if deadline.expired() => Ok("timeout"),
            written => {
                drop(deadline);
                written.and_then(|()| self.settle(before, input.matches('\n').count(), TIMEOUT))
            }
        };
        if ended.as_ref().is_err_and(Error::is_cancelled) {
            self.process.send_signal("SIGINT")?;
        }
        self.report(ended?)
    }

    pub fn signal(&mut self, name: &str) -> Result<String> {
        if name == "SIGKILL" && self.is_at_prompt() {
            return Err(Error::invalid("INVALID_ARGS", "only the shell is running; use terminal_close to end it"));
        }
        let before = self.output.size();
        self.process.send_signal(name)?;
        // What follows is for the job that is waiting, if one is.
        if self.is_busy()? {
            return Ok(String::new());
        }
        let ended = self.settle(before, 1, IDLE)?;
        self.report(ended)
    }

    pub fn scrollback(&self) -> String {
        screen::plain(&String::from_utf8_lossy(&self.output.excerpt(0, 0, SCROLLBACK).tail))
    }

    pub fn close(&self) -> Result<()> {
        // An interactive shell ignores the request to end, so there is no use in waiting long.
        self.process.terminate(200);
        keep::put(Scope::Session, &format!("{PREFIX}{}", self.state.id), None, None)?;
        keep::put(Scope::Session, &self.state.id, None, None)?;
        tasks::wait(&[&self.process.gone()], Some(3000)).map(drop)
    }

    /// Waits until the terminal has answered `lines` lines typed at the offset `before`, and says how that is known.
    fn settle(&self, before: u64, lines: usize, limit: Duration) -> Result<&'static str> {
        let start = Instant::now();
        let (mut last_output, mut size, mut seemed_waiting) = (start, before, false);
        while start.elapsed() < limit {
            if tasks::wait(&[&self.process.ready()], Some(QUIET_MS))?.is_some() {
                ended_within(&[&self.output], 100);
                return Ok("session_exit");
            }
            let latest = self.output.size();
            if latest > size {
                (last_output, size) = (Instant::now(), latest);
            } else if seemed_waiting && self.process.awaits_input() {
                return Ok("stdin_read");
            } else if last_output.elapsed() >= IDLE {
                return Ok("inferred_idle");
            }
            if size > before && self.is_at_prompt() && self.prompts_since(before) >= lines {
                return Ok("stdin_read");
            }
            // Seen twice with no output between, it is not the moment before the program notices its input.
            seemed_waiting = self.process.awaits_input();
        }
        Ok("timeout")
    }

    fn prompts_since(&self, offset: u64) -> usize {
        excerpt_text(&self.output.excerpt(offset, MAX_RESULT, MAX_RESULT)).matches(PROMPT).count()
    }

    fn is_at_prompt(&self) -> bool {
        self.output.excerpt(0, 0, PROMPT.len() as u32).tail == PROMPT.as_bytes()
    }

    fn is_busy(&self) -> Result<bool> {
        let Some(sending) = keep::get(Scope::Session, &self.state.id)? else { return Ok(false) };
        Ok(!is_ready(&sending.value.get::<Task>(0)?.ready())?)
    }

    fn has_exited(&self) -> Result<bool> {
        is_ready(&self.process.ready())
    }

    fn report(&mut self, ended: &str) -> Result<String> {
        let exit =
            if self.has_exited()? { format!("\n{}", describe_exit(&self.process.wait()?)) } else { String::new() };
        Ok(format!("{}\n[{ended}]{exit}", self.take_output()?.trim_end_matches('\n')))
    }

    fn take_output(&mut self) -> Result<String> {
        let excerpt = self.output.excerpt(self.state.offset, MAX_RESULT / 4, MAX_RESULT / 4 * 3);
        let key = format!("{PREFIX}{}", self.state.id);
        // A terminal that was closed during a background send stays closed.
        if self.state.offset == 0 || keep::get(Scope::Session, &key)?.is_some() {
            self.state.offset = excerpt.end;
            let parcel = Parcel::json(&self.state)?.with(&self.process).with(&self.output);
            keep::put(Scope::Session, &key, Some(parcel), None)?;
        }
        Ok(screen::plain(&excerpt_text(&excerpt)))
    }
}
