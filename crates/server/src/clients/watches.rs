//! The keys that clients `WATCH`.
//!
//! A watch compares what its key holds, which catches an expiry, a flush and a replica's refresh. Redis also
//! aborts after a write that has left the value the same, so each watched key has a count of writes too.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use sealstone_crypto::hash;

use crate::abort::Outcome;
use crate::data::{Dataset, Key, Object};
use crate::store::Millis;

#[derive(Default)]
pub(crate) struct Watches(HashMap<Key, WatchedKey>);

#[derive(Default)]
struct WatchedKey {
    watcher_count: usize,
    write_count: u64,
}

/// One client's watch on one key.
pub(crate) struct Watch {
    write_count: u64,
    summary: Option<Summary>,
}

#[derive(PartialEq)]
struct Summary {
    /// Of a string's value, or of a collection's record.
    hash: [u8; 32],
    /// A collection's record changes with its deadline.
    deadline: Option<Millis>,
}

impl Summary {
    fn read(data: &Dataset, key: &Key) -> Outcome<Option<Self>> {
        Ok(data.object(key)?.map(|object| match object {
            Object::String(value) => Self { hash: hash(&value.bytes), deadline: value.deadline },
            Object::Collection(collection) => {
                Self { hash: hash(&collection.record.encode()), deadline: None }
            }
        }))
    }
}

impl Watches {
    /// Pair each call that succeeds with one of [`Watches::remove`].
    pub fn add(&mut self, data: &Dataset, key: &Key) -> Outcome<Watch> {
        let summary = Summary::read(data, key)?;
        let watched = self.0.entry(key.clone()).or_default();
        watched.watcher_count += 1;
        Ok(Watch { write_count: watched.write_count, summary })
    }

    pub fn remove(&mut self, key: Key) {
        if let Entry::Occupied(mut watched) = self.0.entry(key) {
            watched.get_mut().watcher_count -= 1;
            if watched.get().watcher_count == 0 {
                watched.remove();
            }
        }
    }

    #[inline]
    pub fn note_write(&mut self, key: &Key) {
        if let Some(watched) = self.0.get_mut(key) {
            watched.write_count += 1;
        }
    }

    /// For when the store has been replaced.
    pub fn note_write_to_all(&mut self) {
        for watched in self.0.values_mut() {
            watched.write_count += 1;
        }
    }

    pub fn has_changed(&self, data: &Dataset, key: &Key, watch: &Watch) -> Outcome<bool> {
        let is_written =
            self.0.get(key).is_none_or(|watched| watched.write_count != watch.write_count);
        Ok(Summary::read(data, key)? != watch.summary || is_written)
    }
}
