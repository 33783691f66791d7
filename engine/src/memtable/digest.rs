//! Brings a memtable's Merkle trees up to date for a digest, and proves from them.
//!
//! That takes two steps, so that writers do not wait for hashing. [`UnhashedWrites::take`] runs
//! under the commit writer's lock, and [`UnhashedWrites::hash`] after it is released.

use std::cmp::Reverse;
use std::sync::Arc;

use sealstone_platform::Result;
use sealstone_proof::format::{Leaf, Roots};
use sealstone_prover::{MemoryTree, Opening, Salts, Witness};

use super::arena::ArenaOffset;
use super::merkle_state::Trees;
use super::range_tombstones::PinnedTombstones;
use super::reader::Memtable;
use crate::types::merkle_leaf::leaf_of;
use crate::types::range_tombstone::RangeTombstone;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};

/// The writes that a memtable's trees lack. It must be hashed before another is taken from that
/// memtable, since nothing else lists these writes.
pub(crate) struct UnhashedWrites {
    memtable: Arc<Memtable>,
    entries: Vec<ArenaOffset>,
    tombstones: Option<PinnedTombstones>,
    last: Sequence,
}

/// A memtable's Merkle trees at one sequence.
pub(crate) struct MemtableTrees {
    memtable: Arc<Memtable>,
    trees: Trees,
}

impl UnhashedWrites {
    /// The caller must hold the commit writer's lock, and `last` must be the last commit.
    pub fn take(memtable: &Arc<Memtable>, last: Sequence) -> Self {
        Self {
            memtable: memtable.clone(),
            entries: memtable.merkle.take_unhashed(),
            tombstones: memtable.range_tombstones.pin(last),
            last,
        }
    }

    /// Adds the writes to the trees. A failure drops the trees, so the next digest builds them
    /// anew.
    pub fn hash(self) -> Result<MemtableTrees> {
        let Self { memtable, mut entries, tombstones, last } = self;
        let kept = memtable.merkle.trees.lock().take();
        let mut trees = match kept {
            Some(trees) => trees,
            None => {
                entries = entries_up_to(&memtable, last);
                Trees::new()?
            }
        };

        add_entries(&mut trees, &memtable, entries)?;
        let hashed_up_to = trees.sequence;
        for fragment in tombstones.iter().flat_map(|pinned| pinned.newer_than(hashed_up_to)) {
            trees.tombstones = with_tombstone(&trees.tombstones, &fragment.to_tombstone());
        }
        trees.sequence = last;

        *memtable.merkle.trees.lock() = Some(trees.clone());
        Ok(MemtableTrees { memtable, trees })
    }
}

impl MemtableTrees {
    pub fn roots(&self) -> Roots {
        Roots { range_tombstones: self.trees.tombstones.root(), entries: self.trees.entries.root() }
    }

    /// How many range tombstones begin at or before `key`.
    pub fn rank_among_tombstones(&self, key: &[u8]) -> u64 {
        let (rank, _) = self.trees.tombstones.search(|fragment| *fragment.span.start <= *key);
        rank
    }

    /// How many keys are at or before `key`.
    pub fn rank_among_entries(&self, key: &[u8]) -> u64 {
        let (rank, _) = self.trees.entries.search(|offset| self.memtable.entry(*offset).key <= key);
        rank
    }

    /// Gives `witness` the range tombstones that it asks for, and hashes for the rest.
    pub fn reveal_tombstones(&self, witness: &mut Witness) -> Result<()> {
        self.trees.tombstones.reveal(witness, |fragment, witness| {
            witness.leaf(&fragment.as_fragment().leaf(), None);
            Ok(())
        })
    }

    /// Gives `witness` the entries that it asks for, and hashes for the rest.
    pub fn reveal_entries(&self, witness: &mut Witness) -> Result<()> {
        self.trees.entries.reveal(witness, |offset, witness| {
            let mut buffer = Vec::new();
            let (leaf, opening) = leaf_at(&self.memtable, &self.trees.salts, *offset, &mut buffer)?;
            witness.leaf(&leaf, opening);
            Ok(())
        })
    }
}

fn entries_up_to(memtable: &Memtable, last: Sequence) -> Vec<ArenaOffset> {
    let mut ahead = memtable.tree.seek(&memtable.search_key(b"", Sequence::LATEST));
    let all = std::iter::from_fn(|| memtable.tree.step(&mut ahead));
    all.filter(|offset| memtable.entry(*offset).sequence <= last).collect()
}

/// Puts the newest of each key's `offsets` into the tree, in place of any leaf that the key has.
fn add_entries(
    trees: &mut Trees,
    memtable: &Memtable,
    mut offsets: Vec<ArenaOffset>,
) -> Result<()> {
    let key = |offset: &ArenaOffset| memtable.entry(*offset).key;
    offsets.sort_by_key(|offset| (key(offset), Reverse(memtable.entry(*offset).sequence)));
    offsets.dedup_by_key(|offset| key(offset));

    let mut leaves = Vec::with_capacity(offsets.len());
    let mut buffer = Vec::new();
    for offset in offsets {
        let (leaf, _) = leaf_at(memtable, &trees.salts, offset, &mut buffer)?;
        leaves.push((offset, leaf.subtree()));
    }
    trees.entries = trees.entries.merged(&leaves, &|a, b| key(a).cmp(key(b)));
    Ok(())
}

/// The leaf of the entry at `offset`. A value in host memory is opened into `buffer`.
fn leaf_at<'a>(
    memtable: &'a Memtable,
    salts: &Salts,
    offset: ArenaOffset,
    buffer: &'a mut Vec<u8>,
) -> Result<(Leaf<'a>, Opening<'a>)> {
    let record = memtable.record(offset);
    let kind = record.entry.kind.try_map(|()| memtable.value(&record, buffer))?;
    Ok(leaf_of(salts, record.entry.key, record.entry.sequence, kind))
}

/// `fragments` with `newest` in place of all that it overlaps.
fn with_tombstone(
    fragments: &MemoryTree<RangeTombstone>,
    newest: &RangeTombstone,
) -> MemoryTree<RangeTombstone> {
    let Span { start, end } = &newest.span;
    let (count_before_start, last_before_start) = fragments.search(|old| old.span.start < start);
    let (count_before_end, last_before_end) = fragments.search(|old| end.is_after(&old.span.start));

    // The fragments at either end keep what lies outside the new tombstone.
    let mut replacements = Vec::new();
    if let Some(old) = last_before_start {
        replacements.push(old.clip(&Span { end: KeyBound::Before(start.clone()), ..Span::ALL }));
    }
    replacements.push(newest.clone());
    if let Some(old) = last_before_end
        && let KeyBound::Before(end) = end
    {
        replacements.push(old.clip(&Span { start: end.clone(), ..Span::ALL }));
    }
    replacements.retain(|t| !t.span.is_empty());

    let with_leaf = |t: &RangeTombstone| (t.clone(), t.as_fragment().leaf().subtree());
    let leaves: Vec<_> = replacements.iter().map(with_leaf).collect();
    fragments.spliced(count_before_start.saturating_sub(1)..count_before_end, &leaves)
}
