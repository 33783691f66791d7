//! The public handles. They check their arguments and document the behaviour; `store` does the work.
//!
//! The methods of [`Db`] and [`Builder`] are spread over the files of the features that they belong to.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
mod atomically;
mod batch;
mod builder;
mod changes;
mod compaction;
mod copies;
mod cursor;
mod db;
#[cfg(unix)]
mod directory;
mod expiry;
mod forward;
mod iter;
mod keys;
mod keyspace;
mod keyspaces;
mod load;
mod open;
mod outer_commits;
mod proofs;
mod range;
mod readable;
mod replica;
mod scans;
mod snapshot;
pub mod stats;
mod transaction;
#[cfg(feature = "serde")]
pub(crate) mod typed;
mod update;
#[cfg(feature = "volume")]
mod volume;

pub use batch::Batch;
pub use builder::Builder;
pub use changes::Changes;
pub use cursor::Cursor;
pub use db::Db;
pub use expiry::{Entry, Expiry};
pub use iter::{Entries, Iter, Keys};
pub use keyspace::Keyspace;
pub use load::BulkLoad;
pub use proofs::{ProofPages, SignedDigest};
pub use range::KeyRange;
pub use readable::Readable;
pub use replica::{Replica, ReplicaLag};
pub use snapshot::Snapshot;
pub use transaction::Transaction;
