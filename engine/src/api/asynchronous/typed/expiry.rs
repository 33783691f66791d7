//! Typed entries that expire, through the asynchronous handle.

use std::borrow::Borrow;
use std::time::{Duration, SystemTime};

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keyspace::AsyncTypedKeyspace;
use crate::Expiry;
use crate::api::typed::{key, value};

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> AsyncTypedKeyspace<K, V> {
    /// Sets the value of `key`, which then expires after `ttl`.
    #[doc(alias("setex", "insert_with_ttl"))]
    pub async fn put_with_ttl<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        ttl: Duration,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.put_with_expiry(key, value, ttl).await
    }

    /// Like [`put_with_ttl`](Self::put_with_ttl), for any [`Expiry`], such as a `SystemTime`.
    pub async fn put_with_expiry<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        expiry: impl Into<Expiry>,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        let key = key::encode_to_store::<K, Q>(key)?;
        let value = value::encode(value)?;
        self.keyspace.put_with_expiry(key, value, expiry).await
    }

    /// Returns the value of `key` and its deadline, if it has a value.
    #[doc(alias("get_entry"))]
    pub async fn get_with_deadline<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
    ) -> Result<Option<(V, Option<SystemTime>)>>
    where
        K: Borrow<Q>,
    {
        let found = self.keyspace.get_entry(key::encode::<K, Q>(key)?).await?;
        found.map(|entry| Ok((value::decode(&entry.value)?, entry.deadline))).transpose()
    }

    /// Returns how long `key` still has to live, or `None` if it is absent or does not expire.
    pub async fn ttl<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<Duration>>
    where
        K: Borrow<Q>,
    {
        self.keyspace.ttl(key::encode::<K, Q>(key)?).await
    }

    /// Makes `key` expire after `ttl`, and returns whether it had a value.
    #[doc(alias("expire", "touch"))]
    pub async fn set_ttl<Q: Serialize + ?Sized>(&self, key: &Q, ttl: Duration) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.set_expiry(key, ttl).await
    }

    /// Changes when `key` expires, and returns whether it had a value.
    #[doc(alias("expire_at", "persist"))]
    pub async fn set_expiry<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        expiry: impl Into<Expiry>,
    ) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.keyspace.set_expiry(key::encode::<K, Q>(key)?, expiry).await
    }
}
