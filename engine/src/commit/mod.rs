//! The commit pipeline: from a request to the WAL, the memtables and the readers.
//!
//! # Stages
//!
//! 1. **Queue** ([`pipeline`]). A thread that finds the writer's lock free goes straight on. Otherwise
//!    it queues its request and waits for the lock. Whoever gets the lock next is the leader, and takes
//!    the whole queue through the next two stages as one [`group`].
//! 2. **Stage** ([`writer`]). For each commit, the leader makes room, checks the commit's
//!    [`conditions`], gives each operation the next sequence, and adds it to the WAL's buffer and to
//!    the memtable. Readers cannot see it yet, since it is beyond the visible sequence.
//! 3. **Write**. The leader seals the group as one WAL record, hands it to the storage, and releases
//!    the lock. A group of `Buffered` commits may stay in the buffer.
//! 4. **Publish** ([`publisher`]). Each thread waits for the sync and the anchor that its commit needs,
//!    and then raises the visible sequence. One sync and one swap serve all who wait.
//!
//! A change of keyspaces and a bulk load are commits too, but they are recorded in the manifest and
//! not in the WAL. They hold the writer's lock until they are visible ([`control`]).
//!
//! In a store with deadlines, each commit records the store's time. A commit that would write nothing
//! becomes a tick if a time needs recording ([`ticks`]).
//!
//! # Hot keys
//!
//! A transaction reads only what is visible, so transactions on one key commit one for each sync. An
//! [`update`] or an increment reads in stage 2 instead, at the last staged sequence, so any number of them
//! share a sync. An increment queues like a put. An update's closure runs on its own thread, which takes
//! the lock for a group of one.
//!
//! A transaction that keeps losing takes a ticket, and reserves what it reads ([`reservations`]). Just
//! before stage 2, each commit is checked against what is reserved, which costs one atomic load if nothing
//! is. A commit that would write there lets go of the lock, and waits in the same line ([`turns`]).
//! Reservations decide only who goes first. The conditions alone keep transactions serializable.
//!
//! # Invariants
//!
//! - Sequences have no gaps, and the WAL holds them in order. So a crash leaves a prefix of the commits.
//! - Readers see a prefix too. A `Disk` commit is invisible until it is synced, and an `Anchored` one
//!   until the anchor has it. So is every later commit, whatever its own durability.
//! - No answer that rests on an invisible commit is given before that commit is published. This holds for
//!   a `Conflict` too, and for an update that writes nothing ([`outcome`]).
//! - Only [`publisher`] raises the visible sequence.
//! - The anchor is given only synced commits, and never an earlier sequence than before.
//! - A WAL is synced before its successor is written, so a power cut leaves no gap between them.
//! - A file that has failed is never written again, so no nonce seals two byte strings ([`repair`]).
//!
//! # Locks
//!
//! The writer's lock guards stages 2 and 3. A commit's stage 4 runs outside it, so a slow sync or anchor
//! does not keep the next group from being written. Only a switch of memtables, a repair, a commit in the
//! manifest and a close publish under that lock. `sync::rank` has the order of all locks.
//!
//! No thread waits for a reservation while it holds the writer's lock. An update's closure runs under that
//! lock, so whatever waits for the lock first calls [`Committer::check_outside_update`].
//!
//! The pipeline reaches the manifest and the background threads only through an [`Environment`]. Its
//! unit tests give it a fake one.

mod anchor_sync;
mod conditions;
mod context;
mod control;
mod counter;
mod environment;
mod errors;
mod footprint;
mod group;
mod outcome;
mod pipeline;
mod publisher;
mod queue;
mod repair;
mod request;
mod reservations;
#[cfg(test)]
mod tests;
mod throttle;
mod ticks;
mod turns;
mod update;
mod updating_thread;
mod wal_sync;
mod writer;

pub(crate) use control::Drain;
pub(crate) use counter::add_to_counter;
pub(crate) use environment::{Environment, Work};
pub(crate) use errors::no_anchor;
pub(crate) use footprint::Footprint;
pub(crate) use pipeline::{CommitPipeline, Committer, PipelineStart};
pub(crate) use request::Request;
pub(crate) use reservations::Ticket;
pub(crate) use update::Target;
