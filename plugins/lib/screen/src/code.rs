//! Colour for code and diffs. Code is read a line at a time by rules that most languages share, so a line can be
//! printed before the next has arrived, and no grammar has to be shipped.

use crate::Line;
use crate::style::{self, Style};

const KEYWORDS: &str = "False None True and as async await break case catch class const continue def defer do done elif \
    else enum esac except export extends false fi finally fn for from func function if impl import in interface lambda \
    let loop match mod mut new nil not null or package private pub public raise return self static struct switch then \
    this throw trait true try type use var void where while with yield";

/// How a language starts a comment. None for one that is not known.
fn comment_mark(language: &str) -> Option<&'static str> {
    const FAMILIES: [(&str, &str); 3] = [
        (
            "//",
            "c c++ cpp cs csharp dart go java javascript js json jsonc jsx kotlin php rs rust scala swift ts tsx typescript wit zig",
        ),
        ("#", "bash dockerfile elixir make makefile nix perl py python r rb ruby sh shell toml yaml yml zsh"),
        ("--", "haskell lua sql"),
    ];
    let family = FAMILIES.iter().find(|(_, names)| names.split(' ').any(|name| name.eq_ignore_ascii_case(language)));
    family.map(|(mark, _)| *mark)
}

pub fn highlight(text: &str, language: &str) -> Line {
    let comment = match comment_mark(language) {
        Some(comment) if text.len() <= 2000 => comment,
        None if matches!(language, "diff" | "patch") => return Line::new(text, change_style(text)),
        _ => return Line::new(text, style::PLAIN),
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut line, mut rest) = (Line::default(), text);
    while let Some(first) = rest.chars().next() {
        let (length, style) = if rest.starts_with(comment) && !line.text().ends_with(|c| c != ' ') {
            (rest.len(), style::DIM)
        } else if let Some(length) = quoted(rest, matches!(language, "rs" | "rust")) {
            (length, style::GREEN)
        } else if is_word(first) {
            let word = rest.split(|c| !is_word(c)).next().unwrap_or(rest);
            let style = match word {
                _ if first.is_ascii_digit() => style::YELLOW,
                _ if KEYWORDS.split(' ').any(|keyword| keyword == word) => style::MAGENTA,
                _ if rest[word.len()..].starts_with('(') => style::CYAN,
                _ => style::PLAIN,
            };
            (word.len(), style)
        } else {
            (first.len_utf8(), style::PLAIN)
        };
        line.push(&rest[..length], style);
        rest = &rest[length..];
    }
    line
}

/// The length of the string that `text` starts with, if it ends on this line.
fn quoted(text: &str, has_lifetimes: bool) -> Option<usize> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\'' | '`'))?;
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let closes = c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    })?;
    (!has_lifetimes || quote != '\'' || end <= 2).then_some(end + 2)
}

fn change_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => style::GREEN,
        Some(b'-') => style::RED,
        _ => style::DIM,
    }
}

/// The hunks of a unified diff of one file, with line numbers.
pub fn diff(unified: &str, width: usize) -> Vec<Line> {
    let (mut rows, mut old, mut new) = (Vec::new(), 0_usize, 0_usize);
    for line in unified.lines().skip_while(|line| line.starts_with("--- ") || line.starts_with("+++ ")) {
        if let Some(spans) = line.strip_prefix("@@ ") {
            let mut starts = spans.split(' ').map(|span| span.get(1..)?.split(',').next()?.parse::<u32>().ok());
            [old, new] = [(); 2].map(|()| starts.next().flatten().unwrap_or(0) as usize);
            rows.extend((!rows.is_empty()).then(|| Line::new("    ⋮", style::DIM)));
            continue;
        }
        let Some((sign @ ("+" | "-" | " "), text)) = line.split_at_checked(1) else {
            rows.extend(Line::new(line, style::DIM).hang(&Line::default().pad(8), width));
            continue;
        };
        let margin = Line::new(&format!("{:>5} ", if sign == "-" { old } else { new }), style::DIM);
        (old, new) = (old.saturating_add(usize::from(sign != "+")), new.saturating_add(usize::from(sign != "-")));
        let style = change_style(sign);
        rows.extend(Line::new(text, style).hang(&margin.and(sign, style).and(" ", style), width));
    }
    rows
}
