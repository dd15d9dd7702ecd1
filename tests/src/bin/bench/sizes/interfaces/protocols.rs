//! The interfaces on standard streams: `tenon run`, `tenon acp` and `tenon sdk`.

use anyhow::{Result, ensure};
use tenon_tests::{Client, Tenon, Value, json};

use super::Done;
use super::jobs::{Act, Job, SOUGHT, TASK};
use crate::sizes::archive::{LAST_WORDS, LONG};

/// Its time includes the start.
pub fn cli(machine: &Tenon, job: &Job) -> Result<Option<Done>> {
    let process = machine.spawn(&match job.act {
        Act::Say => vec!["run", "--json", "--tools", job.tools, TASK],
        Act::Resume => vec!["run", "--session", LONG, TASK],
        Act::List => vec!["session", "list"],
        Act::Search => vec!["session", "search", SOUGHT],
        Act::Complete => return Ok(None),
    });
    let done = Done::time(process.pid(), || {
        process.wait_until("its end", |process| process.has_ended().then_some(()));
        Ok(process.stdout())
    });
    process.wait().success();
    done
}

pub fn acp(machine: &Tenon, job: &Job) -> Result<Option<Done>> {
    serve(machine, "acp", job, json!({ "protocolVersion": 1 }), |client| {
        let mut session = json!({ "cwd": machine.workspace(), "mcpServers": [] });
        if job.act == Act::List {
            let mut cursor = client.call("session/list", json!({}))["nextCursor"].take();
            while !cursor.is_null() {
                cursor = client.call("session/list", json!({ "cursor": cursor }))["nextCursor"].take();
            }
            return Ok(());
        } else if job.act == Act::Resume {
            session["sessionId"] = LONG.into();
            client.call("session/load", session.clone());
            ensure!(client.process.stdout().contains(LAST_WORDS), "it did not replay the whole session");
        } else {
            session = client.call("session/new", session);
        }
        client.call("session/prompt", json!({ "sessionId": session["sessionId"], "prompt": task() }));
        Ok(())
    })
}

pub fn sdk(machine: &Tenon, job: &Job) -> Result<Option<Done>> {
    serve(machine, "sdk", job, json!({}), |client| {
        if job.act == Act::List {
            let mut page = |start| client.call("session/list", json!({ "start": start, "limit": 1000 }));
            (0..).step_by(1000).find(|start| page(*start)["sessions"][999].is_null());
        } else {
            let id = if job.act == Act::Resume { LONG.into() } else { client.process.pid().to_string() };
            client.call("session/prompt", json!({ "sessionId": id, "contentBlocks": task() }));
            client.read_until(|message| message["params"]["status"] == "idle");
        }
        Ok(())
    })
}

fn serve(
    machine: &Tenon,
    profile: &str,
    job: &Job,
    greeting: Value,
    work: impl FnOnce(&mut Client) -> Result<()>,
) -> Result<Option<Done>> {
    if matches!(job.act, Act::Search | Act::Complete) {
        return Ok(None);
    }
    let mut client = Client::new(machine.spawn(&[profile, "--tools", job.tools]));
    client.call("initialize", greeting);
    let done = Done::time(client.process.pid(), || work(&mut client).map(|()| client.process.stdout()))?;
    client.process.wait().success();
    Ok(done)
}

fn task() -> Value {
    json!([{ "type": "text", "text": TASK }])
}
