//! A process's output and end, as text for the model.

use tenon_sdk::processes::{Capture, Excerpt, Exit};
use tenon_sdk::types::Signal;
use tenon_sdk::{Result, tasks};

/// Waits, for at most `milliseconds` in all, until nothing more can come to the captures.
pub fn ended_within(captures: &[&Capture], milliseconds: u64) {
    for capture in captures {
        // What has come so far is worth returning, also to a cancelled call.
        let _ = tasks::wait(&[&capture.ended()], Some(milliseconds / captures.len() as u64));
    }
}

pub fn is_ready(signal: &Signal) -> Result<bool> {
    Ok(tasks::wait(&[signal], Some(0))?.is_some())
}

/// None if the stream ends first.
pub fn read_exactly(stream: &tenon_sdk::streams::Reader, size: u32) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while bytes.len() < size as usize {
        match stream.read(size - bytes.len() as u32)? {
            part if part.is_empty() => return Ok(None),
            part => bytes.extend(part),
        }
    }
    Ok(Some(bytes))
}

/// With a line in the place of what is left out, and no character cut in two there.
pub fn excerpt_text(excerpt: &Excerpt) -> String {
    if excerpt.omitted == 0 {
        return String::from_utf8_lossy_owned([&excerpt.head[..], &excerpt.tail].concat());
    }
    let head = without_partial_character(&excerpt.head);
    let tail = &excerpt.tail[excerpt.tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count()..];
    let omitted = excerpt.omitted + (excerpt.head.len() - head.len() + excerpt.tail.len() - tail.len()) as u64;
    let [head, tail] = [head, tail].map(String::from_utf8_lossy);
    format!("{head}\n[... {omitted} bytes left out ...]\n{tail}")
}

/// Without the first bytes of a character whose rest has not come.
pub fn without_partial_character(bytes: &[u8]) -> &[u8] {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_partial = std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    &bytes[..bytes.len() - if is_partial { last.len() } else { 0 }]
}

/// Marker lines, of which the last is the exit status.
pub fn describe_exit(exit: &Exit) -> String {
    let status = match (&exit.signal, exit.code) {
        (Some(signal), _) => format!("[killed by signal: {signal}]"),
        (None, Some(code)) => format!("[exit code: {code}]"),
        (None, None) => "[exit code: unknown]".into(),
    };
    if exit.changed.is_empty() {
        return status;
    }
    let paths = exit.changed.join(", ");
    tenon_sdk::warn(format!("a command changed {paths}, which can run code outside the sandbox; check it"));
    format!("[protected paths changed, and the user was told: {paths}]\n{status}")
}
