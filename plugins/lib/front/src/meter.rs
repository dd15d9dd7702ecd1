//! Token, cache and cost figures in words.

use tenon_sdk::agent::usage::{Occupancy, Tally};

use crate::text::short_count;

/// Such as `12.3k tokens in (85% cached), 410 out, $0.0042`.
pub fn describe_tally(tally: &Tally) -> String {
    let input = tally.input_tokens.saturating_add(tally.cache_read_tokens).saturating_add(tally.cache_write_tokens);
    let cached = match tally.cache_read_tokens {
        0 => String::new(),
        read => format!(" ({}% cached)", percent(read, input)),
    };
    let cost = tally.cost.map_or(String::new(), |cost| format!(", ${cost:.*}", if cost < 0.1 { 4 } else { 2 }));
    format!("{} tokens in{cached}, {} out{cost}", short_count(input), short_count(tally.output_tokens))
}

/// Such as `12.3k of 128.0k tokens (9%)`.
pub fn describe_occupancy(occupancy: &Occupancy) -> String {
    let tokens = short_count(occupancy.tokens);
    match occupancy.window.map(u64::from) {
        Some(window) => format!("{tokens} of {} tokens ({}%)", short_count(window), percent(occupancy.tokens, window)),
        None => format!("{tokens} tokens"),
    }
}

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100) / whole.max(1)
}
