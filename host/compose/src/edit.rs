//! Changes to YAML text that leave the user's comments and layout alone.
//!
//! An edit replaces whole lines, and counts only if the result parses to exactly the value meant.
//! Where the layout allows no such edit, the enclosing value is written afresh.

use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::settings::mapping;
use crate::yaml::{self, MAX_DEPTH, Node, Shape};

/// `text`, with the value at `path` in its mapping replaced or removed.
pub(crate) fn set(file: &Path, text: &str, path: &[String], value: Option<Value>) -> Result<String> {
    let root = Node::parse(file, text)?;
    let before = mapping(&root)?;
    let Some((last, parents)) = path.split_last().filter(|_| path.len() < MAX_DEPTH) else {
        return Err(Error::new(format!("a setting's path has from 1 to {} keys", MAX_DEPTH - 1)));
    };
    if value.is_none() && at(&before, path).is_none() {
        return Ok(text.into());
    }
    let mut wanted = before.clone();
    let not_mapping = || Error::new(format!("`{}` in {} is not a mapping", parents.join("."), file.display()));
    let parent = parents.iter().try_fold(&mut wanted, |value, key| {
        let child = value.as_object_mut()?.entry(key).or_insert(Value::Null);
        if child.is_null() {
            *child = json!({});
        }
        Some(child)
    });
    let parent = parent.and_then(Value::as_object_mut).ok_or_else(not_mapping)?;
    match value {
        Some(value) => parent.insert(last.clone(), value),
        None => parent.shift_remove(last),
    };

    let lines = Lines::of(text);
    let edits = (1..=path.len()).rev().filter_map(|depth| {
        let (key, parents) = path[..depth].split_last()?;
        let parent = parents.iter().try_fold(&root, |node, key| node.get(key))?;
        let entry = at(&wanted, &path[..depth]).map(|value| yaml::block(&json!({ key: value }))).unwrap_or_default();
        Some(match (parent.get(key), &parent.shape) {
            (Some(node), _) => lines.replace(node, &entry),
            (None, Shape::Map(entries)) if depth > 1 => lines.insert_after(entries.last()?.1, &entry),
            (None, _) => lines.append(&entry),
        })
    });
    let means_wanted =
        |text: &String| Node::parse(file, text).and_then(|node| mapping(&node)).is_ok_and(|got| got == wanted);
    let edited = edits.chain([yaml::block(&wanted)]).find(means_wanted);
    edited.ok_or_else(|| Error::io("write", file, "the value is too large or too deeply nested"))
}

fn at<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| value.get(key))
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

    fn append(&self, entry: &str) -> String {
        self.splice(self.lines.len()..self.lines.len(), 0, entry)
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
