//! The main test binary of the engine. Add a new test file here, unless it needs one of the others:
//!
//! | Binary | For tests that |
//! |---|---|
//! | `audited.rs` | Audit nonces, or bound the size of allocations |
//! | `processes.rs` | Start child processes |
//! | `trusted_memory/main.rs` | Count the memory of the whole process |
//!
//! `cfg(unix)` leaves out what cannot run in an SGX enclave.

mod anchors;
mod api;
#[cfg(unix)]
mod asynchronous;
mod atomically;
mod churn;
mod compaction;
mod erasure;
mod expiry;
mod feed;
#[cfg(unix)]
mod fixtures;
mod formats;
mod freshness;
mod hot_keys;
mod keys;
mod keyspace_commits;
mod keyspaces;
#[cfg(unix)]
mod layout;
mod limits;
mod long_keys;
mod model;
#[cfg(unix)]
mod objects;
#[cfg(unix)]
mod opening;
mod ordered_map;
mod proofs;
mod replicas;
#[cfg(unix)]
mod signer_example;
mod stats;
mod threads;
mod transactions;
mod typed;
mod value_files;
#[cfg(unix)]
mod vault_clock;
#[cfg(unix)]
mod warnings;
