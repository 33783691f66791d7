//! The handle to one keyspace, through which every read and single write goes.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::outer_commits;
use super::range::KeyRange;
use crate::manifest::KeyspaceMeta;
use crate::options::KeyspaceOptions;
use crate::read::ReadView;
use crate::store::Store;
use crate::txn::TransactionState;
use crate::types::entry_kind::Stored;
use crate::types::fetch::{Fetch, KeyOnly, WithValue};
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::check_key;
use crate::types::operation::{Mutation, Operation};
use crate::types::timestamp::Timestamp;
use crate::version::SnapshotGuard;

/// How many keys of a `get_many` are hinted at a time.
const PREFETCHED_KEYS: usize = 256;

/// One of a store's ordered maps, which other engines call a column family.
/// Clones are cheap, and keep the store open.
///
/// One from a [`Db`](crate::Db) reads the latest commit and commits each write. One from a
/// [`Snapshot`](crate::Snapshot) reads that moment and refuses writes. One from a
/// [`Transaction`](crate::Transaction) reads and writes inside it. Once the keyspace is dropped,
/// all of them fail with `InvalidInput`.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let users = db.keyspace("users")?;
/// let before = db.snapshot();
/// users.put("ada", "admin")?;
/// assert!(users.contains_key("ada")? && !db.contains_key("ada")?);
/// assert!(!before.keyspace(&users)?.contains_key("ada")?);
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("ColumnFamily", "Partition", "Tree", "Table", "Bucket"))]
#[derive(Clone)]
pub struct Keyspace {
    /// It comes before the store, so that its snapshot is released while the store is still open.
    pub(super) scope: Scope,
    pub(super) store: Arc<Store>,
    pub(super) id: KeyspaceId,
    pub(super) is_erasable: bool,
    name: Arc<str>,
}

/// Where a handle's reads and writes go.
#[derive(Clone)]
pub(super) enum Scope {
    Latest,
    Snapshot(Arc<SnapshotGuard>),
    Transaction(Arc<TransactionState>),
}

impl Keyspace {
    pub(super) fn new(store: Arc<Store>, meta: &KeyspaceMeta) -> Self {
        let is_erasable = meta.options.erasable;
        Self { scope: Scope::Latest, store, id: meta.id, is_erasable, name: meta.name.clone() }
    }

    /// The name that it was created with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The options that its new tables get.
    pub fn options(&self) -> Result<KeyspaceOptions> {
        Ok(self.store.tree.keyspace(self.id)?.meta.options)
    }

