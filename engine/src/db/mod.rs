//! The public API.

mod background;
mod batch;
mod builder;
#[cfg(unix)]
mod directory;
mod iter;
mod range;
mod snapshot;
mod store;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

pub use self::batch::Batch;
pub use self::builder::Builder;
pub use self::iter::Iter;
pub use self::range::KeyRange;
pub use self::snapshot::Snapshot;
use self::store::Store;
use crate::base::limits::check_key;
use crate::base::operation::Operation;
use crate::base::span::Span;
use crate::freshness::Heartbeat;
use crate::recovery::OpenReport;

/// An open store: an ordered map from byte strings to byte strings.
///
/// Clones are cheap and share the store, across threads too. Every call that reads fails with
/// `Tampered` rather than return a value that the store did not write.
#[derive(Clone)]
pub struct Db {
    store: Arc<Store>,
}

impl Db {
    /// Starts opening a store with options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value of `key`, if it has one.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.get_bytes(key.as_ref())
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.get(key)?.is_some())
    }

    /// Sets the value of `key`.
    ///
    /// # Errors
    /// `InvalidInput` if the key or the value is over its limit. `Indeterminate` if the storage
    /// failed during this commit; after that, or a failure in the background, every write fails
    /// until the store is reopened, and reads go on.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.commit(Operation::put(key.as_ref(), value.as_ref())?)
    }

    /// Removes `key`, whether or not it has a value. The errors are those of [`Db::put`].
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.commit(Operation::delete(key.as_ref())?)
    }

    /// Removes every key in `range`, at the cost of one write. The errors are those of [`Db::put`].
    pub fn delete_range(&self, range: impl KeyRange) -> Result<()> {
        self.batch().delete_range(range).commit()
    }

    /// Starts an atomic batch.
    pub fn batch(&self) -> Batch {
        Batch::new(&self.store)
    }

    /// The entries whose keys are in `range`.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.batch().put("a", "1").put("b", "2").put("c", "3").commit()?;
    /// let (key, value) = db.range("a".."c").next_back().unwrap()?;
    /// assert_eq!((key, value), ("b".into(), "2".into()));
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    pub fn range(&self, range: impl KeyRange) -> Iter {
        Iter::new(&self.store, Span::from_bounds(range.bounds()), None)
    }

    /// The entries whose keys begin with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        Iter::new(&self.store, Span::with_prefix(prefix.as_ref()), None)
    }

    /// All entries.
    pub fn iter(&self) -> Iter {
        self.range(..)
    }

    /// A view of the store as it is now, which later commits do not change.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.store)
    }

    /// Makes every earlier commit survive a power cut.
    pub fn sync(&self) -> Result<()> {
        let background = self.store.writable()?;
        background.committer.sync(background).map(drop)
    }

    /// Syncs, and returns proof that the store holds every earlier commit.
    ///
    /// # Errors
    /// `ReadOnly` on a read-only handle, which cannot know that what it read is durable.
    pub fn heartbeat(&self) -> Result<Heartbeat> {
        self.store.heartbeat()
    }

    /// Writes every earlier commit into a table, and waits for that.
    pub fn flush(&self) -> Result<()> {
        self.store.flush()
    }

    /// Flushes, and then moves everything to the last level, which frees the space of all that is
    /// deleted or overwritten and that no snapshot sees. Other threads can go on meanwhile.
    pub fn compact(&self) -> Result<()> {
        self.flush()?;
        self.store.writable()?.sweep()
    }

    /// Reads and authenticates every live byte in the storage, past all caches.
    ///
    /// # Errors
    /// `Tampered`, naming the first file that is not as it was written.
    pub fn verify(&self) -> Result<()> {
        self.store.verify()
    }

    /// What opening the store found.
    pub fn open_report(&self) -> &OpenReport {
        &self.store.report
    }

    /// Flushes, stops the background threads and releases the lock. From then on every clone,
    /// snapshot, batch and iterator fails with `Closed`; closing again does nothing.
    ///
    /// Dropping the last clone, snapshot and iterator closes the store too, but cannot report an error.
    pub fn close(&self) -> Result<()> {
        self.store.close()
    }

    fn get_bytes(&self, key: &[u8]) -> Result<Option<Bytes>> {
        check_key(key)?;
        self.store.tree.get(key, None)
    }

    fn commit(&self, operation: Operation) -> Result<()> {
        let background = self.store.writable()?;
        background.committer.commit_one(
            background,
            operation,
            background.catalog.options.durability,
        )
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Db").field(&self.store.tree.tables.files.location()).finish()
    }
}
