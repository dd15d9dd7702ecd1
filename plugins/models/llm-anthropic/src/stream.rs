//! Reads the events of a streamed message.

use serde::Deserialize;
use serde_json::{Result, Value};
use tenon_sdk::messages::Usage;
use tenon_wire::{Decoder, Field, Kind, Output, Slot};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    index: Field<'a>,
    delta: Option<Delta<'a>>,
    content_block: Field<'a>,
    message: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Field<'a>,
    thinking: Field<'a>,
    signature: Field<'a>,
    partial_json: Field<'a>,
    stop_reason: Field<'a>,
}

#[derive(Default)]
pub struct Stream {
    /// Each block's index and slot.
    blocks: Vec<(Option<u64>, Slot)>,
    /// Arguments that a gateway gave whole at a call's start. They count unless deltas follow.
    whole_inputs: Vec<(Slot, String)>,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<()> {
        let event: Event = serde_json::from_str(data)?;
        let (index, delta) = (event.index.number(), event.delta.unwrap_or_default());
        match &*event.kind.text()? {
            "content_block_delta" => self.delta(index, &delta, output)?,
            "content_block_start" => self.start(index, &event.content_block.value()?, output),
            "message_start" => count(&event.message.value()?["usage"], output),
            "message_delta" => self.stop(&delta.stop_reason.text()?, &event.usage.value()?, output),
            "message_stop" => {
                self.stop("", &Value::Null, output);
                output.done = true;
            }
            // From a server that does not stream.
            "message" => {
                let message: Value = serde_json::from_str(data)?;
                message["content"].as_array().into_iter().flatten().for_each(|block| self.start(None, block, output));
                self.stop(message["stop_reason"].as_str().unwrap_or("end_turn"), &message["usage"], output);
            }
            _ if event.error.is_set() => output.server_error(&event.error.value()?),
            "error" => output.server_error(&serde_json::from_str(data)?),
            _ => {}
        }
        Ok(())
    }
}

impl Stream {
    fn open(&mut self, index: Option<u64>, kind: Kind, output: &mut Output) -> Slot {
        let slot = output.open(kind);
        self.blocks.push((index, slot));
        slot
    }

    fn start(&mut self, index: Option<u64>, block: &Value, output: &mut Output) {
        let text = |key: &str| block[key].as_str().unwrap_or_default();
        match text("type") {
            "text" => {
                let slot = self.open(index, Kind::Text, output);
                output.push(slot, text("text"));
            }
            "thinking" | "redacted_thinking" => {
                let slot = self.open(index, Kind::Reasoning, output);
                output.push(slot, text("thinking"));
                let (key, from) =
                    if text("type") == "thinking" { ("signature", "signature") } else { ("redacted", "data") };
                output.data(slot).insert(key.into(), text(from).into());
            }
            "tool_use" => {
                let slot = self.open(index, Kind::Call, output);
                output.identify(slot, text("id"), text("name"));
                self.whole_inputs.extend(
                    block.get("input").filter(|input| input.is_object()).map(|input| (slot, input.to_string())),
                );
            }
            _ => {}
        }
    }

    fn delta(&mut self, index: Option<u64>, delta: &Delta, output: &mut Output) -> Result<()> {
        let parts = [
            (Kind::Text, delta.text),
            (Kind::Reasoning, delta.thinking.or(delta.signature)),
            (Kind::Call, delta.partial_json),
        ];
        for (kind, field) in parts.into_iter().filter(|(_, field)| field.is_set()) {
            let known = self.blocks.iter().rfind(|(at, slot)| *at == index && output.kind(*slot) == kind);
            let slot = match (known, kind) {
                (Some((_, slot)), _) => *slot,
                // The arguments of a tool that the server runs itself.
                (None, Kind::Call) => continue,
                (None, _) => self.open(index, kind, output),
            };
            output.push(slot, &if kind == Kind::Reasoning { delta.thinking } else { field }.text()?);
            if kind == Kind::Reasoning
                && delta.signature.is_set()
                && let Value::String(signature) = output.data(slot).entry("signature").or_insert("".into())
            {
                signature.push_str(&delta.signature.text()?);
            }
        }
        Ok(())
    }

    fn stop(&mut self, reason: &str, usage: &Value, output: &mut Output) {
        for (slot, input) in self.whole_inputs.drain(..) {
            output.push(slot, if output.is_empty(slot) { &input } else { "" });
        }
        count(usage, output);
        output.stop(reason);
    }
}

/// Counts are totals so far, and each event gives only some of them.
fn count(given: &Value, output: &mut Output) {
    let earlier = output.usage.as_ref();
    let count = |key: &str, earlier: Option<u64>| given[key].as_u64().filter(|count| *count > 0).or(earlier);
    let usage = Usage {
        input_tokens: count("input_tokens", earlier.map(|usage| usage.input_tokens)).unwrap_or(0),
        output_tokens: count("output_tokens", earlier.map(|usage| usage.output_tokens)).unwrap_or(0),
        cache_read_tokens: count("cache_read_input_tokens", earlier.and_then(|usage| usage.cache_read_tokens)),
        cache_write_tokens: count("cache_creation_input_tokens", earlier.and_then(|usage| usage.cache_write_tokens)),
        reasoning_tokens: None,
        extra: None,
    };
    if given.is_object() {
        output.usage = Some(usage);
    }
}
