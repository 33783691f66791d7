//! The state of an open transaction: its snapshot, its writes, and what it has read.
//!
//! Transactions are optimistic. One takes no lock on any key. At its commit, the pipeline checks that no
//! commit since its snapshot has written to what it read, and that nothing it read has expired since.
//! Only one that keeps conflicting reserves its keys ([`retries`]).

mod earliest_deadline;
mod read_set;
mod retries;
mod scan_progress;
mod state;

pub(crate) use retries::Retries;
pub(crate) use scan_progress::ScanProgress;
pub(crate) use state::TransactionState;
