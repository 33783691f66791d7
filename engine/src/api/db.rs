//! The handle to an open store, and its calls that concern the store as a whole.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use sealstone_platform::{Result, StoreId};
use sealstone_trust::freshness::Heartbeat;

use super::batch::Batch;
use super::builder::Builder;
use super::forward::{forward_reads, forward_writes};
use super::keyspace::Keyspace;
use super::load::BulkLoad;
use super::readable::{Readable, Sealed};
use super::snapshot::Snapshot;
use crate::keys::FormatVersion;
use crate::options::Durability;
use crate::recovery::OpenReport;
use crate::store::Store;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::Limits;

/// An open store: an ordered map from byte strings to byte strings, and any number of further
/// [`Keyspace`]s.
///
/// Clones are cheap and share the store, across threads too. Every call that reads fails with
/// `Tampered` rather than return a value that the store did not write.
#[doc(alias("Database", "DB", "Store"))]
#[derive(Clone)]
pub struct Db {
    pub(super) default: Keyspace,
}

impl Db {
    /// Starts opening a store with options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    forward_reads!(pub);
    forward_writes!();

    /// Starts an atomic batch.
    #[doc(alias("write_batch"))]
    pub fn batch(&self) -> Batch {
        Batch::new(self.store())
    }

    /// Starts loading sorted entries straight into tables of the default keyspace.
    #[doc(alias("ingest", "ingest_external_file"))]
    pub fn bulk_load(&self) -> Result<BulkLoad> {
        self.default.bulk_load()
    }

    /// A view of the store as it is now, which later commits do not change.
    #[doc(alias("read_tx"))]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.default)
    }

    /// Makes every earlier commit survive a power cut, and anchors it if there is an anchor.
    ///
    /// # Errors
    /// `Indeterminate` if the storage or the anchor fails, `Fenced` and `ReadOnly`.
    #[doc(alias("persist", "fsync"))]
    pub fn sync(&self) -> Result<()> {
        self.store().sync()
    }

    /// Syncs, and returns a [`Heartbeat`]. An open that expects it refuses any copy of the store that
    /// lacks an earlier commit.
    ///
    /// # Errors
    /// `ReadOnly` on a read-only handle, which cannot know that what it read is durable.
    pub fn heartbeat(&self) -> Result<Heartbeat> {
        self.store().heartbeat()
    }

    /// Asks the anchor whether this handle is still the latest. If so, reads that follow see every
    /// anchored commit made anywhere before this call.
    ///
    /// # Errors
    /// `Fenced` if it is not; every later call then fails so too.
    /// `InvalidInput` without an anchor.
    /// `Indeterminate` if a read-only handle sees commits that their writer did not get to anchor.
    pub fn confirm_fresh(&self) -> Result<()> {
        self.store().confirm_fresh()
    }

    /// Says whether the store has failed, as when a compaction has met tampering or the anchor has
    /// fenced it. It reads no file and asks no service, so it can be polled.
    ///
    /// ```
    /// # use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.check_health()?;
    /// db.close()?;
    /// assert_eq!(db.check_health().unwrap_err().kind(), ErrorKind::Closed);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// The failure that has ended all writes until the store is reopened, or `Closed`. A full disk or
    /// a service that is out of reach is no such failure.
    #[doc(alias("background_error", "is_poisoned"))]
    pub fn check_health(&self) -> Result<()> {
        self.store().health().check_writable()
    }

    /// Writes every earlier commit into a table, and waits for that.
    #[doc(alias("flush_memtable"))]
    pub fn flush(&self) -> Result<()> {
        self.store().committer()?.flush()
    }

    /// Reads and authenticates every live byte in the storage. It bypasses all caches.
    ///
    /// # Errors
    /// `Tampered`, naming the first file that is not as it was written.
    #[doc(alias("verify_checksum", "scrub", "integrity_check"))]
    pub fn verify(&self) -> Result<()> {
        self.store().verify()
    }

    /// The store's time, by which entries expire. It follows the [clock](crate::Builder::clock), but never
    /// falls. Once the store has had a deadline, that holds across restarts too.
    ///
    /// # Errors
    /// `Unavailable` if the [trusted clock](crate::Builder::trusted_clock) gives no reading, and
    /// `InvalidInput` in an enclave that was given no clock.
    #[doc(alias("now"))]
    pub fn time(&self) -> Result<SystemTime> {
        self.default.time()
    }

    /// The largest key, value and batch that this handle accepts.
    pub fn limits(&self) -> Limits {
        self.store().limits
    }

    /// The durability of a commit that names none.
    ///
    /// # Errors
    /// `ReadOnly` on a read-only handle.
    pub fn durability(&self) -> Result<Durability> {
        Ok(self.store().committer()?.default_durability())
    }

    /// Whether this handle refuses writes with `ReadOnly`.
    pub fn is_read_only(&self) -> bool {
        self.store().is_read_only()
    }

    /// The store's identity, which its backups share.
    pub fn id(&self) -> Result<StoreId> {
        Ok(self.store().key()?.store)
    }

    /// The version of the store's file format. Release 0.1.0 reads only version 1.
    pub fn format_version(&self) -> u16 {
        self.store().format().number().into()
    }

    /// Raises the store to the latest file format, unless it has that already. This writes one new
    /// manifest and rewrites no data. **It cannot be undone:** earlier releases then refuse the
    /// store with `UnsupportedVersion`.
    ///
    /// In format 2, large values are [separated](crate::ValueSeparation), and changes of keyspaces
    /// and bulk loads need no flush.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// let builder = Db::builder().new_store_format(1);
    /// let db = builder.open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.upgrade_format()?;
    /// assert_eq!(db.format_version(), 2);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    #[doc(alias("migrate", "ratchet_format_major_version"))]
    pub fn upgrade_format(&self) -> Result<()> {
        self.store().raise_format(FormatVersion::LATEST)
    }

    /// What opening the store found.
    pub fn open_report(&self) -> &OpenReport {
        &self.store().report
    }

    /// Flushes, stops the background threads and releases the lock. From then on every clone,
    /// snapshot, batch and iterator fails with `Closed`; closing again does nothing.
    ///
    /// Dropping the last clone, keyspace, snapshot, transaction and iterator closes the store too, but
    /// cannot report an error.
    pub fn close(&self) -> Result<()> {
        self.store().close()
    }

    /// Closes the store, and returns a heartbeat that covers every commit that any thread has made.
    pub fn close_with_heartbeat(&self) -> Result<Heartbeat> {
        self.store().close_with_heartbeat()
    }

    pub(super) fn new(store: Arc<Store>) -> Result<Self> {
        let meta = store.tree.keyspace(KeyspaceId::DEFAULT)?.meta.clone();
        Ok(Self { default: Keyspace::new(store, &meta) })
    }

    pub(super) fn store(&self) -> &Arc<Store> {
        &self.default.store
    }
}

impl Readable for Db {}

impl Sealed for Db {
    #[inline]
    fn keyspace_to_read(&self) -> &Keyspace {
        &self.default
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Db").field(&self.store().tree.location()).finish()
    }
}
