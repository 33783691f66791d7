//! Flushes and compactions: which tables to rewrite, and how to rewrite them.
//!
//! A keyspace's tables form sorted runs. Level 0 holds any number of runs, and each deeper level
//! holds one. A flush adds a run to level 0. A compaction replaces some tables by others, so that
//! reads search fewer runs and dead entries stop taking space. `scheduler` decides when either
//! happens, and on which thread.
//!
//! # Stages
//!
//! 1. **Pick.** A function in [`picker`] looks at a version and the options, and returns a
//!    [`Compaction`]. That is only a [`plan`]: the input tables, where the output goes, and whether
//!    to merge, move or drop the inputs. Picking does no I/O.
//! 2. **Reserve.** The scheduler adds the plan's levels to its [`BusyLevels`] until the job ends.
//! 3. **Merge.** [`job`] runs the plan. It offers a merge to a remote worker ([`offload`]), or else
//!    splits it by key range among threads ([`subcompactions`]). Either way, [`stream`] decides
//!    which entries survive, and [`output`] cuts them into tables. Range tombstones pass through in
//!    [`tombstone_windows`]. A move or a drop skips this stage.
//! 4. **Install.** `VersionSet::install` records the change in the manifest, and only then shows
//!    it to readers. The input files are deleted once their last reader has finished.
//!
//! A [flush](mod@flush) needs no plan and reserves no level. It sends memtables through the same
//! stream, and installs the tables in the same way.
//!
//! Those pickers go by the sizes of levels. Garbage that sizes do not show is found by a [`survey`],
//! and a [`ManualCompaction`] then reclaims it in the background.
//!
//! # Invariants
//!
//! - For any key, a run holds only newer versions than the runs below it. So a compaction takes
//!   neighbouring runs, and every table of the output level that they overlap.
//! - Tables of one run do not overlap, and all of a run's versions of a key are in one table.
//! - No two running compactions share a level of a keyspace. So a plan stays valid while it runs:
//!   flushes and bulk loads only add newer runs to level 0.
//! - Every snapshot reads the same before and after a merge. A key's newest tombstone is dropped
//!   only by a *bottommost* merge, one with no older data below it. FIFO expiry is the one
//!   operation that drops data which a reader could still see.
//! - A job that fails before it installs changes nothing, and its output files are deleted. So it
//!   is safe to try again.
//! - Only the store installs tables. It checks what a worker has written first.
//!
//! # Locks
//!
//! The scheduler picks and reserves under its own lock, which guards [`BusyLevels`]. So a picker
//! must not block. A job runs without that lock, though the scheduler's `checkpoint` may take it
//! briefly. A job also takes the snapshot list's lock to copy the list, and the manifest's lock to
//! install. It holds none of these while it merges.
//!
//! The only lock that belongs to this module is inside [`Offloader`], and is a leaf.

mod flush;
mod job;
mod offload;
mod output;
mod picker;
mod plan;
mod reservation;
mod split_policy;
mod stream;
mod subcompactions;
mod survey;
mod tombstone_windows;

pub(crate) use flush::{flush, write_replayed_tables};
pub use offload::CompactionWorker;
pub(crate) use offload::Offloader;
pub(crate) use output::OutputTables;
pub(crate) use picker::{
    BusyLevels, ManualCompaction, has_excess_value_garbage, is_due, pick, pick_level0, purge, rekey,
};
pub(crate) use plan::{Compaction, Step};
pub(crate) use split_policy::SplitPolicy;
pub(crate) use survey::GarbageSurvey;
