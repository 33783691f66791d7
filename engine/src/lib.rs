//! An embedded LSM key-value engine for machines whose disks, operating system and operators are
//! not trusted. It encrypts and authenticates every entry, and catches tampering and rollback.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path();
//! use sealstone::{Db, RootKey};
//!
//! let key = RootKey::generate()?;
//! let db = Db::open(path, &key)?;
//! db.put("fruit/apple", "red")?;
//! db.batch().put("fruit/lime", "green").delete("fruit/apple").commit()?;
//! for entry in db.prefix("fruit/") {
//!     let (key, value) = entry?;
//!     println!("{key:?} is {value:?}");
//! }
//!
//! // Keep this where the host cannot roll it back; no older copy of the store opens with it.
//! let heartbeat = db.heartbeat()?;
//! db.close()?;
//! let db = Db::builder().expect_heartbeat(heartbeat).open(path, &key)?;
//! assert_eq!(db.get("fruit/lime")?.unwrap(), "green");
//! # Ok::<(), sealstone::Error>(())
//! ```

// Each group imports only from the groups below it.
#[cfg(feature = "tokio")]
mod asynchronous;
#[cfg(feature = "serde")]
mod typed;

mod db;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "parts")]
#[doc(hidden)]
pub mod parts;

mod backup;

mod recovery;

mod compaction;
mod flush;
mod freshness;
mod read;
mod write;

mod merge;

mod version;

mod manifest;
mod memtable;
mod table;
mod wal;

mod cache;
mod keyring;
mod log;
mod storage;

mod base;
mod options;

pub use bytes::Bytes;
pub use sealstone_crypto::Suite;
pub use sealstone_platform::{Error, ErrorKind, KeyProvider, Result, Storage};

#[cfg(feature = "tokio")]
pub use crate::asynchronous::{
    AsyncDb, AsyncKeyspace, AsyncSnapshot, AsyncTransaction, EntryStream,
};
pub use crate::backup::{Doubt, SalvageReport};
pub use crate::base::limits::{
    MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_KEYSPACE_NAME_BYTES, MAX_KEYSPACES, MAX_VALUE_BYTES,
};
pub use crate::db::stats;
pub use crate::db::stats::Stats;
pub use crate::db::{
    Batch, Builder, BulkLoad, Db, Iter, KeyRange, Keyspace, Snapshot, Transaction,
};
pub use crate::freshness::Heartbeat;
pub use crate::keyring::RootKey;
pub use crate::manifest::DEFAULT_KEYSPACE;
pub use crate::options::{CompactionStyle, Compression, Durability, KeyspaceOptions, Sealing};
pub use crate::recovery::OpenReport;
#[cfg(unix)]
pub use crate::storage::DirectoryStorage;
pub use crate::storage::MemoryStorage;
#[cfg(feature = "serde")]
pub use crate::typed::{Typed, TypedIter};

/// What it takes to implement a storage, a key provider or host memory of your own.
pub mod platform {
    pub use sealstone_crypto::SecretKey;
    pub use sealstone_platform::{
        FileInfo, HeapMemory, HostBuffer, HostMemory, KeyProvider, KeySlot, LockMode, LogFile,
        ReadFile, Storage, StorageLock, TableFile,
    };
}

/// Runs the manual's snippets.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/keyspaces.md")]
struct Manual;
