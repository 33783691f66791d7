//! The handles for tokio. Each wraps a blocking handle, and runs whatever can block on the
//! runtime's blocking pool ([`pool`]). That includes dropping the handle.
//!
//! Work on the pool cannot be interrupted, so a commit goes on after its future is dropped.
//! [`cancellation`] makes later calls wait for such a commit.
//!
//! A point read is first tried on the runtime's own thread, from the caches alone ([`cached`]).

mod atomically;
mod cached;
mod cancellation;
mod changes;
mod chunks;
mod db;
mod expiry;
mod keyspace;
mod pool;
mod scans;
mod snapshot;
mod stream;
mod transaction;
#[cfg(feature = "serde")]
mod typed;

pub use changes::ChangeStream;
pub use db::AsyncDb;
pub use keyspace::AsyncKeyspace;
pub use snapshot::AsyncSnapshot;
pub use stream::{EntryStream, ScanStream};
pub use transaction::AsyncTransaction;
#[cfg(feature = "serde")]
pub use typed::{AsyncTypedKeyspace, TypedStream};
