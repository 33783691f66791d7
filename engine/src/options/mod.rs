//! The options of a store, which last for one open, and those of a keyspace, which are stored.

mod budget;
mod clock;
mod durability;
mod keyspace;
mod layout;
mod store;
mod validation;
mod value_separation;

pub(crate) use budget::MemoryBudget;
pub(crate) use clock::{ClockOptions, TrustedClock};
pub use durability::Durability;
pub use keyspace::{CompactionStyle, KeyspaceOptions};
pub(crate) use layout::Layout;
pub use layout::{Compression, Sealing};
pub(crate) use store::{OffloadOptions, Options, SharedHostMemory};
pub use value_separation::ValueSeparation;
