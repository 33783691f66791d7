//! Catching a store that was rolled back or forked.

mod check;
mod claim;
#[cfg(unix)]
mod file_anchor;
mod heartbeat;
mod record;

pub(crate) use check::Reference;
pub(crate) use claim::Claim;
#[cfg(unix)]
pub use file_anchor::FileAnchor;
pub use heartbeat::Heartbeat;
pub(crate) use record::Record;
