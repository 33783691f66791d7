//! Recent commits, sorted in memory until they are flushed to tables.
//!
//! Each keyspace has its own [`Memtable`]. The memtables that fill at the same time make up one
//! write buffer, which a [`MemtableWriter`] owns. They share an arena, a Bloom filter and a size
//! limit, and are flushed together, so a keyspace that is rarely written does not keep old WALs
//! alive.
//!
//! ```text
//! Memtable ─┬─ filter            rules out most keys that are absent
//!           ├─ btree ──▶ arena   a record for each entry, ordered by key and then newest first
//!           │              └──▶ host_values   under a memory budget, sealed values in host memory
//!           ├─ range_tombstones
//!           └─ merkle_state      Merkle trees, once a digest has asked for them
//! ```
//!
//! `writer` adds operations, `reader` answers point reads, `cursor` iterates, and `digest` updates
//! the Merkle trees and proves from them.
//!
//! # Concurrency
//!
//! One thread writes. Nothing is ever changed or removed: an overwrite or a delete is a further
//! entry with a higher sequence. Any number of threads read without a lock, except for a value in
//! host memory.
//!
//! A reader passes the sequence that it reads at, and ignores newer entries. That sequence must
//! have been published after the writer applied its operation. This is what makes a half-applied
//! commit invisible, and what lets the filter use relaxed atomics.

mod arena;
mod btree;
mod btree_node;
mod cursor;
mod digest;
mod estimate;
mod filter;
mod host_values;
mod merkle_state;
mod range_tombstones;
mod reader;
mod record;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use cursor::MemtableCursor;
pub(crate) use digest::{MemtableTrees, UnhashedWrites};
pub(crate) use reader::Memtable;
pub(crate) use writer::MemtableWriter;
