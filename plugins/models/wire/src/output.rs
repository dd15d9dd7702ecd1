//! A reply in the making: its blocks, the chunks that have not been written yet, and what to replay.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tenon_sdk::Error;
use tenon_sdk::messages::{CallDelta, Chunk, Delta, Finish, FinishReason, ToolCall, Usage};

use crate::failure;

/// More blocks than any real reply has. It bounds the searches among them.
const MOST_BLOCKS: usize = 4096;
/// Millions of tokens. Without it, a server that never stops would fill the disk.
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Reasoning,
    Call,
}

/// What is stored with a message, to send it back as it came.
#[derive(Deserialize)]
pub(crate) struct Replay {
    pub api: String,
    pub parts: Vec<Part>,
}

/// One of a reply's blocks. Its content is in the message, unless it is empty.
#[derive(Deserialize, Serialize)]
pub(crate) struct Part {
    pub kind: Kind,
    pub empty: bool,
    pub data: Map<String, Value>,
}

/// A block's place in its reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot(usize);

/// Why the model stopped.
#[derive(Debug)]
pub enum Ending {
    Finished,
    OutOfTokens,
    Failed(Error),
}

#[derive(Default)]
pub struct Output {
    pub usage: Option<Usage>,
    /// Once this is known, the reply is whole even if the stream never ends properly.
    pub ending: Option<Ending>,
    /// The stream's last event has come.
    pub done: bool,
    pub(crate) chunks: Vec<Chunk>,
    /// Something came that a keep-alive would not bring.
    pub(crate) progressed: bool,
    /// Makes the ids that are invented here differ between replies.
    pub(crate) seed: u32,
    blocks: Vec<(Part, ToolCall)>,
    bytes: usize,
}

impl Output {
    pub fn open(&mut self, kind: Kind) -> Slot {
        if self.blocks.len() == MOST_BLOCKS {
            self.fail(Error::limit("MALFORMED_RESPONSE", format!("the reply has more than {MOST_BLOCKS} blocks")));
        }
        let call = ToolCall { id: String::new(), name: String::new(), arguments: String::new() };
        self.blocks.push((Part { kind, empty: true, data: Map::new() }, call));
        self.progressed = true;
        Slot(self.blocks.len() - 1)
    }

    /// More of a block's text, or of a call's arguments.
    pub fn push(&mut self, Slot(at): Slot, text: &str) {
        if text.is_empty() {
            return;
        }
        self.bytes += text.len();
        if self.bytes > MOST_BYTES {
            let message = format!("the reply is longer than {} MiB; set the model's maxTokens", MOST_BYTES >> 20);
            return self.fail(Error::limit("MALFORMED_RESPONSE", message));
        }
        let (part, call) = &mut self.blocks[at];
        let index = at as u32;
        (part.empty, self.progressed) = (false, true);
        if part.kind == Kind::Call {
            call.arguments.push_str(text);
        }
        match (self.chunks.last_mut(), part.kind) {
            (Some(Chunk::Text(last) | Chunk::Reasoning(last)), _) if last.index == index => last.text.push_str(text),
            (Some(Chunk::ToolCall(last)), _) if last.index == index => last.arguments.push_str(text),
            (_, Kind::Text) => self.chunks.push(Chunk::Text(Delta { index, text: text.into() })),
            (_, Kind::Reasoning) => self.chunks.push(Chunk::Reasoning(Delta { index, text: text.into() })),
            (_, Kind::Call) => self.chunks.push(call_chunk(index, call, text)),
        }
    }

    /// Gives a call the id or name that it still lacks. An id that another call has is not taken.
    pub fn identify(&mut self, Slot(at): Slot, id: &str, name: &str) {
        let takes_id = self.blocks[at].1.id.is_empty() && !self.blocks.iter().any(|(_, call)| call.id == id);
        let (part, call) = &mut self.blocks[at];
        let takes_name = call.name.is_empty() && !name.is_empty();
        if takes_id {
            call.id = id.into();
        }
        if takes_name {
            call.name = name.into();
        }
        if takes_id || takes_name {
            part.empty = false;
            self.chunks.push(call_chunk(at as u32, call, ""));
        }
    }

    pub fn kind(&self, Slot(at): Slot) -> Kind {
        self.blocks[at].0.kind
    }

    pub fn is_empty(&self, Slot(at): Slot) -> bool {
        let (part, call) = &self.blocks[at];
        if part.kind == Kind::Call { call.arguments.is_empty() } else { part.empty }
    }

    pub fn arguments(&self, Slot(at): Slot) -> &str {
        &self.blocks[at].1.arguments
    }

    /// Whether a call's arguments so far are a whole JSON value.
    pub fn has_whole_arguments(&self, slot: Slot) -> bool {
        let arguments = self.arguments(slot).trim_end();
        arguments.ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
    }

