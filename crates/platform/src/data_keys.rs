//! The trait of a service that keeps the keys of a store's files.

use sealstone_crypto::SecretKey;

use crate::error::Result;
use crate::ids::{DataKeyId, StoreId};

/// Keeps the data keys (DEKs) of tables and WALs, so that the manifest holds none.
///
/// The engine checks each fetched key against a hash in the manifest. A source that cannot be
/// reached returns `Unavailable` within a bounded time; the engine then tries again later.
#[doc(alias("DEK", "KDS", "key distribution service", "key manager"))]
pub trait DataKeySource: Send + Sync + 'static {
    /// Where the keys are, for error messages. A cache tells sources apart by it.
    fn location(&self) -> String;

    /// Makes `count` new keys, each with an id of its own. They are durable when this returns.
    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>>;

    /// The keys of `ids`, in their order, with `None` for each that is unknown or retired.
    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>>;

    /// Destroys keys for good. It must succeed even if some have been retired already.
    #[doc(alias("destroy", "shred", "revoke"))]
    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()>;
}

/// A [`DataKeySource`] that can keep the secrets of erasable keyspaces.
///
/// Implementing this promises that a retired key is gone: it cannot be derived again, and the source
/// keeps no copy of it in a cache or in an older version.
#[doc(alias("crypto-shredding", "crypto erase"))]
pub trait SecretSource: DataKeySource {}
