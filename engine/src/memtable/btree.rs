//! The B+ tree that orders a memtable's entries. It holds their offsets in the arena, and the first
//! 16 bytes of each key, which settle most comparisons.
//!
//! One thread inserts, and nothing is ever removed. Readers take no lock: they check each node's
//! version after reading it, and start again if the writer has changed the node (optimistic lock
//! coupling).
//!
//! Each node also has the newest sequence under it. So a scan that wants only newer entries passes
//! over any number of older ones in logarithmic time.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arena::ArenaOffset;
use super::btree_node::{LeafCopy, Node, SearchKey, Slot};
use crate::types::cursor::Direction;
use crate::types::sequence::Sequence;

/// This is small because every keyspace and every transaction allocates at least one chunk.
const NODES_PER_CHUNK: usize = 4;

pub(super) struct BTree {
    /// The nodes, in the order of their ids.
    chunks: boxcar::Vec<Box<[Node; NODES_PER_CHUNK]>>,
    node_count: AtomicU32,
    root: AtomicU32,
}

/// What [`BTree::next_newer`] looks for.
pub(super) struct NewerThan<F> {
    pub sequence: Sequence,
    pub direction: Direction,
    /// Gives the sequence of an entry.
    pub sequence_of: F,
}

/// The writer has changed a node while it was being read.
struct Changed;

impl BTree {
    pub fn new() -> Self {
        let tree = Self { chunks: boxcar::Vec::new(), node_count: 0.into(), root: 0.into() };
        tree.allocate(0);
        tree
    }

    /// The first entry after `key`.
    pub fn first_after(
        &self,
        key: &SearchKey<impl Fn(ArenaOffset) -> bool>,
    ) -> Option<ArenaOffset> {
        self.read_leaf(key, |leaf, index| {
            let next = leaf.next_leaf();
            if index < leaf.count() {
                return Some(leaf.offset(index));
            }
            // The next leaf's version needs no check, because its first entry never changes:
            // whatever comes before that entry is put in the leaf to its left.
            Some(self.node(next?).offset(0))
        })
    }

    /// The last entry before `key`.
    pub fn last_before(
        &self,
        key: &SearchKey<impl Fn(ArenaOffset) -> bool>,
    ) -> Option<ArenaOffset> {
        self.read_leaf(key, |leaf, index| Some(leaf.offset(index.checked_sub(1)?)))
    }

    /// Starts an iteration over the entries after `key`, which [`BTree::step`] continues.
    pub fn seek(&self, key: &SearchKey<impl Fn(ArenaOffset) -> bool>) -> LeafCopy {
        self.read_leaf(key, Node::copy_from)
    }

    /// The next entry of an iteration. Entries inserted since it began may be missed.
    #[inline]
    pub fn step(&self, ahead: &mut LeafCopy) -> Option<ArenaOffset> {
        while let Some(next) = ahead.next_to_copy() {
            let leaf = self.node(next);
            let version = leaf.stable_version();
            let copy = leaf.copy_from(0);
            if leaf.is_unchanged(version) {
                *ahead = copy;
            }
        }
        ahead.pop_front()
    }

    /// The nearest entry beyond `key` that is as new as `wanted` says.
    pub fn next_newer(
        &self,
        key: &SearchKey<impl Fn(ArenaOffset) -> bool>,
        wanted: &NewerThan<impl Fn(ArenaOffset) -> Sequence>,
    ) -> Option<ArenaOffset> {
        loop {
            let root = self.root.load(Acquire);
            if let Ok(found) = self.next_newer_under(self.node(root), Some(key), wanted)
                && self.root.load(Acquire) == root
            {
                return found;
            }
        }
    }

    /// The ids of the leaves that may hold entries from `start` to `end`. It does not check the nodes'
    /// versions, so a leaf that the writer is moving may be missed or listed twice.
    pub fn leaves_between(
        &self,
        start: &SearchKey<impl Fn(ArenaOffset) -> bool>,
        end: Option<&SearchKey<impl Fn(ArenaOffset) -> bool>>,
    ) -> Vec<u32> {
        let root = self.root.load(Acquire);
        let mut level = vec![root];
        for _ in 0..self.node(root).height.load(Relaxed) {
            let mut children = Vec::new();
            for node in level.iter().map(|id| self.node(*id)) {
                let first = node.rank(1, start) - 1;
                let beyond = end.map_or(node.count(), |end| node.rank(1, end));
                children.extend((first..beyond).map(|slot| node.child(slot)));
            }
            level = children;
        }
        level
    }

    /// Like [`BTree::leaves_between`], this may be slightly off while the writer changes the leaf.
    pub fn entries_of_leaf(&self, id: u32) -> impl Iterator<Item = ArenaOffset> {
        let leaf = self.node(id);
        (0..leaf.count()).map(|slot| leaf.offset(slot))
    }

