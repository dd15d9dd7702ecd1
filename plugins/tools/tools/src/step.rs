//! Schedules and logs the calls of one step.
//!
//! Only bodies overlap. Calls are admitted, reviewed and logged one at a time in the model's order, and each gets
//! exactly one result, also after a cancellation.

use std::collections::VecDeque;

use serde_json::json;
use tenon_sdk::agent::inbox::{self, Delivery};
use tenon_sdk::log::{LogEntry, ToolResult};
use tenon_sdk::messages::{Block, Message, Source, ToolCall, ToolSource};
use tenon_sdk::tasks::{self, Deadline, Owner, Task};
use tenon_sdk::{Call, Error, Outcome, Parcel, Result, Session, context};

use crate::catalog::{self, Caller, Mode, Tool};
use crate::{Config, pipeline};

/// How long a cancelled step may take to review the results that it has.
const GRACE_MS: u64 = 500;

/// True if a result concludes the turn.
pub fn run(session: &Session, calls: Vec<ToolCall>, mode: Mode, config: &Config) -> Result<bool> {
    let mut step =
        Step { session, config, open: VecDeque::new(), running: Vec::new(), logged: 0, concludes: false, grace: None };
    let caller = Caller::Model(mode);
    let overlaps =
        |tool: &Result<Tool>| config.max_parallel_tool_calls > 1 && tool.as_ref().is_ok_and(|tool| tool.parallel);
    for (index, call) in calls.iter().enumerate() {
        let mut tool = catalog::find(&call.name, caller);
        let room = if overlaps(&tool) { config.max_parallel_tool_calls - 1 } else { 0 };
        if step.running.len() > room {
            step.wait_until_running(room)?;
            // The calls that ended meanwhile may have changed the tools.
            tool = catalog::find(&call.name, caller);
            if !overlaps(&tool) {
                step.wait_until_running(0)?;
            }
        }
        let next_overlaps = || calls.get(index + 1).is_some_and(|next| overlaps(&catalog::find(&next.name, caller)));
        let in_task = overlaps(&tool) && (!step.running.is_empty() || next_overlaps());
        step.start(call, tool, in_task)?;
    }
    step.wait_until_running(0)?;
    Ok(step.concludes)
}

/// The other end of [`Step::spawn`].
pub fn run_task(input: &Parcel) -> Result<Parcel> {
    Parcel::json(&pipeline::execute(&input.get(0)?, &input.get(1)?, &input.get(2)?, input.parse()?))
}

struct Step<'a> {
    session: &'a Session,
    config: &'a Config,
    /// The calls that have no logged result, with their outcomes as far as they are known.
    open: VecDeque<(Call, Option<Outcome>)>,
    /// Each task, with its call's position in the step.
    running: Vec<(usize, Task)>,
    logged: usize,
    concludes: bool,
    /// Set once the step is known to be cancelled.
    grace: Option<Deadline>,
}

