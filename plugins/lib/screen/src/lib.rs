//! The parts of a program that lives at the bottom of a terminal and leaves its output in the scrollback: styled
//! lines, Markdown, an editor, keys, and the bytes that draw them. Nothing here does I/O.

pub mod code;
mod editor;
mod keys;
mod line;
pub mod markdown;
mod menu;
mod screen;
mod table;

pub use editor::Editor;
pub use keys::{Decoder, Key};
pub use line::{Line, style};
pub use menu::{Choice, Menu};
pub use screen::{Frame, Screen};
