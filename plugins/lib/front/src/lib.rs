//! What front ends share: opening the session that a command line asks for, reading events as things to show, and
//! making text from models and tools safe to show.

mod deletion;
mod envelope;
pub mod image;
mod item;
mod launch;
mod listed;
mod meter;
pub mod output;
mod short_id;
pub mod text;
mod workspace;

pub use deletion::delete_session;
pub use envelope::{event_json, header_json};
pub use item::{Ending, Item, last_answer, summarize_call, summarize_parsed_call};
pub use launch::{Launch, Opened};
pub use listed::{Found, Listed};
pub use meter::{describe_occupancy, describe_tally};
pub use short_id::full_id;
pub use workspace::{creation, with_scratch, workspace};
