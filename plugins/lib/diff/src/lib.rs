//! Diffs for people to read. Their size and the time that they take are bounded.

use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

const CONTEXT_LINES: usize = 3;
const MAX_BYTES: usize = 64 << 10;

/// What file tools put in a result's `meta`.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    /// All hunks in the unified format.
    #[serde(rename = "diff")]
    pub unified: String,
    #[serde(rename = "diffs")]
    pub hunks: Vec<Hunk>,
    pub added: usize,
    pub removed: usize,
}

/// A changed span with its context, before and after.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hunk {
    pub path: String,
    /// Counted from one.
    pub old_start: usize,
    pub new_start: usize,
    pub old_text: String,
    pub new_text: String,
}

impl Diff {
    /// None stands for a file that is not there.
    pub fn new(path: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> Self {
        let label = |side: Option<&[u8]>| if side.is_some() { path } else { "/dev/null" };
        let mut diff = Self { unified: format!("--- {}\n+++ {}\n", label(old), label(new)), ..Self::default() };
        let (skipped, old, new) = changed_span(old.unwrap_or_default(), new.unwrap_or_default());
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let (old, new): (Vec<_>, Vec<_>) = (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
        let lines = TextDiff::configure().timeout(Duration::from_millis(200)).diff_slices(&old, &new);
        let mut left_out = 0;
        for group in lines.grouped_ops(CONTEXT_LINES) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let span = |start: usize, end: usize| (skipped + start + usize::from(end > start), end - start);
            let (old_start, old_count) = span(first.old_range().start, last.old_range().end);
            let (new_start, new_count) = span(first.new_range().start, last.new_range().end);
            let mut body = format!("@@ -{old_start},{old_count} +{new_start},{new_count} @@\n");
            let (mut old_text, mut new_text, header) = (String::new(), String::new(), body.len());
            for change in group.iter().flat_map(|op| lines.iter_changes(op)) {
                let (tag, line) = (change.tag(), change.value());
                diff.added += usize::from(tag == ChangeTag::Insert);
                diff.removed += usize::from(tag == ChangeTag::Delete);
                if left_out > 0 || diff.unified.len() + body.len() + line.len() > MAX_BYTES {
                    left_out += 1;
                    continue;
                }
                let _ = writeln!(body, "{tag}{}", line.trim_end_matches(['\r', '\n']));
                old_text.push_str(if tag == ChangeTag::Insert { "" } else { line });
                new_text.push_str(if tag == ChangeTag::Delete { "" } else { line });
            }
            if body.len() > header {
                diff.unified.push_str(&body);
                diff.hunks.push(Hunk { path: path.to_owned(), old_start, new_start, old_text, new_text });
            }
        }
        if left_out > 0 {
            let _ = writeln!(diff.unified, "[{left_out} more lines of the diff are not shown]");
        }
        diff
    }
}

/// Drops the equal lines at both ends, but for the context, so that a small edit of a large file is cheap. Also
/// returns how many lines went at the start.
fn changed_span<'a>(old: &'a [u8], new: &'a [u8]) -> (usize, &'a [u8], &'a [u8]) {
    const BLOCK: usize = 256;
    let heads = old.as_chunks::<BLOCK>().0.iter().zip(new.as_chunks::<BLOCK>().0);
    let head = BLOCK * heads.take_while(|(a, b)| a == b).count();
    let tails = old[head..].rchunks_exact(BLOCK).zip(new[head..].rchunks_exact(BLOCK));
    let tail = BLOCK * tails.take_while(|(a, b)| a == b).count();
    let start = memchr::memrchr_iter(b'\n', &old[..head]).nth(CONTEXT_LINES).map_or(0, |at| at + 1);
    let cut = memchr::memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT_LINES).map_or(0, |at| tail - at - 1);
    (memchr::memchr_iter(b'\n', &old[..start]).count(), &old[start..old.len() - cut], &new[start..new.len() - cut])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_deep_in_a_file_has_its_real_line_numbers() {
        let old: String = (1..=1000).map(|number| format!("{number}\n")).collect();
        let diff = Diff::new("a", Some(old.as_bytes()), Some(old.replace("\n500\n", "\nx\ny\n").as_bytes()));
        assert_eq!(
            diff.unified,
            "--- a\n+++ a\n@@ -497,7 +497,8 @@\n 497\n 498\n 499\n-500\n+x\n+y\n 501\n 502\n 503\n"
        );
        assert_eq!((diff.added, diff.removed, diff.hunks[0].old_start), (2, 1, 497));
    }

    #[test]
    fn a_long_diff_says_how_much_is_left_out() {
        let diff = Diff::new("a", None, Some("line\n".repeat(100_000).as_bytes()));
        assert!(diff.unified.starts_with("--- /dev/null\n+++ a\n@@ -0,0 +1,100000 @@\n+line\n"));
        assert!(diff.unified.len() < MAX_BYTES + 100 && diff.unified.ends_with("are not shown]\n"));
        assert_eq!(diff.added, 100_000);
    }
}
