//! Text from users, models and tools, made fit for a terminal.

use std::borrow::Cow;

/// Removes escape sequences, control characters other than line feed and tab, and overrides of text direction.
///
/// No piece of a sequence survives as a control character, so a stream can be scrubbed a delta at a time.
pub fn scrub(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((start, found)) = rest.char_indices().find(|(_, c)| is_unsafe(*c)) {
        clean.push_str(&rest[..start]);
        rest = &rest[start + found.len_utf8()..];
        if found == '\x1b' {
            rest = after_sequence(rest);
        }
    }
    (clean + rest).into()
}

/// The same JSON, with nothing that a terminal acts on. JSON itself escapes only the controls below a space.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_unsafe) {
        return json.into();
    }
    json.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn is_unsafe(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Skips the printable part of the sequence that an ESC began. One that never ends hides nothing.
fn after_sequence(text: &str) -> &str {
    let skipped = match text.as_bytes().first() {
        Some(b'[') => text[1..].trim_start_matches(|c| matches!(c, ' '..='?')).strip_prefix(|c| matches!(c, '@'..='~')),
        Some(b']' | b'P' | b'X' | b'^' | b'_') => {
            let end = text.trim_start_matches(|c: char| !c.is_control());
            end.strip_prefix('\x07').or(end.strip_prefix("\x1b\\"))
        }
        _ => text.trim_start_matches(|c| matches!(c, ' '..='/')).strip_prefix(|c| matches!(c, '0'..='~')),
    };
    skipped.unwrap_or(text)
}

/// Scrubbed, on one line, and at most `max` characters long.
pub fn one_line(text: &str, max: usize) -> String {
    let text = scrub(text);
    let mut characters = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(max).collect();
    if characters.next().is_some() && line.pop().is_some() {
        line.push('…');
    }
    line
}

/// A count in a few characters, such as `950`, `12.3k` or `1.2M`.
pub fn short_count(count: u64) -> String {
    let (tenths, unit) = match count {
        ..1000 => return count.to_string(),
        1000..999_950 => ((count + 50) / 100, 'k'),
        _ => (count.saturating_add(50_000) / 100_000, 'M'),
    };
    format!("{}.{}{unit}", tenths / 10, tenths % 10)
}
