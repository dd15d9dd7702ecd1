//! Draws a frame at the end of the terminal's output, and prints above it.
//!
//! What is printed is never touched again, so it scrolls, and can be searched and copied, as any output.

use std::fmt::Write;

use crate::Line;

/// Erases from the cursor's row on. From the top left corner, some terminals would move it all to the scrollback.
const ERASE_DOWN: &str = "\x1b[2K\x1b[C\x1b[J\r";

/// The part of the screen that still changes.
#[derive(Default)]
pub struct Frame {
    pub rows: Vec<Line>,
    /// Row and column.
    pub cursor: (usize, usize),
}

pub struct Screen {
    width: usize,
    height: usize,
    has_colour: bool,
    drawn: Frame,
    /// The frame cannot be mended row by row.
    is_stale: bool,
    printed: String,
}

impl Screen {
    /// Turns on bracketed paste, focus reports, and key codes that tell Shift-Enter from Enter.
    pub const ENTER: &str = "\x1b[?2004h\x1b[?1004h\x1b[>1u";
    /// Undoes `ENTER` and whatever half a frame has set.
    pub const LEAVE: &str = "\x1b[<u\x1b[?1004l\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?2026l\x1b[0m\r\x1b[J";

    pub fn new(has_colour: bool) -> Self {
        Self { width: 80, height: 24, has_colour, drawn: Frame::default(), is_stale: true, printed: String::new() }
    }

    /// The columns to fill. The last is left out, since terminals differ on what writing there does.
    pub fn width(&self) -> usize {
        self.width.max(8) - 1
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn resize(&mut self, width: usize, height: usize) {
        let size = (width.max(1), height.max(2));
        if size == (self.width, self.height) {
            return;
        }
        (self.width, self.height) = size;
        // The terminal has wrapped the rows that no longer fit.
        let (row, column) = self.drawn.cursor;
        let above: usize = self.drawn.rows.iter().take(row).map(|row| row.width().div_ceil(size.0).max(1)).sum();
        self.drawn = Frame { rows: Vec::new(), cursor: (row.max(above) + column / size.0, 0) };
        self.is_stale = true;
    }

    /// The lines go out with the next frame. The terminal wraps those that are too long, so they copy whole.
    pub fn print(&mut self, lines: impl IntoIterator<Item = Line>) {
        for line in lines {
            line.paint(self.has_colour, &mut self.printed);
            self.printed.push_str("\r\n");
        }
    }

    pub fn ring(&mut self) {
        self.printed.push('\x07');
    }

    pub fn clear(&mut self) {
        self.printed.push_str("\x1b[H\x1b[2J");
    }

    /// The bytes that bring the terminal up to date; none if it is.
    pub fn draw(&mut self, frame: Frame) -> String {
        let frame = self.fit(frame);
        let starts_over = std::mem::take(&mut self.is_stale) || !self.printed.is_empty();
        if !starts_over && frame.rows == self.drawn.rows && frame.cursor == self.drawn.cursor {
            return String::new();
        }
        let mut out = String::from("\x1b[?2026h\x1b[?25l");
        move_up(self.drawn.cursor.0, &mut out);
        if starts_over {
            out.extend([ERASE_DOWN, &std::mem::take(&mut self.printed)]);
            self.drawn.rows.clear();
        }
        // With wrapping off, a row stays one row where the terminal thinks an emoji wider than Unicode does.
        out.push_str("\x1b[?7l");
        for (at, row) in frame.rows.iter().enumerate() {
            if at > 0 {
                out.push_str("\r\n");
            }
            if self.drawn.rows.get(at) != Some(row) {
                out.push_str("\x1b[2K");
                row.paint(self.has_colour, &mut out);
            }
        }
        let mut last = frame.rows.len() - 1;
        if self.drawn.rows.len() > frame.rows.len() {
            out.push_str("\r\n\x1b[J");
            last += 1;
        }
        move_up(last - frame.cursor.0, &mut out);
        let _ = write!(out, "\x1b[{}G\x1b[?7h\x1b[?25h\x1b[?2026l", frame.cursor.1 + 1);
        self.drawn = frame;
        out
    }

    /// A row that scrolled off the top could not be erased, so a frame is never taller than the screen.
    fn fit(&self, Frame { rows, cursor: (row, column) }: Frame) -> Frame {
        let hidden = rows.len().saturating_sub(self.height).min(row);
        let rows = rows.into_iter().skip(hidden).take(self.height).map(|row| row.clip(self.width()));
        let mut rows: Vec<Line> = rows.collect();
        rows.resize(rows.len().max(row - hidden + 1), Line::default());
        Frame { rows, cursor: (row - hidden, column.min(self.width - 1)) }
    }
}

fn move_up(rows: usize, out: &mut String) {
    out.push('\r');
    if rows > 0 {
        let _ = write!(out, "\x1b[{rows}A");
    }
}
