//! The scripted model server as a program, for tests that are not written in Rust.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use serde::Deserialize;
use tenon_tests::model::{Options, in_order};
use tenon_tests::{Model, Reply, Value, json};

/// Serves scripted replies on loopback until stdin closes. Prints its base URL, and then each request
/// as a line of JSON.
#[derive(Parser)]
struct Arguments {
    /// A JSON list of replies, each with any of `reasoning`, `text`, `calls` (of `name` and
    /// `arguments`), `finish`, `status` (with `text` as the error), `headers`, `paceMs`, `cutAfter`
    /// and `neverEnd`.
    script: PathBuf,
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Pick each reply by how many assistant messages the request holds, so that any number of
    /// sessions can follow the script at once. The last reply repeats.
    #[arg(long)]
    per_session: bool,
    /// Do not print requests.
    #[arg(long)]
    quiet: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Scripted {
    reasoning: Option<String>,
    text: Option<String>,
    calls: Vec<Call>,
    finish: Option<String>,
    status: Option<u16>,
    headers: std::collections::BTreeMap<String, String>,
    pace_ms: Option<u64>,
    cut_after: Option<usize>,
    never_end: bool,
}

#[derive(Deserialize)]
struct Call {
    name: String,
    arguments: Value,
}

impl Scripted {
    fn reply(self) -> Reply {
        let text = self.text.as_deref();
        let mut reply = self.status.map(|status| Reply::error(status, text.unwrap_or_default())).unwrap_or_default();
        reply = self.reasoning.as_deref().into_iter().fold(reply, Reply::and_reasoning);
        reply = text.into_iter().fold(reply, Reply::and_text);
        reply = self.calls.into_iter().fold(reply, |reply, call| reply.and_call(&call.name, call.arguments));
        reply = self.finish.as_deref().into_iter().fold(reply, Reply::finish);
        reply = self.headers.iter().fold(reply, |reply, (name, value)| reply.header(name, value));
        reply = self.pace_ms.map(Duration::from_millis).into_iter().fold(reply, Reply::pace);
        reply = self.cut_after.into_iter().fold(reply, Reply::cut_after);
        if self.never_end { reply.never_end() } else { reply }
    }
}

fn main() -> Result<()> {
    let Arguments { script, port, per_session, quiet } = Arguments::parse();
    let read = || anyhow::Ok(serde_json::from_slice::<Vec<Scripted>>(&std::fs::read(&script)?)?);
    let replies: Vec<_> =
        read().with_context(|| script.display().to_string())?.into_iter().map(Scripted::reply).collect();
    let last = replies.last().context("the script has no replies")?.clone();
    let next = in_order(replies.clone());
    let model = Model::start(Options { port, forgetful: true, ..Options::default() }, move |request| {
        if !quiet {
            println!("{}", json!({"path": request.path, "body": request.json}));
        }
        let answered = request.texts(tenon_tests::Role::Assistant).len();
        if per_session { replies.get(answered).unwrap_or(&last).clone() } else { next(request) }
    });
    println!("{}", model.url());
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
