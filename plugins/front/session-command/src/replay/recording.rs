//! A log, read as the script of what came from outside at each step.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tenon_sdk::log::Event;
use tenon_sdk::messages::{Block, BlockEnd, Chunk, Finish, FinishReason, Image, Message, Source, ToolCall, Usage};
use tenon_sdk::{Error, Outcome, Registration, Result, Scope, Session, logged};

const TYPES: [&str; 12] = [
    "turn/*",
    "step/start",
    "agent/options",
    "agent/inbox/spliced",
    "request/context",
    "request/header",
    "assistant/*",
    "llm/retry",
    "tool/call",
    "tool/result",
    "approval/asked",
    "compaction/summary",
];

#[derive(Default)]
pub struct Recording {
    turns: Vec<Turn>,
    /// The context window of each provider's models.
    models: BTreeMap<String, BTreeMap<String, Value>>,
    pub attachments: BTreeSet<String>,
    /// The names of the tools that the model was ever offered.
    pub tools: BTreeSet<String>,
    options: Map<String, Value>,
    config: Value,
    /// What waits for the next step, and for the next turn.
    inbox: [Vec<Value>; 2],
    is_truncated: bool,
    seed_length: u64,
}

#[derive(Default)]
pub struct Turn {
    pub recorded_as: u32,
    pub options: String,
    /// The message that woke the agent.
    pub opening: Vec<Message>,
    /// The last is the one that would have come next.
    steps: Vec<Step>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    /// What it took from the inbox.
    pub input: Vec<Message>,
    pub started: bool,
    /// The turn was interrupted before it.
    pub never_reached: bool,
    pub config: Value,
    /// Replies and failures, but not those that were simply retried.
    pub attempts: Vec<Vec<Chunk>>,
    pub summaries: Vec<String>,
    pub results: BTreeMap<String, Outcome>,
    /// The calls that the user was asked about.
    pub asked: BTreeSet<String>,
}

impl Step {
    /// The step that the replay is in, or with `ahead` one, the next.
    pub fn at(session: &Session, ahead: u32) -> Result<Self> {
        let at = session.position();
        Ok(Scope::Row.kept(&format!("{}/{}/{}", session.id(), at.turn, at.step + ahead))?.unwrap_or_default())
    }
}

pub fn is_cut_short(ending: &str) -> bool {
    matches!(ending, "aborted" | "interrupted")
}

