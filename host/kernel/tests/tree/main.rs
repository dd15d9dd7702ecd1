//! The Context tree as it changes under live sessions.

mod effects;
mod rig;
mod scopes;
mod swaps;
