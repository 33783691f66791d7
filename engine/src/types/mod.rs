//! The types that every other module shares: entries, operations, key ranges, cursors and limits.

pub(crate) mod cursor;
pub(crate) mod deadlines;
pub(crate) mod entry_kind;
pub(crate) mod fence_pointers;
pub(crate) mod fetch;
pub(crate) mod fragment_list;
pub(crate) mod hash;
pub(crate) mod key_order;
pub(crate) mod keyspace;
pub(crate) mod limits;
pub(crate) mod merkle_leaf;
pub(crate) mod operation;
pub(crate) mod range_tombstone;
pub(crate) mod span;
pub(crate) mod tally;
pub(crate) mod timestamp;
pub(crate) mod tombstone_layer;

pub(crate) use sealstone_trust::{codec, sequence};
