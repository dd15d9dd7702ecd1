//! Markdown as rows, whole or as it arrives.
//!
//! Rows remember where in the source they start. A stream can so give up its earlier rows for good, in the middle of
//! any block, and go on from that place, also at another width. Of a long block it also drops the source, so that a frame
//! costs the same however long the block has grown.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use crate::line::rows;
use crate::style::{self, Style};
use crate::table::Table;
use crate::{Line, code};

/// How many rows may still change, as emphasis closes or a header gets its table.
const UNSETTLED_ROWS: usize = 6;
const MAX_NESTING: usize = 12;
/// Less is kept, since a block's start can still change how its end reads.
const LEAST_DROPPED: usize = 4 << 10;

pub fn render(source: &str, width: usize) -> Vec<Line> {
    Layout::of(source, 0, &[], width).rows
}

#[derive(Default, Serialize, Deserialize)]
pub struct Stream {
    /// From the start of the first block that has not been given out whole.
    source: String,
    /// How much of it has been given out.
    settled: usize,
    /// If it starts with a table, the widest cell of each column, also among the rows that were dropped.
    #[serde(default)]
    widest: Vec<usize>,
    /// The last answer of `advance` and the size that it was for, until more text comes.
    #[serde(skip)]
    open: Option<((usize, usize), Vec<Line>)>,
}

impl Stream {
    pub fn push(&mut self, text: &str) {
        self.source.push_str(text);
        self.open = None;
    }

    /// The rows that are now final, and those that follow them so far. A table waits until it is `height` rows tall,
    /// since each of its rows may widen a column.
    pub fn advance(&mut self, width: usize, height: usize) -> (Vec<Line>, Vec<Line>) {
        let (settled, open) = match self.open.take() {
            Some((size, open)) if size == (width, height) => (Vec::new(), open),
            _ => self.lay_out(width, height),
        };
        self.open = Some(((width, height), open.clone()));
        (settled, open)
    }

    fn lay_out(&mut self, width: usize, height: usize) -> (Vec<Line>, Vec<Line>) {
        let Layout { mut rows, starts, blocks, table_start, spare, widest, .. } = self.layout(width);
        let mut last = rows.len().saturating_sub(UNSETTLED_ROWS.min(height.max(1)));
        last = table_start.map_or(last, |start| last.min(start.max(rows.len().saturating_sub(height))));
        let cut = starts.iter().rfind(|(row, at)| (1..=last).contains(row) && *at > self.settled);
        let Some(&(row, at)) = cut else { return (Vec::new(), rows) };
        let block = blocks.iter().rfind(|start| **start <= at).copied().unwrap_or(0);
        let finished = self.source[..block].rfind('\n').map_or(0, |end| end + 1);
        let mut dropped = 0..finished;
        if finished > 0 {
            self.widest.clear();
        } else if spare.len() >= LEAST_DROPPED {
            (dropped, self.widest) = (spare, widest);
        }
        self.settled = at - dropped.len();
        self.source.drain(dropped);
        let open = rows.split_off(row);
        (rows, open)
    }

    /// All rows that have not been given out as final.
    pub fn finish(self, width: usize) -> Vec<Line> {
        self.layout(width).rows
    }

    fn layout(&self, width: usize) -> Layout<'_> {
        Layout::of(&self.source, self.settled, &self.widest, width)
    }
}

/// What a quote or a list's item puts before its rows.
struct Margin {
    first: Option<Line>,
    later: Line,
}

#[derive(Default)]
struct Layout<'a> {
    source: &'a str,
    /// Text before this place in the source is left out.
    from: usize,
    width: usize,
    rows: Vec<Line>,
    /// Rows, with the place in the source from which a layout would begin with them.
    starts: Vec<(usize, usize)>,
    /// Where the outermost blocks start.
    blocks: Vec<usize>,
    /// The first row of the table that the text ends with.
    table_start: Option<usize>,
    /// A part of the first block that lies before `from`, and without which the rest reads the same.
    spare: Range<usize>,
    /// As in [`Stream`].
    widest: Vec<usize>,
    wants_gap: bool,
    margins: Vec<Margin>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    styles: Vec<Style>,
    /// Each open link's target, and where its text starts in `line`.
    links: Vec<(String, usize)>,
    language: Option<String>,
    table: Option<Table>,
    line: Line,
    /// Parts of `line` that are in the source letter for letter, and where.
    copies: Vec<(Range<usize>, usize)>,
}

