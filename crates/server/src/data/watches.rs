//! `WATCH`. What keeps `EXEC` safe is that its transaction finds each value as it was. The counts here
//! add what Redis also reports: a write that left the value the same.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use sealstone::{Db, Keyspace};
use sealstone_crypto::hash;

use super::Stop;
use crate::command::Range;
use crate::locked;

#[derive(Clone, Default)]
pub(crate) struct Watches(Arc<Registry>);

#[derive(Default)]
struct Registry {
    writes: Mutex<BTreeMap<Bytes, Arc<AtomicU64>>>,
    /// Spares writers the lock while nobody watches.
    watchers: AtomicUsize,
}

pub(super) enum Touched {
    Key(Bytes),
    Range(Range),
}

/// One connection's watch on one key.
pub(crate) struct Watched {
    watches: Watches,
    key: Bytes,
    /// `None` only while it is dropped.
    writes: Option<Arc<AtomicU64>>,
    writes_before: u64,
    value_hash: Option<[u8; 32]>,
}

impl Watches {
    pub fn watch(&self, db: &Db, key: &[u8]) -> sealstone::Result<Watched> {
        let (key, value_hash) =
            (Bytes::copy_from_slice(key), db.get(key)?.map(|value| hash(&value)));
        self.0.watchers.fetch_add(1, SeqCst);
        let writes = locked(&self.0.writes).entry(key.clone()).or_default().clone();
        Ok(Watched {
            watches: self.clone(),
            key,
            writes_before: writes.load(SeqCst),
            writes: Some(writes),
            value_hash,
        })
    }

    /// Call this after the commit, and before its reply.
    #[inline]
    pub(super) fn notify(&self, touched: impl FnOnce() -> Vec<Touched>) {
        if self.0.watchers.load(SeqCst) == 0 {
            return;
        }
        let (touched, writes) = (touched(), locked(&self.0.writes));
        let count = |writes: &Arc<AtomicU64>| _ = writes.fetch_add(1, SeqCst);
        for touched in touched {
            match touched {
                Touched::Key(key) => writes.get(&key).into_iter().for_each(count),
                Touched::Range(range) => writes
                    .iter()
                    .filter(|(key, _)| range.contains(*key))
                    .for_each(|(_, writes)| count(writes)),
            }
        }
    }
}

impl Watched {
    pub(super) fn check(&self, keyspace: &Keyspace) -> Result<(), Stop> {
        let is_same =
            self.writes.as_ref().is_some_and(|writes| writes.load(SeqCst) == self.writes_before)
                && keyspace.get(&self.key)?.map(|value| hash(&value)) == self.value_hash;
        if is_same { Ok(()) } else { Err(Stop::Changed) }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let mut all = locked(&self.watches.0.writes);
        if self.writes.take().is_some_and(|writes| Arc::strong_count(&writes) == 2) {
            all.remove(&self.key);
        }
        self.watches.0.watchers.fetch_sub(1, SeqCst);
    }
}
