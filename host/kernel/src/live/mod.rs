//! What lives in the host between calls: sessions, jobs, tasks, streams and each row's part.

mod agent;
mod job;
pub(crate) mod mailbox;
mod part;
mod sessions;
mod stream;
mod task;

pub(crate) use agent::{Activity, Agent};
pub(crate) use part::{Lock, Part};
pub(crate) use stream::{Buffer, Inlet, Outlet, Reader, Signal, Writer};
pub(crate) use task::Task;
