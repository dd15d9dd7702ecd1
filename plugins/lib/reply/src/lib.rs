//! Turns a model's streamed reply into one message, for loops and for side requests.

use std::collections::{BTreeMap, BTreeSet};

use tenon_sdk::log::{AssistantMessage, SideRequest};
use tenon_sdk::messages::{Block, CallConfig, Chunk, FinishReason, Message, ModelSource, Source, ToolCall, Usage};
use tenon_sdk::serde_json::{Value, json};
use tenon_sdk::streams::Reply;
use tenon_sdk::{Error, Result, Session, llm::models};

/// A reply that reached its end.
pub struct Answer {
    /// Calls have distinct ids. A truncated reply has none, since any of them may be incomplete.
    pub content: Vec<Block>,
    pub usage: Option<Usage>,
    /// Whether the model ran into its output limit.
    pub truncated: bool,
    replay: Option<String>,
}

/// Reads a reply up to its `finish`, and hands each batch of chunks to `observe`.
///
/// The outer error is the observer's. The inner one is the attempt's, and `observe` has then seen a `finish` that
/// carries it, unless the attempt was cancelled.
pub fn receive(reply: Result<Reply>, mut observe: impl FnMut(Vec<Chunk>) -> Result<()>) -> Result<Result<Answer>> {
    let mut assembly = Assembly::default();
    loop {
        let mut chunks = match reply.as_ref().map_err(Error::clone).and_then(Reply::read) {
            Ok(chunks) if chunks.is_empty() => vec![failure(incomplete())],
            Ok(chunks) => chunks,
            Err(error) if error.is_cancelled() => return Ok(Err(error)),
            Err(error) => vec![failure(error)],
        };
        let mut end = None;
        for (position, chunk) in chunks.iter().enumerate() {
            if let Chunk::Finish(finish) = chunk {
                end = Some(finish.clone());
                chunks.truncate(position + 1);
                break;
            }
            assembly.add(chunk);
        }
        observe(chunks)?;
        if let Some(finish) = end {
            return Ok(match finish.reason {
                FinishReason::Error(error) => Err(error),
                FinishReason::MaxTokens => Ok(assembly.finish(true, finish.replay)),
                FinishReason::Stop | FinishReason::ToolCalls => Ok(assembly.finish(false, finish.replay)),
            });
        }
    }
}

/// Makes one attempt at a request apart from the conversation.
pub fn ask_aside(session: &Session, side: &SideRequest) -> Result<Answer> {
    receive(models::send(&session.request(Some(side))?), |_| Ok(()))?
}

impl Answer {
    pub fn calls(&self) -> Vec<ToolCall> {
        let calls =
            self.content.iter().filter_map(|block| if let Block::ToolCall(call) = block { Some(call) } else { None });
        calls.cloned().collect()
    }

    pub fn text(&self) -> String {
        Block::join_text(&self.content)
    }

    /// The usage in the shape that the log gives it, for the event that records a side request's outcome.
    pub fn logged_usage(&self) -> Option<Value> {
        let usage = self.usage.as_ref()?;
        Some(json!({
            "inputTokens": usage.input_tokens,
            "outputTokens": usage.output_tokens,
            "cacheReadTokens": usage.cache_read_tokens.unwrap_or(0),
            "cacheWriteTokens": usage.cache_write_tokens.unwrap_or(0),
            "reasoningTokens": usage.reasoning_tokens.unwrap_or(0),
        }))
    }

    /// What to log for the model that `config` names.
    pub fn into_message(self, config: &CallConfig) -> AssistantMessage {
        let source =
            ModelSource { provider: config.provider.clone(), model: config.model.clone(), replay: self.replay };
        AssistantMessage { message: Message::new(Source::Model(source), self.content), usage: self.usage, extra: None }
    }
}

fn incomplete() -> Error {
    Error::failed("STREAM_CLOSED", "the model's reply ended before it was complete")
}

fn failure(error: Error) -> Chunk {
    Chunk::Finish(tenon_sdk::messages::Finish { reason: FinishReason::Error(error), replay: None })
}

#[derive(Default)]
struct Assembly {
    /// In the order in which they first appeared.
    blocks: Vec<Block>,
    places: BTreeMap<u32, Place>,
    usage: Option<Usage>,
}

struct Place {
    position: usize,
    ended: bool,
}

impl Assembly {
    fn add(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::Text(delta) => {
                if let Some(Block::Text(text)) = self.open(delta.index, || Block::Text(String::new())) {
                    text.push_str(&delta.text);
                }
            }
            Chunk::Reasoning(delta) => {
                if let Some(Block::Reasoning(text)) = self.open(delta.index, || Block::Reasoning(String::new())) {
                    text.push_str(&delta.text);
                }
            }
            Chunk::ToolCall(delta) => {
                let empty = || ToolCall { id: String::new(), name: String::new(), arguments: String::new() };
                if let Some(Block::ToolCall(call)) = self.open(delta.index, || Block::ToolCall(empty())) {
                    for (field, given) in [(&mut call.id, Some(&delta.id)), (&mut call.name, delta.name.as_ref())] {
                        if let Some(given) = given.filter(|given| !given.is_empty()) {
                            field.clone_from(given);
                        }
                    }
                    call.arguments.push_str(&delta.arguments);
                }
            }
            Chunk::BlockEnd(end) => {
                if let Some(block) = self.open(end.index, || Block::Text(String::new())) {
                    block.clone_from(&end.block);
                }
                self.places.entry(end.index).and_modify(|place| place.ended = true);
            }
            Chunk::Usage(usage) => self.usage = Some(usage.clone()),
            Chunk::Finish(_) | Chunk::Other(_) => {}
        }
    }

    /// The block at `index`, unless it has ended.
    fn open(&mut self, index: u32, empty: impl FnOnce() -> Block) -> Option<&mut Block> {
        let place = self.places.entry(index).or_insert_with(|| {
            self.blocks.push(empty());
            Place { position: self.blocks.len() - 1, ended: false }
        });
        self.blocks.get_mut(place.position).filter(|_| !place.ended)
    }

    fn finish(self, truncated: bool, mut replay: Option<String>) -> Answer {
        let mut content = self.blocks;
        if truncated && content.extract_if(.., |block| matches!(block, Block::ToolCall(_))).count() > 0 {
            // Only its adapter could take the dropped calls out of it.
            replay = None;
        }
        // A result finds its call by id.
        let mut ids = BTreeSet::new();
        for (position, block) in content.iter_mut().enumerate() {
            let Block::ToolCall(call) = block else { continue };
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("{}_{position}", if call.id.is_empty() { "call" } else { &call.id });
            }
        }
        Answer { content, usage: self.usage, truncated, replay }
    }
}
