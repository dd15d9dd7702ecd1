//! Lines, Markdown, keys and the editor. What they do to a real terminal is in `tests/tests/chat`.

use tenon_screen::markdown::{Stream, render};
use tenon_screen::{Choice, Decoder, Editor, Key, Line, Menu, code, style};

const BLOCKS: [&str; 14] = [
    "# A *title*",
    "Some **bold words that run on** and `code in a line`, with [a link](https://example.org/a) &amp; more words after it.",
    "中文句子没有空格，所以可以在任何两个字之间换行。标点符号不应该出现在行首，对吗？",
    "1. one\n2. two, which goes on for long enough to need a second row\n   - inner\n   - inner again\n3. three",
    "- loose\n\n- items\n\n  ```sh\n  echo one\n\n  echo two\n  ```",
    "```rust\nfn main() {\n\tlet a = 1;\n\n\n    let b = 2;\n    let c = 3;\n    let d = 4;\n    let e = 5;\n}\n```",
    "> quoted words that go on for long enough to wrap\n>\n> and a second paragraph",
    "| a | b |\n|---|--:|\n| one | 1 |\n| a longer cell | 22 |",
    "---",
    "one\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine",
    "<div>\nraw\n</div>",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
    "[unused]: https://example.org/b",
    "```\nwindows\r\nlines\r\n```",
];

/// A seeded source of numbers below a bound.
fn dice(mut seed: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    }
}

fn texts(rows: &[Line]) -> Vec<&str> {
    rows.iter().map(Line::text).collect()
}

fn streamed(source: &str, mut roll: impl FnMut(usize) -> usize, mut width: impl FnMut() -> usize) -> Vec<Line> {
    let (mut stream, mut rows, mut rest) = (Stream::default(), Vec::new(), source);
    while !rest.is_empty() {
        let (delta, later) = rest.split_at(rest.ceil_char_boundary(1 + roll(12)));
        stream.push(delta);
        rows.extend(stream.advance(width(), 30).0);
        rest = later;
    }
    [rows, stream.finish(width())].concat()
}

