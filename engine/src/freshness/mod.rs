//! Catching a store that was rolled back or forked.

mod check;
mod heartbeat;

pub(crate) use check::{check, no_store};
pub use heartbeat::Heartbeat;
