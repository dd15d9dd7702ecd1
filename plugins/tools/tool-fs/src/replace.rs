//! Replacing text in a file's bytes.
//!
//! The model matches against the file as `read` shows it: no byte order mark, LF for CRLF, and U+FFFD for what is not
//! UTF-8. Matches are mapped back to bytes, and of each only the part that differs is rewritten.

use memchr::memmem;

use crate::text::BOM;

const REPLACEMENT: &str = "\u{fffd}";

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NotFound,
    /// With the lines on which the first few matches start.
    Ambiguous(Vec<usize>),
    /// The new text would store U+FFFD in place of bytes in another encoding.
    Lossy,
    TooLarge,
    /// With the number of lines that there are.
    NoSuchLine(usize),
}

/// The new bytes, of which there are at most `limit`, and the number of replacements.
pub fn replace(bytes: &[u8], old: &str, new: &str, all: bool, limit: usize) -> Result<(Vec<u8>, usize), Refusal> {
    // One who writes a carriage return in the old text means the line endings as they are.
    let folds = !old.contains('\r') && memmem::find(bytes, b"\r\n").is_some();
    let new = if folds { new.replace("\r\n", "\n") } else { new.to_owned() };
    let view = View::new(bytes, folds);
    let mark = if bytes.starts_with(BOM.as_bytes()) { BOM } else { "" };
    let (old, new) = (old.trim_start_matches(mark), new.trim_start_matches(mark));

    let finder = memmem::Finder::new(old);
    let first = finder.find(view.text.as_bytes()).filter(|_| !old.is_empty()).ok_or(Refusal::NotFound)?;
    let after = |start: &usize| finder.find(&view.text.as_bytes()[start + 1..]).map(|next| start + 1 + next);
    if !all && after(&first).is_some() {
        let line = |start: usize| 1 + memchr::memchr_iter(b'\n', &view.text.as_bytes()[..start]).count();
        return Err(Refusal::Ambiguous(std::iter::successors(Some(first), after).take(5).map(line).collect()));
    }

    let head = shared(old.chars(), new.chars());
    let tail = shared(old[head..].chars().rev(), new[head..].chars().rev());
    let inserted = &new[head..new.len() - tail];
    let (inserted_crlf, has_replacement) = (inserted.replace('\n', "\r\n"), inserted.contains(REPLACEMENT));
    let (mut result, mut copied, mut count) = (Vec::with_capacity(bytes.len() + inserted.len()), 0, 0);
    let mut endings = memchr::memchr_iter(b'\n', bytes).peekable();
    let mut ending = None;
    for start in finder.find_iter(view.text.as_bytes()) {
        let (from, to) = (view.offset(start + head), view.offset(start + old.len() - tail));
        if has_replacement && str::from_utf8(&bytes[from..to]).is_err() {
            return Err(Refusal::Lossy);
        }
        // New lines end as the match's first line does, or else as the file's last.
        while ending.is_none_or(|at| at < view.offset(start)) && endings.peek().is_some() {
            ending = endings.next();
        }
        let crlf = folds && ending.is_some_and(|at| bytes[..at].ends_with(b"\r"));
        result.extend_from_slice(&bytes[copied..from]);
        result.extend_from_slice(if crlf { inserted_crlf.as_bytes() } else { inserted.as_bytes() });
        (copied, count) = (to, count + 1);
        if result.len() > limit {
            return Err(Refusal::TooLarge);
        }
    }
    result.extend_from_slice(&bytes[copied..]);
    Ok((result, count))
}

/// Puts `text` in as whole lines after the line `after`, where zero is the start.
pub fn insert(bytes: &[u8], after: usize, text: &str) -> Result<Vec<u8>, Refusal> {
    let body = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes);
    let lines = || body.split_inclusive(|byte| *byte == b'\n');
    if after > lines().count() {
        return Err(Refusal::NoSuchLine(lines().count()));
    }
    let (head, tail) = bytes.split_at(bytes.len() - lines().skip(after).map(<[u8]>::len).sum::<usize>());
    let neighbour = lines().take(after.max(1)).filter(|line| line.ends_with(b"\n")).last();
    let ending = if neighbour.is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
    let text = text.lines().collect::<Vec<_>>().join(ending);
    // A file that does not end in a line ending stays so.
    let parts = if after > 0 && !head.ends_with(b"\n") { [ending, &text] } else { [&text, ending] };
    Ok([head, parts.concat().as_bytes(), tail].concat())
}

/// The length in bytes of what two texts start with.
fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// A file as the model sees it.
struct View {
    text: String,
    /// Offsets in `text` and in the file that correspond. From each to the next, the two run in step.
    anchors: Vec<(u32, u32)>,
}

impl View {
    fn new(bytes: &[u8], folds: bool) -> Self {
        let mut view = Self { text: String::with_capacity(bytes.len()), anchors: Vec::new() };
        let mut read = 0;
        let mut show = |same: &str, stand_in: &str, hidden: usize| {
            view.text.extend([same, stand_in]);
            read += same.len() + hidden;
            view.anchors.push((view.text.len() as u32, read as u32));
        };
        let body = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes);
        show("", "", bytes.len() - body.len());
        let endings = memmem::Finder::new("\r\n");
        for chunk in body.utf8_chunks() {
            let (valid, mut start) = (chunk.valid(), 0);
            for end in endings.find_iter(valid.as_bytes()).take_while(|_| folds) {
                show(&valid[start..end], "\n", 2);
                start = end + 2;
            }
            show(&valid[start..], if chunk.invalid().is_empty() { "" } else { REPLACEMENT }, chunk.invalid().len());
        }
        view
    }

    /// Where in the file a character of the text starts.
    fn offset(&self, in_text: usize) -> usize {
        let (text, file) = self.anchors[self.anchors.partition_point(|anchor| anchor.0 as usize <= in_text) - 1];
        file as usize + in_text - text as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn once(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refusal> {
        replace(bytes, old, new, false, 1000).map(|(bytes, _)| bytes)
    }

    #[test]
    fn new_lines_end_as_their_neighbours_do() {
        assert_eq!(once(b"a\nb\r\nc\n", "b", "b\nx").unwrap(), b"a\nb\r\nx\r\nc\n");
        assert_eq!(once(b"a\nb\r\nc\n", "c", "c\nx").unwrap(), b"a\nb\r\nc\nx\n");
        assert_eq!(once(b"a\r\nb", "b", "b\r\nc").unwrap(), b"a\r\nb\r\nc");
        assert_eq!(once(b"a\r\nb\r\n", "\nb", "").unwrap(), b"a\r\n");
    }

    #[test]
    fn carriage_returns_in_the_old_text_are_taken_literally() {
        assert_eq!(replace(b"a\r\nb\r\n", "\r\n", "\n", true, 100).unwrap(), (b"a\nb\n".to_vec(), 2));
    }

    #[test]
    fn bytes_in_another_encoding_survive_inside_a_match_or_stop_the_edit() {
        assert_eq!(once(b"caf\xe9 = 1", "caf\u{fffd} = 1", "caf\u{fffd} = 2").unwrap(), b"caf\xe9 = 2");
        assert_eq!(once(b"caf\xe9 = 1", "caf\u{fffd} = 1", "let caf\u{fffd} = 2"), Err(Refusal::Lossy));
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        assert_eq!(once(b"x\nx\nx\n", "x\nx", "y"), Err(Refusal::Ambiguous(vec![1, 2])));
    }

    #[test]
    fn growth_is_bounded() {
        assert_eq!(replace(&[b'a'; 100], "a", &"b".repeat(100), true, 1000), Err(Refusal::TooLarge));
    }
}
