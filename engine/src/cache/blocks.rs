//! The block cache: sealed blocks, in ring buffers of host memory.
//!
//! What comes out is verified like any read from a file, so the host gains nothing by changing it.

use sealstone_platform::{HostBuffer, HostMemory, Result};

use super::cache_only;
use crate::sync::Lock;
use crate::types::hash::bucket_of;

const MAX_SHARDS: usize = 64;
const MIN_SHARD_BYTES: usize = 256 << 10;
/// About a third of a block, which keeps collisions between slots rare.
const RING_BYTES_PER_SLOT: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct BlockId {
    /// The random fingerprint of the table's key. A file number would not do, since a writer and
    /// one that it has fenced can give two tables the same number.
    pub table: u64,
    /// It is never 0, where the file's header is, so the default id matches no block.
    pub offset: u64,
}

impl BlockId {
    #[inline]
    fn hash(self) -> u64 {
        let packed = u128::from(self.table) << 64 | u128::from(self.offset);
        xxhash_rust::xxh3::xxh3_64(&packed.to_le_bytes())
    }
}

pub(crate) struct BlockCache {
    /// A block's hash picks its shard. There are none if the capacity is too small for one slot.
    shards: Box<[Lock<Shard>]>,
}

/// A block cache's statistics. A read that found its shard locked is neither a hit nor a miss.
#[derive(Default)]
pub(crate) struct BlockCacheUsage {
    pub bytes: u64,
    pub hits: u64,
    pub misses: u64,
}

/// A ring buffer, in which new blocks overwrite the oldest, and its index.
struct Shard {
    ring: Box<dyn HostBuffer>,
    ring_bytes: u64,
    /// How many bytes have passed through the ring.
    written: u64,
    /// A hash table without chaining: a block takes its slot from any other that hashes to it.
    slots: Box<[Slot]>,
    /// Fingerprints of recent misses. A block is admitted on its second miss, so that a miss on
    /// cold data costs no copy.
    recent_misses: Box<[u16]>,
    hits: u64,
    misses: u64,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    id: BlockId,
    /// The value of `written` at which the block begins.
    position: u64,
}

impl BlockCache {
    pub fn new(capacity_bytes: usize, memory: &dyn HostMemory) -> Result<Self> {
        let shard_count = (capacity_bytes / MIN_SHARD_BYTES).clamp(1, MAX_SHARDS);
        let slot_count = capacity_bytes / shard_count / (RING_BYTES_PER_SLOT + size_of::<Slot>());
        if slot_count == 0 {
            return Ok(Self { shards: Box::default() });
        }

        let shards = (0..shard_count).map(|_| Shard::new(slot_count, memory).map(Lock::new));
        Ok(Self { shards: shards.collect::<Result<_>>()? })
    }

    /// Fills `buffer` with the block, from the cache or else through `read`. It never waits: a
    /// locked shard is passed over.
    #[inline]
    pub fn read(
        &self,
        id: BlockId,
        buffer: &mut [u8],
        read: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let hash = id.hash();
        let Some(lock) = self.shard(hash) else { return read(buffer) };

        let mut admit = false;
        if let Some(mut shard) = lock.try_lock() {
            if shard.get(id, hash, buffer) {
                return Ok(());
            }
            // A read that will be repeated must not count as two misses, which would admit the block.
            cache_only::check_may_block()?;
            admit = shard.record_miss(hash);
        }

        read(buffer)?;
        if admit && let Some(mut shard) = lock.try_lock() {
            shard.insert(id, hash, buffer);
        }
        Ok(())
    }

    /// It never waits, and so may miss a block that is there.
    pub fn contains(&self, id: BlockId) -> bool {
        let hash = id.hash();
        let shard = self.shard(hash).and_then(Lock::try_lock);
        shard.is_some_and(|mut shard| shard.position_of(id, hash).is_some())
    }

    pub fn usage(&self) -> BlockCacheUsage {
        let mut usage = BlockCacheUsage::default();
        for shard in &self.shards {
            let shard = shard.lock();
            usage.bytes += shard.written.min(shard.ring_bytes);
            usage.hits += shard.hits;
            usage.misses += shard.misses;
        }
        usage
    }

    /// What the slots take up in trusted memory.
    pub fn trusted_bytes(&self) -> usize {
        let bytes = |shard: &Shard| size_of_val(&*shard.slots) + size_of_val(&*shard.recent_misses);
        self.shards.iter().map(|shard| bytes(&shard.lock())).sum()
    }

