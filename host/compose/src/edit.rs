//! Changes to YAML text that leave the user's comments and layout alone.
//!
//! An edit replaces whole lines, and counts only if the result parses to exactly the value meant.
//! Where the layout allows no such edit, the enclosing value is written afresh.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::{Error, Result};

use crate::yaml::{self, Node, Shape};

/// `text`, with the value at `path` replaced or removed.
pub(crate) fn set(file: &Path, text: &str, path: &[String], value: Option<Value>) -> Result<String> {
    let root = Node::parse(file, text)?;
    put(&root, text, if root.is_null() { json!({}) } else { root.json() }, path, value)
}

/// As `set`, where `text` parses to `root` and means `document`. An index past a list's end appends.
pub(crate) fn put(root: &Node, text: &str, document: Value, path: &[String], value: Option<Value>) -> Result<String> {
    if value.is_none() && at(&document, path).is_none() {
        return Ok(text.into());
    }
    let (file, removes) = (&root.place.file, value.is_none());
    let wanted = changed(document, path, value)
        .ok_or_else(|| Error::io("write", file, format!("what should hold `{}` is not a mapping", path.join("."))))?;
    let lines = Lines::of(text);
    let edits = (1..=path.len()).rev().filter_map(|depth| {
        let (key, parents) = path[..depth].split_last()?;
        let entry = match at(&wanted, &path[..depth]).filter(|_| !removes || depth < path.len()) {
            Some(value) if at(&wanted, parents)?.is_array() => yaml::block(&json!([value])),
            Some(value) => yaml::block(&json!({ key: value })),
            None => String::new(),
        };
        let parent = root.at(parents)?;
        Some(match (parent.get(key), &parent.shape) {
            (Some(node), _) => lines.replace(node, &entry),
            (None, Shape::Map(entries)) if depth > 1 => lines.insert_after(entries.last()?.1, &entry),
            (None, _) => lines.append(root, &entry),
        })
    });
    let is_empty = wanted == json!({}) || wanted == json!([]);
    let means_wanted =
        |text: &String| Node::parse(file, text).is_ok_and(|got| got.json() == wanted || (got.is_null() && is_empty));
    // A document on one line, such as `[]`, can still keep the comments around it.
    let whole = std::iter::once_with(|| {
        let comments = text.lines().filter(|line| line.starts_with('#')).map(|line| format!("{line}\n"));
        comments.collect::<String>() + &yaml::block(&wanted)
    });
    edits
        .chain(whole)
        .find(means_wanted)
        .ok_or_else(|| Error::io("write", file, "the value is too large or too deeply nested"))
}

fn changed(mut document: Value, path: &[String], value: Option<Value>) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    let parent = parents.iter().try_fold(&mut document, |value, key| {
        let child = match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?)?,
            other => other.as_object_mut()?.entry(key).or_insert(Value::Null),
        };
        if child.is_null() {
            *child = json!({});
        }
        Some(child)
    })?;
    match (parent, value) {
        (Value::Object(entries), Some(value)) => drop(entries.insert(last.clone(), value)),
        (Value::Object(entries), None) => drop(entries.shift_remove(last)),
        (Value::Array(items), value) => {
            let index = last.parse::<usize>().ok()?.min(items.len());
            items.splice(index..items.len().min(index + 1), value);
        }
        _ => return None,
    }
    Some(document)
}

fn at<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))
}

struct Lines<'a> {
    mark: &'a str,
    lines: Vec<&'a str>,
    ending: &'static str,
}

impl<'a> Lines<'a> {
    fn of(text: &'a str) -> Self {
        let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
        Self { mark, lines: text.lines().collect(), ending: if text.contains("\r\n") { "\r\n" } else { "\n" } }
    }

    /// The lines of the entry that starts on `node`'s line, without the comments that follow it.
    fn extent(&self, node: &Node) -> Range<usize> {
        let start = node.place.line - 1;
        let is_item = |line: &str| line.trim_start().starts_with("- ");
        let first = self.lines[start];
        let belongs = |line: &str| {
            indent(line) > indent(first) || (indent(line) == indent(first) && is_item(line) && !is_item(first))
        };
        let content = self.lines.iter().enumerate().skip(start + 1);
        let content = content.filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        start..content.take_while(|(_, line)| belongs(line)).last().map_or(start, |(index, _)| index) + 1
    }

    fn replace(&self, node: &Node, entry: &str) -> String {
        let extent = self.extent(node);
        let first = self.lines[extent.start];
        // In a scalar, ` #` is no comment.
        let comment = first.find(" #").filter(|_| !node.json().to_string().contains(" #"));
        let comment = comment.map_or("", |at| &first[first[..at].trim_end().len()..]);
        self.splice(extent, indent(first), &entry.replacen('\n', &format!("{comment}\n"), 1))
    }

    fn insert_after(&self, node: &Node, entry: &str) -> String {
        let extent = self.extent(node);
        self.splice(extent.end..extent.end, indent(self.lines[extent.start]), entry)
    }

    fn append(&self, root: &Node, entry: &str) -> String {
        let first = self.lines.get(root.place.line - 1).filter(|_| !root.is_null());
        self.splice(self.lines.len()..self.lines.len(), first.map_or(0, |line| indent(line)), entry)
    }

    fn splice(&self, range: Range<usize>, indent: usize, entry: &str) -> String {
        let kept = |lines: &[&str]| lines.iter().map(|line| format!("{line}{}", self.ending)).collect::<String>();
        let new: String = entry.lines().map(|line| format!("{:indent$}{line}{}", "", self.ending)).collect();
        [self.mark, &kept(&self.lines[..range.start]), &new, &kept(&self.lines[range.end..])].concat()
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
