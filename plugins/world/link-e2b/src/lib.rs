//! Reaches an E2B sandbox. Programs there are run through its process service, which speaks Connect with JSON.

mod sandbox;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{Config, Sandbox, is_gone};
use serde_json::{Value, json};
use tenon_commands::read_exactly;
use tenon_sdk::exec::link::{self, Machine};
use tenon_sdk::processes::Process;
use tenon_sdk::streams::{self, Reader, Writer};
use tenon_sdk::tasks::{self, Deadline, Owner};
use tenon_sdk::{Error, Parcel, Result, Session, worker};

const END_OF_STREAM: u8 = 2;

pub struct Plugin;
tenon_sdk::export!(Plugin: exec::link, worker);

impl link::Guest for Plugin {
    fn describe(_session: &Session) -> Result<Machine> {
        let workspace = tenon_sdk::config::<Config>()?.cwd;
        Ok(Machine { name: "an E2B sandbox".into(), workspace, isolated: true, extra: None })
    }

    fn start(session: &Session, argv: Vec<String>) -> Result<Process> {
        let sandbox = Sandbox::of(session)?;
        let wrapper = ["-c".into(), r#"mkdir -p "$0" && exec "$@""#.into(), tenon_sdk::config::<Config>()?.cwd];
        let request =
            json!({ "process": { "cmd": "/bin/sh", "args": ([&wrapper, &argv[..]].concat()) }, "stdin": true })
                .to_string();
        let envelope = [&[0][..], &(request.len() as u32).to_be_bytes(), request.as_bytes()].concat();
        let events = match sandbox.call("Start", "application/connect+json", &envelope) {
            Err(error) if is_gone(&error) => {
                Sandbox::forget(session)?;
                let message = "the E2B sandbox is gone, and its files with it; the next call makes a new one";
                return Err(Error::unavailable("REMOTE_DISCONNECTED", message));
            }
            events => events?,
        };
        let pid = next_event(&events)?["start"]["pid"].as_u64().ok_or("E2B did not start the program")?;

        let ((stdin, typed), (out, stdout), (err, stderr)) = (streams::pipe(), streams::pipe(), streams::pipe());
        let input = Parcel::json(&(sandbox, pid))?.with(&typed).with(&events).with(&out).with(&err);
        let task = tasks::spawn("follow", input, Owner::Session)?;
        Process::assemble(&task, None, Some(stdin), Some(stdout), Some(stderr))
    }
}

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        if name == "keep-alive" {
            return input
                .parse::<Sandbox>()?
                .keep_alive()
                .inspect_err(|error| tenon_sdk::warn(error))
                .map(|()| Parcel::empty());
        }
        let ((sandbox, pid), typed) = (input.parse::<(Sandbox, u64)>()?, input.get::<Reader>(0)?);
        let order = |method: &str, mut body: Value| {
            body["process"] = json!({ "pid": pid });
            sandbox.call(method, "application/json", body.to_string().as_bytes())?.read_all(1 << 16).map(drop)
        };
        if name == "feed" {
            while let bytes @ [_, ..] = &typed.read(1 << 20)?[..] {
                order("SendInput", json!({ "input": { "stdin": BASE64_STANDARD.encode(bytes) } }))?;
            }
            return order("CloseStdin", json!({})).map(|()| Parcel::empty());
        }
        let feed = tasks::spawn("feed", Parcel::text(&input.data).with(&typed), Owner::Handle)?;
        let outputs: [Writer; 2] = [input.get(2)?, input.get(3)?];
        follow(&input.get(1)?, &outputs, feed).inspect_err(|_| {
            // At once, so that nobody takes the program for usable meanwhile.
            outputs.iter().for_each(Writer::close);
            // Unlike over SSH, a program there outlives its connection.
            let _grace = Deadline::grace(2000);
            // What broke the stream may have broken the idle connection that the first try takes.
            let terminate = || order("SendSignal", json!({ "signal": "SIGNAL_SIGTERM" }));
            while terminate().is_err_and(|error| !is_gone(&error)) && tasks::sleep(100).is_ok() {}
        })
    }
}

/// Passes on a program's output, and returns its end. It fails as soon as its input could not be delivered.
fn follow(events: &Reader, outputs: &[Writer; 2], feed: tasks::Task) -> Result<Parcel> {
    let (arrived, fed) = (events.ready(), feed.ready());
    let mut signals = vec![&arrived, &fed];
    loop {
        if tasks::wait(&signals, None)? == Some(1) {
            // A program that takes no more input has ended, and its last output is still to come.
            feed.join().map(drop).or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })?;
            signals.pop();
        }
        let event = next_event(events)?;
        if let Some(end) = event.get("end") {
            // Protocol buffers leave a zero out.
            return Parcel::json(&json!({ "code": end["exitCode"].as_i64().unwrap_or(0) as u8 }));
        }
        for (name, output) in ["stdout", "stderr"].iter().zip(outputs) {
            if let Some(text) = event["data"][name].as_str() {
                output.write(&BASE64_STANDARD.decode(text).map_err(|error| error.to_string())?)?;
            }
        }
    }
}

fn next_event(events: &Reader) -> Result<Value> {
    let ended = |why: &str| Error::unavailable("REMOTE_DISCONNECTED", format!("E2B ended the stream: {why}"));
    let read = |size| read_exactly(events, size)?.ok_or_else(|| ended("it was cut short"));
    let head = read(5)?;
    let mut message: Value = serde_json::from_slice(&read(u32::from_be_bytes([head[1], head[2], head[3], head[4]]))?)?;
    if head[0] & END_OF_STREAM != 0 {
        return Err(ended(message["error"]["message"].as_str().unwrap_or("the program had not ended")));
    }
    Ok(message.get_mut("event").map(Value::take).unwrap_or_default())
}
