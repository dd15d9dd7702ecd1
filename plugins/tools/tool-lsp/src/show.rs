//! A server's answers as text. The protocol counts lines and characters from zero, and the model from one.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

const MAX_ITEMS: usize = 100;
const MAX_BYTES: usize = 16_000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn uri(path: &str) -> String {
    format!("file://{}", utf8_percent_encode(path, ESCAPED))
}

/// A URI of another scheme stays as it is.
pub fn path(uri: &Value) -> String {
    let uri = uri.as_str().unwrap_or_default();
    uri.strip_prefix("file://").map_or(uri.into(), |path| percent_decode_str(path).decode_utf8_lossy().into())
}

fn start(range: &Value) -> (u64, u64) {
    let count = |key| range["start"][key].as_u64().unwrap_or(0).saturating_add(1);
    (count("line"), count("character"))
}

/// Many answers are nothing, one thing or a list.
fn items(answer: &Value) -> &[Value] {
    match answer {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// Each with the text of its line. `read` gives a file's text.
pub fn locations(answer: &Value, workspace: &str, read: impl Fn(&str) -> Option<String>) -> String {
    let place = |item: &Value| match item.get("targetUri") {
        Some(target) => (path(target), start(&item["targetSelectionRange"])),
        None => (path(&item["uri"]), start(&item["range"])),
    };
    let places: std::collections::BTreeSet<_> = items(answer).iter().map(place).collect();
    let mut file = (None, String::new());
    let lines = places.iter().map(|(path, (line, character))| {
        if file.0 != Some(path) {
            file = (Some(path), read(path).unwrap_or_default());
        }
        let text = file.1.lines().nth((*line - 1) as usize).unwrap_or_default().trim();
        let shown = tenon_policy::relative(path, workspace).unwrap_or(path);
        format!("{shown}:{line}:{character}: {}", &text[..text.floor_char_boundary(200)])
    });
    listing(lines, "Nothing found")
}

pub fn hover(answer: &Value) -> String {
    let parts = items(&answer["contents"])
        .iter()
        .map(|part| part.get("value").unwrap_or(part).as_str().unwrap_or_default().into());
    listing(parts, "Nothing is known about that position")
}

/// The gravest first.
pub fn diagnostics(answer: &Value) -> String {
    let severity = |item: &Value| item["severity"].as_u64().unwrap_or(1).clamp(1, 4) as usize;
    let mut found: Vec<_> =
        items(answer).iter().map(|item| (severity(item), start(&item["range"]), &item["message"])).collect();
    found.sort_by_key(|(severity, place, _)| (*severity, *place));
    let lines = found.into_iter().map(|(severity, (line, character), message)| {
        let severity = ["error", "warning", "note", "hint"][severity - 1];
        format!("{line}:{character}: {severity}: {}", message.as_str().unwrap_or_default())
    });
    listing(lines, "No problems found")
}

fn listing(lines: impl ExactSizeIterator<Item = String>, empty: &str) -> String {
    let total = lines.len();
    let text = lines.take(MAX_ITEMS).collect::<Vec<_>>().join("\n");
    match total {
        0 => empty.into(),
        _ if text.len() > MAX_BYTES => format!("{}\n[cut]", &text[..text.floor_char_boundary(MAX_BYTES)]),
        1..=MAX_ITEMS => text,
        _ => format!("{text}\n[{MAX_ITEMS} of {total} are shown]"),
    }
}
