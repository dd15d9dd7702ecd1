//! Tool calls as an editor shows them.

use std::path::Path;

use serde_json::{Value, json};
use tenon_front::summarize_call;
use tenon_sdk::Result;
use tenon_sdk::log::Event;

use crate::{Conversation, updates};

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

pub fn begin(conversation: &mut Conversation, id: &str, name: &str, arguments: &str) {
    let input: Value = tenon_sdk::parse_bounded(arguments).unwrap_or_else(|_| arguments.into());
    let path = input["file_path"].as_str().or(input["path"].as_str());
    let location = path.map(|path| locate(conversation, path, &input["offset"]));
    let call = json!({
        "toolCallId": id,
        "title": summarize_call(name, arguments, TITLE_LENGTH),
        "name": name,
        "kind": kind(name),
        "status": "in_progress",
        "locations": Vec::from_iter(location),
        "rawInput": input,
    });
    updates::send(conversation, "tool_call", call);
}

pub fn end(conversation: &mut Conversation, id: &str, is_error: bool, text: &str, meta: &Value) {
    let mut update = json!({ "toolCallId": id, "status": if is_error { "failed" } else { "completed" } });
    let (mut diffs, mut locations) = (Vec::new(), Vec::new());
    for hunk in meta["diffs"].as_array().into_iter().flatten() {
        let (Some(path), Some(new)) = (hunk["path"].as_str(), hunk["newText"].as_str()) else { continue };
        let location = locate(conversation, path, &hunk["newStart"]);
        let old = hunk["oldText"].as_str().filter(|_| meta["created"] != true);
        diffs.push(json!({ "type": "diff", "path": location["path"], "oldText": old, "newText": new }));
        locations.push(location);
    }
    if diffs.is_empty() {
        update["content"] = json!([markdown(&fenced("", text))]);
    } else {
        (update["content"], update["locations"]) = (diffs.into(), locations.into());
    }
    updates::send(conversation, "tool_call_update", update);
}

/// A call that a program makes.
pub fn nested(conversation: &mut Conversation, event: &Event) -> Result<()> {
    let data: Value = event.parse()?;
    let [id, name] = ["subCallId", "name"].map(|key| data[key].as_str().unwrap_or_default());
    if event.type_.ends_with("-start") {
        begin(conversation, id, name, &data["arguments"].to_string());
    } else {
        let texts = data["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        end(conversation, id, data["isError"] == true, &Vec::from_iter(texts).join("\n"), &data["meta"]);
    }
    Ok(())
}

fn locate(conversation: &Conversation, path: &str, line: &Value) -> Value {
    let path = Path::new(&conversation.session.info().cwd).join(path);
    json!({ "path": path.to_string_lossy(), "line": line.as_u64().and_then(|line| u32::try_from(line).ok()) })
}

pub fn markdown(text: &str) -> Value {
    json!({ "type": "content", "content": { "type": "text", "text": text } })
}

/// Clients render text as Markdown, and what a tool returns or would run has to stay text.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}