    /// `key` is `None` if the whole node lies beyond it.
    fn next_newer_under(
        &self,
        node: &Node,
        mut key: Option<&SearchKey<impl Fn(ArenaOffset) -> bool>>,
        wanted: &NewerThan<impl Fn(ArenaOffset) -> Sequence>,
    ) -> Result<Option<ArenaOffset>, Changed> {
        let version = node.stable_version();
        if node.newest() <= wanted.sequence {
            return Ok(None);
        }

        // In an inner node, the child that `key` falls into lies on both sides of it.
        let shared_slots = usize::from(!node.is_leaf());
        let rank = key.map(|key| node.rank(shared_slots, key));
        let mut slots = match (rank, wanted.direction) {
            (None, _) => 0..node.count(),
            (Some(rank), Direction::Forward) => rank - shared_slots..node.count(),
            (Some(rank), Direction::Backward) => 0..rank,
        };
        let step = match wanted.direction {
            Direction::Forward => Range::next,
            Direction::Backward => Range::next_back,
        };

        let mut found = None;
        while found.is_none()
            && let Some(slot) = step(&mut slots)
        {
            found = if node.is_leaf() {
                Some(node.offset(slot)).filter(|at| (wanted.sequence_of)(*at) > wanted.sequence)
            } else {
                self.next_newer_under(self.node(node.child(slot)), key.take(), wanted)?
            };
        }
        if node.is_unchanged(version) { Ok(found) } else { Err(Changed) }
    }

    /// Calls `read` with the leaf and the slot where `key` falls. It repeats that until the writer
    /// has changed none of the nodes on the way.
    #[inline]
    fn read_leaf<T>(
        &self,
        key: &SearchKey<impl Fn(ArenaOffset) -> bool>,
        read: impl Fn(&Node, usize) -> T,
    ) -> T {
        'restart: loop {
            let root = self.root.load(Acquire);
            let mut node = self.node(root);
            let mut version = node.stable_version();
            if self.root.load(Acquire) != root {
                continue;
            }

            while !node.is_leaf() {
                let child = self.node(node.child(node.rank(1, key) - 1));
                let child_version = child.stable_version();
                if !node.is_unchanged(version) {
                    continue 'restart;
                }
                node = child;
                version = child_version;
            }

            let result = read(node, node.rank(0, key));
            if node.is_unchanged(version) {
                return result;
            }
        }
    }

    /// Puts the entry at `offset` where `key` falls, and returns the memory that this took. Only
    /// the memtable's writer calls this.
    pub fn insert(
        &self,
        key: &SearchKey<impl Fn(ArenaOffset) -> bool>,
        offset: ArenaOffset,
        sequence: Sequence,
    ) -> usize {
        let nodes_before = self.node_count.load(Relaxed);

        // Full nodes are split on the way down, so a parent always has room.
        let mut node = self.root_with_room();
        node.set_newest(sequence);
        while !node.is_leaf() {
            let index = node.rank(1, key) - 1;
            let child = self.node(node.child(index));
            if child.is_full() {
                node.modify(|| child.modify(|| node.insert(index + 1, self.split(child))));
            } else {
                node = child;
                node.set_newest(sequence);
            }
        }

        let index = node.rank(0, key);
        node.modify(|| node.insert(index, key.slot(offset)));
        (self.node_count.load(Relaxed) - nodes_before) as usize * size_of::<Node>()
    }

    /// The root. If that is full, it is first split under a new root.
    fn root_with_room(&self) -> &Node {
        let old_id = self.root.load(Relaxed);
        let old = self.node(old_id);
        if !old.is_full() {
            return old;
        }

        let (new_id, new) = self.allocate(old.height.load(Relaxed) + 1);
        new.set_newest(old.newest());
        new.insert(0, old.slot(0).with_child(old_id));
        old.modify(|| {
            new.insert(1, self.split(old));
            self.root.store(new_id, Release);
        });
        new
    }

    /// Moves the upper half of a full node to a new one, and returns the parent's slot for that.
    fn split(&self, full: &Node) -> Slot {
        let (id, sibling) = self.allocate(full.height.load(Relaxed));
        full.split_into(id, sibling);
        sibling.slot(0).with_child(id)
    }

    /// An empty node and its id.
    fn allocate(&self, height: u32) -> (u32, &Node) {
        let id = self.node_count.fetch_add(1, Relaxed);
        assert!(id < 1 << (64 - ArenaOffset::BITS), "the write buffer limit keeps node ids small");
        if (id as usize).is_multiple_of(NODES_PER_CHUNK) {
            self.chunks.push(Box::default());
        }

        let node = self.node(id);
        node.height.store(height, Relaxed);
        (id, node)
    }

    #[inline]
    fn node(&self, id: u32) -> &Node {
        &self.chunks[id as usize / NODES_PER_CHUNK][id as usize % NODES_PER_CHUNK]
    }
}
