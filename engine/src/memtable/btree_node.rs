//! One node of the memtable's B+ tree, and the sequence lock (seqlock) that guards it.
//!
//! The writer makes a node's version odd, changes the node, and makes the version even again. A
//! reader notes the version, reads, and starts again if the version has changed. Every field is
//! atomic, so a racing read is merely stale, and every offset and child id that it can see is
//! valid.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::arena::ArenaOffset;
use crate::types::key_order::{abbreviate, partition_point};
use crate::types::sequence::Sequence;

/// Makes a node twelve cache lines.
const FANOUT: usize = 31;
/// Node 0 stays the leftmost leaf, so it is no leaf's successor.
const NO_LEAF: u32 = 0;
const SPINS_BEFORE_YIELD: u32 = 1000;

/// A point between entries.
pub(super) struct SearchKey<F> {
    /// The key's first 8 bytes.
    high: u64,
    /// Its next 8 bytes.
    low: u64,
    /// Whether this point comes after an entry whose key has the same first 16 bytes.
    is_after: F,
}

impl<F: Fn(ArenaOffset) -> bool> SearchKey<F> {
    #[inline]
    pub fn new(key: &[u8], is_after: F) -> Self {
        let abbreviated = u128::from_be_bytes(abbreviate(key));
        Self { high: (abbreviated >> 64) as u64, low: abbreviated as u64, is_after }
    }

    /// A leaf's slot for the entry at `offset`, which has this key.
    #[inline]
    pub fn slot(&self, offset: ArenaOffset) -> Slot {
        Slot { high: self.high, low: self.low, pointer: offset.0 }
    }
}

/// The fields of a slot lie in separate arrays, so that a search reads few cache lines.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Node {
    /// Odd while the writer is changing the node.
    version: AtomicU32,
    count: AtomicU32,
    /// 0 for a leaf.
    pub height: AtomicU32,
    next_leaf: AtomicU32,
    /// No entry under the node is newer than this sequence. It changes without the version.
    newest: AtomicU64,
    highs: [AtomicU64; FANOUT],
    lows: [AtomicU64; FANOUT],
    pointers: [AtomicU64; FANOUT],
}

/// In a leaf, an entry. In an inner node, a child and the first entry under it; there slot 0 stands
/// for everything before slot 1, whatever its key.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    high: u64,
    low: u64,
    /// The entry's offset in the arena, and above [`ArenaOffset::BITS`] the child's id.
    pointer: u64,
}

impl Slot {
    pub fn with_child(self, child: u32) -> Self {
        Self { pointer: offset_in(self.pointer).0 | u64::from(child) << ArenaOffset::BITS, ..self }
    }
}

#[inline]
fn offset_in(pointer: u64) -> ArenaOffset {
    ArenaOffset(pointer & ((1 << ArenaOffset::BITS) - 1))
}

