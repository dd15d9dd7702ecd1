//! Reads the events of a streamed response. Servers differ in which of an item's id and index they repeat, and in
//! whether its content comes as deltas, in its last event, or only in the response's.

use serde::Deserialize;
use serde_json::{Result, Value};
use tenon_wire::{Decoder, Field, Kind, Output, Slot};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Field<'a>,
    output_index: Field<'a>,
    item_id: Field<'a>,
    delta: Field<'a>,
    item: Field<'a>,
    response: Field<'a>,
    error: Field<'a>,
    /// `response`, from a server that does not stream.
    object: Field<'a>,
}

#[derive(Default)]
pub struct Stream {
    items: Vec<Item>,
}

struct Item {
    index: Option<u64>,
    id: String,
    slot: Slot,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<()> {
        let event: Event = serde_json::from_str(data)?;
        let (index, id, name) = (event.output_index.number(), event.item_id.text()?, event.kind.text()?);
        let name = name.trim_start_matches("response.");
        let kind = match name {
            "output_text.delta" | "refusal.delta" => Kind::Text,
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning_summary_part.added" => Kind::Reasoning,
            "function_call_arguments.delta" => Kind::Call,
            _ => return self.other(name, &event, data, output),
        };
        let slot = self.find(kind, index, &id, output).unwrap_or_else(|| self.open(kind, index, &id, output));
        output.push(slot, &event.delta.text()?);
        if name == "reasoning_summary_part.added" && !output.is_empty(slot) {
            output.push(slot, "\n\n");
        } else if name == "reasoning_text.delta" {
            output.data(slot).entry("plain").or_insert(true.into());
        }
        Ok(())
    }
}

impl Stream {
    fn other(&mut self, name: &str, event: &Event, data: &str, output: &mut Output) -> Result<()> {
        let index = event.output_index.number();
        match name {
            "output_item.added" | "output_item.done" => {
                self.item(index, &event.item.value()?, name == "output_item.done", output);
            }
            "completed" | "done" | "incomplete" | "failed" => self.end(name, &event.response.value()?, output),
            _ if event.error.is_set() => output.server_error(&event.error.value()?),
            "error" => output.server_error(&serde_json::from_str(data)?),
            _ if event.object.raw() == "\"response\"" => self.end("", &serde_json::from_str(data)?, output),
            _ => {}
        }
        Ok(())
    }

    fn find(&self, kind: Kind, index: Option<u64>, id: &str, output: &Output) -> Option<Slot> {
        let items = || self.items.iter().rev().filter(|item| output.kind(item.slot) == kind);
        let by_place =
            |item: &&Item| if index.is_some() { item.index == index } else { id.is_empty() || item.id.is_empty() };
        items().find(|item| !id.is_empty() && item.id == id).or_else(|| items().find(by_place)).map(|item| item.slot)
    }

    fn open(&mut self, kind: Kind, index: Option<u64>, id: &str, output: &mut Output) -> Slot {
        let slot = output.open(kind);
        self.items.push(Item { index, id: id.into(), slot });
        slot
    }

    fn item(&mut self, index: Option<u64>, item: &Value, is_done: bool, output: &mut Output) {
        let text = |key: &str| item[key].as_str().unwrap_or_default();
        let joined = |key: &str, separator: &str| {
            let parts = item[key].as_array().into_iter().flatten();
            Vec::from_iter(parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))).join(separator)
        };
        let (kind, whole) = match text("type") {
            "message" => (Kind::Text, joined("content", "")),
            "reasoning" => (Kind::Reasoning, joined("summary", "\n\n") + &joined("content", "")),
            "function_call" => (Kind::Call, text("arguments").into()),
            _ => return,
        };
        let known = self.find(kind, index, text("id"), output).filter(|_| is_done);
        let slot = known.unwrap_or_else(|| self.open(kind, index, text("id"), output));
        if kind == Kind::Call {
            output.identify(slot, text("call_id"), text("name"));
            // The last event has all the arguments, whatever the deltas left out.
            output.push(slot, whole.strip_prefix(output.arguments(slot)).filter(|_| is_done).unwrap_or_default());
        } else if is_done && output.is_empty(slot) {
            output.push(slot, &whole);
        }
        let data = output.data(slot);
        let kept = ["id", "phase", "encrypted_content"].into_iter().filter(|key| !text(key).is_empty());
        data.extend(kept.map(|key| (key.into(), text(key).into())));
        if kind == Kind::Reasoning && !joined("content", "").is_empty() {
            data.insert("plain".into(), true.into());
        }
    }

    fn end(&mut self, event: &str, response: &Value, output: &mut Output) {
        let streamed = !self.items.is_empty();
        for (index, item) in (0..).zip(response["output"].as_array().into_iter().flatten()) {
            if !streamed || self.items.iter().any(|known| item["id"] == known.id) {
                self.item(Some(index), item, true, output);
            }
        }
        let usage = &response["usage"];
        output.count(usage, "input_tokens", "output_tokens", usage["input_tokens_details"]["cached_tokens"].as_u64());
        match response["status"].as_str().unwrap_or(event) {
            "failed" if response["error"].is_object() => output.server_error(&response["error"]),
            "failed" | "cancelled" => output.stop("error"),
            "incomplete" => output.stop(response["incomplete_details"]["reason"].as_str().unwrap_or("length")),
            _ => output.stop("stop"),
        }
        output.done = true;
    }
}
