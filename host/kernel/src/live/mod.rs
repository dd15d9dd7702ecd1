//! What lives in the host between calls: sessions, jobs, tasks, streams and each row's part.

mod agent;
mod job;
pub(crate) mod mailbox;
mod part;
mod sessions;
mod stream;
mod task;

pub use agent::Agent;
pub(crate) use agent::{Activity, Follower};
pub use part::Lock;
pub(crate) use part::Part;
pub use stream::{Buffer, Inlet, Outlet, Reader, Signal, Writer};
pub use task::Task;
