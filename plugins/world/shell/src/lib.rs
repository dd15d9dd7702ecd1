//! The `shell` service. It uses only `subprocess`, so it runs commands wherever that does.

use serde::Deserialize;
use tenon_commands::{ended_within, excerpt_text, shell_environment};
use tenon_sdk::exec::shell::{Completion, Guest, Printed, Script};
use tenon_sdk::exec::subprocess::{self, Launch};
use tenon_sdk::processes::{Capture, Process, Wiring};
use tenon_sdk::streams::Reader;
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Parcel, Result, Session};

/// Between the request to end and the kill, for a command that ran out of time.
const GRACE_MS: u32 = 3000;
/// The same when the user is waiting for it to stop.
const CANCEL_GRACE_MS: u32 = 250;
/// How long to wait for the last output, when something that was left running may hold the pipes.
const LINGER_MS: u64 = 100;
const DRAIN_MS: u64 = 4000;
const MAX_SAVED_BYTES: u64 = 64 << 20;

/// Saves its input to a new private file in the folder `$0`, and prints the name only if that worked.
const SAVE: &str = r#"dir="${TMPDIR:-/tmp}/$0" && mkdir -p "$dir" && file=$(mktemp "$dir/output-XXXXXXXX") && cat > "$file" && printf %s "$file""#;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    timeout_ms: u64,
    max_timeout_ms: u64,
    max_output_bytes: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { timeout_ms: 60_000, max_timeout_ms: 600_000, max_output_bytes: 48_000 }
    }
}

struct Plugin;
tenon_sdk::export!(Plugin: exec::shell, worker);

impl Guest for Plugin {
    fn run(session: &Session, script: Script) -> Result<Completion> {
        let config: Config = tenon_sdk::config()?;
        let limit = script.timeout_ms.map_or(config.timeout_ms, |asked| asked.min(config.max_timeout_ms));
        let budget = config.max_output_bytes;
        let process = launch(session, script, Wiring::Output)?;
        let capture = |stream: Option<Reader>| {
            Capture::start(&stream.ok_or("the command has no output stream")?, budget / 3, budget, MAX_SAVED_BYTES)
        };
        let (stdout, stderr) = (capture(process.stdout())?, capture(process.stderr())?);

        let mut waited = tasks::wait(&[&process.ready()], Some(limit));
        let timed_out = matches!(waited, Ok(None)).then_some(limit);
        if timed_out.is_some() {
            process.terminate(GRACE_MS);
            waited = tasks::wait(&[&process.gone()], Some(2 * u64::from(GRACE_MS)));
        }
        let aborted = waited.is_err();
        let _grace = aborted.then(|| Deadline::grace(3 * u64::from(CANCEL_GRACE_MS)));
        if aborted {
            process.terminate(CANCEL_GRACE_MS);
        }
        // A process that even a kill does not end must not hold up the turn.
        let exit = {
            let _patience = Deadline::new(DRAIN_MS);
            process.wait()?
        };
        ended_within(&[&stdout, &stderr], if exit.lingers { LINGER_MS } else { DRAIN_MS });
        if exit.lingers && !aborted && timed_out.is_none() {
            tasks::spawn("outlast", Parcel::empty().with(&process).with(&stdout).with(&stderr), Owner::Session)?;
        }

        // Each stream has half of the budget, and whatever the other does not need.
        let share = |other: &Capture| budget - other.size().min((budget / 2).into()) as u32;
        let saving = (!aborted).then_some(session);
        let (stdout, stderr) = (printed(saving, &stdout, share(&stderr)), printed(saving, &stderr, share(&stdout)));
        let denial = match exit.code {
            Some(1..) if !aborted => {
                subprocess::explain(session, &[&*stderr.text, last_lines(&stdout.text)].join("\n"))?
            }
            // A script goes on after a refusal, and may well end with success.
            Some(0) if !stderr.text.is_empty() && !aborted => subprocess::explain(session, &stderr.text)?,
            _ => None,
        };
        Ok(Completion { exit, timed_out, aborted, stdout, stderr, denial, extra: None })
    }

    fn start(session: &Session, script: Script) -> Result<Process> {
        launch(session, script, Wiring::Merged)
    }
}

impl tenon_sdk::worker::Guest for Plugin {
    /// Holds what a command left running, and drains its output, until it or the session ends.
    fn run(_name: String, held: Parcel) -> Result<Parcel> {
        tasks::wait(&[&held.get::<Process>(0)?.gone()], None)?;
        Ok(Parcel::empty())
    }
}

fn launch(session: &Session, script: Script, wiring: Wiring) -> Result<Process> {
    let Script { command, cwd, env, escalation, .. } = script;
    let (argv, env) = (vec!["bash".into(), "-c".into(), command], [shell_environment(session), env].concat());
    subprocess::spawn(session, &Launch { argv, cwd, env, wiring, escalation, extra: None })
}

/// Where a command that merged its streams has its errors.
fn last_lines(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(2000))..]
}

fn printed(saving: Option<&Session>, capture: &Capture, budget: u32) -> Printed {
    let excerpt = capture.excerpt(0, budget / 3, budget - budget / 3);
    let worth_saving = excerpt.omitted > 0 && excerpt.end <= MAX_SAVED_BYTES;
    let file = saving.filter(|_| worth_saving).and_then(|session| save(session, capture).ok());
    Printed { text: excerpt_text(&excerpt), omitted: excerpt.omitted, file }
}

/// A command writes the file, so that it is on the machine where the agent can read it.
fn save(session: &Session, capture: &Capture) -> Result<String> {
    let _limit = Deadline::new(20_000);
    // The host removes a folder of this name when the session is deleted.
    let info = session.info();
    let folder =
        format!("session-{}-{:.8}", info.created_at, info.id.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    let argv = ["sh", "-c", SAVE, &folder].map(String::from).into();
    let extra = Some(r#"{"ask":false}"#.into());
    let launch = Launch { argv, cwd: None, env: Vec::new(), wiring: Wiring::Pipes, escalation: None, extra };
    let process = subprocess::spawn(session, &launch)?;
    let (input, output) = process.stdin().zip(process.stdout()).ok_or("the command has no pipes")?;
    capture.copy_to(&input)?;
    input.close();
    let name = String::from_utf8(output.read_all(4096)?.read(0, 4096));
    Ok(name.ok().filter(|name| !name.is_empty()).ok_or("the output could not be saved")?)
}
