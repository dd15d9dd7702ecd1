//! Styled text on one line. It cannot hold a control character, so no text can ever act on the terminal.

use std::fmt::Write;
use std::ops::Range;

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Only the terminal's own sixteen colours, which suit its theme, light or dark.
pub mod style {
    use anstyle::AnsiColor;
    pub use anstyle::Style;

    pub const PLAIN: Style = Style::new();
    pub const BOLD: Style = PLAIN.bold();
    pub const DIM: Style = PLAIN.dimmed();
    pub const RED: Style = AnsiColor::Red.on_default();
    pub const GREEN: Style = AnsiColor::Green.on_default();
    pub const YELLOW: Style = AnsiColor::Yellow.on_default();
    pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
    pub const CYAN: Style = AnsiColor::Cyan.on_default();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    text: String,
    /// Where each style ends.
    runs: Vec<(usize, Style)>,
}

impl Line {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().and(text, style)
    }

    pub fn and(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    /// A control character becomes a picture of itself, so that nothing is hidden either.
    pub fn push(&mut self, text: &str, style: Style) {
        for c in text.chars() {
            match c {
                '\t' => self.text.push_str("    "),
                '\0'..' ' => self.text.extend(char::from_u32(0x2400 + u32::from(c))),
                '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => self.text.push('\u{fffd}'),
                _ => self.text.push(c),
            }
        }
        self.runs.pop_if(|(_, last)| *last == style);
        self.runs.push((self.text.len(), style));
    }

    pub fn join(mut self, other: &Self) -> Self {
        self.runs.extend(other.runs.iter().map(|(end, style)| (self.text.len() + end, *style)));
        self.text.push_str(&other.text);
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn width(&self) -> usize {
        self.text.width()
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let mut runs = Vec::new();
        for (end, style) in &self.runs[self.runs.partition_point(|(end, _)| *end <= range.start)..] {
            runs.push((*end.min(&range.end) - range.start, *style));
            if *end >= range.end {
                break;
            }
        }
        Self { text: self.text[range].into(), runs }
    }

    /// One of the ranges that `rows` gives, without the spaces at which it broke.
    pub(crate) fn row(&self, range: Range<usize>) -> Self {
        self.slice(range.start..range.start + self.text[range].trim_end_matches(' ').len())
    }

    pub fn wrap(&self, width: usize) -> Vec<Self> {
        rows(&self.text, width).into_iter().map(|range| self.row(range)).collect()
    }

    /// Wraps after `first`, with the later rows indented as far.
    pub fn hang(&self, first: &Self, width: usize) -> Vec<Self> {
        let indent = Self::new(&" ".repeat(first.width()), style::PLAIN);
        let rows = self.wrap(width.saturating_sub(first.width())).into_iter().enumerate();
        rows.map(|(at, row)| if at == 0 { first } else { &indent }.clone().join(&row)).collect()
    }

    /// At most `width` columns, ending in an ellipsis if that is not all.
    pub fn clip(self, width: usize) -> Self {
        if fitting(&self.text, width) == self.text.len() {
            return self;
        }
        self.slice(0..fitting(&self.text, width.saturating_sub(1))).and("…", style::DIM)
    }

    pub fn pad(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.and(&" ".repeat(missing), style::PLAIN)
    }

    pub(crate) fn paint(&self, has_colour: bool, out: &mut String) {
        let mut start = 0;
        for (end, style) in &self.runs {
            let style = if has_colour { *style } else { style.fg_color(None) };
            let _ = write!(out, "{style}{}{style:#}", &self.text[start..*end]);
            start = *end;
        }
    }
}

/// The length of the longest start of `text` that takes at most `width` columns.
pub(crate) fn fitting(text: &str, width: usize) -> usize {
    let mut used = 0;
    let overflow = text.grapheme_indices(true).find(|(_, cluster)| {
        used += cluster.width();
        used > width
    });
    overflow.map_or(text.len(), |(at, _)| at)
}

/// Divides all of `text` into at least one row. Rows break after spaces, which may hang over the edge, and between
/// wide characters; a word that is longer than a row breaks anywhere.
pub(crate) fn rows(text: &str, width: usize) -> Vec<Range<usize>> {
    const NEVER_FIRST: [char; 12] = ['，', '。', '、', '；', '：', '？', '！', '）', '》', '」', '』', '】'];
    let (mut rows, mut start, mut used) = (Vec::new(), 0, 0);
    let (mut word, mut word_width, mut may_break) = (0, 0, false);
    for (at, cluster) in text.grapheme_indices(true) {
        let columns = cluster.width();
        if cluster == " " {
            // Indentation is part of the first word.
            may_break = word_width > 0;
            used += 1;
            continue;
        }
        if (may_break || columns > 1) && !cluster.starts_with(NEVER_FIRST) {
            (word, word_width) = (at, 0);
        }
        while used + columns > width.max(2) && at > start {
            let (end, carried) = if word > start { (word, word_width) } else { (at, 0) };
            rows.push(start..end);
            (start, used, word_width) = (end, carried, carried);
        }
        (used, word_width, may_break) = (used + columns, word_width + columns, columns > 1);
    }
    rows.push(start..text.len());
    rows
}
