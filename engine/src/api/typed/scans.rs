//! A typed keyspace's reads of many keys: scans, its two ends, counts and estimates.

use std::ops::RangeBounds;

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::iter::{TypedIter, TypedKeys};
use super::key;
use super::keyspace::TypedKeyspace;
use crate::Estimate;

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> TypedKeyspace<K, V> {
    /// Iterates over the entries whose keys are in `range`, in key order.
    #[doc(alias("scan", "seek"))]
    pub fn range(&self, range: impl RangeBounds<K>) -> TypedIter<K, V> {
        let bounds = key::encode_range(range);
        TypedIter::new(bounds.map(|bounds| self.keyspace.range(bounds)))
    }

    /// Iterates over the entries whose keys begin with `fields`, in key order.
    ///
    /// Give the key's first fields as a tuple. Each must match whole: `("ad",)` does not find
    /// `("ada", 1)`.
    ///
    /// # Errors
    /// The iterator yields `InvalidInput` if `fields` have other types than the key's. A bare `7`
    /// is an `i32`, so write `7_u64` for a `u64`.
    #[doc(alias("scan_prefix", "prefix_iterator"))]
    pub fn prefix(&self, fields: &(impl Serialize + ?Sized)) -> TypedIter<K, V> {
        let prefix = key::encode_prefix::<K, _>(fields);
        TypedIter::new(prefix.map(|prefix| self.keyspace.prefix(prefix)))
    }

    /// Iterates over all entries, in key order.
    #[doc(alias = "iterator")]
    pub fn iter(&self) -> TypedIter<K, V> {
        self.range(..)
    }

    /// Iterates over all keys, without reading their values.
    pub fn keys(&self) -> TypedKeys<K> {
        self.iter().keys()
    }

    /// Returns the entry with the lowest key, if there is any.
    pub fn first(&self) -> Result<Option<(K, V)>> {
        self.iter().next().transpose()
    }

    /// Returns the entry with the highest key, if there is any.
    pub fn last(&self) -> Result<Option<(K, V)>> {
        self.iter().next_back().transpose()
    }

    /// Returns how many keys have a value. **It scans them all**, but decodes none.
    #[doc(alias = "count")]
    pub fn len(&self) -> Result<u64> {
        self.keyspace.len()
    }

    /// Returns whether no key has a value.
    pub fn is_empty(&self) -> Result<bool> {
        self.keyspace.is_empty()
    }

    /// Returns about how much `range` holds. See
    /// [`Keyspace::estimate_range`](crate::Keyspace::estimate_range).
    pub fn estimate_range(&self, range: impl RangeBounds<K>) -> Result<Estimate> {
        self.keyspace.estimate_range(key::encode_range(range)?)
    }

    /// The same for the keys that begin with `fields`, as [`prefix`](Self::prefix) takes them.
    pub fn estimate_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<Estimate> {
        self.keyspace.estimate_prefix(key::encode_prefix::<K, _>(fields)?)
    }
}
