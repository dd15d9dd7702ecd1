//! Spans from the log, named as OpenTelemetry's conventions for generative AI have it: a trace a turn, and in it a span
//! for each model request and tool call. Ids follow from the session and seqs, so nothing has to be remembered.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use tenon_sdk::log::Event;
use tenon_sdk::logged::{AssistantMessage, Message, ToolCall, ToolResult, TurnEnd};
use tenon_sdk::{Result, Session};

const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;
const MAX_CONTENT_BYTES: usize = 8192;

struct Trace<'a> {
    session: &'a Session,
    turn_start: Event,
    has_content: bool,
}

/// The spans that are complete once this `step/end` or `turn/end` is logged.
pub fn ended_by(session: &Session, end: &Event, has_content: bool) -> Result<Vec<Value>> {
    let Some(turn_start) = before(session, end, "turn/start")? else { return Ok(Vec::new()) };
    let trace = Trace { session, turn_start, has_content };
    if end.type_ == "turn/end" { Ok(vec![trace.turn(end)?]) } else { trace.step(end) }
}

fn before(session: &Session, event: &Event, kind: &str) -> Result<Option<Event>> {
    Ok(session.read_back(event.seq, &[kind.into()], 1)?.pop())
}

impl Trace<'_> {
    fn turn(&self, end: &Event) -> Result<Value> {
        let TurnEnd { turn, reason } = end.parse()?;
        let facts = json!({
            "tenon.turn": turn,
            "tenon.turn.end": reason.kind,
            "tenon.parent_session": self.session.info().parent,
            "error.type": reason.error.as_ref().map(|error| &error.code),
            "tenon.error.message": reason.error.as_ref().and_then(|error| self.content(&error.message)),
        });
        Ok(self.span("invoke_agent", "tenon", &self.turn_start, end, facts))
    }

    fn step(&self, end: &Event) -> Result<Vec<Value>> {
        let start = before(self.session, end, "step/start")?.map_or(end.seq, |start| start.seq);
        let types = ["user/message", "request/sent", "assistant/message", "tool/call", "tool/result", "step/end"]
            .map(String::from);
        let mut events = Vec::<Event>::new();
        while events.last().is_none_or(|last| last.seq < end.seq) {
            match self.session.read(events.last().map_or(start, |last| last.seq + 1), &types, 16)? {
                page if page.is_empty() => break,
                page => events.extend(page),
            }
        }
        let is_aside = |event: &Event| event.type_ == "request/sent" && event.data.contains(r#""purpose":"#);
        events.retain(|event| event.seq <= end.seq && !event.is_replacement() && !is_aside(event));

        let entered = events.iter().filter(|event| event.type_ == "user/message");
        let input =
            Vec::from_iter(entered.filter_map(|event| event.parse::<Message>().ok()).map(|message| message.text()));
        let mut spans = Vec::new();
        for (position, event) in events.iter().enumerate() {
            let later = &events[position + 1..];
            match event.type_.as_str() {
                "request/sent" => spans.push(self.chat(event, later.first().unwrap_or(end), &input)?),
                "tool/call" => spans.extend(self.tool(event, later)?),
                _ => {}
            }
        }
        Ok(spans)
    }

    /// `end` is the reply, unless the attempt failed.
    fn chat(&self, sent: &Event, end: &Event, input: &[String]) -> Result<Value> {
        let route: Value =
            before(self.session, sent, "request/context")?.map(|event| event.parse()).transpose()?.unwrap_or_default();
        let reply = end.parse::<AssistantMessage>().ok();
        let usage = reply.as_ref().and_then(|reply| reply.usage);
        let messages = |role: &str, texts: &[String]| {
            let parts = texts.iter().map(|text| Some(json!({ "type": "text", "content": self.content(text)? })));
            let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty())?;
            Some(json!([{ "role": role, "parts": parts }]).to_string())
        };
        let facts = json!({
            "gen_ai.provider.name": route["provider"],
            "gen_ai.request.model": route["model"],
            "gen_ai.usage.input_tokens": usage.map(|usage| usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens),
            "gen_ai.usage.cache_read.input_tokens": usage.map(|usage| usage.cache_read_tokens),
            "gen_ai.usage.output_tokens": usage.map(|usage| usage.output_tokens),
            "gen_ai.input.messages": messages("user", input),
            "gen_ai.output.messages": reply.as_ref().and_then(|reply| messages("assistant", &[reply.message.text()])),
            "error.type": reply.is_none().then_some("NO_REPLY"),
        });
        Ok(self.span("chat", route["model"].as_str().unwrap_or_default(), sent, end, facts))
    }

    fn tool(&self, start: &Event, later: &[Event]) -> Result<Option<Value>> {
        let call: ToolCall = start.parse()?;
        let results = later.iter().filter(|event| event.type_ == "tool/result");
        let mut results = results.filter_map(|event| Some((event, event.parse::<ToolResult>().ok()?)));
        Ok(results.find(|(_, result)| result.call_id() == call.call_id).map(|(end, result)| {
            let facts = json!({
                "gen_ai.tool.name": call.name,
                "gen_ai.tool.call.id": call.call_id,
                "gen_ai.tool.call.arguments": self.content(&call.arguments),
                "gen_ai.tool.call.result": self.content(&result.message.text()),
                "error.type": result.error.map(|error| error.code),
            });
            self.span("execute_tool", &call.name, start, end, facts)
        }))
    }

    /// All text of the conversation goes through here.
    fn content(&self, text: &str) -> Option<String> {
        self.has_content.then(|| text[..text.floor_char_boundary(MAX_CONTENT_BYTES)].into())
    }

    fn span(&self, operation: &str, subject: &str, start: &Event, end: &Event, mut facts: Value) -> Value {
        let (root, failed) = (self.turn_start.seq, facts["error.type"].is_string());
        facts["gen_ai.operation.name"] = operation.into();
        facts["gen_ai.conversation.id"] = self.session.id().into();
        json!({
            "traceId": self.id("trace", root) + &self.id("span", root),
            "spanId": self.id("span", start.seq),
            "parentSpanId": if start.seq == root { String::new() } else { self.id("span", root) },
            "name": format!("{operation} {subject}"),
            "kind": if operation == "chat" { CLIENT } else { INTERNAL },
            "startTimeUnixNano": format!("{}000000", start.time),
            "endTimeUnixNano": format!("{}000000", end.time.max(start.time)),
            "attributes": attributes(facts),
            "status": { "code": if failed { STATUS_ERROR } else { 0 } },
        })
    }

    fn id(&self, kind: &str, seq: u64) -> String {
        let mut hasher = DefaultHasher::new();
        (kind, self.session.id(), self.turn_start.time, seq).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }
}

/// An object's strings and whole numbers as OTLP's list of keys and values.
pub fn attributes(facts: Value) -> Vec<Value> {
    let typed = facts.as_object().into_iter().flatten().filter_map(|(key, value)| match value {
        Value::String(text) => Some(json!({ "key": key, "value": { "stringValue": text } })),
        Value::Number(number) => Some(json!({ "key": key, "value": { "intValue": number.to_string() } })),
        _ => None,
    });
    typed.collect()
}
