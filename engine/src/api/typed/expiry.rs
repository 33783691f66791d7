//! Typed entries that expire.

use std::borrow::Borrow;
use std::time::{Duration, SystemTime};

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keyspace::TypedKeyspace;
use super::{key, value};
use crate::{Batch, Expiry};

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> TypedKeyspace<K, V> {
    /// Sets the value of `key`, which then expires after `ttl`. See
    /// [`Keyspace::put_with_ttl`](crate::Keyspace::put_with_ttl).
    #[doc(alias("setex", "insert_with_ttl"))]
    pub fn put_with_ttl<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        ttl: Duration,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.put_with_expiry(key, value, ttl)
    }

    /// Like [`put_with_ttl`](Self::put_with_ttl), for any [`Expiry`], such as a `SystemTime`.
    pub fn put_with_expiry<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        value: &V,
        expiry: impl Into<Expiry>,
    ) -> Result<()>
    where
        K: Borrow<Q>,
    {
        let key = key::encode_to_store::<K, Q>(key)?;
        self.keyspace.put_with_expiry(key, value::encode(value)?, expiry)
    }

    /// Returns the value of `key` and its deadline, if it has a value.
    #[doc(alias("get_entry"))]
    pub fn get_with_deadline<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
    ) -> Result<Option<(V, Option<SystemTime>)>>
    where
        K: Borrow<Q>,
    {
        let found = self.keyspace.get_entry(key::encode::<K, Q>(key)?)?;
        found.map(|entry| Ok((value::decode(&entry.value)?, entry.deadline))).transpose()
    }

    /// Returns how long `key` still has to live, or `None` if it is absent or does not expire.
    pub fn ttl<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<Duration>>
    where
        K: Borrow<Q>,
    {
        self.keyspace.ttl(key::encode::<K, Q>(key)?)
    }

    /// Makes `key` expire after `ttl`, and returns whether it had a value.
    #[doc(alias("expire", "touch"))]
    pub fn set_ttl<Q: Serialize + ?Sized>(&self, key: &Q, ttl: Duration) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.set_expiry(key, ttl)
    }

    /// Changes when `key` expires. See [`Keyspace::set_expiry`](crate::Keyspace::set_expiry).
    #[doc(alias("expire_at", "persist"))]
    pub fn set_expiry<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        expiry: impl Into<Expiry>,
    ) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.keyspace.set_expiry(key::encode::<K, Q>(key)?, expiry)
    }

    /// Like [`batch_put`](Self::batch_put), for an entry that expires. Give a `Duration` for a time to
    /// live, or a `SystemTime` for a deadline.
    #[doc(alias("batch_put_with_ttl"))]
    pub fn batch_put_with_expiry<'a, Q: Serialize + ?Sized>(
        &self,
        batch: &'a mut Batch,
        key: &Q,
        value: &V,
        expiry: impl Into<Expiry>,
    ) -> &'a mut Batch
    where
        K: Borrow<Q>,
    {
        match (key::encode_to_store::<K, Q>(key), value::encode(value)) {
            (Ok(key), Ok(value)) => batch.put_with_expiry_in(&self.keyspace, key, value, expiry),
            (Err(error), _) | (_, Err(error)) => batch.refuse(error),
        }
    }
}