#[test]
fn markdown_is_laid_out() {
    let source = [0, 1, 3, 6, 7, 12].map(|block| BLOCKS[block]).join("\n\n");
    let expected = "\
A title

Some bold words that run on and code in
a line, with a link
(https://example.org/a) & more words
after it.

1. one
2. two, which goes on for long enough to
   need a second row
   • inner
   • inner again
3. three

│ quoted words that go on for long
│ enough to wrap
│
│ and a second paragraph

a               b
─────────────  ──
one             1
a longer cell  22

[unused]: https://example.org/b";
    assert_eq!(texts(&render(&source, 40)).join("\n"), expected);
}

#[test]
fn a_stream_gives_the_rows_of_its_whole_text_however_it_is_divided() {
    for seed in 0..300 {
        let mut roll = dice(seed);
        let source = Vec::from_iter((0..5).map(|_| BLOCKS[roll(BLOCKS.len())])).join("\n\nthen\n\n");
        let width = 24 + roll(60);
        assert_eq!(texts(&streamed(&source, roll, || width)), texts(&render(&source, width)), "seed {seed}");
    }
}

#[test]
fn a_stream_loses_and_repeats_nothing_when_the_width_changes() {
    let letters = |rows: &[Line]| texts(rows).concat().replace(|c: char| !c.is_alphanumeric(), "");
    for seed in 0..100 {
        let (source, mut widths) = (BLOCKS.join("\n\n"), dice(seed + 1000));
        assert_eq!(
            letters(&streamed(&source, dice(seed), || 30 + widths(50))),
            letters(&render(&source, 80)),
            "seed {seed}"
        );
    }
}

#[test]
fn a_long_block_is_given_out_while_it_is_still_open() {
    for (opening, part) in
        [("", "word "), ("```\n", "line\n"), ("", "- item\n"), ("- a\n  ```\n", "  line\n"), ("", "字")]
    {
        let mut stream = Stream::default();
        stream.push(&(opening.to_owned() + &part.repeat(2000)));
        let (settled, open) = stream.advance(40, 30);
        assert!(settled.len() > 90 && open.len() <= 7, "{part:?}: {} and {}", settled.len(), open.len());
    }
}

#[test]
fn a_long_block_streams_as_it_renders_and_little_of_it_is_kept() {
    type Part = fn(usize) -> String;
    let blocks: [(&str, Part); 8] = [
        ("", |number| format!("word {number}. **bold** - `a b` ")),
        ("", |number| format!("a line of a paragraph, {number}\n")),
        ("", |_| "汉字没有空格，也能换行。".into()),
        ("~~~rust\n", |number| format!("# let a = {number};\n\n- b\n")),
        ("", |number| format!("- item {number}\n  - inner\n")),
        ("", |number| format!("{}. an item of a list\n", number + 3)),
        ("| a | b |\n|---|--:|\n| the widest cell | 1234 |\n", |number| format!("| `some row` | {number} |\n")),
        ("", |number| format!("    indented code {number}\n")),
    ];
    for (opening, part) in blocks {
        let mut source = format!("Before\n\n{opening}");
        let (mut stream, mut rows) = (Stream::default(), Vec::new());
        stream.push(&source);
        for piece in (0..200).map(|piece| String::from_iter((piece * 5..piece * 5 + 5).map(part))) {
            for half in <[&str; 2]>::from(piece.split_at(piece.floor_char_boundary(37))) {
                stream.push(half);
                rows.extend(stream.advance(40, 30).0);
            }
            source += &piece;
        }
        let kept = serde_json::to_string(&stream).unwrap().len();
        assert!(source.len() > 14_000 && kept < 7000, "{kept} bytes of {:?}", part(0));
        stream.push("\n\nAfter");
        rows.extend(stream.finish(40));
        let whole = render(&(source + "\n\nAfter"), 40);
        assert!(rows.iter().map(Line::text).eq(whole.iter().map(Line::text)), "{:?}", part(0));
    }
}

#[test]
fn no_text_makes_a_control_character_or_a_panic() {
    let pieces = [
        "\x1b",
        "&#27;",
        "&#x9b;",
        "\u{9b}",
        "\u{202e}",
        "\r",
        "\n",
        "\n\n",
        "\t",
        " ",
        "```",
        "`",
        "> ",
        "- ",
        "1. ",
        "|",
        "|-|",
        "[",
        "](",
        ")",
        "]: ",
        "**",
        "<a",
        ">",
        "字",
        "👩‍👩‍👧",
        "\u{301}",
        "a",
        "\\",
        "#",
        "\0",
        "@@ ",
        "+",
        "'",
    ];
    for seed in 0..2000 {
        let mut roll = dice(seed);
        let source = String::from_iter((0..40).map(|_| pieces[roll(pieces.len())]));
        let (width, highlighted) = (7 + roll(30), vec![code::highlight(&source, "rust")]);
        for row in [streamed(&source, roll, || width), code::diff(&source, width), highlighted].concat() {
            assert!(!row.text().contains(|c: char| c.is_control() || c == '\u{202e}'), "{source:?}");
        }
    }
}

#[test]
fn wide_text_wraps_by_columns_and_keeps_its_punctuation() {
    let wrapped = |text, width| texts(&Line::new(text, style::PLAIN).wrap(width)).join("|");
    assert_eq!(wrapped("一二三，四五", 6), "一二|三，四|五");
    assert_eq!(wrapped("ab 一二cd efghijkl", 6), "ab 一|二cd|efghij|kl");
    assert_eq!(wrapped("  indented words", 10), "  indented|words");
    assert_eq!(Line::new("一二三", style::PLAIN).clip(4).text(), "一…");
}

#[test]
fn a_diff_is_numbered() {
    let rows = code::diff("--- a\n+++ a\n@@ -9,2 +9,2 @@\n same\n--- old\n+new\n@@ -40 +40 @@\n-x\n", 40);
    assert_eq!(texts(&rows), ["    9   same", "   10 - -- old", "   10 + new", "    ⋮", "   40 - x"]);
}

fn keys(bytes: &[u8], read_size: usize) -> Vec<Key> {
    let (mut decoder, mut keys) = (Decoder::default(), Vec::new());
    for read in bytes.chunks(read_size) {
        decoder.push(read);
        keys.extend(std::iter::from_fn(|| decoder.next_key()));
    }
    keys.into_iter().chain(decoder.decide()).collect()
}

#[test]
fn keys_are_the_same_however_reads_divide_them() {
    let bytes = "a字\x1b[A\x1b[1;5D\x1b\r\x1b[13;2u\n\x1b[200~x\r\x1b[Ay\x1b[201~\x1b[99;5u\x1b[?62c\x1b[O\x1b\x1b";
    let expected = [
        vec![Key::Char('a'), Key::Char('字'), Key::Up, Key::WordLeft, Key::NewLine, Key::NewLine, Key::NewLine],
        vec![Key::Paste("x\r\x1b[Ay".into()), Key::Control('c'), Key::Focus(false), Key::Escape, Key::Escape],
    ];
    (1..20).for_each(|size| assert_eq!(keys(bytes.as_bytes(), size), expected.concat(), "reads of {size}"));
    assert_eq!(keys(b"\xe5a\xff\r", 64), [Key::Char('a'), Key::Enter]);
}

#[test]
fn no_part_of_a_huge_paste_becomes_a_key() {
    let bytes = format!("\x1b[200~{}\x1b[201~a", "\r".repeat((8 << 20) + 1));
    assert_eq!(keys(bytes.as_bytes(), 4096), [Key::HugePaste, Key::Char('a')]);
}

fn typed(bytes: &str) -> Editor {
    let mut editor = Editor::default();
    keys(bytes.as_bytes(), 64).iter().for_each(|key| _ = editor.press(key, 10));
    editor
}

#[test]
fn the_editor_has_a_shells_keys() {
    assert_eq!(typed("one two\x17three\x01\x1bd1\x05!").value(), "1 three!");
    assert_eq!(typed("ab\ncd\x1b[AX\x0b").value(), "abXcd");
    assert_eq!(typed("keep this\x15\x19\x19\x1f").value(), "keep this");
    assert_eq!(typed("e\u{301}👩‍👩‍👧\x7f\x7f字").value(), "字");
    assert_eq!(typed("一二三四五六七\x1b[AX").value(), "一二X三四五六七");
    assert_eq!(typed("一二三四五六七").view(&Line::new("> ", style::PLAIN), "", 12, 5).cursor, (1, 6));
}

#[test]
fn a_long_paste_is_one_label() {
    let paste = format!("\x1b[200~\u{feff}{}\x1b[201~", "line\r\n".repeat(20));
    let editor = typed(&format!("see {paste}."));
    assert_eq!(editor.text(), "see [paste 1: 20 lines].");
    assert_eq!(editor.value(), format!("see {}.", "line\n".repeat(20)));
    assert_eq!(typed(&format!("see {paste}\x7f")).value(), "see ");
}

#[test]
fn a_menu_prefers_the_files_own_name() {
    let paths = ["main/a.rs", "src/domain.rs", "m/a/i/n", "src/Main.rs", "other"];
    let mut menu = Menu::new(paths.map(|path| Choice::new(path, "")).into());
    menu.narrow("main.");
    assert_eq!(texts(&menu.view(40, 9)), ["❯ src/Main.rs", "  src/domain.rs", "  main/a.rs"]);
}
