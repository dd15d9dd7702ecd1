//! YAML as a tree that remembers positions. Only this module knows `serde_yaml`.
//!
//! The parser reports no positions, but it lends keys and plain strings straight from the source, so
//! their addresses give their offsets.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::{self, DeserializeOwned, DeserializeSeed};
use serde_json::Value;

use crate::error::{Error, Place, Result, suggest};

pub const MAX_FILE_BYTES: usize = 1 << 20;
pub const MAX_DEPTH: usize = 32;
/// Bounds what aliases expand to. A value costs its text and `VALUE_COST`.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
const VALUE_COST: usize = 16;
/// What a `${VAR}` counts as, since it may be filled in later.
const VARIABLE_COST: usize = 1024;
/// Causes that the parser's own words do not name.
const HINTS: [(&str, &str); 3] = [
    ("\u{a0}", "; replace the no-break space here with a plain one"),
    ("\t", "; indent with spaces, not tabs"),
    ("```", "; remove the lines with ```"),
];

/// A value and where it starts. A mapping's value starts at its key.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub place: Place,
    pub shape: Shape,
}

#[derive(Debug, Clone)]
pub(crate) enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

impl Node {
    /// A file with nothing in it but comments is null.
    pub fn parse(file: &Path, text: &str) -> Result<Node> {
        if text.len() > MAX_FILE_BYTES {
            return Err(too_large(file));
        }
        let text = text.trim_prefix('\u{feff}');
        if let Some((line, column)) = too_deep_bracket(text) {
            return Err(Place { file: file.into(), line, column }.error(format!("invalid YAML: {}", too_deep())));
        }
        let source = Source {
            file: file.into(),
            text,
            line_starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
            offset: Cell::new(0),
            expanded: Cell::new(0),
        };
        let reader = Reader { source: &source, depth: 0 };
        reader.deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
            let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
            let cause = error.to_string().replacen(&format!(" at line {line} column {column}"), "", 1);
            // The fault often shows a line later.
            let is_near = |mark| text.lines().skip(line.saturating_sub(2)).take(2).any(|line| line.contains(mark));
            let hint = HINTS.iter().find(|(mark, _)| is_near(*mark)).map_or("", |(_, hint)| hint);
            Place { file: file.into(), line, column }.error(format!("invalid YAML: {cause}{hint}"))
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    pub fn json(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Node::json).collect(),
            Shape::Map(entries) => entries.iter().map(|(key, node)| (key.clone(), node.json())).collect(),
        }
    }

    /// The value under a key of a mapping, or at an index of a list.
    pub fn get(&self, step: &str) -> Option<&Node> {
        match &self.shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.get(step.parse::<usize>().ok()?),
            Shape::Map(entries) => entries.get(step),
        }
    }

    pub fn at(&self, path: &[String]) -> Option<&Node> {
        path.iter().try_fold(self, |node, step| node.get(step))
    }

    pub fn at_mut(&mut self, path: &[String]) -> Option<&mut Node> {
        path.iter().try_fold(self, |node, step| match &mut node.shape {
            Shape::Scalar(_) => None,
            Shape::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Shape::Map(entries) => entries.get_mut(step),
        })
    }

    /// Reads the value as a `T`; `what` names it in the error.
    pub fn read<T: DeserializeOwned>(&self, what: &str) -> Result<T> {
        serde_json::from_value(self.json()).map_err(|cause| self.place.error(format!("{what}: {cause}")))
    }

    pub fn items(&self, what: &str) -> Result<&[Node]> {
        match &self.shape {
            Shape::List(items) => Ok(items),
            Shape::Scalar(Value::Null) => Ok(&[]),
            _ => Err(self.place.error(format!("{what} must be a list, with `- ` before each item"))),
        }
    }

    /// The entries of a mapping that may have no keys but `known`.
    pub fn entries(&self, what: &str, known: &[&str]) -> Result<Vec<(&str, &Node)>> {
        let entries = match &self.shape {
            Shape::Map(entries) => entries,
            Shape::Scalar(Value::Null) => return Ok(Vec::new()),
            _ => return Err(self.place.error(format!("{what} must be a mapping, such as `{}: ...`", known[0]))),
        };
        match entries.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            Some((key, node)) => Err(node.place.error(format!("{what} has no key `{key}`; {}", suggest(key, known)))),
            None => Ok(entries.iter().map(|(key, node)| (key.as_str(), node)).collect()),
        }
    }
}

/// The value of YAML text that `name` stands for in errors.
pub fn parse_yaml(name: &str, text: &str) -> Result<Value> {
    Node::parse(Path::new(name), text).map(|node| node.json())
}

pub(crate) fn too_large(file: &Path) -> Error {
    Error::new(format!("{} is over the limit of {} MiB; make it smaller", file.display(), MAX_FILE_BYTES >> 20))
}

fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
}

