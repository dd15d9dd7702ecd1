//! A text of several lines that is being typed, with the keys of a shell's prompt.
//!
//! A long paste stands in it as a label, so the text stays short enough to lay out on every key.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::line::{fitting, rows};
use crate::{Frame, Key, Line, style};

const MAX_UNDO: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Editor {
    text: String,
    cursor: usize,
    /// Labels, and what they stand for.
    pastes: Vec<(String, String)>,
    cut: String,
    #[serde(skip)]
    earlier: Vec<(String, usize)>,
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// As it is shown, with labels for pastes.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// With each paste in its label's place.
    pub fn value(&self) -> String {
        let (mut value, mut rest) = (String::new(), self.text.as_str());
        let labels = || self.pastes.iter();
        while let Some((at, (label, pasted))) = labels().filter_map(|it| Some((rest.find(&it.0)?, it))).min() {
            value.extend([&rest[..at], pasted]);
            rest = &rest[at + label.len()..];
        }
        value + rest
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), "");
        self.insert_or_label(text, text.len() > 16 << 10);
    }

    /// Forgets the text for good.
    pub fn reset(&mut self) {
        *self = Self { cut: std::mem::take(&mut self.cut), ..Self::default() };
    }

    /// Puts `text` in the place of the `length` bytes before the cursor.
    pub fn complete(&mut self, length: usize, text: &str) {
        self.replace(self.cursor - length..self.cursor, text);
    }

    /// False for a key that does nothing here, such as Up in the first row.
    pub fn press(&mut self, key: &Key, width: usize) -> bool {
        let (cursor, (before, after)) = (self.cursor, self.text.split_at(self.cursor));
        let home = before.rfind('\n').map_or(0, |at| at + 1);
        let end = cursor + after.find('\n').unwrap_or(after.len());
        match key {
            Key::Char(c) => self.insert(c.encode_utf8(&mut [0; 4])),
            Key::NewLine => self.insert("\n"),
            Key::Paste(text) => {
                let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
                self.insert_or_label(&text, text.len() > 1000 || text.lines().nth(10).is_some());
            }
            Key::Left => self.cursor = self.left(),
            Key::Right => self.cursor = self.right(),
            Key::WordLeft => self.cursor = self.word_left(),
            Key::WordRight => self.cursor = self.word_right(),
            Key::Home => self.cursor = home,
            Key::End => self.cursor = end,
            Key::Up => return self.move_rows(-1, width),
            Key::Down => return self.move_rows(1, width),
            Key::Backspace => self.replace(self.left()..cursor, ""),
            Key::Delete | Key::Control('d') => self.replace(cursor..self.right(), ""),
            Key::DeleteWordLeft => self.cut(self.word_left()..cursor),
            Key::DeleteWordRight => self.cut(cursor..self.word_right()),
            Key::Control('u') => self.cut(home.min(self.left())..cursor),
            Key::Control('k') => self.cut(cursor..end.max(self.right())),
            Key::Control('y') => self.insert(&self.cut.clone()),
            Key::Control('_') => (self.text, self.cursor) = self.earlier.pop().unwrap_or((self.text.clone(), cursor)),
            _ => return false,
        }
        true
    }

    /// At most `height` rows around the cursor, each after `margin`.
    pub fn view(&self, margin: &Line, placeholder: &str, width: usize, height: usize) -> Frame {
        if self.is_empty() {
            return Frame { rows: vec![margin.clone().and(placeholder, style::DIM)], cursor: (0, margin.width()) };
        }
        let (rows, row, column) = self.layout(width.saturating_sub(margin.width()));
        let first = (row + 1).saturating_sub(height.max(1));
        let shown = |range: &Range<usize>| {
            margin.clone().and(self.text[range.clone()].replace('\t', " ").trim_end_matches(' '), style::PLAIN)
        };
        let rows = rows.iter().skip(first).take(height.max(1)).map(shown).collect();
        Frame { rows, cursor: (row - first, margin.width() + column) }
    }

    /// The rows, and the cursor's row and column.
    fn layout(&self, width: usize) -> (Vec<Range<usize>>, usize, usize) {
        let (mut all, mut start) = (Vec::new(), 0);
        for line in self.text.split('\n') {
            all.extend(rows(line, width).into_iter().map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let row = all.partition_point(|row| row.start <= self.cursor) - 1;
        let column = self.text[all[row].start..self.cursor].width();
        (all, row, column)
    }

    fn move_rows(&mut self, by: isize, width: usize) -> bool {
        let (rows, row, column) = self.layout(width);
        let Some(target) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else { return false };
        self.cursor = target.start + fitting(&self.text[target.clone()], column);
        // The end of a wrapped row is the start of the next.
        if self.cursor == target.end && self.text[self.cursor..].starts_with(|c| c != '\n') {
            self.cursor = self.left();
        }
        true
    }

    fn insert_or_label(&mut self, text: &str, is_long: bool) {
        if !is_long {
            return self.insert(text);
        }
        let size = match text.lines().count() {
            1 => format!("{} characters", text.chars().count()),
            lines => format!("{lines} lines"),
        };
        let label = format!("[paste {}: {size}]", self.pastes.len() + 1);
        self.insert(&label);
        self.pastes.push((label, text.into()));
    }

    fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    fn cut(&mut self, range: Range<usize>) {
        self.cut = self.text[range.clone()].into();
        self.replace(range, "");
    }

    fn replace(&mut self, range: Range<usize>, text: &str) {
        // Typing is undone a word at a time.
        let goes_on = range.is_empty() && text.chars().count() == 1 && self.before_cursor().ends_with(|c| c != ' ');
        if !goes_on {
            self.earlier.drain(..self.earlier.len().saturating_sub(MAX_UNDO));
            self.earlier.push((self.text.clone(), self.cursor));
        }
        self.cursor = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn left(&self) -> usize {
        let before = self.before_cursor();
        let label = self.pastes.iter().map(|(label, _)| label.as_str()).find(|label| before.ends_with(label));
        self.cursor - label.or(before.graphemes(true).next_back()).map_or(0, str::len)
    }

    fn right(&self) -> usize {
        let after = &self.text[self.cursor..];
        let label = self.pastes.iter().map(|(label, _)| label.as_str()).find(|label| after.starts_with(label));
        self.cursor + label.or(after.graphemes(true).next()).map_or(0, str::len)
    }

    fn word_left(&self) -> usize {
        self.before_cursor().unicode_word_indices().next_back().map_or(0, |(at, _)| at).min(self.left())
    }

    fn word_right(&self) -> usize {
        let word = self.text[self.cursor..].unicode_word_indices().next();
        word.map_or(self.text.len(), |(at, word)| self.cursor + at + word.len()).max(self.right())
    }
}
