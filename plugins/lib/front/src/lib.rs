//! What front ends share: opening the session that a command line asks for, reading events as things to show, and
//! making text from models and tools safe to show.

mod envelope;
mod item;
mod launch;
mod meter;
pub mod output;
pub mod text;

pub use envelope::{event_json, header_json};
pub use item::{Ending, Item, summarize_call};
pub use launch::{Launch, Opened};
pub use meter::{describe_occupancy, describe_tally};
