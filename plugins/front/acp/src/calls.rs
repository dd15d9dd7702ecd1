//! Tool calls as an editor shows them.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use tenon_front::summarize_parsed_call;
use tenon_sdk::Result;
use tenon_sdk::log::Event;

use crate::Conversation;
use crate::updates::{self, Text};

const TITLE_LENGTH: usize = 200;

/// It only chooses an icon, so a tool that is not listed loses nothing else.
pub fn kind(tool: &str) -> &'static str {
    match tool {
        "read" | "read_image" | "read_spill" | "skill" => "read",
        "edit" | "write" | "str_replace_editor" => "edit",
        "glob" | "grep" | "lsp" | "web_search" => "search",
        "bash" | "run_code" | "workflow" => "execute",
        "web_fetch" => "fetch",
        "todo_write" | "subagent" | "subagent_fork" => "think",
        "exit_plan_mode" => "switch_mode",
        _ => "other",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Begun<'a> {
    tool_call_id: &'a str,
    title: String,
    name: &'a str,
    kind: &'a str,
    status: &'a str,
    locations: Vec<Location>,
    raw_input: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ended<'a> {
    tool_call_id: &'a str,
    status: &'a str,
    content: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locations: Vec<Location>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Content<'a> {
    Content { content: Text<'a> },
    Diff { path: String, old_text: Option<&'a str>, new_text: &'a str },
}

#[derive(Serialize)]
struct Location {
    path: String,
    line: Option<u32>,
}

pub fn begin(conversation: &mut Conversation, id: &str, name: &str, input: &Value) {
    let path = input["file_path"].as_str().or(input["path"].as_str());
    let call = Begun {
        tool_call_id: id,
        title: summarize_parsed_call(name, input, TITLE_LENGTH),
        name,
        kind: kind(name),
        status: "in_progress",
        locations: Vec::from_iter(path.map(|path| locate(conversation, path, &input["offset"]))),
        raw_input: input,
    };
    updates::send(conversation, "tool_call", call);
}

pub fn end(conversation: &mut Conversation, id: &str, is_error: bool, text: &str, meta: &Value) {
    let (mut content, mut locations, output) = (Vec::new(), Vec::new(), fenced("", text));
    for hunk in meta["diffs"].as_array().into_iter().flatten() {
        let (Some(path), Some(new_text)) = (hunk["path"].as_str(), hunk["newText"].as_str()) else { continue };
        let location = locate(conversation, path, &hunk["newStart"]);
        let old_text = hunk["oldText"].as_str().filter(|_| meta["created"] != true);
        content.push(Content::Diff { path: location.path.clone(), old_text, new_text });
        locations.push(location);
    }
    if content.is_empty() {
        content.push(markdown(&output));
    }
    let status = if is_error { "failed" } else { "completed" };
    updates::send(conversation, "tool_call_update", Ended { tool_call_id: id, status, content, locations });
}

/// A call that a program makes.
pub fn nested(conversation: &mut Conversation, event: &Event) -> Result<()> {
    let data: Value = event.parse()?;
    let [id, name] = ["subCallId", "name"].map(|key| data[key].as_str().unwrap_or_default());
    if event.type_.ends_with("-start") {
        begin(conversation, id, name, &data["arguments"]);
    } else {
        let texts = data["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        end(conversation, id, data["isError"] == true, &Vec::from_iter(texts).join("\n"), &data["meta"]);
    }
    Ok(())
}

fn locate(conversation: &Conversation, path: &str, line: &Value) -> Location {
    let path = Path::new(&conversation.session.info().cwd).join(path);
    Location { path: path.to_string_lossy().into(), line: line.as_u64().and_then(|line| u32::try_from(line).ok()) }
}

pub fn markdown(text: &str) -> Content<'_> {
    Content::Content { content: Text { text } }
}

/// Clients render text as Markdown, and what a tool returns or would run has to stay text.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}