    /// What to hand back with this block in later requests.
    pub fn data(&mut self, Slot(at): Slot) -> &mut Map<String, Value> {
        self.progressed = true;
        &mut self.blocks[at].0.data
    }

    /// Records why the model stopped, in any API's words. An empty reason is none.
    pub fn stop(&mut self, reason: &str) {
        let failed = |code: &str, what: &str| Ending::Failed(Error::failed(code, what));
        self.ending = Some(match reason.to_ascii_lowercase().as_str() {
            "" | "null" => return,
            "stop" | "end" | "end_turn" | "eos" | "eos_token" | "stop_sequence" | "complete" | "completed"
            | "pause_turn" | "tool_call" | "tool_calls" | "tool_use" | "function_call" => Ending::Finished,
            "length" | "max_tokens" | "max_output_tokens" | "model_length" => Ending::OutOfTokens,
            "model_context_window_exceeded" => failed(failure::OVERFLOW, "the reply ran into the end of the context"),
            "error" | "network_error" | "abort" => failed("SERVER", "the server gave up in the middle of the reply"),
            _ => {
                let code = reason.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
                let code: String = code.collect();
                failed(&code.to_ascii_uppercase(), &format!("the server ended the reply early: {code}"))
            }
        });
    }

    /// Records usage in OpenAI's form, where the count under `input` includes the cached tokens.
    pub fn count(&mut self, usage: &Value, input: &str, output: &str, cache_read_tokens: Option<u64>) {
        let Some(all_input) = usage[input].as_u64() else { return };
        let cache_write_tokens = usage[format!("{input}_details")]["cache_write_tokens"].as_u64();
        let cached = cache_read_tokens.unwrap_or(0).saturating_add(cache_write_tokens.unwrap_or(0));
        // Gemini and xAI count reasoning in the total, but not in the output.
        let beyond_input = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(all_input);
        self.usage = Some(Usage {
            input_tokens: all_input.saturating_sub(cached),
            output_tokens: usage[output].as_u64().unwrap_or(0).max(beyond_input),
            cache_read_tokens,
            cache_write_tokens,
            reasoning_tokens: usage[format!("{output}_details")]["reasoning_tokens"].as_u64(),
            extra: usage["cost"].as_f64().map(|cost| json!({ "cost": cost }).to_string()),
        });
    }

    /// Ends the reply with an error that the server sent in it.
    pub fn server_error(&mut self, error: &Value) {
        self.fail(failure::in_stream(error));
    }

    pub(crate) fn fail(&mut self, error: Error) {
        (self.ending, self.done) = (Some(Ending::Failed(error)), true);
    }

    /// Adds the last chunks.
    pub(crate) fn finish(&mut self, api: &str) {
        let slots = || (0..self.blocks.len()).map(Slot);
        let is_used = |slot: &Slot| !self.blocks[slot.0].0.empty;
        let calls: Vec<Slot> = slots().filter(is_used).filter(|slot| self.kind(*slot) == Kind::Call).collect();
        let has_content = slots().any(|slot| is_used(&slot));
        let unnamed = calls.iter().any(|slot| self.blocks[slot.0].1.name.is_empty());
        let failed = |code, message: &str| FinishReason::Error(Error::failed(code, message));
        let reason = match self.ending.take() {
            Some(Ending::Failed(error)) => FinishReason::Error(error),
            Some(Ending::OutOfTokens) => FinishReason::MaxTokens,
            None if !self.done || !calls.iter().all(|slot| self.is_empty(*slot) || self.has_whole_arguments(*slot)) => {
                failed("STREAM_CLOSED", "the server closed the stream before the reply was complete")
            }
            _ if !has_content => failed("EMPTY_RESPONSE", "the model's reply was empty"),
            _ if unnamed => failed("MALFORMED_RESPONSE", "the reply has a tool call with no name"),
            _ if calls.is_empty() => FinishReason::Stop,
            _ => FinishReason::ToolCalls,
        };
        if reason == FinishReason::ToolCalls {
            for slot in calls {
                self.identify(slot, &format!("call_{}_{}", self.seed, slot.0), "");
                self.push(slot, if self.arguments(slot).trim().is_empty() { "{}" } else { "" });
            }
        }
        let parts: Vec<&Part> = self.blocks.iter().map(|(part, _)| part).collect();
        let replays = !matches!(reason, FinishReason::Error(_)) && parts.iter().any(|part| !part.data.is_empty());
        let replay = replays.then(|| json!({ "api": api, "parts": parts }).to_string());
        self.chunks.extend(self.usage.take().map(Chunk::Usage));
        self.chunks.push(Chunk::Finish(Finish { reason, replay }));
    }
}

fn call_chunk(index: u32, call: &ToolCall, arguments: &str) -> Chunk {
    let name = Some(call.name.clone()).filter(|name| !name.is_empty());
    Chunk::ToolCall(CallDelta { index, id: call.id.clone(), name, arguments: arguments.into() })
}
