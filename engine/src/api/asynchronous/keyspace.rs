//! The asynchronous handle of a keyspace.

use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, Result};
use tokio::runtime::Handle;

use super::cached;
use super::cancellation::CancelledCommits;
use super::pool::DropOnPool;
use crate::types::entry_kind::Stored;
use crate::types::fetch::{Fetch, KeyOnly, WithValue};
use crate::{KeyRange, Keyspace};

/// A [`Keyspace`] for async code, whose calls never block the runtime. Each method does the same as
/// the method of that name on `Keyspace`.
///
/// If the future of a write is dropped, the write happens either whole or not at all. It has ended
/// before any later call on this store's asynchronous handles begins.
#[doc(alias("column family", "table", "tree", "partition"))]
#[derive(Clone)]
pub struct AsyncKeyspace {
    pub(super) keyspace: Arc<DropOnPool<Keyspace>>,
    pub(super) cancelled_commits: CancelledCommits,
}

type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

impl AsyncKeyspace {
    pub(super) fn new(keyspace: Keyspace, cancelled_commits: &CancelledCommits) -> Self {
        Self {
            keyspace: Arc::new(DropOnPool::new(keyspace)),
            cancelled_commits: cancelled_commits.clone(),
        }
    }

    /// Returns the blocking handle. Pass it to a batch, or use it in a closure that
    /// [`AsyncDb`](crate::AsyncDb) runs.
    pub fn blocking(&self) -> &Keyspace {
        &self.keyspace
    }

    /// Returns the value of `key`, or `None` if it has none. If the memtables and the caches have the
    /// answer, it does not use the blocking pool.
    #[doc(alias = "lookup")]
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        Ok(self.fetch::<WithValue>(key).await?.map(|found| found.value))
    }

    /// Returns the values of `keys`, in the same order. All are read as of one moment.
    #[doc(alias("multi_get", "mget"))]
    pub async fn get_many(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Bytes>>> {
        let keys: Vec<_> = keys.into_iter().map(|key| key.as_ref().to_vec()).collect();
        self.read(move |keyspace| keyspace.get_many(keys)).await
    }

    /// Returns whether `key` has a value.
    #[doc(alias = "exists")]
    pub async fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.fetch::<KeyOnly>(key).await?.is_some())
    }

    /// Sets the value of `key`, replacing any value that it had.
    #[doc(alias("insert", "set", "upsert"))]
    pub async fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        let key = key.as_ref().to_vec();
        let value = value.as_ref().to_vec();
        self.write(move |keyspace| keyspace.put(key, value)).await
    }

    /// Removes `key`, if it is there.
    #[doc(alias = "remove")]
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        let key = key.as_ref().to_vec();
        self.write(move |keyspace| keyspace.delete(key)).await
    }

    /// Removes every key in `range`.
    #[doc(alias("remove_range", "range tombstone"))]
    pub async fn delete_range(&self, range: impl KeyRange) -> Result<()> {
        let bounds = owned_bounds(&range);
        self.write(move |keyspace| keyspace.delete_range(bounds)).await
    }

    /// Removes every key that begins with `prefix`.
    #[doc(alias = "remove_prefix")]
    pub async fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        let prefix = prefix.as_ref().to_vec();
        self.write(move |keyspace| keyspace.delete_prefix(prefix)).await
    }

    /// Removes every key of this keyspace.
    #[doc(alias = "truncate")]
    pub async fn clear(&self) -> Result<()> {
        self.write(Keyspace::clear).await
    }

    /// Removes `key`, and returns the value that it had. If the future is dropped, the key may be removed
    /// all the same. See [`Keyspace::take`].
    #[doc(alias("getdel", "pop"))]
    pub async fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        let key = key.as_ref().to_vec();
        self.write(move |keyspace| keyspace.take(key)).await
    }

    /// Replaces the value of `key` with what `change` makes of it, and returns the new value.
    /// `change` runs on the blocking pool. [`Keyspace::update`] says what it may do.
    #[doc(alias("update_and_fetch", "fetch_update", "merge"))]
    pub async fn update<V: AsRef<[u8]>>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<&[u8]>) -> Option<V> + Send + 'static,
    ) -> Result<Option<Bytes>> {
        self.try_update(key, move |old| Ok(change(old))).await
    }

    /// Like [`AsyncKeyspace::update`], for a change that can fail. See [`Keyspace::try_update`].
    pub async fn try_update<V: AsRef<[u8]>, E: From<Error> + Send + 'static>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<V>, E> + Send + 'static,
    ) -> Result<Option<Bytes>, E> {
        let keyspace = self.keyspace.clone();
        let key = key.as_ref().to_vec();
        self.cancelled_commits.wait_and_commit(move || keyspace.try_update(key, change)).await?
    }

    /// Adds `delta` to the counter at `key`, and returns the sum. See [`Keyspace::increment`].
    #[doc(alias("incr", "decrement", "fetch_add", "counter"))]
    pub async fn increment(&self, key: impl AsRef<[u8]>, delta: i64) -> Result<i64> {
        let key = key.as_ref().to_vec();
        self.write(move |keyspace| keyspace.increment(key, delta)).await
    }

    /// Frees the space of this keyspace's deleted and overwritten entries. See
    /// [`Keyspace::compact`].
    ///
    /// If the future is dropped, the compaction goes on, and later calls do not wait for it.
    #[doc(alias("major_compact", "vacuum"))]
    pub async fn compact(&self) -> Result<()> {
        self.read(Keyspace::compact).await
    }

    /// Like [`AsyncKeyspace::compact`], for the tables that hold keys in `range`. See
    /// [`Keyspace::compact_range`].
    #[doc(alias = "compact_range_cf")]
    pub async fn compact_range(&self, range: impl KeyRange) -> Result<()> {
        let bounds = owned_bounds(&range);
        self.read(move |keyspace| keyspace.compact_range(bounds)).await
    }

    /// Reads one key, on this thread if that cannot block.
    pub(super) async fn fetch<F: Fetch>(&self, key: impl AsRef<[u8]>) -> Result<Option<Stored>> {
        self.cancelled_commits.wait().await;
        // Without this, a loop of cached reads would keep all other tasks off its thread.
        tokio::task::coop::consume_budget().await;
        if Handle::try_current().is_ok()
            && let Ok(found) = cached::fetch::<F>(&self.keyspace, key.as_ref())
        {
            return Ok(found);
        }
        let key = key.as_ref().to_vec();
        self.read(move |keyspace| keyspace.fetch::<F>(&key)).await
    }

    /// Runs a call that changes no entry on the pool.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Keyspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let keyspace = self.keyspace.clone();
        self.cancelled_commits.wait_and_run(move || read(&keyspace)).await?
    }

    pub(super) async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Keyspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let keyspace = self.keyspace.clone();
        self.cancelled_commits.wait_and_commit(move || write(&keyspace)).await?
    }
}

pub(super) fn owned_bounds(range: &impl KeyRange) -> Bounds {
    let (start, end) = range.bounds();
    (start.map(Vec::from), end.map(Vec::from))
}

impl AsRef<Keyspace> for AsyncKeyspace {
    fn as_ref(&self) -> &Keyspace {
        self.blocking()
    }
}

impl fmt::Debug for AsyncKeyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncKeyspace").field(self.blocking()).finish()
    }
}
