//! The sequences and the times that flush and compaction must keep readable.

use std::collections::BTreeMap;

use crate::sync::{Lock, rank};
use crate::time::Moment;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

#[derive(Default)]
pub(crate) struct Snapshots {
    /// How many readers hold each moment.
    readers: Lock<BTreeMap<Moment, usize>, { rank::SNAPSHOTS }>,
}

impl Snapshots {
    /// Registers a snapshot at the moment that `now` gives.
    ///
    /// That is read under the lock. So if a compaction's call of [`Snapshots::held`] misses this
    /// snapshot, the snapshot sees all of that compaction's inputs, and needs only their newest versions.
    pub(super) fn register(&self, now: impl FnOnce() -> Moment) -> Moment {
        let mut readers = self.readers.lock();
        let moment = now();
        *readers.entry(moment).or_default() += 1;
        moment
    }

    pub fn release(&self, moment: Moment) {
        let mut readers = self.readers.lock();
        if let Some(count @ 2..) = readers.remove(&moment) {
            readers.insert(moment, count - 1);
        }
    }

    /// Until the result is dropped, no snapshot is taken and no merge begins.
    pub fn pause(&self) -> impl Sized {
        self.readers.lock()
    }

    /// The sequences that are held, in ascending order.
    pub fn held(&self) -> Vec<Sequence> {
        let mut sequences: Vec<_> = self.readers.lock().keys().map(|held| held.sequence).collect();
        sequences.dedup();
        sequences
    }

    /// The earliest time of any snapshot. One from before the store's first deadline sees none, and so
    /// does not count.
    pub(super) fn earliest_time(&self) -> Option<Timestamp> {
        let readers = self.readers.lock();
        readers.keys().map(|held| held.time).filter(|time| *time > Timestamp::ZERO).min()
    }
}