/// What a reader gets from these holds only if [`Node::is_unchanged`] says so afterwards.
impl Node {
    /// The node's version, once no change is under way.
    #[inline]
    pub fn stable_version(&self) -> u32 {
        let mut spins = 0_u32;
        loop {
            let version = self.version.load(Acquire);
            if version.is_multiple_of(2) {
                return version;
            }
            spins = spins.saturating_add(1);
            if spins < SPINS_BEFORE_YIELD {
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }

    #[inline]
    pub fn is_unchanged(&self, version: u32) -> bool {
        fence(Acquire);
        self.version.load(Relaxed) == version
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count.load(Acquire) as usize
    }

    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.height.load(Relaxed) == 0
    }

    /// This holds for every entry up to a sequence that the reader has seen published.
    #[inline]
    pub fn newest(&self) -> Sequence {
        Sequence(self.newest.load(Relaxed))
    }

    #[inline]
    pub fn next_leaf(&self) -> Option<u32> {
        let next = self.next_leaf.load(Acquire);
        (next != NO_LEAF).then_some(next)
    }

    #[inline]
    pub fn offset(&self, index: usize) -> ArenaOffset {
        offset_in(self.pointers[index].load(Acquire))
    }

    #[inline]
    pub fn child(&self, index: usize) -> u32 {
        (self.pointers[index].load(Acquire) >> ArenaOffset::BITS) as u32
    }

    /// The first slot from `first` on that does not lie before `key`.
    #[inline]
    pub fn rank(&self, first: usize, key: &SearchKey<impl Fn(ArenaOffset) -> bool>) -> usize {
        let count = self.count();
        // Counting has no branch to mispredict, and fetches its cache lines all at once.
        let highs = self.highs[..count].iter().skip(first);
        let below = first + highs.filter(|high| high.load(Relaxed) < key.high).count();
        if below >= count || self.highs[below].load(Relaxed) != key.high {
            return below;
        }

        partition_point(below, count, |index| {
            let abbreviated = (self.highs[index].load(Relaxed), self.lows[index].load(Relaxed));
            let order = abbreviated.cmp(&(key.high, key.low));
            order.is_lt() || order.is_eq() && (key.is_after)(self.offset(index))
        })
    }

    /// Copies a leaf's slots from `first` on.
    pub fn copy_from(&self, first: usize) -> LeafCopy {
        let mut copy = LeafCopy { count: self.count(), position: first, ..LeafCopy::default() };
        for index in first..copy.count {
            copy.offsets[index] = self.offset(index);
        }
        copy.next_leaf = self.next_leaf.load(Acquire);
        copy
    }
}

/// Only the memtable's writer calls these.
impl Node {
    /// Runs `change` with the version odd. Every change to a node that readers can reach needs
    /// this.
    #[inline]
    pub fn modify(&self, change: impl FnOnce()) {
        let version = self.version.load(Relaxed);
        self.version.store(version.wrapping_add(1), Relaxed);
        fence(Release);
        change();
        self.version.store(version.wrapping_add(2), Release);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.count() == FANOUT
    }

    #[inline]
    pub fn set_newest(&self, sequence: Sequence) {
        self.newest.store(sequence.0, Relaxed);
    }

    /// The node must not be full.
    #[inline]
    pub fn insert(&self, index: usize, slot: Slot) {
        let count = self.count();
        for from in (index..count).rev() {
            self.set_slot(from + 1, self.slot(from));
        }
        self.set_slot(index, slot);
        self.count.store(count as u32 + 1, Release);
    }

    /// Moves the upper half of this full node to the empty `sibling`, which then follows it.
    pub fn split_into(&self, sibling_id: u32, sibling: &Self) {
        const KEPT: usize = FANOUT / 2 + 1;
        for index in KEPT..FANOUT {
            sibling.set_slot(index - KEPT, self.slot(index));
        }
        sibling.set_newest(self.newest());
        sibling.count.store((FANOUT - KEPT) as u32, Release);
        sibling.next_leaf.store(self.next_leaf.load(Relaxed), Release);

        self.next_leaf.store(sibling_id, Release);
        self.count.store(KEPT as u32, Release);
    }

    #[inline]
    pub fn slot(&self, index: usize) -> Slot {
        Slot {
            high: self.highs[index].load(Relaxed),
            low: self.lows[index].load(Relaxed),
            pointer: self.pointers[index].load(Relaxed),
        }
    }

    #[inline]
    fn set_slot(&self, index: usize, slot: Slot) {
        self.highs[index].store(slot.high, Relaxed);
        self.lows[index].store(slot.low, Relaxed);
        self.pointers[index].store(slot.pointer, Release);
    }
}

/// A consistent copy of the rest of a leaf, from which an iteration takes its entries.
#[derive(Default)]
pub(super) struct LeafCopy {
    offsets: [ArenaOffset; FANOUT],
    position: usize,
    count: usize,
    next_leaf: u32,
}

impl LeafCopy {
    /// The leaf to copy next, if this copy is used up and there is one.
    #[inline]
    pub fn next_to_copy(&self) -> Option<u32> {
        (self.position >= self.count && self.next_leaf != NO_LEAF).then_some(self.next_leaf)
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<ArenaOffset> {
        let offset = *self.offsets[..self.count].get(self.position)?;
        self.position += 1;
        Some(offset)
    }
}