impl Recording {
    pub fn read(session: &Session) -> Result<Self> {
        let mut recording = Self { seed_length: session.info().seed_length, ..Self::default() };
        crate::pages(session, 0, &TYPES, |events| {
            let is_delta =
                |event: &&Event| event.type_ == "assistant/chunk" && !event.data.contains(r#""type":"finish""#);
            events
                .iter()
                .filter(|event| !is_delta(event) && !event.is_replacement())
                .try_for_each(|event| recording.take(event))
        })?;
        // A turn that is still open cannot be compared, and one that took no input cannot be started.
        recording.turns.truncate(recording.turns.len() - usize::from(session.position().in_turn));
        recording.turns.retain(|turn| !turn.steps[0].input.is_empty());
        if recording.turns.is_empty() {
            return Err(Error::invalid(
                "NOTHING_TO_REPLAY",
                format!("the session {:?} has no finished turn to replay", session.id()),
            ));
        }
        Ok(recording)
    }

    fn take(&mut self, event: &Event) -> Result<()> {
        let (kind, mut data) = (event.type_.as_str(), event.parse::<Value>()?);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if event.seq >= self.seed_length && std::mem::take(&mut self.seed_length) > 0 {
            self.inbox = Default::default();
        }
        let mut claimed = Vec::new();
        match kind {
            "agent/options" => {
                // `configure` merges, so a key that has gone is given as null.
                self.options.values_mut().for_each(|value| *value = Value::Null);
                self.options.extend(data.as_object().cloned().unwrap_or_default());
                self.options.remove("timeoutMs");
            }
            "request/context" => {
                self.models
                    .entry(text(&data["provider"]))
                    .or_default()
                    .insert(text(&data["model"]), data["contextWindow"].clone());
            }
            "request/header" => {
                self.config = data["header"]["config"].clone();
                let offered = data["header"]["tools"].as_array().into_iter().flatten();
                self.tools.extend(offered.map(|tool| text(&tool["name"])));
                self.models
                    .entry(text(&self.config["provider"]))
                    .or_default()
                    .entry(text(&self.config["model"]))
                    .or_default();
            }
            "agent/inbox/spliced" => {
                let queue = &mut self.inbox[usize::from(data["target"] == "next-turn")];
                let start = (data["start"].as_u64().unwrap_or(0) as usize).min(queue.len());
                let end = start.saturating_add(data["removedCount"].as_u64().unwrap_or(0) as usize).min(queue.len());
                claimed.extend(queue.splice(start..end, data["inserted"].as_array().cloned().unwrap_or_default()));
                claimed.retain(|_| data["outcome"].is_null());
            }
            "turn/start" => {
                let (recorded_as, options) =
                    (data["turn"].as_u64().unwrap_or(0) as u32, serde_json::to_string(&self.options)?);
                self.turns.push(Turn { recorded_as, options, opening: Vec::new(), steps: vec![Step::default()] });
            }
            _ => {}
        }
        let Some(steps) = self.turns.last_mut().map(|turn| &mut turn.steps) else { return Ok(()) };
        if kind == "step/start" {
            steps.iter_mut().rev().take(1).for_each(|step| step.started = true);
            steps.push(Step::default());
        }
        let attachments = &mut self.attachments;
        let (current, next) = match &mut steps[..] {
            [.., current, next] => (Some(current), next),
            [next] => (None, next),
            [] => return Ok(()),
        };
        next.input.extend(claimed.iter().map(|message| {
            let source = if message["source"]["kind"] == "user" {
                Source::User
            } else {
                Source::Plugin(text(&message["source"]["plugin"]))
            };
            Message::new(source, blocks(&message["content"], attachments))
        }));
        match (kind, current) {
            ("compaction/summary", Some(step)) if step.attempts.last().is_none_or(|chunks| is_failure(chunks)) => {
                step.summaries.push(text(&data["summary"]))
            }
            ("compaction/summary", _) => next.summaries.push(text(&data["summary"])),
            ("turn/end", current) => {
                next.never_reached = is_cut_short(&text(&data["reason"]["kind"]));
                let results = current.into_iter().flat_map(|step| step.results.values_mut());
                results.for_each(|result| result.concludes_turn = data["reason"]["kind"] == "completed");
            }
            ("assistant/chunk", Some(step)) if data["chunk"]["type"] == "finish" => {
                let reason = &data["chunk"]["reason"];
                self.is_truncated = reason["kind"] == "max-tokens";
                if reason["kind"] == "error" {
                    // Any other code could be retried, with real waits in between.
                    let code = Some(text(&reason["failure"]["code"])).filter(|code| code == "CONTEXT_WINDOW_EXCEEDED");
                    let error = Error::failed(
                        code.as_deref().unwrap_or("RECORDED_FAILURE"),
                        text(&reason["failure"]["message"]),
                    );
                    step.attempts.push(reply(Vec::new(), None, FinishReason::Error(error)));
                }
            }
            ("llm/retry", Some(step)) => drop(step.attempts.pop_if(|chunks| is_failure(chunks))),
            ("assistant/message", Some(step)) => {
                let reason =
                    if std::mem::take(&mut self.is_truncated) { FinishReason::MaxTokens } else { FinishReason::Stop };
                let usage = serde_json::from_value(data["usage"].take()).ok();
                step.attempts.push(reply(blocks(&data["message"]["content"], attachments), usage, reason));
            }
            ("approval/asked", Some(step)) => drop(step.asked.insert(text(&data["callId"]))),
            ("tool/result", Some(step)) => {
                let result = &data["message"]["content"][0];
                let error = (result["isError"] == true)
                    .then(|| Error::failed(data["error"]["code"].as_str().unwrap_or("FAILED"), "recorded"));
                let outcome = Outcome { error, ..Outcome::new(blocks(&result["content"], attachments)) };
                step.results.insert(text(&result["toolCallId"]), outcome);
            }
            _ => {}
        }
        if let Some(step) =
            steps.iter_mut().rev().nth(1).filter(|step| step.config.is_null() || kind == "request/header")
        {
            step.config = self.config.clone();
        }
        Ok(())
    }

    /// Routes with the recorded names and windows, so that no key or setting is needed.
    pub fn routes(&self) -> Vec<Registration> {
        let route = |(provider, models): (&String, &BTreeMap<String, Value>)| {
            let models = models
                .iter()
                .map(|(id, window)| json!({ "id": id, "contextWindow": window, "input": ["text", "image"] }));
            Registration::new(
                "llm/route",
                provider,
                json!({ "api": "recorded", "default": true, "models": Vec::from_iter(models) }),
            )
        };
        // The router wants the adapter to exist, though no request gets as far as that.
        self.models.iter().map(route).chain([Registration::new("llm/adapter", "recorded", json!({}))]).collect()
    }

    /// Leaves each step where the stand-ins find it.
    pub fn stage(mut self, session: &Session) -> Result<Vec<Turn>> {
        for (number, turn) in (1..).zip(&mut self.turns) {
            turn.opening = turn.steps[0].input.clone();
            for (step, recorded) in (1..).zip(std::mem::take(&mut turn.steps)) {
                Scope::Row.keep(&format!("{}/{number}/{step}", session.id()), &recorded)?;
            }
        }
        Ok(self.turns)
    }
}

fn is_failure(chunks: &[Chunk]) -> bool {
    matches!(chunks, [Chunk::Finish(Finish { reason: FinishReason::Error(_), .. })])
}

pub fn reply(content: Vec<Block>, usage: Option<logged::Usage>, reason: FinishReason) -> Vec<Chunk> {
    let usage = usage.map(|usage| Usage {
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
        cache_read_tokens: Some(usage.cache_read_tokens),
        cache_write_tokens: Some(usage.cache_write_tokens),
        reasoning_tokens: Some(usage.reasoning_tokens),
        extra: None,
    });
    let blocks = (0..).zip(content).map(|(index, block)| Chunk::BlockEnd(BlockEnd { index, block }));
    blocks.chain(usage.map(Chunk::Usage)).chain([Chunk::Finish(Finish { reason, replay: None })]).collect()
}

fn blocks(content: &Value, attachments: &mut BTreeSet<String>) -> Vec<Block> {
    let block = |block: &Value| match logged::Block::deserialize(block) {
        Ok(logged::Block::Text { text }) => Block::Text(text),
        Ok(logged::Block::Reasoning { text }) => Block::Reasoning(text),
        Ok(logged::Block::ToolCall { id, name, arguments }) => Block::ToolCall(ToolCall { id, name, arguments }),
        Ok(logged::Block::Image { attachment }) => {
            let [attachment, media_type] =
                ["attachmentId", "mediaType"].map(|key| attachment[key].as_str().unwrap_or_default().to_owned());
            attachments.insert(attachment.clone());
            Block::Image(Image { attachment, media_type, extra: None })
        }
        _ => Block::Other(block.to_string()),
    };
    content.as_array().into_iter().flatten().map(block).collect()
}
