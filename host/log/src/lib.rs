//! The session log: an append-only list of events, from which every model request is derived.
//!
//! - `fold` holds the rules, and is the only way that an event changes a session's state.
//! - `entry` numbers and checks what is appended, a whole batch or none of it.
//! - `surface` is what the model sees; a `Request` is a snapshot of it.
//! - `history` keeps the recent events, so memory follows the live context and not the log's length.
//! - `writer` commits many sessions at once, through the one `Store` trait.
//!
//! docs/log-format.md describes what is stored.

mod attachments;
mod dsh;
mod entry;
mod error;
mod event;
mod filter;
mod fold;
mod frame;
mod history;
mod info;
mod live;
mod message;
mod run;
mod search;
mod session;
mod sessions;
mod state;
pub mod store;
mod surface;
mod transfer;
mod writer;

pub use entry::{Entry, SideRequest};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, MESSAGE_TYPES};
pub use filter::TypeFilter;
pub use fold::Position;
pub use info::{FORMAT_VERSION, Info};
pub use message::{Chunk, DeltaOf, Message, Role, ToolCall};
pub use search::{Hit, Query};
pub use session::{Precondition, Session};
pub use sessions::{Creation, Owner, Seed, Sessions, StoreKind, Summary};
pub use store::Selection;
pub use surface::{Node, Request};
pub use transfer::{ExportPage, Verification};
