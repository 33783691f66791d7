//! Opens a store from whatever a crash, or a hostile host, has left of its files.
//!
//! The result is a prefix of the commits that holds every synced one, or an error. The order of the
//! steps that involve the anchor belongs to [`sealstone_trust::freshness::open`], which calls into
//! this module for the I/O.
//!
//! # Stages
//!
//! [`recover`] changes no existing file, and is all that a read-only open runs:
//!
//! 1. List the files, and pick the newest finished manifest (`select`). With none, check that a store
//!    may be created here.
//! 2. Check that the store belongs to its anchor (`admission`). If another writer may be alive, a
//!    writer first runs these two stages on trial, then fences that writer and starts again.
//! 3. Fetch the keyspaces' `secrets` and the data keys, apply the options, and check that each table is
//!    there with its size.
//! 4. Replay the WALs into memtables (`replay`). A writer spills those that outgrow the write buffer
//!    to new tables (`replay_buffer`).
//! 5. Check that the store has reached its expected heartbeats and its anchor's.
//!
//! [`Recovered::begin_epoch`] then makes the store writable (`epoch`):
//!
//! 6. Flush what was replayed, and copy its WALs if the change feed is on. Create a WAL, and write a new
//!    manifest that begins an epoch.
//! 7. Anchor that epoch.
//! 8. Delete the files that the new manifest does not name (`orphans`). With `replica_lag`, they wait
//!    that long first.
//!
//! If the disk is full, the caller runs [`delete_garbage`] and opens once more.
//!
//! # Invariants
//!
//! Recovery relies on the writer to keep these:
//!
//! - A WAL is named in a confirmed manifest edit before its first record is written. So a missing WAL,
//!   or a written one that the manifest does not know, is tampering and never a crash.
//! - A WAL is synced before its successor is written. So only the last written WAL can be torn.
//!
//! And it keeps these itself:
//!
//! - It never falls back to an older manifest because the newest is damaged. It passes over only one
//!   that was never finished, and only if no later WAL holds a record.
//! - It appends to no old file, so no nonce is used twice.
//! - It deletes nothing until every check has passed, and no file that a power cut could make live
//!   again. So a crash at any stage leaves a store that the next open recovers.
//!
//! # Locks
//!
//! The caller holds the storage's lock: shared for a reader, exclusive for a writer. No other thread
//! has the store yet, so this module has no lock of its own. Shared storage has no lock at all, and a
//! fenced writer may still be changing files there. `retry` tells that from tampering.

mod admission;
pub(crate) mod data_keys;
mod epoch;
mod garbage;
mod open;
mod options;
mod orphans;
mod replay;
mod replay_buffer;
mod report;
mod retry;
mod secrets;
mod select;
mod trust_options;

pub use sealstone_trust::freshness::Enrolment;

pub(crate) use self::admission::admit_reader;
pub(crate) use self::garbage::delete_garbage;
pub(crate) use self::open::{Recovered, recover};
pub(crate) use self::options::check_and_apply_options;
pub(crate) use self::orphans::{delete_orphans, is_foreign, last_used_file_id};
pub(crate) use self::replay::Replay;
pub(crate) use self::replay_buffer::{ReplayBuffer, ReplayMemoryLimit};
pub use self::report::OpenReport;
pub(crate) use self::retry::{may_be_concurrent_change, retry_while_files_change};
pub(crate) use self::secrets::unlock_keyspaces;
pub(crate) use self::select::{
    check_creation, check_nothing_foreign, newest_confirmed_manifest, newest_manifest, not_a_store,
};
pub(crate) use self::trust_options::TrustOptions;