    /// The value of `key`, if it has one.
    ///
    /// # Errors
    /// Like every read, `Tampered` rather than a value that the store did not write.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        Ok(self.get_stored(key.as_ref())?.map(|found| found.value))
    }

    /// The values of `keys`, in their order and all as of one moment.
    #[doc(alias("multi_get"))]
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Bytes>>> {
        if let Scope::Transaction(_) = self.scope {
            return keys.into_iter().map(|key| self.get(key)).collect();
        }
        let view = self.read_view()?;
        let get = |key: &[u8]| {
            check_key(key)?;
            let found = self.unless_expired(&view, view.keyspace.get(key, view.sequence)?)?;
            Ok(found.map(|found| found.value))
        };
        if !self.store.tree.tables.files.prefetches {
            return keys.into_iter().map(|key| get(key.as_ref())).collect();
        }

        let mut values = Vec::new();
        for batch in Vec::from_iter(keys).chunks(PREFETCHED_KEYS) {
            self.prefetch(batch);
            for key in batch {
                values.push(get(key.as_ref())?);
            }
        }
        Ok(values)
    }

    /// A hint that `keys` will soon be read, in this order. A storage that
    /// [prefetches](crate::Storage::prefetches), such as an enclave's, then fetches their blocks together. With any
    /// other this does nothing. Give it a few hundred keys at a time.
    pub fn prefetch(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let tree = &self.store.tree;
        if !tree.tables.files.prefetches {
            return;
        }
        // The reads themselves report any failure.
        let Ok(keyspace) = tree.keyspace(self.id) else { return };
        let _ = keys.into_iter().try_for_each(|key| keyspace.prefetch(key.as_ref()));
    }

    /// Whether `key` has a value. Like [`Iter::keys`](crate::Iter::keys), it does not open that.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.get_deadline(key.as_ref())?.is_some())
    }

    /// Sets the value of `key`. It does not expire, unless the keyspace has a
    /// [default](KeyspaceOptions::default_ttl) for that.
    ///
    /// # Errors
    /// - `InvalidInput` if the key or the value is over its limit.
    /// - `Indeterminate` if the storage failed during this commit. After a full disk, writes work again once
    ///   there is room. After any other failure, also one in the background, they fail until the store is
    ///   reopened. Reads go on.
    /// - `Indeterminate` if the anchor failed during this commit, and then `Unavailable` until it is back.
    /// - `Fenced` once another writer has claimed the anchor.
    #[doc(alias("insert", "set"))]
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_until(key.as_ref(), value.as_ref(), self.default_deadline()?)
    }

    /// Removes `key`, whether or not it has a value. The errors are those of [`Keyspace::put`].
    #[doc(alias("remove"))]
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(Operation::delete(key.as_ref())?)
    }

    /// Removes every key in `range`, at the cost of one write. The errors are those of
    /// [`Keyspace::put`].
    #[doc(alias("remove_range"))]
    pub fn delete_range(&self, range: impl KeyRange) -> Result<()> {
        if let Some(operation) = Operation::delete_range(range.bounds())? {
            return self.write(operation);
        }
        // An empty range writes nothing, but is refused by a store or keyspace that takes no writes.
        self.store.check_writable()?;
        self.read_view()?;
        Ok(())
    }

    /// Removes every key that begins with `prefix`, at the cost of one write. The errors are those of
    /// [`Keyspace::put`].
    #[doc(alias("remove_prefix"))]
    pub fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        self.write(Operation::delete_prefix(prefix.as_ref())?)
    }

    /// Removes every key, at the cost of one write. The errors are those of [`Keyspace::put`].
    #[doc(alias("truncate"))]
    pub fn clear(&self) -> Result<()> {
        self.delete_range(..)
    }

    /// A handle to `other` in this handle's snapshot or transaction.
    pub(super) fn in_same_scope(&self, other: &Self) -> Result<Self> {
        other.check_store(Arc::as_ptr(&self.store))?;
        Ok(other.with_scope(self.scope.clone()))
    }

    pub(super) fn with_scope(&self, scope: Scope) -> Self {
        let Self { store, id, is_erasable, name, .. } = self;
        Self { scope, store: store.clone(), id: *id, is_erasable: *is_erasable, name: name.clone() }
    }

    pub(super) fn check_store(&self, store: *const Store) -> Result<()> {
        if std::ptr::eq(&*self.store, store) {
            return Ok(());
        }
        let message = "the keyspace belongs to another store, or to an earlier open; get it again";
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    /// The value and the deadline of `key`, unless it is absent or has expired.
    pub(super) fn get_stored(&self, key: &[u8]) -> Result<Option<Stored>> {
        self.fetch::<WithValue>(key)
    }

    /// The same without the value, which is not opened.
    pub(super) fn get_deadline(&self, key: &[u8]) -> Result<Option<Timestamp>> {
        Ok(self.fetch::<KeyOnly>(key)?.map(|found| found.deadline))
    }

    #[inline]
    pub(super) fn fetch<F: Fetch>(&self, key: &[u8]) -> Result<Option<Stored>> {
        check_key(key)?;
        let tree = &self.store.tree;
        let found = match &self.scope {
            Scope::Latest => tree.fetch::<F>(self.id, key)?,
            Scope::Snapshot(snapshot) => {
                tree.fetch_at::<F>(self.id, key, snapshot.moment.sequence)?
            }
            Scope::Transaction(transaction) => {
                let view = transaction.read_view(self.id)?;
                return self.unless_expired(&view, transaction.get::<F>(&view, key)?);
            }
        };
        match &found {
            Some(Stored { deadline, .. }) if !deadline.is_never() && *deadline <= self.now()? => {
                // It may have been renewed before the clock was read, so the two are taken together now.
                let view = self.read_view()?;
                self.unless_expired(&view, view.keyspace.fetch::<F>(key, view.sequence)?)
            }
            _ => Ok(found),
        }
    }

    fn unless_expired(&self, view: &ReadView, found: Option<Stored>) -> Result<Option<Stored>> {
        match found {
            Some(Stored { deadline, .. }) if view.has_passed(deadline)? => {
                self.store.rely_on_time(deadline)?;
                Ok(None)
            }
            found => Ok(found),
        }
    }

    #[inline]
    pub(super) fn put_until(&self, key: &[u8], value: &[u8], deadline: Timestamp) -> Result<()> {
        self.write(Operation::put(key, value, deadline, &self.store.limits)?)
    }

    fn write(&self, operation: Operation) -> Result<()> {
        let scheduler = self.store.scheduler()?;
        let mutation = Mutation { keyspace: self.id, operation };
        match &self.scope {
            Scope::Latest => {
                outer_commits::check(&self.store)?;
                scheduler.committer().commit_one(mutation)
            }
            Scope::Transaction(transaction) => transaction.write(mutation),
            Scope::Snapshot(_) => Err(snapshot_takes_no_writes()),
        }
    }

    pub(super) fn read_view(&self) -> Result<ReadView> {
        let tree = &self.store.tree;
        match &self.scope {
            Scope::Latest => self.store.latest_view(self.id),
            Scope::Snapshot(snapshot) => Ok(ReadView {
                keyspace: tree.keyspace(self.id)?,
                sequence: snapshot.moment.sequence,
                time: snapshot.time_for_reads(),
                overlay: None,
            }),
            Scope::Transaction(transaction) => transaction.read_view(self.id),
        }
    }
}

#[cold]
pub(super) fn snapshot_takes_no_writes() -> Error {
    let message = "a snapshot takes no writes; use a keyspace of the Db or of a transaction";
    Error::new(ErrorKind::ReadOnly, message)
}

impl AsRef<Keyspace> for Keyspace {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// The name is left out, since it is as secret as the data.
impl fmt::Debug for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyspace").field("id", &self.id.0).finish_non_exhaustive()
    }
}
