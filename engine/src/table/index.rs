//! The two levels of a table's index, decoded and checked: the root and the index partitions.

use std::ops::Range;
use std::sync::Arc;

use sealstone_crypto::Verified;
use sealstone_proof::format::Subtree;
use sealstone_prover::MerkleTree;

use super::filter::Filter;
use super::index_block::IndexBlock;
use super::merkle::{TombstoneTree, decode_tree};
use super::meta::{TOO_NEW, TableMeta};
use super::tombstone_blocks::TombstoneIndex;
use crate::keys::{FormatVersion, HEADER_BYTES};
use crate::types::codec::{Decoder, Parsed, ensure};
use crate::types::span::Span;
use crate::types::tombstone_layer::{TombstoneLayer, decode_layers, fragments};

const OUT_OF_BOUNDS: &str = "its keys are outside the manifest's bounds";

/// The top-level index. It lists the partitions, and holds the range tombstones or lists their
/// blocks.
pub(super) struct Root {
    pub partitions: IndexBlock,
    pub tombstone_blocks: TombstoneIndex,
    /// The range tombstones of a table that has no such blocks.
    pub layers: Arc<[TombstoneLayer]>,
    /// The Merkle tree over the partitions, in a table with Merkle trees.
    pub tree: Option<Box<MerkleTree>>,
}

impl Root {
    /// Also checks the root against what the manifest records of the table.
    pub fn decode(plain: Verified, meta: &TableMeta) -> Parsed<Self> {
        let mut input = Decoder::new(&plain);
        let tombstone_blocks = match meta.format() {
            FormatVersion::V1 => TombstoneIndex::empty(meta),
            _ => TombstoneIndex::decode(&mut input, meta)?,
        };
        let content = HEADER_BYTES as u64..tombstone_blocks.start_offset();
        let partitions = IndexBlock::decode(&mut input, content, meta)?;

        let layers = decode_layers(&mut input)?;
        let has_blocks = tombstone_blocks.block_count() > 0;
        ensure(layers.is_empty() || !has_blocks, "it has range tombstones in two places")?;

        let mut tree = None;
        if let Some(roots) = &meta.roots {
            tree =
                Some(Box::new(decode_tree(&mut input, partitions.child_count(), &roots.entries)?));
            if !has_blocks {
                TombstoneTree::checked(&layers, roots)?;
            }
        }
        input.finish()?;

        let Span { start, end } = &meta.span;
        let keys_fit = partitions.outer_bounds().is_none_or(|keys| {
            **start <= *keys.start && end.key().is_none_or(|end| keys.end <= end)
        });
        ensure(keys_fit, OUT_OF_BOUNDS)?;
        check_tombstones(&layers, &meta.span, meta)?;
        Ok(Self { partitions, tombstone_blocks, layers: layers.into(), tree })
    }

    pub fn memory_bytes(&self) -> usize {
        self.partitions.memory_bytes()
            + self.tombstone_blocks.memory_bytes()
            + self.tree.as_deref().map_or(0, MerkleTree::memory_bytes)
            + self.layers.iter().map(TombstoneLayer::memory_bytes).sum::<usize>()
    }
}

/// Checks that range tombstones lie inside `span`, and are no newer than the manifest says.
pub(super) fn check_tombstones(
    layers: &[TombstoneLayer],
    span: &Span,
    meta: &TableMeta,
) -> Parsed<()> {
    ensure(fragments(layers).all(|fragment| fragment.is_inside(span)), OUT_OF_BOUNDS)?;
    ensure(fragments(layers).all(|fragment| fragment.sequence <= meta.counts.newest), TOO_NEW)
}

/// An index partition. It lists some blocks, and has the Bloom filter of their keys.
pub(super) struct Partition {
    pub blocks: IndexBlock,
    pub filter: Filter,
    /// The Merkle tree over the blocks. It is empty in a table without Merkle trees.
    pub tree: MerkleTree,
}

impl Partition {
    /// The other arguments are what the table's root says of this partition, and must all hold:
    /// where its blocks are in the file, the bounds of its keys, and what it hashes to.
    pub fn decode(
        plain: Verified,
        content: Range<u64>,
        bounds: Range<&[u8]>,
        merkle_root: Option<Subtree>,
        meta: &TableMeta,
    ) -> Parsed<Self> {
        let mut input = Decoder::new(&plain);
        let blocks = IndexBlock::decode(&mut input, content, meta)?;
        let filter = Filter::decode(&mut input)?;
        let tree = match merkle_root {
            Some(root) => decode_tree(&mut input, blocks.child_count(), &root)?,
            None => MerkleTree::default(),
        };
        input.finish()?;

        ensure(blocks.outer_bounds() == Some(bounds), "a partition's keys differ from the root's")?;
        Ok(Self { blocks, filter, tree })
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + self.blocks.memory_bytes()
            + self.filter.memory_bytes()
            + self.tree.memory_bytes()
    }
}
