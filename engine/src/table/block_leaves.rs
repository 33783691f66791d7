//! Recomputes the Merkle leaves of one block: some of them for a proof, or all of them for a
//! compaction.

use std::ops::Range;

use sealstone_platform::Result;
use sealstone_proof::format::{Leaf, Subtree};
use sealstone_prover::{Accumulator, MerkleTree, Opening, Witness};

use super::buffer::{encloses, length};
use super::key_block::{KeyBlock, Value};
use super::merkle::{GROUP_LEAVES, ROOT_MISMATCH};
use super::reader::{Table, TableIndex};
use crate::types::codec::Malformed;
use crate::types::merkle_leaf::leaf_of;
use crate::types::sequence::Sequence;

/// A block's verified keys, and as many of its sealed values as have been read. The table must have
/// Merkle trees, and `keys` must hold every version.
pub(super) struct BlockLeaves<'a> {
    pub table: &'a Table,
    pub index: &'a TableIndex,
    pub keys: &'a KeyBlock,
    pub bytes: &'a [u8],
    /// Where `bytes` are in the file.
    pub bytes_range: Range<u64>,
}

/// Where a value is opened.
#[derive(Default)]
struct ValueBuffers {
    unit: Vec<u8>,
    decompressed: Vec<u8>,
}

/// Where an entry is put together.
#[derive(Default)]
struct EntryBuffers {
    key: Vec<u8>,
    value: ValueBuffers,
}

impl BlockLeaves<'_> {
    /// Checks that the entries hash to the group hashes that are stored with them, and those to
    /// `root`.
    pub fn verify(&self, root: &Subtree) -> Result<()> {
        let positions: Vec<_> = self.keys.newest_versions().collect();
        let stored = self.stored_groups(positions.len())?;
        let mut buffers = EntryBuffers::default();
        let mut group = Accumulator::default();
        for (members, expected) in positions.chunks(GROUP_LEAVES).zip(stored.children()) {
            for &position in members {
                let (leaf, _) = self.leaf(position, &mut buffers)?;
                group.push(leaf.subtree());
            }
            self.ensure_match(group.finish() == *expected)?;
        }
        self.ensure_match(stored.root() == *root)
    }

    /// Gives `witness` the entries that it asks for, and hashes for the rest.
    pub fn reveal(&self, witness: &mut Witness) -> Result<()> {
        let positions: Vec<_> = self.keys.newest_versions().collect();
        let mut buffers = EntryBuffers::default();
        self.stored_groups(positions.len())?.reveal(witness, &mut |group, witness| {
            let members = positions.chunks(GROUP_LEAVES).nth(group).expect("each hash has a group");
            self.reveal_group(members, &mut buffers, witness)
        })
    }

    fn reveal_group(
        &self,
        members: &[usize],
        buffers: &mut EntryBuffers,
        witness: &mut Witness,
    ) -> Result<()> {
        let mut subtrees = Vec::with_capacity(members.len());
        for &position in members {
            let (leaf, _) = self.leaf(position, buffers)?;
            subtrees.push(leaf.subtree());
        }

        MerkleTree::new(subtrees).reveal(witness, &mut |member, witness| {
            let (leaf, opening) = self.leaf(members[member], buffers)?;
            witness.leaf(&leaf, opening);
            Ok(())
        })
    }

    /// The tree over the group hashes that the key block holds for its `leaf_count` leaves.
    fn stored_groups(&self, leaf_count: usize) -> Result<MerkleTree> {
        let (hashes, _) = self.keys.group_hashes.as_chunks();
        self.ensure_match(hashes.len() == leaf_count.div_ceil(GROUP_LEAVES))?;

        let groups = hashes.iter().enumerate().map(|(group, hash)| {
            let count = GROUP_LEAVES.min(leaf_count - group * GROUP_LEAVES);
            Subtree { count: count as u64, hash: *hash }
        });
        Ok(MerkleTree::new(groups.collect()))
    }

    fn leaf<'b>(
        &'b self,
        position: usize,
        EntryBuffers { key, value: buffers }: &'b mut EntryBuffers,
    ) -> Result<(Leaf<'b>, Opening<'b>)> {
        let entry = self.keys.entry(position, key);
        let kind = entry.kind.try_map(|()| match self.keys.value(position) {
            Value::Inline(value) => Ok(value),
            Value::Separate(range) => self.open_copy(entry.key, &range, buffers),
            Value::Pointer(pointer) => {
                let ValueBuffers { unit, decompressed } = buffers;
                self.table.read_separated(pointer, entry.key, unit, decompressed)
            }
        })?;

        // A bulk load's entries were hashed before they had a sequence.
        let is_loaded = self.table.meta.loaded_at > Sequence::ZERO;
        let sequence = if is_loaded { Sequence::ZERO } else { entry.sequence };
        Ok(leaf_of(self.index.salts(), entry.key, sequence, kind))
    }

    /// Opens a copy of the value at `range`, so that the block's own bytes can still be opened
    /// later.
    fn open_copy<'b>(
        &self,
        key: &[u8],
        range: &Range<u64>,
        buffers: &'b mut ValueBuffers,
    ) -> Result<&'b [u8]> {
        let ValueBuffers { unit, decompressed } = buffers;
        if encloses(&self.bytes_range, range) {
            let start = (range.start - self.bytes_range.start) as usize;
            self.bytes[start..][..length(range)].clone_into(unit);
        } else {
            *unit = self.table.read_to_vec(range)?;
        }

        let opened = self.table.open_value(self.index, range.start, key, unit, decompressed);
        self.table.evict_on_error(self.bytes_range.start, opened)
    }

    fn ensure_match(&self, matches: bool) -> Result<()> {
        if matches { Ok(()) } else { Err(self.table.label.malformed(Malformed(ROOT_MISMATCH))) }
    }
}
