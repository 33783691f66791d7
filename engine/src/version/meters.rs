use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// What a store has done since it was opened. It has its own cache lines, which no reader touches.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Meters {
    pub committed_bytes: Meter,
    pub memtable_bytes: Meter,
    pub wal_bytes: Meter,
    pub slowdowns: Meter,
    pub slowdown_micros: Meter,
    pub stalls: Meter,
    pub flushes: Meter,
    pub flushed_bytes: Meter,
    pub loaded_bytes: Meter,
    pub compactions: Meter,
    pub compacted_bytes: Meter,
    pub offloaded_compactions: Meter,
    pub failed_offloads: Meter,
}

#[derive(Default)]
pub(crate) struct Meter(AtomicU64);

impl Meter {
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

    /// Cheaper than `add`, for a meter that only the holder of one lock changes.
    #[inline]
    pub fn add_alone(&self, amount: u64) {
        self.set(self.get() + amount);
    }
}
