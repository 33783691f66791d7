//! Catching a store that was rolled back or forked.

mod admission;
mod check;
mod claim;
#[cfg(unix)]
mod file_anchor;
mod heartbeat;
mod lineage;
mod record;

pub use admission::{Applicant, Enrolment};
pub use check::Reference;
pub use claim::Claim;
#[cfg(unix)]
pub use file_anchor::FileAnchor;
pub use heartbeat::Heartbeat;
pub use lineage::{Anchoring, Epoch, Lineage, MAX_EPOCHS};
pub use record::Record;
