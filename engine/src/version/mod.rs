//! What the store consists of at each moment, and how that changes.
//!
//! A [`Version`] is an immutable list of every keyspace's memtables and tables. Readers take the current
//! one from the [`LsmTree`] without a lock, and it keeps its files in place for as long as they hold it.
//!
//! Only a writable store has a [`VersionSet`]. That records each change in the manifest, and then
//! installs the version that follows from it.

mod counters;
mod dead_spans;
mod keyspace_map;
mod keyspace_version;
mod levels;
mod live_handles;
mod run;
mod set;
mod snapshots;
mod store_version;
mod tree;
mod value_files;
mod wasted_steps;

pub(crate) use dead_spans::{DeadSpans, Reach};
pub(crate) use keyspace_version::KeyspaceVersion;
pub(crate) use levels::{Levels, PlacedTable};
pub(crate) use live_handles::LiveHandles;
pub(crate) use run::{Run, RunTree, RunTrees};
pub(crate) use set::{
    ManifestCommit, ManifestCommitHooks, VersionEdit, VersionSet, add_table_changes, add_wal_change,
};
pub(crate) use store_version::{FrozenMemtables, Version};
pub(crate) use tree::{LsmTree, SnapshotGuard};
pub(crate) use value_files::{ValueFileUsage, ValueFiles};
pub(crate) use wasted_steps::Waste;