impl<'a> Layout<'a> {
    fn of(source: &'a str, from: usize, widest: &[usize], width: usize) -> Self {
        let mut layout = Self { source, from, width, widest: widest.into(), ..Self::default() };
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let (mut depth, mut covered) = (0_usize, 0);
        for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
            if depth == 0 {
                layout.definitions(covered..range.start);
                covered = range.end;
                layout.blocks.push(range.start);
                layout.table_start.take_if(|start| layout.rows.len() > *start && source[range.start..].contains('\n'));
            }
            if layout.blocks.len() == 1 && layout.margins.is_empty() && range.start < from {
                layout.spare = layout.spare_before(&event, &range).unwrap_or(layout.spare.clone());
            }
            depth = depth + usize::from(matches!(event, Event::Start(_))) - usize::from(matches!(event, Event::End(_)));
            layout.take(event, range);
        }
        layout.end_line();
        layout.definitions(covered..source.len());
        layout
    }

    /// A paragraph can start over at a letter and a list at an item. Code and tables need their first lines.
    fn spare_before(&self, event: &Event, range: &Range<usize>) -> Option<Range<usize>> {
        let after_lines = |count: usize| Some(self.source.match_indices('\n').nth(count - 1)?.0 + 1);
        let line_start = |at: usize| self.source[..at].rfind('\n').map_or(0, |end| end + 1);
        let end = self.source.floor_char_boundary(range.end.min(self.from));
        let is_in_first_line = !self.source[..self.blocks[0]].contains('\n');
        match event {
            Event::Start(Tag::Item) => {
                let number = self.lists.last()?.map_or(String::new(), |number| number.to_string());
                let written = self.source[range.clone()].trim_start().split(|c: char| !c.is_ascii_digit()).next()?;
                (written == number).then(|| 0..line_start(range.start))
            }
            Event::Start(Tag::TableRow) if is_in_first_line => Some(after_lines(2)?..line_start(range.start)),
            Event::Text(_) if self.language.is_some() && is_in_first_line => Some(after_lines(1)?..line_start(end)),
            Event::Text(_) if self.language.is_none() && self.table.is_none() && self.styles.is_empty() => {
                Some(0..range.start + self.source[range.start..end].rfind(char::is_alphabetic)?)
            }
            _ => None,
        }
    }

    /// Between blocks stand the targets of links that may have been given out before their target arrived.
    fn definitions(&mut self, between: Range<usize>) {
        let (mut at, text) = (between.start, self.source.get(between).unwrap_or_default());
        for line in text.split_inclusive('\n') {
            if !line.trim().is_empty() {
                self.whole_row(Line::new(line.trim_end(), style::DIM), at);
            }
            at += line.len();
        }
        self.wants_gap |= !text.trim().is_empty();
    }

    fn take(&mut self, event: Event, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.open(tag, range),
            Event::End(tag) => self.close(tag, range),
            Event::Text(text) | Event::Html(text) if self.language.is_some() => self.code(&text, range),
            Event::Code(text) => self.text(&text, range, self.style().fg_color(style::CYAN.get_fg_color())),
            Event::InlineHtml(tag) if tag.starts_with("<br") && self.table.is_some() => {
                self.text(" ", range, style::PLAIN)
            }
            Event::Text(text) | Event::InlineHtml(text) => self.text(&text.replace('\n', " "), range, self.style()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(done) => self.text(if done { "[x] " } else { "[ ] " }, range, style::DIM),
            Event::Rule => {
                self.gap();
                self.whole_row(Line::new(&"─".repeat(self.room().min(40)), style::DIM), range.start);
                self.gap();
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag, range: Range<usize>) {
        let style = self.style();
        match tag {
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::Strong => self.styles.push(style.bold()),
            Tag::Strikethrough => self.styles.push(style.strikethrough()),
            Tag::Heading { level, .. } => {
                self.gap();
                self.styles.push(if level <= HeadingLevel::H2 { style.bold().underline() } else { style.bold() });
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.styles.push(style.underline());
                self.links.push((dest_url.into_string(), self.line.text().len()));
            }
            Tag::BlockQuote(_) => {
                self.gap();
                self.put_gap();
                self.margins.push(Margin { first: None, later: Line::new("│ ", style::DIM) });
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let first = Line::new(&number.map_or("• ".into(), |number| format!("{number}. ")), style::CYAN);
                self.margins.push(Margin { later: Line::default().pad(first.width()), first: Some(first) });
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.end_line();
                self.whole_row(Line::new(&format!("```{info}"), style::DIM), range.start);
                self.language = Some(info.split([' ', ',']).next().unwrap_or_default().into());
            }
            Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock => {
                self.end_line();
                self.language = Some(String::new());
            }
            Tag::Table(alignments) => {
                self.gap();
                self.table = Some(Table { alignments, rows: Vec::new() });
            }
            Tag::TableHead | Tag::TableRow => {
                self.styles.push(if tag == Tag::TableHead { style.bold() } else { style });
                self.table.iter_mut().for_each(|table| table.rows.push((range.start, Vec::new())));
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::TableHead | TagEnd::TableRow => {
                self.styles.pop();
            }
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.gap();
            }
            // The target is always in view, so a link cannot claim to lead elsewhere.
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let (target, start) = self.links.pop().unwrap_or_default();
                if !target.is_empty() && self.line.text().get(start..) != Some(&target) {
                    self.text(&format!(" ({target})"), range.end - 1..range.end, style::DIM);
                }
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.whole_row(Line::default(), range.start);
                }
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                let (body, last) = self.source[range.clone()].trim_end().rsplit_once('\n').unwrap_or_default();
                if matches!(last.trim_start_matches([' ', '>']).get(..3), Some("```" | "~~~")) {
                    self.whole_row(Line::new("```", style::DIM), range.start + body.len() + 1);
                }
                self.language = None;
                self.gap();
            }
            TagEnd::TableCell => {
                self.copies.clear();
                let row = self.table.as_mut().and_then(|table| table.rows.last_mut());
                row.into_iter().for_each(|(_, cells)| cells.push(std::mem::take(&mut self.line)));
            }
            TagEnd::Table => {
                let Some(table) = self.table.take() else { return };
                self.table_start = Some(self.rows.len());
                let is_first = self.blocks.len() == 1 && self.margins.is_empty();
                let widest = table.widest(if is_first { &self.widest } else { &[] });
                if is_first {
                    self.widest.clone_from(&widest);
                }
                for (at, rows) in table.layout(self.from, &widest, self.room()) {
                    rows.into_iter().enumerate().for_each(|(number, row)| self.row(&row, (number == 0).then_some(at)));
                }
                self.gap();
            }
            TagEnd::Paragraph => self.gap(),
            _ => {}
        }
    }

    fn text(&mut self, text: &str, range: Range<usize>, style: Style) {
        // A table needs all of its cells, to keep its columns.
        let from = if self.table.is_some() { 0 } else { self.from };
        if range.end <= from {
            return self.skip();
        }
        let place = self.source.get(range.clone()).and_then(|written| written.find(text)).map(|at| range.start + at);
        let skipped = place.map_or(0, |place| text.floor_char_boundary(from.saturating_sub(place)));
        if skipped > 0 {
            self.skip();
        }
        let (start, text) = (self.line.text().len(), &text[skipped..]);
        self.line.push(text, style);
        let is_copy = self.line.text().len() - start == text.len();
        self.copies.extend(place.filter(|_| is_copy).map(|place| (start..start + text.len(), place + skipped)));
    }

    /// Code is not wrapped, so that it can be copied.
    fn code(&mut self, text: &str, range: Range<usize>) {
        let language = self.language.clone().unwrap_or_default();
        let mut at = range.start;
        for part in text.split_inclusive('\n') {
            if at < self.from {
                self.skip();
            } else {
                let line = code::highlight(part.trim_end_matches(['\n', '\r']), &language);
                self.line = std::mem::take(&mut self.line).join(&line);
                // The parser gives spaces apart where it has split a tab.
                if part.ends_with('\n') || !range.is_empty() {
                    let line = std::mem::take(&mut self.line);
                    self.row(&line, Some(at));
                }
            }
            at += part.len();
        }
    }

    fn end_line(&mut self) {
        let (line, copies) = (std::mem::take(&mut self.line), std::mem::take(&mut self.copies));
        if line.text().is_empty() {
            return;
        }
        for range in rows(line.text(), self.room()) {
            let copy = copies.get(copies.partition_point(|(part, _)| part.end <= range.start));
            let at = copy.and_then(|(part, place)| Some(place + range.start.checked_sub(part.start)?));
            self.row(&line.row(range), at);
        }
    }

    fn whole_row(&mut self, line: Line, at: usize) {
        if at < self.from { self.skip() } else { self.row(&line, Some(at)) }
    }

    fn row(&mut self, line: &Line, at: Option<usize>) {
        self.put_gap();
        let margins = self.margins.iter_mut().take(MAX_NESTING);
        let margin = margins.fold(Line::default(), |row, it| row.join(it.first.take().as_ref().unwrap_or(&it.later)));
        self.starts.extend(at.map(|at| (self.rows.len(), at)));
        self.rows.push(margin.join(line));
    }

    /// Passes over something that has been given out, and with it the bullets that stood before it.
    fn skip(&mut self) {
        self.margins.iter_mut().take(MAX_NESTING).for_each(|margin| margin.first = None);
    }

    fn gap(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn put_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) && !self.rows.is_empty() {
            let margin = self.indent();
            self.rows.push(margin.row(0..margin.text().len()));
        }
    }

    fn indent(&self) -> Line {
        self.margins.iter().take(MAX_NESTING).fold(Line::default(), |row, margin| row.join(&margin.later))
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.indent().width()).max(4)
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }
}