impl Step<'_> {
    fn start(&mut self, requested: &ToolCall, tool: Result<Tool>, in_task: bool) -> Result<()> {
        self.session.append(&[LogEntry::ToolCall(requested.clone())], None)?;
        // Policies know a tool by its own name, even if the model was given a shorter one.
        let name = tool.as_ref().map_or(&requested.name, |tool| &tool.name).clone();
        let call = Call::new(&ToolCall { name, ..requested.clone() }, None);
        let outcome = self.admit(tool, &call).and_then(|tool| match in_task {
            true => self.spawn(&tool, &call).map(|()| None),
            false => Ok(Some(pipeline::execute(self.session, &tool.entry, &call, tool.limits))),
        });
        self.open.push_back((call, outcome.unwrap_or_else(|error| Some(error.into()))));
        self.log_finished()
    }

    fn admit(&mut self, tool: Result<Tool>, call: &Call) -> Result<Tool> {
        self.check_not_cancelled()?;
        let tool = tool?;
        pipeline::admit(self.session, &tool, call)?;
        self.check_not_cancelled()?;
        Ok(tool)
    }

    fn spawn(&mut self, tool: &Tool, call: &Call) -> Result<()> {
        let input = Parcel::json(&tool.limits)?.with(self.session).with(&tool.entry).with(call);
        let task = tasks::spawn("execute", input, Owner::Handle).map_err(pipeline::not_run)?;
        self.running.push((self.logged + self.open.len(), task));
        Ok(())
    }

    fn wait_until_running(&mut self, at_most: usize) -> Result<()> {
        while self.running.len() > at_most {
            let signals: Vec<_> = self.running.iter().map(|(_, task)| task.ready()).collect();
            // Waiting fails on cancellation, which ends every task, so any of them will do then.
            let ready = tasks::wait(&signals.iter().collect::<Vec<_>>(), None).ok().flatten().unwrap_or(0);
            let (position, task) = self.running.remove(ready as usize);
            let outcome = task.join().and_then(|result| result.parse()).unwrap_or_else(Outcome::from);
            self.open[position - self.logged].1 = Some(outcome);
            self.log_finished()?;
        }
        Ok(())
    }

    fn log_finished(&mut self) -> Result<()> {
        while let Some((call, Some(outcome))) = self.open.pop_front_if(|(_, outcome)| outcome.is_some()) {
            let outcome = match (self.check_not_cancelled(), outcome) {
                (Err(_), outcome) if outcome.error == Some(pipeline::never_started()) => outcome,
                (Err(_), outcome) if outcome.error.as_ref().is_some_and(Error::is_cancelled) => {
                    let error =
                        Error::cancelled("ABORTED", "the call was interrupted; it may have had part of its effect");
                    let content = [&Outcome::from(error.clone()).content[..], &outcome.content].concat();
                    pipeline::review(self.session, &call, Outcome { content, error: Some(error), ..outcome })
                }
                (_, outcome) => pipeline::review(self.session, &call, outcome),
            };
            self.log(&call, outcome)?;
            self.logged += 1;
        }
        Ok(())
    }

    fn log(&mut self, call: &Call, mut outcome: Outcome) -> Result<()> {
        let contexts = std::mem::take(&mut outcome.contexts);
        let concludes = outcome.concludes_turn && outcome.error.is_none();
        match self.check_content(&outcome.content).and_then(|()| self.append_result(call, outcome)) {
            Ok(()) => self.concludes |= concludes,
            Err(error) => self.append_result(call, pipeline::invalid_output(&call.name(), &error.message))?,
        }
        for mut note in contexts {
            cut_middle(&mut note, self.config.max_result_bytes);
            let source = json!({ "tool": call.name(), "callId": call.id() }).to_string();
            if let Err(error) = inbox::send(self.session, &[Block::Text(note)], Some(&source), Delivery::Inject) {
                tenon_sdk::warn(format!("a note from {} did not reach the model: {error}", call.name()));
            }
        }
        Ok(())
    }

    /// A result that no adapter can encode would make every later request fail.
    fn check_content(&self, content: &[Block]) -> Result<()> {
        content.iter().try_for_each(|block| match block {
            Block::Text(_) | Block::Other(_) => Ok(()),
            Block::Image(image) => self.session.attachment(&image.attachment).map(drop),
            Block::Reasoning(_) | Block::ToolCall(_) => Err("only the model gives reasoning and tool calls".into()),
        })
    }

    fn append_result(&self, call: &Call, mut outcome: Outcome) -> Result<()> {
        let bytes: usize = outcome.content.iter().filter_map(Block::as_text).map(str::len).sum();
        if bytes > self.config.max_result_bytes {
            let mut text = Block::join_text(&outcome.content);
            cut_middle(&mut text, self.config.max_result_bytes);
            outcome.content.retain(|block| block.as_text().is_none());
            outcome.content.insert(0, Block::Text(text));
        }
        let source = Source::Tool(ToolSource { call_id: call.id(), is_error: outcome.error.is_some() });
        let message = Message::new(source, outcome.content);
        let result =
            ToolResult { message, error_code: outcome.error.map(|error| error.code), meta: outcome.meta, extra: None };
        self.session.append(&[LogEntry::ToolResult(result)], None).map(drop)
    }

    /// From the first time that this fails, the step runs on grace, so that finished work is still reported.
    fn check_not_cancelled(&mut self) -> Result<()> {
        if self.grace.is_none() && context::cancelled().is_some() {
            self.grace = Some(Deadline::grace(GRACE_MS));
        }
        if self.grace.is_some() { Err(pipeline::never_started()) } else { Ok(()) }
    }
}

fn cut_middle(text: &mut String, limit: usize) {
    if text.len() > limit {
        let middle = text.floor_char_boundary(limit / 2)..text.ceil_char_boundary(text.len() - limit / 2);
        text.replace_range(middle.clone(), &format!("\n[{} bytes left out]\n", middle.len()));
    }
}
