//! The keys that connections `WATCH`.
//!
//! `EXEC` is safe because its transaction checks that each watched entry is as it was. Redis also
//! aborts after a write that left the value the same, so each watched key has a count of writes too.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bytes::Bytes;
use sealstone::{Db, Keyspace, Result};
use sealstone_crypto::hash;

use crate::sync::locked;

pub(crate) type KeyRange = (Bound<Bytes>, Bound<Bytes>);

#[derive(Clone, Default)]
pub(crate) struct Watches(Arc<Registry>);

#[derive(Default)]
struct Registry {
    /// A count is cloned and dropped only under this lock.
    write_counts: Mutex<BTreeMap<Bytes, Arc<AtomicU64>>>,
    /// Lets writers skip the lock while nobody watches.
    watch_count: AtomicUsize,
}

/// What a commit has written.
pub(crate) enum Modified {
    Key(Bytes),
    Range(KeyRange),
}

/// One connection's watch on one key.
pub(crate) struct Watch {
    watches: Watches,
    key: Bytes,
    /// `None` only while the watch is being dropped.
    write_count: Option<Arc<AtomicU64>>,
    initial_write_count: u64,
    initial_entry: Option<EntrySummary>,
}

/// What a watch compares of an entry. One that has expired has none.
#[derive(PartialEq)]
struct EntrySummary {
    value_hash: [u8; 32],
    deadline: Option<SystemTime>,
}

impl EntrySummary {
    fn read(keyspace: &Keyspace, key: &[u8]) -> Result<Option<Self>> {
        let entry = keyspace.get_entry(key)?;
        Ok(entry.map(|entry| Self { value_hash: hash(&entry.value), deadline: entry.deadline }))
    }
}

impl Watches {
    pub fn watch(&self, db: &Db, key: &[u8]) -> Result<Watch> {
        let initial_entry = EntrySummary::read(db.default_keyspace(), key)?;
        let key = Bytes::copy_from_slice(key);

        self.0.watch_count.fetch_add(1, SeqCst);
        let write_count = locked(&self.0.write_counts).entry(key.clone()).or_default().clone();
        Ok(Watch {
            watches: self.clone(),
            key,
            initial_write_count: write_count.load(SeqCst),
            write_count: Some(write_count),
            initial_entry,
        })
    }

    /// Call this after the commit, and before its reply. `modified` runs only if anyone watches.
    #[inline]
    pub fn notify(&self, modified: impl FnOnce() -> Vec<Modified>) {
        if self.0.watch_count.load(SeqCst) == 0 {
            return;
        }

        let modified = modified();
        let write_counts = locked(&self.0.write_counts);
        for change in modified {
            match change {
                Modified::Key(key) => {
                    if let Some(count) = write_counts.get(&key) {
                        count.fetch_add(1, SeqCst);
                    }
                }
                Modified::Range(range) => {
                    for (_, count) in write_counts.iter().filter(|(key, _)| range.contains(*key)) {
                        count.fetch_add(1, SeqCst);
                    }
                }
            }
        }
    }
}

impl Watch {
    /// `keyspace` must be that of `EXEC`'s transaction, so that a later write makes it conflict.
    pub fn has_changed(&self, keyspace: &Keyspace) -> Result<bool> {
        let write_count = self.write_count.as_ref().map(|count| count.load(SeqCst));
        if write_count != Some(self.initial_write_count) {
            return Ok(true);
        }
        Ok(EntrySummary::read(keyspace, &self.key)? != self.initial_entry)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut write_counts = locked(&self.watches.0.write_counts);
        // The map holds one reference, and each watch on the key holds another.
        let is_last = self.write_count.take().is_some_and(|count| Arc::strong_count(&count) == 2);
        if is_last {
            write_counts.remove(&self.key);
        }
        self.watches.0.watch_count.fetch_sub(1, SeqCst);
    }
}
