//! Entries that expire, through the asynchronous handles.

use std::time::{Duration, SystemTime};

use sealstone_platform::Result;

use super::keyspace::AsyncKeyspace;
use crate::types::fetch::WithValue;
use crate::{Entry, Expiry, Keyspace};

impl AsyncKeyspace {
    /// Sets the value of `key`, which then expires after `ttl`. See [`Keyspace::put_with_ttl`].
    #[doc(alias("setex", "insert_with_ttl"))]
    pub async fn put_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.put_with_expiry(key, value, ttl).await
    }

    /// Like [`AsyncKeyspace::put_with_ttl`], for any [`Expiry`], such as a `SystemTime`.
    #[doc(alias("put_until", "put_with_deadline"))]
    pub async fn put_with_expiry(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> Result<()> {
        let key = key.as_ref().to_vec();
        let value = value.as_ref().to_vec();
        let expiry = expiry.into();
        self.write(move |keyspace| keyspace.put_with_expiry(key, value, expiry)).await
    }

    /// Returns the value of `key` with its deadline, if it has a value.
    pub async fn get_entry(&self, key: impl AsRef<[u8]>) -> Result<Option<Entry>> {
        let key = key.as_ref();
        Ok(self.fetch::<WithValue>(key).await?.map(|found| Entry::new(key, found)))
    }

    /// Returns how long `key` still has to live, or `None` if it is absent or does not expire.
    #[doc(alias("time_to_live", "remaining"))]
    pub async fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Duration>> {
        let key = key.as_ref().to_vec();
        self.read(move |keyspace| keyspace.ttl(key)).await
    }

    /// Makes `key` expire after `ttl`, and returns whether it had a value.
    #[doc(alias("expire", "touch"))]
    pub async fn set_ttl(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.set_expiry(key, ttl).await
    }

    /// Changes when `key` expires, and returns whether it had a value. See [`Keyspace::set_expiry`].
    #[doc(alias("expire_at", "persist"))]
    pub async fn set_expiry(
        &self,
        key: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> Result<bool> {
        let key = key.as_ref().to_vec();
        let expiry = expiry.into();
        self.write(move |keyspace| keyspace.set_expiry(key, expiry)).await
    }

    /// Returns the time at which this handle reads. See [`Keyspace::time`].
    #[doc(alias = "now")]
    pub async fn time(&self) -> Result<SystemTime> {
        self.read(Keyspace::time).await
    }
}
