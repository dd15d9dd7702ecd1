//! Writing to the user. Stored text comes from models and tools, so it is scrubbed on its way out.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::text::{escape_json, scrub};
use tenon_sdk::{Result, stdio};

pub fn print(text: &str) -> Result<()> {
    stdio::stdout().write(scrub(text).as_bytes())
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    stdio::stdout().write(escape_json(&(serde_json::to_string(value)? + "\n")).as_bytes())
}

/// For the user, and not for a pipe.
pub fn note(text: &str) {
    // With stderr gone, the exit code is all that is left to say it.
    let _ = stdio::stderr().write(format!("{}\n", scrub(text)).as_bytes());
}

pub fn complain(message: &str) {
    note(&format!("error: {message}"));
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `5m ago`, which is right in every time zone.
pub fn age(time: u64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    match now.saturating_sub(time / 1000) {
        ..60 => "just now".into(),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// Every column but the last is padded to its widest cell.
pub fn table<const N: usize>(rows: &[[String; N]]) -> Result<()> {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1) {
            text.extend([cell.as_str(), &" ".repeat(width.min(48).saturating_sub(cell.chars().count()) + 2)]);
        }
        text += &row[N - 1];
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    print(&text)
}
