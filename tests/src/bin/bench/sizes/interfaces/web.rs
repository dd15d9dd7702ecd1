//! `tenon web`: its API, and its page in Chromium.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tenon_tests::web::Server;
use tenon_tests::{Running, Tenon, Value, json, repository};

use super::Done;
use super::jobs::{Act, FINISHED, Job, PART_OF_NAME, SOUGHT, TASK};
use crate::sizes::archive::{LAST_WORDS, LONG};

pub fn http(machine: &Tenon, job: &Job) -> Result<Option<Done>> {
    let server = Server::start(machine, &[]);
    let get = |path: &str| server.ask(&format!("GET /api/{path}")).text(200);
    Done::time(server.process.pid(), || {
        Ok(match job.act {
            Act::Search => get(&format!("search?q={SOUGHT}")),
            Act::Complete => get(&format!("files?q={PART_OF_NAME}")),
            Act::List => {
                let mut pages = vec![get("sessions?limit=1000")];
                while pages.last().is_some_and(|page| page.contains(r#""more":true"#)) {
                    pages.push(get(&format!("sessions?limit=1000&offset={}", pages.len() * 1000)));
                }
                pages.concat()
            }
            Act::Say | Act::Resume => {
                let id = session(&server, job)?;
                let from = server.get(&format!("/api/sessions/{id}"))["streamFrom"].take();
                let history = get(&format!("sessions/{id}/log?before={from}&types=*,!assistant/chunk"));
                ensure!(job.act == Act::Say || history.contains(LAST_WORDS), "the last page is not the end");
                let mut stream = server.follow(&id, &format!("from={from}"));
                server.tell(&format!("POST /api/sessions/{id}/messages"), json!({ "text": TASK })).json(202);
                stream.next("turn/end");
                stream.until("state", |state| state["running"] == false);
                Value::from(stream.events).to_string()
            }
        })
    })
}

fn session(server: &Server, job: &Job) -> Result<String> {
    if job.act == Act::Resume {
        return Ok(LONG.into());
    }
    let created = server.tell("POST /api/sessions", json!({ "options": { "tools": job.tools } })).json(201);
    Ok(created["id"].as_str().context("the session has no id")?.into())
}

/// web/tests/drive.ts, which starts when it is first needed.
#[derive(Default)]
pub struct Browser(Option<Running>);

impl Browser {
    /// Its CPU time is the server's and that of the page's main thread.
    pub fn drive(&mut self, machine: &Tenon, job: &Job) -> Result<Option<Done>> {
        let driver = self.0.get_or_insert_with(|| {
            Running::start(Command::new("npm").args(["run", "--silent", "drive"]).current_dir(repository().join("web")))
        });
        let server = Server::start(machine, &[]);
        let (id, text, last) = match job.act {
            Act::Say | Act::Resume => (session(&server, job)?, TASK, FINISHED),
            act => (String::new(), if act == Act::Search { SOUGHT } else { PART_OF_NAME }, job.marks[0].as_str()),
        };
        let address = format!("http://{}/?token={}", server.authority, server.token);
        let mut ask = |order: Value| {
            driver.send(format!("{order}\n"));
            driver.next_line()
        };
        ask(json!({ "act": "Open", "text": address }));
        let done = Done::time(server.process.pid(), || {
            Ok(ask(json!({ "act": job.act, "id": id, "text": text, "last": last })))
        })?;
        let (cpu_millis, shown): (f64, String) = serde_json::from_str(&ask(json!({ "act": "Close" })))?;
        Ok(done.map(|done| Done { cpu_millis: done.cpu_millis + cpu_millis, shown, ..done }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium is in a group of its own, so the driver has to close it.
        self.0.take().map(Running::wait);
    }
}
