//! The `terminal_*` tools.

mod screen;
mod terminal;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenon_sdk::exec::background;
use tenon_sdk::processes::Process;
use tenon_sdk::streams::{self, Writer};
use tenon_sdk::tasks::{self, Owner};
use tenon_sdk::{Call, Error, Outcome, Parcel, Result, Tool, worker};

use terminal::Terminal;

struct Plugin;
tenon_sdk::export_tools!(Plugin: worker => Open, Send, Read, Signal, List, Close);

#[derive(Deserialize, JsonSchema)]
struct Open {
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["shell"]))]
    kind: String,
    /// A label for terminal_list.
    name: Option<String>,
    /// Default: the workspace.
    cwd: Option<String>,
}

impl Tool for Open {
    const NAME: &str = "terminal_open";
    const DESCRIPTION: &str = "Open bash in a terminal that stays open, and get its sessionId. Use it for programs \
        that need input while they run, such as a REPL or a debugger.";

    fn run(self, call: &Call) -> Result<Outcome> {
        if self.kind != "shell" {
            return Err(Error::invalid("NO_BACKEND", "the only type of terminal is `shell`"));
        }
        let id = Terminal::open(&call.session()?, self.name, self.cwd)?;
        Outcome::text(format!("Opened {id}")).with_value(&json!({ "sessionId": id }))
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Send {
    session_id: String,
    text: String,
    /// Press Enter after the text. Default true.
    submit: Option<bool>,
    /// Return a job id at once, and wait as a background job.
    #[serde(rename = "run_in_background")]
    run_in_background: Option<bool>,
}

impl Tool for Send {
    const NAME: &str = "terminal_send";
    const DESCRIPTION: &str = "Type into a terminal, and get its new output. The wait ends with stdin_read (it wants \
        input), inferred_idle (3 s of silence), timeout (30 s) or session_exit. After inferred_idle or timeout the \
        program may still be running.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        let mut terminal = Terminal::load(&self.session_id)?;
        terminal.check_usable(&session)?;
        if self.run_in_background != Some(true) {
            return Ok(terminal.send(&self.input())?.into());
        }
        background::jobs(&session).map_err(|error| error.context("cannot wait in the background"))?;
        let (writer, reader) = streams::pipe();
        let task = tasks::spawn("send", Parcel::json(&self)?.with(&writer), Owner::Session)?;
        terminal.mark_busy(&task)?;
        let process = Process::assemble(&task, None, None, Some(reader), None)?;
        let id = background::add(&session, "terminal", &self.text, &process)?;
        Outcome::text(format!("Started job {id}. Read it with job_output.")).with_value(&json!({ "jobId": id }))
    }
}

impl Send {
    fn input(&self) -> String {
        format!("{}{}", self.text, if self.submit == Some(false) { "" } else { "\n" })
    }
}

impl worker::Guest for Plugin {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let send: Send = input.parse()?;
        let output = Terminal::load(&send.session_id)?.send(&send.input())?;
        input.get::<Writer>(0)?.write(output.as_bytes())?;
        Parcel::json(&json!({ "code": 0 }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Read {
    session_id: String,
    /// How many of the newest lines to skip. Default 0.
    offset: Option<f64>,
    /// Default 500.
    count: Option<f64>,
}

impl Tool for Read {
    const NAME: &str = "terminal_read";
    const DESCRIPTION: &str = "Read the last lines of a terminal's scrollback.";
    const READ_ONLY: bool = true;

    fn run(self, _: &Call) -> Result<Outcome> {
        let text = Terminal::load(&self.session_id)?.scrollback();
        let lines: Vec<_> = text.lines().collect();
        let end = lines.len().saturating_sub(self.offset.unwrap_or(0.0) as usize);
        let start = end.saturating_sub(self.count.filter(|count| *count >= 1.0).unwrap_or(500.0) as usize);
        let shown = lines[start..end].join("\n");
        let shown = &shown[shown.ceil_char_boundary(shown.len().saturating_sub(terminal::MAX_RESULT as usize))..];
        let earlier = end - shown.split('\n').count().min(end);
        Ok(format!("{shown}\n[{earlier} earlier and {} later lines]", lines.len() - end).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Signal {
    session_id: String,
    #[schemars(extend("enum" = ["SIGINT", "SIGTERM", "SIGKILL", "SIGTSTP", "SIGHUP"]))]
    signal: String,
}

impl Tool for Signal {
    const NAME: &str = "terminal_signal";
    const DESCRIPTION: &str = "Signal the program in a terminal's foreground; SIGINT is Ctrl-C.";

    fn run(self, _: &Call) -> Result<Outcome> {
        let output = Terminal::load(&self.session_id)?.signal(&self.signal)?;
        Ok(format!("Sent {}\n{output}", self.signal).trim_end().into())
    }
}

#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool for List {
    const NAME: &str = "terminal_list";
    const DESCRIPTION: &str = "List your terminals.";
    const READ_ONLY: bool = true;

    fn run(self, _: &Call) -> Result<Outcome> {
        let lines = Terminal::all()?.iter().map(Terminal::summary).collect::<Result<Vec<_>>>()?;
        Ok(if lines.is_empty() { "There are no terminals.".into() } else { lines.join("\n").into() })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Close {
    session_id: String,
}

impl Tool for Close {
    const NAME: &str = "terminal_close";
    const DESCRIPTION: &str = "Close a terminal, and end everything that runs in it.";

    fn run(self, _: &Call) -> Result<Outcome> {
        let terminal = Terminal::load(&self.session_id)?;
        terminal.close()?;
        Ok(format!("Closed {}", terminal.summary()?).into())
    }
}
