//! An asynchronous keyspace's reads of many keys: streams, its two ends, counts and estimates.

use bytes::Bytes;
use sealstone_platform::Result;

use super::keyspace::{AsyncKeyspace, owned_bounds};
use super::stream::{EntryStream, ScanStream};
use crate::{Estimate, Iter, KeyRange, Keyspace};

impl AsyncKeyspace {
    /// Streams the entries whose keys are in `range`, in key order.
    #[doc(alias("scan", "seek"))]
    pub fn range(&self, range: impl KeyRange) -> EntryStream {
        let bounds = owned_bounds(&range);
        self.stream(move |keyspace| Ok(keyspace.range(bounds)))
    }

    /// Streams the entries whose keys begin with `prefix`, in key order.
    #[doc(alias("scan_prefix", "prefix_iterator"))]
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> EntryStream {
        let prefix = prefix.as_ref().to_vec();
        self.stream(move |keyspace| Ok(keyspace.prefix(prefix)))
    }

    /// Streams all entries, in key order.
    #[doc(alias("stream", "iterator"))]
    pub fn iter(&self) -> EntryStream {
        self.range(..)
    }

    /// Streams all keys, without reading their values.
    pub fn keys(&self) -> ScanStream<Bytes> {
        self.iter().keys()
    }

    /// Returns the entry with the lowest key, if there is any.
    pub async fn first(&self) -> Result<Option<(Bytes, Bytes)>> {
        self.read(Keyspace::first).await
    }

    /// Returns the entry with the highest key, if there is any.
    pub async fn last(&self) -> Result<Option<(Bytes, Bytes)>> {
        self.read(Keyspace::last).await
    }

    /// Returns how many keys have a value. **It scans them all.** See [`Keyspace::len`].
    #[doc(alias = "count")]
    pub async fn len(&self) -> Result<u64> {
        self.read(Keyspace::len).await
    }

    /// Returns whether no key has a value.
    pub async fn is_empty(&self) -> Result<bool> {
        self.read(Keyspace::is_empty).await
    }

    /// Returns about how much `range` holds. See [`Keyspace::estimate_range`].
    #[doc(alias("approximate_len", "approximate_size"))]
    pub async fn estimate_range(&self, range: impl KeyRange) -> Result<Estimate> {
        let bounds = owned_bounds(&range);
        self.read(move |keyspace| keyspace.estimate_range(bounds)).await
    }

    /// Like [`AsyncKeyspace::estimate_range`], for the keys that begin with `prefix`.
    pub async fn estimate_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<Estimate> {
        let prefix = prefix.as_ref().to_vec();
        self.read(move |keyspace| keyspace.estimate_prefix(prefix)).await
    }

    /// `scan` is called on the pool, when the stream is first polled.
    pub(super) fn stream(
        &self,
        scan: impl FnOnce(&Keyspace) -> Result<Iter> + Send + 'static,
    ) -> EntryStream {
        let keyspace = self.keyspace.clone();
        EntryStream::new(&self.cancelled_commits, Box::new(move || scan(&keyspace)))
    }
}