    /// Drops a block that failed verification, so that the next read asks the storage again.
    pub fn evict(&self, id: BlockId) {
        let hash = id.hash();
        if let Some(shard) = self.shard(hash) {
            *shard.lock().slot(hash) = Slot::default();
        }
    }

    #[inline]
    fn shard(&self, hash: u64) -> Option<&Lock<Shard>> {
        // The lowest 16 bits pick the shard, the next 16 are the fingerprint, and the rest pick the
        // slot.
        self.shards.get(bucket_of(hash << 48, self.shards.len()))
    }
}

impl Shard {
    fn new(slot_count: usize, memory: &dyn HostMemory) -> Result<Self> {
        let ring_bytes = slot_count * RING_BYTES_PER_SLOT;
        Ok(Self {
            ring: memory.allocate(ring_bytes)?,
            ring_bytes: ring_bytes as u64,
            written: 0,
            slots: vec![Slot::default(); slot_count].into(),
            recent_misses: vec![0; slot_count.div_ceil(4)].into(),
            hits: 0,
            misses: 0,
        })
    }

    #[inline]
    fn slot(&mut self, hash: u64) -> &mut Slot {
        &mut self.slots[bucket_of(hash, self.slots.len())]
    }

    /// Where the block is, if the ring still holds it.
    #[inline]
    fn position_of(&mut self, id: BlockId, hash: u64) -> Option<usize> {
        let slot = *self.slot(hash);
        let is_held = slot.id == id && self.written - slot.position <= self.ring_bytes;
        is_held.then(|| (slot.position % self.ring_bytes) as usize)
    }

    /// Copies the block into `buffer` if the ring still holds it, and returns whether it did.
    #[inline]
    fn get(&mut self, id: BlockId, hash: u64, buffer: &mut [u8]) -> bool {
        let Some(position) = self.position_of(id, hash) else { return false };
        self.ring.read(position, buffer);
        self.hits += 1;
        true
    }

    /// Returns whether the block also missed a short while ago.
    #[inline]
    fn record_miss(&mut self, hash: u64) -> bool {
        self.misses += 1;
        let fingerprint = (hash >> 16) as u16;
        let last = &mut self.recent_misses[bucket_of(hash, self.recent_misses.len())];
        std::mem::replace(last, fingerprint) == fingerprint
    }

    fn insert(&mut self, id: BlockId, hash: u64, block: &[u8]) {
        let bytes = block.len() as u64;
        if bytes > self.ring_bytes {
            return;
        }

        // A block never wraps around the end of the ring.
        let room = self.ring_bytes - self.written % self.ring_bytes;
        let position = if bytes > room { self.written + room } else { self.written };
        self.ring.write((position % self.ring_bytes) as usize, block);
        self.written = position + bytes;
        *self.slot(hash) = Slot { id, position };
    }
}

#[cfg(test)]
mod tests {
    use sealstone_platform::HeapMemory;

    use super::*;

    /// Reads block `number` and returns whether it came from the cache.
    fn is_hit(cache: &BlockCache, number: u64) -> bool {
        let block = vec![number as u8; 100 + number as usize * 13 % 3000];
        let mut buffer = vec![0; block.len()];
        let mut is_hit = true;
        let from_storage = |buffer: &mut [u8]| {
            is_hit = false;
            buffer.copy_from_slice(&block);
            Ok(())
        };
        let id = BlockId { table: 1, offset: number + 64 };
        cache.read(id, &mut buffer, from_storage).unwrap();
        assert_eq!(buffer, block);
        is_hit
    }

    #[test]
    fn a_block_is_admitted_on_its_second_miss_until_it_is_evicted() {
        let cache = BlockCache::new(1 << 20, &HeapMemory).unwrap();
        assert!(!is_hit(&cache, 5));
        assert!(!is_hit(&cache, 5));
        assert!(is_hit(&cache, 5));

        cache.evict(BlockId { table: 1, offset: 69 });
        assert!(!is_hit(&cache, 5));
    }

    #[test]
    fn a_wrapping_ring_never_returns_overwritten_bytes() {
        let mut rng = fastrand::Rng::with_seed(4);
        for (capacity_bytes, expect_hits) in [(0, false), (2500, true), (40_000, true)] {
            let cache = BlockCache::new(capacity_bytes, &HeapMemory).unwrap();
            let hits = (0..20_000).filter(|_| is_hit(&cache, rng.u64(..30) * 7)).count();
            assert_eq!(hits > 0, expect_hits);
        }
    }
}
