//! Tables whose cells wrap, so that they fit the screen.

use pulldown_cmark::Alignment;

use crate::{Line, style};

const GAP: usize = 2;

pub(crate) struct Table {
    pub alignments: Vec<Alignment>,
    /// Where each row starts in the source, and its cells.
    pub rows: Vec<(usize, Vec<Line>)>,
}

impl Table {
    /// The rows of the table from the source position `from` on, each as the rows that it takes on the screen.
    pub fn layout(&self, from: usize, widest: &[usize], width: usize) -> impl Iterator<Item = (usize, Vec<Line>)> {
        let widths = widths(widest, width);
        self.rows.iter().enumerate().filter(move |(_, (at, _))| *at >= from).map(move |(number, (at, cells))| {
            let cells: Vec<Vec<Line>> = cells.iter().zip(&widths).map(|(cell, width)| cell.wrap(*width)).collect();
            let height = cells.iter().map(Vec::len).max().unwrap_or(0);
            let mut rows: Vec<Line> = (0..height)
                .map(|row| self.row(cells.iter().map(|cell| cell.get(row).cloned().unwrap_or_default()), &widths))
                .collect();
            if number == 0 {
                rows.push(self.row(widths.iter().map(|width| Line::new(&"─".repeat(*width), style::DIM)), &widths));
            }
            (*at, rows)
        })
    }

    fn row(&self, cells: impl Iterator<Item = Line>, widths: &[usize]) -> Line {
        let (mut row, mut start) = (Line::default(), 0);
        for ((cell, width), alignment) in cells.zip(widths).zip(&self.alignments) {
            let spare = width.saturating_sub(cell.width());
            let indent = match alignment {
                Alignment::Right => spare,
                Alignment::Center => spare / 2,
                Alignment::None | Alignment::Left => 0,
            };
            if !cell.text().is_empty() {
                row = row.pad(start + indent).join(&cell);
            }
            start += width + GAP;
        }
        row
    }

    /// The width of each column's widest cell, and no less than `before`.
    pub fn widest(&self, before: &[usize]) -> Vec<usize> {
        let widest = |column: usize| {
            let cells = self.rows.iter().filter_map(|(_, cells)| cells.get(column));
            cells.map(Line::width).chain(before.get(column).copied()).max().unwrap_or(0)
        };
        (0..self.alignments.len()).map(widest).collect()
    }
}

/// The widest columns give way first.
fn widths(wanted: &[usize], width: usize) -> Vec<usize> {
    let fits = |cap: &usize| wanted.iter().map(|wanted| wanted.min(cap) + GAP).sum::<usize>() <= width + GAP;
    let cap = (4..=width).rev().find(fits).unwrap_or(4);
    wanted.iter().map(|wanted| cap.min(*wanted)).collect()
}