/// The line and column of the first bracket past the limit. `serde_yaml` scans the whole text before it gives anything,
/// which takes time quadratic in the depth of brackets, so its scanner is asked first.
fn too_deep_bracket(text: &str) -> Option<(usize, usize)> {
    // This few are quick however they nest.
    text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).nth(256)?;
    let (mut parser, mut token) = (MaybeUninit::uninit(), MaybeUninit::<unsafe_libyaml::yaml_token_t>::uninit());
    let (parser, token, mut depth, mut found) = (parser.as_mut_ptr(), token.as_mut_ptr(), 0usize, None);
    // SAFETY: each is initialized before it is read and deleted once, neither moves, and `text` outlives both.
    unsafe {
        unsafe_libyaml::yaml_parser_initialize(parser).ok.then_some(())?;
        unsafe_libyaml::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        while found.is_none() && unsafe_libyaml::yaml_parser_scan(parser, token).ok {
            let (kind, at) = ((*token).type_, (*token).start_mark);
            unsafe_libyaml::yaml_token_delete(token);
            match kind {
                unsafe_libyaml::YAML_FLOW_SEQUENCE_START_TOKEN | unsafe_libyaml::YAML_FLOW_MAPPING_START_TOKEN => {
                    depth += 1
                }
                unsafe_libyaml::YAML_FLOW_SEQUENCE_END_TOKEN | unsafe_libyaml::YAML_FLOW_MAPPING_END_TOKEN => {
                    depth = depth.saturating_sub(1);
                }
                unsafe_libyaml::YAML_STREAM_END_TOKEN | unsafe_libyaml::YAML_NO_TOKEN => break,
                _ => {}
            }
            found = (depth > MAX_DEPTH).then_some((at.line as usize + 1, at.column as usize + 1));
        }
        unsafe_libyaml::yaml_parser_delete(parser);
    }
    found
}

/// A value in block style, ending in a line break.
pub(crate) fn block(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap_or_else(|_| flow(value) + "\n")
}

/// A value on one line, with no character that a terminal would act on.
pub fn flow(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow).collect())),
        Value::Object(entries) if entries.is_empty() => "{}".into(),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| format!("{}: {}", scalar(key), flow(value));
            format!("{{ {} }}", joined(entries.iter().map(entry).collect()))
        }
        Value::String(text) => scalar(text),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !["true", "false", "null"].iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_word {
        return text.into();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c == '\'' || c.escape_debug().len() == 1 => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

struct Source<'de> {
    file: Arc<Path>,
    text: &'de str,
    line_starts: Vec<usize>,
    /// Where the latest lent string starts.
    offset: Cell<usize>,
    expanded: Cell<usize>,
}

#[derive(Clone, Copy)]
struct Reader<'a, 'de> {
    source: &'a Source<'de>,
    depth: usize,
}

impl Reader<'_, '_> {
    fn place(&self) -> Place {
        let Source { file, line_starts, offset, .. } = self.source;
        let line = line_starts.partition_point(|start| *start <= offset.get());
        Place { file: file.clone(), line, column: offset.get() - line_starts[line - 1] + 1 }
    }

    fn charge<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.source.expanded.set(self.source.expanded.get() + bytes + VALUE_COST);
        if self.source.expanded.get() > MAX_EXPANDED_BYTES {
            return Err(E::custom(format!("it expands to over the limit of {} MiB", MAX_EXPANDED_BYTES >> 20)));
        }
        Ok(())
    }

    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(too_deep()));
        }
        self.charge(0).map(|()| Self { depth: self.depth + 1, ..self })
    }

    fn scalar<E: de::Error>(self, value: impl Into<Value>) -> Result<Node, E> {
        let value = value.into();
        self.charge(value.as_str().map_or(0, |text| text.len() + text.matches("${").count() * VARIABLE_COST))?;
        Ok(Node { place: self.place(), shape: Shape::Scalar(value) })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_, 'de> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Reader<'_, 'de> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("plain data, with no `!tag`")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node, E> {
        if value.is_finite() { self.scalar(value) } else { Err(E::custom("a number must be finite")) }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Node, E> {
        self.scalar(value)
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'de str) -> Result<Node, E> {
        let offset = value.as_ptr().addr().wrapping_sub(self.source.text.as_ptr().addr());
        if offset < self.source.text.len() {
            self.source.offset.set(offset);
        }
        self.scalar(value)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (inner, mut items) = (self.deeper()?, Vec::<Node>::new());
        while let Some(item) = access.next_element_seed(inner)? {
            items.push(item);
        }
        let place = items.first().map_or_else(|| self.place(), |first| first.place.clone());
        Ok(Node { place, shape: Shape::List(items) })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (inner, mut entries) = (self.deeper()?, IndexMap::<String, Node>::new());
        while let Some(Node { place, shape }) = access.next_key_seed(inner)? {
            let key: Cow<str> = match &shape {
                Shape::Scalar(Value::String(key)) => key.into(),
                Shape::Scalar(other) => other.to_string().into(),
                _ => return Err(de::Error::custom("a key must be text")),
            };
            let Node { shape, .. } = access.next_value_seed(inner)?;
            if let Some(first) = entries.get(key.as_ref()) {
                let lines = format!("lines {} and {}", first.place.line, place.line);
                return Err(de::Error::custom(format!("`{key}` is given twice, on {lines}; keep one")));
            }
            entries.insert(key.into_owned(), Node { place, shape });
        }
        let place = entries.first().map_or_else(|| self.place(), |(_, first)| first.place.clone());
        Ok(Node { place, shape: Shape::Map(entries) })
    }
}
