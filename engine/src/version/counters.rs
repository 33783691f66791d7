//! What a store has done since it was opened, for its statistics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// They have their own cache lines, which only a scan over many dead entries touches among readers.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Counters {
    pub committed_bytes: Counter,
    pub memtable_bytes: Counter,
    pub wal_bytes: Counter,
    pub slowdowns: Counter,
    pub slowdown_micros: Counter,
    pub stalls: Counter,
    pub flushes: Counter,
    pub flushed_bytes: Counter,
    pub loaded_bytes: Counter,
    pub compactions: Counter,
    pub compacted_bytes: Counter,
    pub offloaded_compactions: Counter,
    pub failed_offloads: Counter,
    pub dead_entries_stepped: Counter,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Cheaper than `add`, for a counter that only the holder of one lock changes.
    #[inline]
    pub fn add_exclusive(&self, amount: u64) {
        self.set(self.get() + amount);
    }
}
