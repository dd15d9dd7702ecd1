//! A terminal's output as plain lines.

/// Drops control sequences, and lets a carriage return or a backspace write over the line.
pub fn plain(output: &str) -> String {
    let (mut text, mut line, mut column) = (String::new(), Vec::new(), 0usize);
    let mut characters = output.chars();
    while let Some(character) = characters.next() {
        match character {
            '\n' => {
                text.extend(line.drain(..).chain(['\n']));
                column = 0;
            }
            '\r' => column = 0,
            '\x08' => column = column.saturating_sub(1),
            '\x1b' if skip_sequence(&mut characters) == Some('K') => line.truncate(column),
            control if control.is_control() && control != '\t' => {}
            shown => {
                match line.get_mut(column) {
                    Some(old) => *old = shown,
                    None => line.push(shown),
                }
                column += 1;
            }
        }
    }
    text.extend(line);
    text
}

/// Passes what follows an escape, and returns the command of a control sequence.
fn skip_sequence(rest: &mut std::str::Chars) -> Option<char> {
    match rest.next()? {
        '[' => return rest.find(|character| ('@'..='~').contains(character)),
        // A string that is never closed must not swallow all later lines.
        ']' | 'P' | '_' | '^' if rest.find(|end| matches!(end, '\x07' | '\x1b' | '\n'))? == '\x1b' => _ = rest.next(),
        '(' | ')' | '#' => _ = rest.next(),
        _ => {}
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_a_person_would_see_remains() {
        let cases = [
            ("a\r\nb", "a\nb"),
            ("10%\r100%\r\n", "100%\n"),
            ("long line\r\x1b[Kok", "ok"),
            ("\x1b[1;31m語\x1b[0m\x1b(B!", "語!"),
            ("\x1b]0;title\x07a\x1b]8;;url\x1b\\b", "ab"),
            ("ab\x08c\x07", "ac"),
            ("cut \x1b[3", "cut "),
        ];
        for (output, expected) in cases {
            assert_eq!(super::plain(output), expected, "{output:?}");
        }
    }
}
