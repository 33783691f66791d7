//! The handle of a bulk load.

use std::fmt;
use std::time::Duration;

use sealstone_platform::{Error, ErrorKind, Result};

use super::expiry::Expiry;
use super::keyspace::{Keyspace, Scope};
use super::outer_commits;
use crate::store::LoadTables;
use crate::types::timestamp::Timestamp;

/// Writes sorted entries straight into tables, bypassing the WAL and the memtable.
///
/// However large it is, a load is one commit: it replaces older values of its keys, leaves other
/// keys alone, and survives a power cut. Dropping it deletes what it has written.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let mut load = db.bulk_load()?;
/// for number in 0..1000_u32 {
///     load.put(number.to_be_bytes(), "value")?;
/// }
/// load.commit()?;
/// assert!(db.contains_key(999_u32.to_be_bytes())?);
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("Ingestion", "SstFileWriter"))]
#[must_use = "a load changes nothing until it is committed"]
pub struct BulkLoad {
    /// The error once the load has failed. It comes first, so that its files go while the store is open.
    tables: Result<LoadTables>,
    keyspace: Keyspace,
    count: u64,
    last_key: Vec<u8>,
}

impl Keyspace {
    /// Starts loading sorted entries straight into tables.
    ///
    /// # Errors
    /// `InvalidInput` in a snapshot or transaction, since a load is a commit of its own.
    #[doc(alias("ingest", "ingest_external_file"))]
    pub fn bulk_load(&self) -> Result<BulkLoad> {
        let Scope::Latest = self.scope else {
            let message = "a bulk load is a commit of its own; start it on a keyspace of the Db";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        self.store.check_writable()?;
        let tables = Ok(LoadTables::new(&self.store, self.options()?)?);
        Ok(BulkLoad { tables, keyspace: self.clone(), count: 0, last_key: Vec::new() })
    }
}

impl BulkLoad {
    /// Adds an entry, whose key must come after the one before.
    ///
    /// # Errors
    /// `InvalidInput` for a key that is out of order or a size over its limit; the load can go on
    /// without that entry. After any other error it cannot, and the store is as it was.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.add(key.as_ref(), value.as_ref(), self.keyspace.default_deadline()?)
    }

    /// Like [`BulkLoad::put`], for an entry that expires `ttl` after this call.
    pub fn put_with_ttl(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.put_with_expiry(key, value, ttl)
    }

    /// Like [`BulkLoad::put`], for any [`Expiry`], such as a `SystemTime`.
    pub fn put_with_expiry(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> Result<()> {
        let deadline = expiry.into().deadline(|| self.keyspace.now())?;
        self.add(key.as_ref(), value.as_ref(), deadline)
    }

    fn add(&mut self, key: &[u8], value: &[u8], deadline: Timestamp) -> Result<()> {
        self.keyspace.store.limits.check_entry(key, value)?;
        if self.count > 0 && *key <= *self.last_key {
            let message = format!(
                "the key of entry {} does not come after the one before it; sort a bulk load's keys \
                 by their bytes, and give each once",
                self.count + 1
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }

        let tables = self.tables.as_mut().map_err(|error| error.clone())?;
        if let Err(error) = tables.add(&self.keyspace.store, key, value, deadline) {
            self.tables = Err(error.clone());
            return Err(error);
        }
        key.clone_into(&mut self.last_key);
        self.count += 1;
        Ok(())
    }

    /// Makes all the entries visible at once, and returns how many there are. The errors are those
    /// of [`Keyspace::put`].
    ///
    /// It flushes first if there are unflushed writes in the load's range of keys, or if the store has
    /// [format 1](crate::Db::format_version). Other writers wait for that.
    pub fn commit(self) -> Result<u64> {
        outer_commits::check(&self.keyspace.store)?;
        self.tables?.commit(&self.keyspace.store, self.keyspace.id)?;
        Ok(self.count)
    }
}

impl fmt::Debug for BulkLoad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkLoad").field("len", &self.count).finish_non_exhaustive()
    }
}
