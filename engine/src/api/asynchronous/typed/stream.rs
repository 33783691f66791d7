//! The stream of a typed keyspace's entries.

use std::borrow::Borrow;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;
use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::typed::{key, value};
use crate::{EntryStream, ScanStream};

/// Like an [`EntryStream`], with typed keys and values: the counterpart of
/// [`TypedIter`](crate::TypedIter).
///
/// It yields an `Undecodable` error for an entry whose key is not a `K` or whose value is not a `V`.
/// After any error it ends. `rev`, `after` and `before` panic once it has been polled.
#[must_use = "a stream reads nothing until it is polled"]
pub struct TypedStream<K, V>(ScanStream<(K, V)>);

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> TypedStream<K, V> {
    pub(super) fn new(entries: EntryStream) -> Self {
        Self(entries.0.yielding(|entry| decode_entry(&entry.key, &entry.value)))
    }

    /// Reverses the stream, so that it yields the entries from the last to the first.
    #[doc(alias("reverse", "descending"))]
    pub fn rev(self) -> Self {
        Self(self.0.rev())
    }

    /// Leaves out `key` and all keys before it. See [`Iter::after`](crate::Iter::after).
    #[doc(alias("start_after", "paginate", "page"))]
    pub fn after<Q: Serialize + ?Sized>(mut self, key: &Q) -> Self
    where
        K: Borrow<Q>,
    {
        let key = key::encode::<K, Q>(key);
        self.0.scan.narrow(move |iter| Ok(iter.after(key?)));
        self
    }

    /// Leaves out `key` and all keys after it. See [`Iter::before`](crate::Iter::before).
    pub fn before<Q: Serialize + ?Sized>(mut self, key: &Q) -> Self
    where
        K: Borrow<Q>,
    {
        let key = key::encode::<K, Q>(key);
        self.0.scan.narrow(move |iter| Ok(iter.before(key?)));
        self
    }

    /// Yields only the keys. See [`Iter::keys`](crate::Iter::keys).
    pub fn keys(mut self) -> ScanStream<K> {
        self.0.scan.skip_values();
        self.0.yielding(|entry| key::decode(&entry.key))
    }

    /// Returns the next entry, or `None` at the end. It is cancel-safe.
    #[doc(alias = "next")]
    pub async fn try_next(&mut self) -> Result<Option<(K, V)>> {
        self.0.try_next().await
    }
}

pub(super) fn decode_entry<K: DeserializeOwned, V: Serialize + DeserializeOwned>(
    key: &[u8],
    value: &[u8],
) -> Result<(K, V)> {
    Ok((key::decode(key)?, value::decode(value)?))
}

impl<K, V> Stream for TypedStream<K, V> {
    type Item = Result<(K, V)>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.0).poll_next(context)
    }
}

impl<K, V> fmt::Debug for TypedStream<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedStream").finish_non_exhaustive()
    }
}
