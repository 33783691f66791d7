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
mod proving;
mod read;
mod write;

use sealstone_trust::freshness;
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

pub use crate::compaction::Worker;
pub use bytes::Bytes;
#[cfg(all(unix, feature = "vault"))]
pub use sealstone_cloud::{CompactorServer, RemoteCompactor};
#[cfg(any(feature = "etcd", feature = "vault"))]
pub use sealstone_cloud::{Connection, Variables};
#[cfg(feature = "etcd")]
pub use sealstone_cloud::{Etcd, EtcdAnchor};
#[cfg(all(unix, feature = "s3"))]
pub use sealstone_cloud::{Requests, S3Builder, S3Storage};
#[cfg(feature = "vault")]
pub use sealstone_cloud::{Vault, VaultAnchor, VaultCourier, VaultDataKeys, VaultKey};
pub use sealstone_crypto::Suite;
pub use sealstone_platform::{
    Anchor, DataKeySource, Error, ErrorKind, KeyProvider, KeySlot, Result, Storage,
};

#[cfg(feature = "tokio")]
pub use crate::asynchronous::{
    AsyncDb, AsyncKeyspace, AsyncSnapshot, AsyncTransaction, EntryStream,
};
pub use crate::backup::{Doubt, SalvageReport};
pub use crate::base::limits::{
    Limits, MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_KEYSPACE_NAME_BYTES, MAX_KEYSPACES, MAX_VALUE_BYTES,
};
pub use crate::db::stats;
pub use crate::db::stats::Stats;
pub use crate::db::{
    Batch, Builder, BulkLoad, Db, Iter, KeyRange, Keyspace, Lag, ProofPages, Replica, SignedDigest,
    Snapshot, Transaction,
};
#[cfg(unix)]
pub use crate::freshness::FileAnchor;
pub use crate::freshness::Heartbeat;
#[cfg(unix)]
pub use crate::keyring::DataKeyCache;
pub use crate::keyring::{InstanceKey, Passphrase, RootKey};
pub use crate::manifest::DEFAULT_KEYSPACE;
pub use crate::options::{CompactionStyle, Compression, Durability, KeyspaceOptions, Sealing};
pub use crate::recovery::{Enrolment, OpenReport};
#[cfg(unix)]
pub use crate::storage::DirectoryStorage;
pub use crate::storage::MemoryStorage;
#[cfg(feature = "serde")]
pub use crate::typed::{Typed, TypedIter};

/// What it takes to implement a storage, a key provider, a data key source, an anchor or host
/// memory of your own.
pub mod platform {
    #[cfg(unix)]
    #[doc(hidden)]
    pub use crate::keyring::key_file::read_secret_line;
    pub use sealstone_crypto::SecretKey;
    pub use sealstone_platform::{
        Anchor, AnchorEntry, Compactor, DataKeyId, DataKeySource, FileInfo, HeapMemory, HostBuffer,
        HostMemory, KeyCourier, KeyProvider, KeySlot, LockMode, LogFile, ReadFile, Storage,
        StorageLock, StoreId, TableFile,
    };
}

/// An encrypted block volume that catches replayed blocks.
#[cfg(feature = "volume")]
pub use sealstone_volume as volume;

/// Checking proofs. A client needs only the crate `sealstone-proof`, which this is.
pub mod proof {
    pub use sealstone_proof::{Digest, Entry, Error, Freshness, Page, PublicKey, Verifier, pages};
}

/// Trusted execution environments. Each backend is a [`KeyProvider`] and an [`Attester`](tee::Attester),
/// behind a feature: `sgx`, `sev` or `sim`. Nothing ever falls back to the simulator.
pub mod tee {
    pub use sealstone_platform::{Attester, Claims, Evidence, Policy, Tee, Verifier};
    #[cfg(feature = "sev")]
    pub use sealstone_sev as sev;
    #[cfg(feature = "sgx")]
    pub use sealstone_sgx as sgx;
    #[cfg(feature = "sim")]
    pub use sealstone_sim as sim;
}

/// Runs the manual's snippets.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/keyspaces.md")]
#[doc = include_str!("../../docs/keys.md")]
#[doc = include_str!("../../docs/freshness.md")]
#[doc = include_str!("../../docs/proofs.md")]
#[doc = include_str!("../../docs/volumes.md")]
#[doc = include_str!("../../docs/object-storage.md")]
struct Manual;
