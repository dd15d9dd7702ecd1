//! A `bash` tool whose shell lasts from call to call. A command that ends it, or has to be stopped, costs the shell.

use std::hash::{BuildHasher, RandomState};

use schemars::JsonSchema;
use serde::Deserialize;
use tenon_commands::{current_rights, describe_exit, ended_within, excerpt_text, is_ready, shell_environment};
use tenon_sdk::exec::subprocess::{self, Launch};
use tenon_sdk::processes::{Capture, Process, Wiring};
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::{Call, Outcome, Parcel, Result, Scope, Session, Tool, keep};

const KEY: &str = "shell";
const PART_BYTES: u32 = 8000;
const KEPT_BYTES: u32 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    timeout_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: String,
}

impl Tool for Bash {
    const NAME: &str = "bash";
    const DESCRIPTION: &str = "Run a command in a bash that stays open: the directory and variables carry over. \
        Commands get no input. Long output loses its middle. Put temporary files in $TMPDIR.";

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        let limit = tenon_sdk::config::<Config>()?.timeout_ms.unwrap_or(300_000);
        let shell = Shell::take(&session)?;
        let start = shell.output.size();
        let mark = format!("{:016x}", RandomState::new().hash_one(start));

        let deadline = Deadline::new(limit);
        let finished = shell.run(&self.command, &mark, start);
        let timed_out = deadline.expired();
        drop(deadline);

        let ending = match finished {
            Ok(Some(code)) => shell.put_back().map(|()| format!("[exit code: {code}]"))?,
            Ok(None) => {
                ended_within(&[&shell.output], 100);
                format!("[the shell ended; the next call gets a new one]\n{}", describe_exit(&shell.process.wait()?))
            }
            Err(_) if timed_out => format!("[timed out after {limit} ms; the next call gets a new shell]"),
            Err(error) => return Err(error),
        };
        let text = excerpt_text(&shell.output.excerpt(start, PART_BYTES, PART_BYTES));
        let text = text.split(&mark).next().unwrap_or_default().trim_end_matches('\n');
        Ok(if text.is_empty() { ending } else { format!("{text}\n{ending}") }.into())
    }
}

struct Shell {
    rights: String,
    process: Process,
    output: Capture,
}

impl Shell {
    /// Takes the session's shell out of the store, so that it ends with this call unless it is put back.
    fn take(session: &Session) -> Result<Self> {
        let rights = current_rights(session)?;
        let kept = keep::get(Scope::Session, KEY)?.map(|kept| kept.value);
        keep::put(Scope::Session, KEY, None, None)?;
        if let Some(kept) = kept.filter(|kept| kept.data == rights) {
            let shell = Self { process: kept.get(0)?, output: kept.get(1)?, rights: kept.data };
            if !is_ready(&shell.process.ready())? {
                return Ok(shell);
            }
        }
        // Descriptor 9 still leads here after a command has redirected the shell's own output.
        let argv = ["bash", "-c", "exec bash --noprofile --norc 2>&1 9>&1"].map(String::from).into();
        let env = shell_environment(session);
        let launch = Launch { argv, cwd: None, env, wiring: Wiring::Pipes, escalation: None, extra: None };
        let process = subprocess::spawn(session, &launch)?;
        let output = Capture::start(&process.stdout().ok_or("the shell has no output")?, 0, KEPT_BYTES, 0)?;
        Ok(Self { rights, process, output })
    }

    fn put_back(&self) -> Result<()> {
        keep::put(Scope::Session, KEY, Some(Parcel::text(&self.rights).with(&self.process).with(&self.output)), None)
    }

    /// Returns the command's exit code, which the shell prints between two marks, or none if the shell ends.
    fn run(&self, command: &str, mark: &str, start: u64) -> Result<Option<u8>> {
        let quoted = command.replace('\'', r"'\''");
        let script = format!("eval '{quoted}' </dev/null; {{ printf '%s' {mark}$?{mark} >&9; }} 2>/dev/null\n");
        self.process.stdin().ok_or("the shell has no input")?.write(script.as_bytes())?;
        let mut scanned = start;
        loop {
            let exited = tasks::wait(&[&self.process.ready(), &self.output.grown(scanned)], None)? == Some(0);
            let recent = self.output.excerpt(scanned.saturating_sub(64), 0, KEPT_BYTES);
            if let [_, code, _] = String::from_utf8_lossy(&recent.tail).splitn(3, mark).collect::<Vec<_>>()[..] {
                return Ok(code.parse().ok());
            }
            if exited {
                return Ok(None);
            }
            // A flood of output is looked at in pauses, so that little of it has to cross into this plugin.
            tasks::sleep(if recent.omitted > 0 || recent.end == scanned { 50 } else { 1 })?;
            scanned = recent.end;
        }
    }
}

tenon_sdk::export_tools!(Bash);
