//! What a replay compares: all that the model is shown, and how each turn ends. Ids, times and chunks may differ.

use serde::Serialize;
use serde_json::Value;
use tenon_sdk::log::Event;
use tenon_sdk::{Result, Session, logged};

use super::recording::is_cut_short;

#[derive(Serialize)]
pub struct Fact {
    pub seq: u64,
    pub turn: u32,
    pub kind: &'static str,
    pub text: String,
    /// Why a turn failed. It is shown, and not compared.
    pub cause: Option<String>,
}

impl Fact {
    pub fn agree(recorded: Option<&Self>, replayed: Option<&Self>) -> bool {
        // Nothing interrupts a replay, so it ends such a turn in its own way.
        let any_end = |fact: &Self| fact.kind == "end of turn" && is_cut_short(&fact.text);
        recorded.zip(replayed).is_some_and(|(a, b)| a.kind == b.kind && (a.text == b.text || any_end(a)))
    }
}

#[derive(Default)]
pub struct Facts {
    pub list: Vec<Fact>,
    ignored: Vec<String>,
    next_seq: u64,
    /// None between turns, where only commands act, which are not replayed.
    turn: Option<u32>,
    /// The prompt and the tools, which count only when they change.
    header: [String; 2],
}

impl Facts {
    pub fn new(ignored: &[String]) -> Self {
        Self { ignored: ignored.into(), ..Self::default() }
    }

    /// Adds what is new in the log, and returns how many facts there were before.
    pub fn read(&mut self, session: &Session) -> Result<usize> {
        let (before, types) =
            (self.list.len(), ["turn/*", "request/header", "user/message", "assistant/message", "tool/result"]);
        crate::pages(session, self.next_seq, &types, |events| events.iter().try_for_each(|event| self.take(event)))?;
        Ok(before)
    }

    fn take(&mut self, event: &Event) -> Result<()> {
        let data: Value = event.parse()?;
        self.next_seq = event.seq + 1;
        match event.type_.as_str() {
            "turn/start" => self.turn = data["turn"].as_u64().map(|turn| turn as u32),
            "turn/end" => {
                self.add(event, "end of turn", plain(&data["reason"]["kind"]));
                self.turn = None;
            }
            "request/header" => {
                let tool = |tool: &Value| {
                    format!("{}\n  {}\n  {}\n", plain(&tool["name"]), plain(&tool["description"]), tool["parameters"])
                };
                let tools = data["header"]["tools"].as_array().into_iter().flatten().map(tool).collect();
                for (at, (kind, text)) in
                    [("prompt", plain(&data["header"]["system"])), ("tools", tools)].into_iter().enumerate()
                {
                    if self.header[at] != text {
                        self.header[at] = text.clone();
                        self.add(event, kind, text);
                    }
                }
            }
            "user/message" if data["source"]["kind"] == "user" => {
                self.add(event, "user message", blocks(&data["content"]))
            }
            "user/message" => self.add(event, "context", blocks(&data["content"])),
            "assistant/message" => self.add(event, "reply", blocks(&data["message"]["content"])),
            _ => self.add(event, "tool result", blocks(&data["message"]["content"])),
        }
        Ok(())
    }

    fn add(&mut self, event: &Event, kind: &'static str, text: String) {
        if let Some(turn) = self.turn.filter(|_| !self.ignored.iter().any(|ignored| ignored == kind)) {
            let end = (event.type_ == "turn/end").then(|| event.parse::<logged::TurnEnd>().ok()).flatten();
            let cause = end.and_then(|end| end.reason.error).map(|error| error.message);
            self.list.push(Fact { seq: event.seq, turn, kind, text, cause });
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn blocks(content: &Value) -> String {
    let block = |block: &Value| match block["type"].as_str() {
        Some("text") => plain(&block["text"]),
        Some("tool-call") => format!("[call {} {}]", plain(&block["name"]), plain(&block["arguments"])),
        Some("tool-result") if block["isError"] == true => format!("[error]\n{}", blocks(&block["content"])),
        Some("tool-result") => blocks(&block["content"]),
        Some("image") => format!("[image {}]", plain(&block["attachment"]["attachmentId"])),
        _ => block.to_string(),
    };
    content.as_array().into_iter().flatten().map(block).collect::<Vec<_>>().join("\n")
}
