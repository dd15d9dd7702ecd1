//! Reads Chat Completions chunks, in the many forms that "compatible" servers give them.

use serde::Deserialize;
use serde_json::{Result, Value};
use tenon_wire::{Decoder, Field, Kind, Output, Slot};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Field<'a>,
    error: Field<'a>,
    /// vLLM's errors are the event itself, with `object: "error"`.
    object: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// From a server that does not stream. Some repeat the whole reply here beside each delta.
    message: Option<Box<Delta<'a>>>,
    finish_reason: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Field<'a>,
    refusal: Field<'a>,
    reasoning_content: Field<'a>,
    reasoning: Field<'a>,
    reasoning_details: Field<'a>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fragment<'a> {
    #[serde(borrow)]
    index: Field<'a>,
    id: Field<'a>,
    function: Option<Function<'a>>,
    extra_content: Field<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Function<'a> {
    #[serde(borrow)]
    name: Field<'a>,
    arguments: Field<'a>,
}

#[derive(Default)]
pub struct Stream {
    text: Option<Slot>,
    reasoning: Option<Slot>,
    calls: Vec<Call>,
    streams: bool,
}

/// As the server numbered and named it.
struct Call {
    slot: Slot,
    index: Option<u64>,
    id: String,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<()> {
        let event: Event = serde_json::from_str(data)?;
        let choice = event.choices.into_iter().flatten().next().unwrap_or_default();
        self.streams |= choice.delta.is_some();
        if let Some(delta) = choice.delta.as_ref().or(choice.message.as_deref().filter(|_| !self.streams)) {
            self.delta(delta, output)?;
        }
        if choice.finish_reason.is_set() {
            output.stop(&choice.finish_reason.text()?);
        }
        if event.usage.or(choice.usage).is_set() {
            let usage = event.usage.or(choice.usage).value()?;
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
            let cached = cached.or(usage["prompt_cache_hit_tokens"].as_u64()).or(usage["cached_tokens"].as_u64());
            output.count(&usage, "prompt_tokens", "completion_tokens", cached);
        }
        if !matches!(event.error.or(choice.error).raw(), "" | "\"\"" | "{}" | "false") {
            output.server_error(&event.error.or(choice.error).value()?);
        } else if event.object.raw() == "\"error\"" {
            output.server_error(&serde_json::from_str(data)?);
        }
        Ok(())
    }
}

impl Stream {
    fn delta(&mut self, delta: &Delta, output: &mut Output) -> Result<()> {
        // A server that fills both fields puts the same text in each.
        if !self.reason(&delta.reasoning_content.text()?, output) && self.reason(&delta.reasoning.text()?, output) {
            let slot = self.reasoning_slot(output);
            output.data(slot).entry("field").or_insert_with(|| "reasoning".into());
        }
        if let Value::Array(details) = delta.reasoning_details.value()? {
            details.into_iter().for_each(|detail| self.detail(detail, output));
        }
        if delta.content.raw().starts_with('[') {
            // Mistral's typed parts.
            for part in delta.content.value()?.as_array().into_iter().flatten() {
                for thought in part["thinking"].as_array().into_iter().flatten() {
                    self.reason(thought["text"].as_str().unwrap_or_default(), output);
                }
                self.say(part["text"].as_str().unwrap_or_default(), output);
            }
        }
        self.say(&delta.content.text()?, output);
        self.say(&delta.refusal.text()?, output);
        delta.tool_calls.iter().flatten().try_for_each(|fragment| self.fragment(fragment, output))
    }

    fn say(&mut self, text: &str, output: &mut Output) {
        if !text.is_empty() {
            let slot = *self.text.get_or_insert_with(|| output.open(Kind::Text));
            output.push(slot, text);
        }
    }

    /// Whether there was any text.
    fn reason(&mut self, text: &str, output: &mut Output) -> bool {
        if !text.is_empty() {
            let slot = self.reasoning_slot(output);
            output.push(slot, text);
        }
        !text.is_empty()
    }

    fn reasoning_slot(&mut self, output: &mut Output) -> Slot {
        *self.reasoning.get_or_insert_with(|| output.open(Kind::Reasoning))
    }

    /// OpenRouter streams each item of `reasoning_details` in fragments, and wants whole ones back.
    fn detail(&mut self, detail: Value, output: &mut Output) {
        let Value::Object(fields) = &detail else { return };
        let slot = self.reasoning_slot(output);
        let Value::Array(details) = output.data(slot).entry("reasoning_details").or_insert(Value::Array(Vec::new()))
        else {
            return;
        };
        let is_same = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && !fields.contains_key("data")
        };
        let Some(last) = details.last_mut().filter(is_same) else { return details.push(detail) };
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match (key.as_str(), &mut last[key], value) {
                ("text" | "summary", Value::String(text), Value::String(more)) => text.push_str(more),
                (_, place, _) => place.clone_from(value),
            }
        }
    }

    fn fragment(&mut self, fragment: &Fragment, output: &mut Output) -> Result<()> {
        let function = fragment.function.unwrap_or_default();
        let (index, id, name) = (fragment.index.number(), fragment.id.text()?, function.name.text()?);
        let arguments = match function.arguments.raw() {
            object if object.starts_with('{') => object.into(),
            _ => function.arguments.text()?,
        };
        let at = self.owner(index, &id, !name.is_empty(), &arguments, output).unwrap_or_else(|| {
            self.calls.push(Call { slot: output.open(Kind::Call), index, id: String::new() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if call.id.is_empty() {
            call.id = id.to_string();
        }
        output.identify(call.slot, &id, &name);
        // Some servers end a call by sending all of its arguments again.
        if output.arguments(call.slot) != arguments || !output.has_whole_arguments(call.slot) {
            output.push(call.slot, &arguments);
        }
        if fragment.extra_content.is_set() {
            output.data(call.slot).insert("extra_content".into(), fragment.extra_content.value()?);
        }
        Ok(())
    }

    /// The call that a fragment continues, or none if it opens one.
    fn owner(&self, index: Option<u64>, id: &str, named: bool, arguments: &str, output: &Output) -> Option<usize> {
        let at_index = |call: &Call| index.is_none() || call.index.is_none() || call.index == index;
        let by_id = |call: &Call| !id.is_empty() && call.id == id;
        let known = self.calls.iter().rposition(|call| by_id(call) && at_index(call));
        let known = known.or_else(|| self.calls.iter().rposition(by_id).filter(|_| !named));
        let at = known.or_else(|| self.calls.iter().rposition(at_index))?;
        let Call { slot, id: its_id, .. } = &self.calls[at];
        let is_whole = || output.has_whole_arguments(*slot);
        let continues = if known.is_none() && !id.is_empty() && !its_id.is_empty() {
            // A new id opens a call, but a few servers make one up for every fragment.
            !named && !arguments.is_empty() && !is_whole()
        } else {
            // Where calls have no ids, or share one, a name after whole arguments is the next call.
            let repeats = known.is_some() && output.arguments(*slot) == arguments;
            let restarts = arguments.trim_start().starts_with('{') || its_id.is_empty() && arguments.is_empty();
            !(named && restarts && !repeats && is_whole())
        };
        continues.then_some(at)
    }
}
