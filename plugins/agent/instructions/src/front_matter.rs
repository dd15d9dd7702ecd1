//! The YAML between the two `---` lines that open a skill.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser};
use tenon_sdk::{Error, Result};

/// The plain values at the top level, by key in lower case and with `-` for `_`; and the text after them.
pub fn split(text: &str) -> Result<(BTreeMap<String, String>, &str)> {
    let mut lines = text.split_inclusive('\n');
    let mut end = 0;
    let mut past = |wanted: fn(&str) -> bool| {
        lines.by_ref().inspect(|line| end += line.len()).find(|line| wanted(line.trim_end()))
    };
    if past(|line| !line.is_empty()).map(str::trim) != Some("---") {
        return Err(malformed("it must open with `---`, a `name:` and a `description:` line, and `---`".into()));
    }
    let closing =
        past(|line| line == "---").ok_or_else(|| malformed("its front matter needs a closing `---` line".into()))?;
    // Text copied from a web page has no-break spaces, which are no spaces to YAML.
    Ok((fields(&text[..end - closing.len()].replace('\u{a0}', " "))?, text[end..].trim()))
}

/// Reads events and builds no tree, so that aliases cannot multiply.
fn fields(yaml: &str) -> Result<BTreeMap<String, String>> {
    let (mut fields, mut depth, mut key) = (BTreeMap::new(), 0, None);
    for event in Parser::new_from_str(yaml) {
        let (event, _) = event.map_err(|error| {
            let (line, cause) = (error.marker().line(), error.info());
            malformed(format!("line {line} is not valid YAML ({cause}); put a value that holds `: ` in quotes"))
        })?;
        let value = match event {
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                depth += 1;
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                depth -= 1;
                String::new()
            }
            Event::Scalar(text, ..) => text.into_owned(),
            Event::Alias(_) => String::new(),
            _ => continue,
        };
        match key.take_if(|_| depth == 1) {
            Some(key) if !value.trim().is_empty() => drop(fields.insert(key, value.trim().into())),
            None if depth == 1 => key = Some(value.to_lowercase().replace('_', "-")),
            _ => {}
        }
    }
    Ok(fields)
}

pub fn malformed(message: String) -> Error {
    Error::invalid("INVALID_SKILL", message)
}
