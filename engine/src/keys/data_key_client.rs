//! One store's client of its [`DataKeySource`]. It keeps a pool of unused keys, so that creating a
//! file seldom waits for the source, and it checks what the source returns.

use std::collections::BTreeSet;
use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::{DataKeyId, DataKeySource, Error, ErrorKind, Result, StoreId};

use super::external_key::ExternalKey;
use crate::sync::{CircuitBreaker, Lock};

/// The pool grows with the number of keys taken, so that a short-lived handle requests few.
const MIN_POOL_KEYS: usize = 4;
const MAX_POOL_KEYS: usize = 32;
const MAX_IDS_PER_CALL: usize = 256;

pub(crate) struct DataKeyClient {
    source: Arc<dyn DataKeySource>,
    store: StoreId,
    /// Held for the whole of a refill, so that only one runs at a time. It is taken before `pool`.
    refill: Lock<CircuitBreaker>,
    /// Never held during a call to the source.
    pool: Lock<KeyPool>,
}

#[derive(Default)]
struct KeyPool {
    /// The keys that no file has taken yet.
    unused: Vec<(DataKeyId, SecretKey)>,
    /// Every key that was issued to this client, taken or not, and has not been retired.
    outstanding: BTreeSet<DataKeyId>,
    taken_count: usize,
}

impl DataKeyClient {
    pub fn new(source: Arc<dyn DataKeySource>, store: StoreId) -> Self {
        Self { source, store, refill: Lock::default(), pool: Lock::default() }
    }

    pub fn location(&self) -> String {
        self.source.location()
    }

    /// Takes a key for one new file. It waits for the source only if the pool is empty.
    pub fn take(&self) -> Result<(DataKeyId, SecretKey)> {
        loop {
            if let Some(key) = self.pool.lock().take() {
                return Ok(key);
            }
            self.refill_pool()?;
        }
    }

    /// Refills the pool from the source if it is less than half full.
    pub fn refill_pool(&self) -> Result<()> {
        let mut breaker = self.refill.lock();
        let Some(count) = self.pool.lock().refill_count() else { return Ok(()) };

        // Nothing has been written, so whatever the cause, the store can go on once it is mended.
        let issued = breaker
            .call(|| self.source.issue(self.store, count))
            .map_err(|cause| cause.leading_to(ErrorKind::Unavailable, cause.to_string()))?;

        if issued.is_empty() || !self.pool.lock().add(issued) {
            return Err(self.source_error("issued no key, or one id twice"));
        }
        Ok(())
    }

    /// Fetches the `wanted` keys, in order. One that is missing or fails its check is `None`.
    pub fn fetch(&self, wanted: &[ExternalKey]) -> Result<Vec<Option<SecretKey>>> {
        let fetched = self.fetch_unchecked(wanted)?.into_iter().zip(wanted);
        Ok(fetched.map(|(key, external)| key.filter(|key| external.matches(key))).collect())
    }

    /// What the source has for each of the `wanted` keys. The caller must check them.
    pub fn fetch_unchecked(&self, wanted: &[ExternalKey]) -> Result<Vec<Option<SecretKey>>> {
        let mut keys = Vec::with_capacity(wanted.len());
        for batch in wanted.chunks(MAX_IDS_PER_CALL) {
            let ids: Vec<_> = batch.iter().map(|external| external.id).collect();
            let fetched = self.source.fetch(self.store, &ids)?;
            if fetched.len() != ids.len() {
                return Err(self.source_error("did not answer for every key"));
            }
            keys.extend(fetched);
        }
        Ok(keys)
    }

    /// Has the source destroy these keys.
    pub fn retire(&self, ids: &[DataKeyId]) -> Result<()> {
        for batch in ids.chunks(MAX_IDS_PER_CALL) {
            self.source.retire(self.store, batch)?;
            let mut pool = self.pool.lock();
            for id in batch {
                pool.outstanding.remove(id);
            }
        }
        Ok(())
    }

    /// Retires the keys in the pool, and those of files that never reached a manifest.
    ///
    /// `in_use` must hold each key of this client's that is in a manifest which an open could
    /// choose.
    pub fn retire_unused(&self, in_use: &BTreeSet<DataKeyId>) -> Result<()> {
        let mut pool = self.pool.lock();
        pool.unused.clear();
        let ids: Vec<_> = pool.outstanding.difference(in_use).copied().collect();
        drop(pool);

        self.retire(&ids)
    }

    fn source_error(&self, finding: &str) -> Error {
        let message = format!("{} {finding}; mend that data key source", self.location());
        Error::new(ErrorKind::Unavailable, message)
    }
}

impl KeyPool {
    fn take(&mut self) -> Option<(DataKeyId, SecretKey)> {
        let key = self.unused.pop()?;
        self.taken_count += 1;
        Some(key)
    }

    /// How many keys to request, or `None` while the pool is at least half full.
    fn refill_count(&self) -> Option<usize> {
        let capacity = self.taken_count.clamp(MIN_POOL_KEYS, MAX_POOL_KEYS);
        (self.unused.len() < capacity / 2).then(|| capacity - self.unused.len())
    }

    /// Returns false, and makes none of the keys available, if an id is outstanding already.
    fn add(&mut self, issued: Vec<(DataKeyId, SecretKey)>) -> bool {
        for (id, _) in &issued {
            if !self.outstanding.insert(*id) {
                return false;
            }
        }
        self.unused.extend(issued);
        true
    }
}
