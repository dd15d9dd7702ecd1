//! `read`: a window of numbered lines. The file comes a page at a time, so its size costs no memory.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenon_file_log::MAX_FILE_BYTES;
use tenon_sdk::exec::fs;
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool};

use crate::seen;
use crate::text::{BOM, Utf16, require_text};

const FIRST_PAGE: u64 = 128 << 10;
const PAGE: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limits {
    max_lines: u64,
    max_line_chars: usize,
    max_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_lines: 2000, max_line_chars: 2000, max_bytes: 51_200 }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    /// Absolute, or relative to the workspace.
    pub file_path: String,
    /// The first line, counted from 1.
    pub offset: Option<f64>,
    /// How many lines.
    pub limit: Option<f64>,
    /// The byte at which to start each line, to see the rest of one that was cut.
    pub column: Option<u64>,
}

/// What a program gets.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Window {
    path: String,
    /// The lines, without numbers, each ending in LF.
    text: String,
    /// Set if more lines follow.
    next_offset: Option<u64>,
    /// Whether a long line was cut.
    cut: bool,
}

impl Tool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str =
        "Read a text file as numbered lines. A long file comes in parts; the last line says how to go on.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn output() -> Option<Value> {
        Some(tenon_sdk::tool::schema::<Window>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, limits) = (call.session()?, tenon_sdk::config::<Limits>()?);
        let first = positive(self.offset, "offset")?.unwrap_or(1);
        let count = positive(self.limit, "limit")?.unwrap_or(u64::MAX).min(limits.max_lines);
        let skip = self.column.unwrap_or(1).saturating_sub(1);
        let (mut lines, version) = Lines::open(&session, &self.file_path)?;
        let mut number = 0;
        while number + 1 < first && lines.next(0, 0)?.is_some() {
            number += 1;
        }

        // One line alone may fill the result; a byte that is not UTF-8 takes three there.
        let width = if count == 1 { limits.max_bytes / 4 } else { limits.max_line_chars.min(limits.max_bytes / 4) };
        let (mut text, mut window) = (String::new(), Window::default());
        while let Some(length) = lines.next(skip, 4 * width)? {
            let shown = first_chars(&lines.line, width);
            let (line, end) = (String::from_utf8_lossy(shown), skip + shown.len() as u64);
            if number + 1 - first == count || !text.is_empty() && text.len() + line.len() > limits.max_bytes {
                window.next_offset = Some(number + 1);
                break;
            }
            number += 1;
            let _ = write!(text, "{number}: {line}");
            if end < length {
                let _ = write!(
                    text,
                    " [cut; {length} bytes in all. Go on with offset={number} limit=1 column={}]",
                    end + 1
                );
                window.cut = true;
            }
            text.push('\n');
            window.text.extend([&line, "\n"]);
        }
        if text.is_empty() && first > 1 {
            let message = format!("offset {first} is past the end of {}, which has {number} lines", self.file_path);
            return Err(Error::invalid("INVALID_ARGS", message));
        }
        let _ = match window.next_offset {
            Some(next) => write!(text, "[More follows. Go on with offset={next}]"),
            None => write!(text, "[End of file: {number} line{}]", if number == 1 { "" } else { "s" }),
        };

        seen::note(&session, &lines.path, Some(&version))?;
        window.path = lines.path;
        let meta = json!({ "path": window.path, "offset": first, "lineCount": number + 1 - first });
        let outcome = Outcome::text(text).with_meta(&meta)?;
        if call.parent().is_some() { outcome.with_value(&window) } else { Ok(outcome) }
    }
}

/// Models fill optional numbers with zero, so that counts as left out.
fn positive(number: Option<f64>, name: &str) -> Result<Option<u64>> {
    match number {
        Some(number) if number < 0.0 || number.fract() != 0.0 => {
            Err(Error::invalid("INVALID_ARGS", format!("{name} must be a whole number from 1, not {number}")))
        }
        number => Ok(number.map(|number| number as u64).filter(|number| *number > 0)),
    }
}

fn first_chars(bytes: &[u8], count: usize) -> &[u8] {
    if bytes.len() <= count {
        return bytes;
    }
    let lengths = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(char::len_utf8).chain(Some(chunk.invalid().len()).filter(|length| *length > 0))
    });
    &bytes[..lengths.take(count).sum()]
}

struct Lines<'a> {
    session: &'a Session,
    path: String,
    page: Vec<u8>,
    /// How much of the page has been used.
    used: usize,
    /// Where the next page starts, if there is one.
    next_page: Option<u64>,
    /// The part that was asked for of the latest line.
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    /// Also returns the file's version.
    fn open(session: &'a Session, shown: &str) -> Result<(Self, String)> {
        let file = seen::look(session, shown, FIRST_PAGE)?;
        let mut page = file.bytes.read(0, FIRST_PAGE);
        let mut next_page = (file.info.size > FIRST_PAGE).then_some(FIRST_PAGE);
        if let Some(encoding) = Utf16::of(&page).filter(|_| file.info.size <= MAX_FILE_BYTES)
            && let Some(text) =
                encoding.decode(&fs::read(session, &file.path, 0, MAX_FILE_BYTES)?.bytes.read(0, MAX_FILE_BYTES))
        {
            (page, next_page) = (text, None);
        }
        require_text(&page, shown)?;
        let used = if page.starts_with(BOM.as_bytes()) { BOM.len() } else { 0 };
        Ok((Self { session, path: file.path, page, used, next_page, line: Vec::new() }, file.info.version))
    }

    /// Moves on a line and keeps at most `keep` bytes of it, after `skip`. Returns its length, without its ending.
    fn next(&mut self, skip: u64, keep: usize) -> Result<Option<u64>> {
        self.line.clear();
        let (mut length, mut last) = (0, None);
        loop {
            let rest = &self.page[self.used..];
            let ending = memchr::memchr(b'\n', rest);
            let part = &rest[..ending.unwrap_or(rest.len())];
            let wanted = &part[skip.saturating_sub(length).min(part.len() as u64) as usize..];
            self.line.extend_from_slice(&wanted[..wanted.len().min(keep - self.line.len())]);
            (length, last) = (length + part.len() as u64, part.last().copied().or(last));
            self.used += part.len() + usize::from(ending.is_some());
            if ending.is_some() {
                length -= u64::from(last == Some(b'\r'));
                self.line.truncate(length.saturating_sub(skip).min(keep as u64) as usize);
                return Ok(Some(length));
            }
            let Some(offset) = self.next_page else { return Ok((length > 0).then_some(length)) };
            (self.page, self.used) = (fs::read(self.session, &self.path, offset, PAGE)?.bytes.read(0, PAGE), 0);
            self.next_page = (self.page.len() as u64 == PAGE).then_some(offset + PAGE);
        }
    }
}
