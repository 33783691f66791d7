//! Divides a limit on trusted memory, such as an enclave's, among the parts of the engine.

use crate::types::limits::Limits;

/// The smallest budget. The buffers of the logs and of the tables that are being written take about
/// 3 MiB, however small the rest is.
pub(super) const MIN_BYTES: u64 = 8 << 20;

/// The bytes of trusted memory that a store may use, or `None` for no limit. Each method returns
/// the most that one part may take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryBudget {
    /// `None` sets no limit.
    pub bytes: Option<usize>,
}

impl MemoryBudget {
    pub fn limits(self) -> Limits {
        Limits {
            key_bytes: Limits::MAX.key_bytes.min(self.fraction(8 << 10)),
            value_bytes: Limits::MAX.value_bytes.min(self.fraction(32)),
            batch_bytes: Limits::MAX.batch_bytes.min(self.fraction(16)),
        }
    }

    /// Each of the two write buffers.
    pub fn memtable_bytes(self) -> usize {
        self.fraction(8)
    }

    /// The commits that a read-only handle or a replica replays from the WALs.
    ///
    /// Each of the writer's two buffers may have been almost full (1/8) when it took a whole batch
    /// (1/16), which grows fourfold in a memtable. That makes 12/16, and this allows a little more.
    pub fn unflushed_bytes(self) -> usize {
        self.fraction(16).saturating_mul(13)
    }

    pub fn index_cache_bytes(self) -> usize {
        self.fraction(4)
    }

    /// This can exceed the budget, because the blocks are in host memory. Only the cache's slots
    /// are in trusted memory, and they take a fortieth of its size.
    pub fn block_cache_bytes(self) -> usize {
        self.fraction(1).saturating_mul(2)
    }

    pub fn wal_buffer_bytes(self) -> usize {
        self.fraction(64)
    }

    /// The read-ahead for each sorted run of a merge, which can have about thirty.
    pub fn read_ahead_bytes(self) -> usize {
        self.fraction(512).min(256 << 10)
    }

    pub fn block_bytes(self) -> usize {
        self.fraction(1024)
    }

    /// The keys and inline values of one block. A block can grow past `block_bytes`, because it
    /// cannot end between two versions of one key.
    pub fn inline_block_bytes(self) -> usize {
        self.fraction(128)
    }

    /// The list of partitions in a table's root. In format 1, the root's range tombstones get as
    /// much again.
    pub fn root_bytes(self) -> usize {
        self.fraction(512)
    }

    /// The encoded range tombstones of one table of format 2. Its writer holds them all.
    pub fn table_tombstone_bytes(self) -> usize {
        self.fraction(128)
    }

    /// The largest sealed unit or log record that is read. A store with the same budget writes no
    /// larger unit.
    pub fn unit_bytes(self) -> usize {
        self.fraction(8)
    }

    fn fraction(self, divisor: usize) -> usize {
        self.bytes.map_or(usize::MAX, |bytes| bytes / divisor)
    }
}
