//! Compacting on request: the whole store, one keyspace, or a range of keys.

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::keyspace::{Keyspace, Scope};
use super::range::KeyRange;
use crate::compaction::ManualCompaction;
use crate::types::span::Span;

impl Db {
    /// Flushes, and then moves everything to the last level. That frees the space of deleted, expired and
    /// overwritten entries, unless a snapshot sees them. Other threads can go on meanwhile.
    ///
    /// Tables get their keyspace's sealing, compression and value separation. FIFO keyspaces only drop
    /// what is beyond their size.
    ///
    /// The background threads reclaim most such space by themselves. Call this to get all of it now.
    #[doc(alias("major_compact", "vacuum"))]
    pub fn compact(&self) -> Result<()> {
        self.store().settle_present_time()?;
        self.flush()?;
        self.store().scheduler()?.compact_all()
    }

    /// Compacts a range of the default keyspace. See [`Keyspace::compact_range`].
    pub fn compact_range(&self, range: impl KeyRange) -> Result<()> {
        self.default.compact_range(range)
    }
}

impl Keyspace {
    /// Like [`Db::compact`], for this keyspace alone. If it has unflushed writes, all keyspaces are
    /// flushed first.
    ///
    /// # Errors
    /// `InvalidInput` in a snapshot or a transaction.
    #[doc(alias("major_compact", "vacuum"))]
    pub fn compact(&self) -> Result<()> {
        self.compact_span(&Span::ALL, ManualCompaction::new())
    }

    /// Like [`Keyspace::compact`], for the tables that hold keys in `range`.
    ///
    /// A value file holds [separated values](crate::ValueSeparation) from any range. So it is
    /// rewritten only if more than a tenth of it is garbage afterwards.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let logs = db.keyspace("logs")?;
    /// logs.delete_range(.."2026-01")?;
    /// logs.compact_range(.."2026-01")?;
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    #[doc(alias("compact_range_cf"))]
    pub fn compact_range(&self, range: impl KeyRange) -> Result<()> {
        let span = Span::from_bounds(range.bounds());
        self.compact_span(&span, ManualCompaction::of_range(span.clone()))
    }

    fn compact_span(&self, span: &Span, steps: ManualCompaction) -> Result<()> {
        let Scope::Latest = self.scope else {
            let message = "a snapshot or transaction cannot be compacted; use a keyspace of the Db";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        self.store.committer()?.check_outside_update()?;
        self.store.check_writable()?;
        let keyspace = self.store.tree.keyspace(self.id)?;
        if span.is_empty() {
            return Ok(());
        }

        let has_unflushed_writes = keyspace.memtables().any(|memtable| memtable.overlaps(span));
        drop(keyspace);
        self.store.settle_present_time()?;
        let scheduler = self.store.scheduler()?;
        if has_unflushed_writes {
            scheduler.committer().flush()?;
        }
        scheduler.compact_keyspace(self.id, steps)
    }
}
