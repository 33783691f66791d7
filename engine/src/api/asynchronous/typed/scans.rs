//! An asynchronous typed keyspace's reads of many keys: streams, its two ends, counts and estimates.

use std::ops::RangeBounds;

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keyspace::AsyncTypedKeyspace;
use super::stream::{TypedStream, decode_entry};
use crate::api::typed::key;
use crate::{Estimate, ScanStream};

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> AsyncTypedKeyspace<K, V> {
    /// Streams the entries whose keys are in `range`, in key order.
    #[doc(alias("scan", "seek"))]
    pub fn range(&self, range: impl RangeBounds<K>) -> TypedStream<K, V> {
        let bounds = key::encode_range(range);
        TypedStream::new(self.keyspace.stream(move |keyspace| Ok(keyspace.range(bounds?))))
    }

    /// Streams the entries whose keys begin with `fields`. See
    /// [`TypedKeyspace::prefix`](crate::TypedKeyspace::prefix).
    #[doc(alias = "scan_prefix")]
    pub fn prefix(&self, fields: &(impl Serialize + ?Sized)) -> TypedStream<K, V> {
        let prefix = key::encode_prefix::<K, _>(fields);
        TypedStream::new(self.keyspace.stream(move |keyspace| Ok(keyspace.prefix(prefix?))))
    }

    /// Streams all entries, in key order.
    #[doc(alias = "stream")]
    pub fn iter(&self) -> TypedStream<K, V> {
        self.range(..)
    }

    /// Streams all keys, without reading their values.
    pub fn keys(&self) -> ScanStream<K> {
        self.iter().keys()
    }

    /// Returns the entry with the lowest key, if there is any.
    pub async fn first(&self) -> Result<Option<(K, V)>> {
        self.keyspace.first().await?.map(|(key, value)| decode_entry(&key, &value)).transpose()
    }

    /// Returns the entry with the highest key, if there is any.
    pub async fn last(&self) -> Result<Option<(K, V)>> {
        self.keyspace.last().await?.map(|(key, value)| decode_entry(&key, &value)).transpose()
    }

    /// Returns how many keys have a value. **It scans them all**, but decodes none.
    #[doc(alias = "count")]
    pub async fn len(&self) -> Result<u64> {
        self.keyspace.len().await
    }

    /// Returns whether no key has a value.
    pub async fn is_empty(&self) -> Result<bool> {
        self.keyspace.is_empty().await
    }

    /// Returns about how much `range` holds. See
    /// [`Keyspace::estimate_range`](crate::Keyspace::estimate_range).
    pub async fn estimate_range(&self, range: impl RangeBounds<K>) -> Result<Estimate> {
        let bounds = key::encode_range(range)?;
        self.keyspace.estimate_range(bounds).await
    }

    /// The same for the keys that begin with `fields`.
    pub async fn estimate_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<Estimate> {
        self.keyspace.estimate_prefix(key::encode_prefix::<K, _>(fields)?).await
    }
}
