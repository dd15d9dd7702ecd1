//! Tool calls as rows. It goes by what a result's `meta` holds, not by the tool's name, so it fits a stranger's tool.

use serde_json::Value;
use tenon_front::output::count;
use tenon_front::text::scrub;
use tenon_screen::style::{self, Style};
use tenon_screen::{Line, code};

const OUTPUT_ROWS: usize = 5;
const DIFF_ROWS: usize = 60;

pub struct Outcome<'a> {
    pub is_error: bool,
    pub text: &'a str,
    pub meta: &'a Value,
}

/// `summary` is the tool's name, and then what it was called on.
pub fn heading(mark: &str, mark_style: Style, summary: &str) -> Line {
    let (name, subject) = summary.split_at(summary.find(' ').unwrap_or(summary.len()));
    Line::new(mark, mark_style).and(" ", style::PLAIN).and(name, style::BOLD).and(subject, style::PLAIN)
}

pub fn finished(summary: &str, Outcome { is_error, text, meta }: &Outcome, in_full: bool, width: usize) -> Vec<Line> {
    // A carriage return is how a progress bar replaces its line.
    let text = Vec::from_iter(text.lines().map(|line| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or("")));
    let text = scrub(&text.join("\n")).into_owned();
    let mut lines: Vec<&str> = text.lines().collect();
    let is_command = meta.get("exitCode").is_some();
    let has_failed = *is_error || is_command && meta["exitCode"] != 0;
    lines.pop_if(|last| is_command && last.starts_with("[exit code: "));

    let (note, body) = if let Some(diff) = meta["diff"].as_str() {
        let mut rows = code::diff(&scrub(diff), width);
        let left_out = rows.len().saturating_sub(DIFF_ROWS);
        if left_out > 1 && !in_full {
            rows.truncate(DIFF_ROWS);
            rows.push(Line::new("    ", style::DIM).join(&folded(left_out, "more")));
        }
        let added = Line::new(&format!("+{}", meta["added"].as_u64().unwrap_or(0)), style::GREEN);
        (added.and(&format!(" -{}", meta["removed"].as_u64().unwrap_or(0)), style::RED), rows)
    } else {
        let spare = width.saturating_sub(heading("●", style::PLAIN, summary).width() + 2);
        let note = match (meta["exitCode"].as_i64(), meta["lineCount"].as_u64(), meta["total"].as_u64()) {
            (Some(code), ..) if code != 0 => Line::new(&format!("exit {code}"), style::RED),
            (_, Some(lines), _) => Line::new(&count(lines, "line"), style::DIM),
            (.., Some(total)) => Line::new(&format!("{total} found"), style::DIM),
            _ if spare < 12 || is_command || *is_error || in_full || text.starts_with(['{', '[', '<']) => {
                Line::default()
            }
            _ => Line::new(lines.first().unwrap_or(&""), style::DIM).clip(spare.min(60)),
        };
        let rows = match () {
            () if in_full => lines.iter().flat_map(|line| Line::new(line, style::DIM).wrap(width - 4)).collect(),
            () if is_command => tail(&lines, width - 4),
            () if *is_error => lines
                .iter()
                .take(3)
                .flat_map(|line| Line::new(line, style::RED).clip(3 * width).wrap(width - 4))
                .collect(),
            () => Vec::new(),
        };
        let margins = ["  └ "].into_iter().chain(std::iter::repeat("    "));
        (note, rows.iter().zip(margins).map(|(row, margin)| Line::new(margin, style::DIM).join(row)).collect())
    };

    let heading = if has_failed { heading("✗", style::RED, summary) } else { heading("●", style::GREEN, summary) };
    let note = if note.text().is_empty() { note } else { Line::new("  ", style::PLAIN).join(&note) };
    let heading = match in_full {
        true => heading.join(&note).wrap(width),
        false => vec![heading.clip(width.saturating_sub(note.width())).join(&note)],
    };
    [heading, body].concat()
}

fn tail(lines: &[&str], width: usize) -> Vec<Line> {
    let skipped = if lines.len() <= OUTPUT_ROWS { 0 } else { lines.len() + 1 - OUTPUT_ROWS };
    let shown = lines[skipped..].iter().map(|line| Line::new(line, style::DIM).clip(width));
    (skipped > 0).then(|| folded(skipped, "earlier")).into_iter().chain(shown).collect()
}

fn folded(rows: usize, which: &str) -> Line {
    Line::new(&format!("… {rows} {which} lines (Ctrl-O)"), style::DIM.italic())
}
