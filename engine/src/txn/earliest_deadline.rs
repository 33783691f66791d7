//! The first deadline among the entries that a transaction has read alive. It must commit before then.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::types::timestamp::Timestamp;

/// The transaction and its scans share it.
pub(super) struct EarliestDeadline(AtomicU64);

impl Default for EarliestDeadline {
    fn default() -> Self {
        Self(AtomicU64::new(Timestamp::NEVER.0))
    }
}

impl EarliestDeadline {
    pub fn get(&self) -> Timestamp {
        Timestamp(self.0.load(Relaxed))
    }

    pub fn record(&self, deadline: Timestamp) {
        if deadline < self.get() {
            self.0.fetch_min(deadline.0, Relaxed);
        }
    }
}
