//! The Context tree as it changes under live sessions.

mod effects;
mod reuse;
mod rig;
mod scopes;
mod swaps;
