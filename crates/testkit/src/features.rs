//! What a store needs for expiry, the change feed and erasable keyspaces.

use sealstone::Builder;

use crate::fakes::{ManualClock, MemoryKeys};

/// More than any workload writes.
const RETAIN_ALL: u64 = 1 << 30;

/// The clock, the source of secrets and the retention of one store. Clones share the first two.
#[derive(Clone)]
pub struct Features {
    /// The host's clock.
    pub clock: ManualClock,
    /// Where the erasable keyspaces have their secrets.
    pub secrets: MemoryKeys,
    /// How much the feed retains. With 0 it stays off, so a store can begin in format 1.
    pub retained_bytes: u64,
}

impl Default for Features {
    fn default() -> Self {
        Self::retaining(RETAIN_ALL)
    }
}

impl Features {
    /// With a feed that retains this much, and not every commit.
    pub fn retaining(retained_bytes: u64) -> Self {
        Self { clock: ManualClock::default(), secrets: MemoryKeys::default(), retained_bytes }
    }

    /// Gives a store all three.
    pub fn configure(&self, builder: Builder) -> Builder {
        builder
            .clock(self.clock.clone())
            .keyspace_secrets(self.secrets.clone())
            .retain_changes(self.retained_bytes)
    }

    /// Independent ones, which start with the same time and the same secrets.
    pub fn fork(&self) -> Self {
        let clock = ManualClock::default();
        clock.set(self.clock.get());
        Self { clock, secrets: self.secrets.fork(), retained_bytes: self.retained_bytes }
    }

    /// Whether the feed is on.
    pub fn has_feed(&self) -> bool {
        self.retained_bytes > 0
    }

    /// Whether no reader may ever get `Lagged`.
    pub fn retains_all(&self) -> bool {
        self.retained_bytes == RETAIN_ALL
    }
}
