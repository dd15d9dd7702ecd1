//! Many sessions at once in one process, over ACP.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tenon_tests::model::Options;
use tenon_tests::{Client, Model, Reply, Running, Tenon, Value, json};

use crate::session::{Step, check_results};

/// Has each session go through `steps`. The time runs from the first prompt to the last answer.
pub fn steps_a_second(mut command: Command, machine: &Tenon, steps: Vec<Step>, sessions: usize) -> Result<f64> {
    let (length, finished) = (steps.len(), Arc::new(AtomicUsize::new(0)));
    let counter = finished.clone();
    let model = Model::start(Options { forgetful: true, ..Options::default() }, move |request| {
        let done = request.results().len().min(length);
        match (request.tools().is_empty(), check_results(request, &steps[..done]), steps.get(done)) {
            // Such as the request for a title.
            (true, ..) => Reply::text("Benchmark"),
            (_, Err(fault), _) => Reply::error(400, &format!("{fault:#}")),
            (_, _, Some(step)) => step.call.clone().usage(1000, 0, 10),
            (_, _, None) => {
                counter.fetch_add(1, Relaxed);
                Reply::text("Done.").usage(1000, 0, 10)
            }
        }
    });
    let mut client = Client::new(Running::start(command.env("DEEPSEEK_BASE_URL", model.url())));
    client.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": {} }));
    let mut run = |sessions: usize| {
        let opening = json!({ "cwd": machine.workspace(), "mcpServers": [] });
        let ids =
            Vec::from_iter((0..sessions).map(|_| client.call("session/new", opening.clone())["sessionId"].take()));
        let began = Instant::now();
        for id in ids {
            let prompt = json!([{ "type": "text", "text": "Follow the script." }]);
            client.ask("session/prompt", json!({ "sessionId": id, "prompt": prompt }));
        }
        for _ in 0..sessions {
            let answer = next_answer(&mut client.process)?;
            ensure!(answer["result"]["stopReason"] == "end_turn", "a prompt got {answer}");
        }
        ensure!(finished.swap(0, Relaxed) == sessions, "not every session reached the end of the script");
        Ok((sessions * length) as f64 / began.elapsed().as_secs_f64())
    };
    // One session first, so that loading code is not timed.
    run(1)?;
    run(sessions)
}

/// Each notification before it must be JSON, but is not kept: the client shares the cores with what it times.
fn next_answer(process: &mut Running) -> Result<Value> {
    #[derive(Deserialize)]
    struct Message {
        method: Option<IgnoredAny>,
    }
    loop {
        let line = process.next_line();
        if serde_json::from_str::<Message>(&line)?.method.is_none() {
            return Ok(serde_json::from_str(&line)?);
        }
    }
}
