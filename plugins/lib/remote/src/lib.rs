//! A conversation with `helper.py` on the machine that `exec/link` reaches.
//!
//! Each channel is a helper of its own and does one thing at a time. So a slow reader holds up nobody else, and
//! dropping a channel ends all that was started through it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon_sdk::exec::link;
use tenon_sdk::processes::Process;
use tenon_sdk::streams::{Reader, Writer};
use tenon_sdk::tasks::{self, Deadline};
use tenon_sdk::{Error, Result, Session, context};

const HELPER: &str = include_str!("helper.py");
const READY: &[u8] = b"tenon-helper-ready\n";
const MAX_HEADER: u32 = 32 << 20;
const START_MS: u64 = 60_000;

pub struct Channel {
    pub process: Process,
    input: Writer,
    output: Reader,
}

impl Channel {
    pub fn open(session: &Session) -> Result<Self> {
        // The helper goes by its input, since a command line has to get past the account's shell, whichever that is.
        let bootstrap = format!("import sys; exec(sys.stdin.buffer.read({}))", HELPER.len());
        let channel = Self::of(link::start(session, &["python3", "-ISXutf8", "-c", &bootstrap].map(String::from))?)?;
        let deadline = Deadline::new(START_MS);
        // A failure shows in the output.
        let _ = channel.input.write(HELPER.as_bytes());
        let greeting = std::iter::repeat_with(|| channel.output.read_line(1 << 16))
            .find(|line| line.as_ref().map_or(true, |line| line.is_empty() || line == READY));
        drop(deadline);
        match greeting {
            Some(Ok(line)) if line == READY => Ok(channel),
            _ => Err(channel.failure("could not start on the remote machine, which needs python3 (3.8 or later)")),
        }
    }

    /// The channel that `process` belongs to.
    pub fn of(process: Process) -> Result<Self> {
        let (input, output) = process.stdin().zip(process.stdout()).ok_or("the link gave a program without pipes")?;
        Ok(Self { process, input, output })
    }

    /// Between requests, only a channel that has ended has something to read.
    pub fn has_ended(&self) -> Result<bool> {
        Ok(tasks::wait(&[&self.process.ready(), &self.output.ready()], Some(0))?.is_some())
    }

    /// The outer error is the connection's, and the inner one the operation's.
    pub fn request<T: DeserializeOwned>(
        &self,
        operation: &str,
        arguments: Value,
        payload: &[u8],
    ) -> Result<Result<(T, Vec<u8>)>> {
        #[derive(Deserialize)]
        struct Answer<T> {
            result: Result<T>,
        }
        self.send(json!({ "operation": operation, "arguments": arguments }), payload)?;
        // A change that has been sent will happen, so its caller should learn of it even when cancelled.
        let cancelled = matches!(operation, "write" | "remove") && tasks::wait(&[&self.output.ready()], None).is_err();
        let _grace = cancelled.then(|| Deadline::grace(2000));
        let (Answer { result }, payload) = self.receive()?;
        Ok(result.map(|value| (value, payload)))
    }

    pub fn send(&self, mut header: Value, payload: &[u8]) -> Result<()> {
        header["size"] = payload.len().into();
        self.input.write(&[header.to_string().as_bytes(), b"\n", payload].concat()).map_err(|_| self.lost())
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<(T, Vec<u8>)> {
        #[derive(Deserialize)]
        struct Sized {
            size: u32,
        }
        let line = self.output.read_line(MAX_HEADER).ok().filter(|line| line.ends_with(b"\n"));
        let line = line.ok_or_else(|| self.lost())?;
        let Sized { size } = serde_json::from_slice(&line)?;
        let payload = tenon_commands::read_exactly(&self.output, size).ok().flatten().ok_or_else(|| self.lost())?;
        Ok((serde_json::from_slice(&line)?, payload))
    }

    fn lost(&self) -> Error {
        self.failure("the connection to the remote machine was lost, and the next call makes a new one")
    }

    fn failure(&self, what: &str) -> Error {
        if let Some(cause) = context::cancelled() {
            return Error::cancelled("ABORTED", format!("cancelled ({cause})"));
        }
        Error::unavailable("REMOTE_DISCONNECTED", format!("{what}{}", last_words(&self.process)))
    }
}

/// Why a program that has failed did so, after a colon; or nothing.
pub fn last_words(process: &Process) -> String {
    let _patience = Deadline::new(500);
    let cause = match process.wait() {
        Err(error) if !error.is_cancelled() => error.message,
        _ => {
            let errors = process.stderr().and_then(|errors| errors.read(1 << 16).ok()).unwrap_or_default();
            String::from_utf8_lossy(&errors[errors.len().saturating_sub(600)..]).into_owned()
        }
    };
    let words: Vec<_> = cause.split_whitespace().collect();
    if words.is_empty() { String::new() } else { format!(": {}", words.join(" ").trim_end_matches('.')) }
}
