//! From the terminal's bytes, however they are divided among reads, to keys.

use serde::{Deserialize, Serialize};
use terminput::{Event, KeyCode, KeyEvent, KeyModifiers};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const MAX_PASTE: usize = 8 << 20;
const MAX_SEQUENCE: usize = 64;

/// Keys that mean the same, such as Ctrl-A and Home, are one.
#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Control(char),
    Paste(String),
    /// More than 8 MiB, all of which were left out.
    HugePaste,
    Focus(bool),
    Enter,
    NewLine,
    Tab,
    Escape,
    Up,
    Down,
    PageUp,
    PageDown,
    Left,
    Right,
    WordLeft,
    WordRight,
    Home,
    End,
    Backspace,
    Delete,
    DeleteWordLeft,
    DeleteWordRight,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Decoder {
    bytes: Vec<u8>,
    taken: usize,
    /// What has been pasted, until the paste ends.
    paste: Option<Vec<u8>>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend(bytes);
    }

    /// Whether what is left is the Escape key, unless more follows at once.
    pub fn is_undecided(&self) -> bool {
        self.paste.is_none() && self.bytes.get(self.taken) == Some(&0x1b)
    }

    /// Call it when nothing has followed.
    pub fn decide(&mut self) -> Option<Key> {
        let start = self.is_undecided().then(|| std::mem::replace(&mut self.taken, self.bytes.len()))?;
        (self.bytes[start..] == [0x1b]).then_some(Key::Escape)
    }

    pub fn next_key(&mut self) -> Option<Key> {
        while self.paste.is_none() {
            let rest = &self.bytes[self.taken..];
            let (length, key) = match rest {
                [] | [0x1b] => return None,
                [0x1b, 0x1b, ..] => (1, Some(Key::Escape)),
                _ if rest.starts_with(PASTE_START) => {
                    self.paste = Some(Vec::new());
                    (PASTE_START.len(), None)
                }
                _ => first_key(rest)?,
            };
            self.taken += length;
            if key.is_some() {
                return key;
            }
        }
        self.pasted()
    }

    fn pasted(&mut self) -> Option<Key> {
        let rest = &self.bytes[self.taken..];
        let end = rest.windows(PASTE_END.len()).position(|window| window == PASTE_END);
        let length = end.unwrap_or(rest.len().saturating_sub(PASTE_END.len()));
        let paste = self.paste.as_mut()?;
        paste.extend(&rest[..length.min(MAX_PASTE + 1 - paste.len())]);
        self.taken += length + end.map_or(0, |_| PASTE_END.len());
        let paste = self.paste.take_if(|_| end.is_some())?;
        Some(if paste.len() > MAX_PASTE { Key::HugePaste } else { Key::Paste(String::from_utf8_lossy(&paste).into()) })
    }
}

/// The length of the first sequence, and its key if it has one. None if it has not all arrived.
fn first_key(bytes: &[u8]) -> Option<(usize, Option<Key>)> {
    for length in if bytes[0] == 0x1b { 2 } else { 1 }..=bytes.len() {
        match Event::parse_from(&bytes[..length]) {
            Ok(None) if length < MAX_SEQUENCE => {}
            Ok(Some(Event::Key(key))) => return Some((length, key_of(key))),
            Ok(Some(Event::FocusGained)) => return Some((length, Some(Key::Focus(true)))),
            Ok(Some(Event::FocusLost)) => return Some((length, Some(Key::Focus(false)))),
            // A broken character must not take the next key with it.
            _ => return Some((if bytes[0] == 0x1b { length } else { 1 }, None)),
        }
    }
    None
}

fn key_of(key: KeyEvent) -> Option<Key> {
    use KeyCode::*;
    let (control, alt) = (key.modifiers.contains(KeyModifiers::CTRL), key.modifiers.contains(KeyModifiers::ALT));
    Some(match key.code {
        Char(c) if control => match c {
            'a' => Key::Home,
            'b' => Key::Left,
            'e' => Key::End,
            'f' => Key::Right,
            'h' => Key::Backspace,
            'i' => Key::Tab,
            'j' => Key::NewLine,
            'm' => Key::Enter,
            'n' => Key::Down,
            'p' => Key::Up,
            'w' => Key::DeleteWordLeft,
            '[' => Key::Escape,
            '7' | '-' | '/' => Key::Control('_'),
            _ => Key::Control(c),
        },
        Char('b') if alt => Key::WordLeft,
        Char('f') if alt => Key::WordRight,
        Char('d') if alt => Key::DeleteWordRight,
        Char(c) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => Key::Char(c),
        Enter if key.modifiers.is_empty() => Key::Enter,
        Enter => Key::NewLine,
        Left if control || alt => Key::WordLeft,
        Right if control || alt => Key::WordRight,
        Backspace if control || alt => Key::DeleteWordLeft,
        Delete if control || alt => Key::DeleteWordRight,
        Tab if key.modifiers.is_empty() => Key::Tab,
        Tab | Up => Key::Up,
        Down => Key::Down,
        Esc => Key::Escape,
        PageUp => Key::PageUp,
        PageDown => Key::PageDown,
        Left => Key::Left,
        Right => Key::Right,
        Home => Key::Home,
        End => Key::End,
        Backspace => Key::Backspace,
        Delete => Key::Delete,
        _ => return None,
    })
}
