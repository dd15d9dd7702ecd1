//! A session's events as JSON, and a check of their form that shares no code with the log's own.

use std::collections::HashSet;
use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Envelopes with `type`, `seq`, `time` and `data`.
#[derive(Clone, Debug, PartialEq)]
pub struct Events(pub Vec<Value>);

impl Events {
    /// From JSON lines. Lines with no `seq`, such as a header, are left out.
    #[track_caller]
    pub fn parse(lines: &str) -> Self {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        Self(lines.lines().map(parse).filter(|line: &Value| line["seq"].is_u64()).collect())
    }

    /// The type of each event but the chunks.
    pub fn types(&self) -> Vec<&str> {
        self.iter().filter_map(|event| event["type"].as_str()).filter(|kind| *kind != "assistant/chunk").collect()
    }

    /// The `data` of each event of this type.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.iter().filter(|event| event["type"] == kind).map(|event| &event["data"]).collect()
    }

    /// The `data` of the last event of this type.
    #[track_caller]
    pub fn last_of(&self, kind: &str) -> &Value {
        let Some(data) = self.all(kind).pop() else { panic!("there is no {kind} among {:?}", self.types()) };
        data
    }

    /// Asserts, of a whole log at rest, that seqs count from zero, that turns and steps nest, count
    /// from one and have ended, and that each call that the model made has exactly one result.
    #[track_caller]
    pub fn assert_well_formed(&self) -> &Self {
        if let Err(fault) = self.check() {
            panic!("the log is not well formed: {fault:#}\n{:?}", self.types());
        }
        self
    }

    /// As [`Self::assert_well_formed`], without the panic.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_empty(), "it is empty");
        let mut form = Form::default();
        for (seq, event) in self.iter().enumerate() {
            ensure!(event["seq"] == seq, "event {seq} has the seq {}", event["seq"]);
            form.accept(event).with_context(|| format!("at {event}"))?;
        }
        ensure!(!form.in_turn, "turn {} never ends", form.turn);
        Ok(())
    }
}

impl Deref for Events {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

#[derive(Default)]
struct Form<'a> {
    turn: u64,
    step: u64,
    in_turn: bool,
    in_step: bool,
    unanswered: HashSet<&'a Value>,
}

impl<'a> Form<'a> {
    fn accept(&mut self, event: &'a Value) -> Result<()> {
        let data = &event["data"];
        let in_own_step = self.in_step && data["turn"] == self.turn && data["step"] == self.step;
        match event["type"].as_str().context("it has no type")? {
            // A replacement rewrites the surface at any time, and answers no call.
            _ if event["surfaceOp"].is_object() => {}
            "turn/start" => {
                ensure!(!self.in_turn && data["turn"] == self.turn + 1, "a turn starts out of order");
                (self.turn, self.step, self.in_turn) = (self.turn + 1, 0, true);
            }
            "turn/end" => {
                ensure!(self.in_turn && !self.in_step && data["turn"] == self.turn, "a turn ends out of order");
                ensure!(data["reason"]["kind"].is_string(), "a turn ends without a reason");
                self.in_turn = false;
            }
            "step/start" => {
                let is_next = data["turn"] == self.turn && data["step"] == self.step + 1;
                ensure!(self.in_turn && !self.in_step && is_next, "a step starts out of order");
                (self.step, self.in_step) = (self.step + 1, true);
            }
            "step/end" | "assistant/chunk" | "assistant/message" | "tool/call" | "tool/result" if !in_own_step => {
                anyhow::bail!("it lies outside its step");
            }
            "step/end" => {
                ensure!(self.unanswered.is_empty(), "the calls {:?} have no result", self.unanswered);
                self.in_step = false;
            }
            "assistant/message" => {
                ensure!(self.unanswered.is_empty(), "it comes before the results of {:?}", self.unanswered);
                let blocks = data["message"]["content"].as_array().context("the message has no content")?;
                self.unanswered
                    .extend(blocks.iter().filter(|block| block["type"] == "tool-call").map(|call| &call["id"]));
            }
            "tool/call" => ensure!(self.unanswered.contains(&data["callId"]), "the model has no such call open"),
            "tool/result" => {
                ensure!(self.unanswered.remove(&data["message"]["source"]["callId"]), "it answers no open call");
            }
            _ => {}
        }
        Ok(())
    }
}
