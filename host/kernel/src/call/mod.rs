//! One call of a plugin: what it is stamped with, the instance it runs in, and where it goes.

mod cancel;
mod deadline;
mod frame;
mod guest;
mod instance;
mod meter;
mod payload;
pub(crate) mod route;

pub(crate) use cancel::Cancel;
pub use deadline::Deadline;
pub(crate) use frame::{Frame, Scope};
pub use guest::Guest;
pub(crate) use instance::{Pool, invoke};
pub(crate) use payload::Payload;
pub use payload::{Object, Parcel};
