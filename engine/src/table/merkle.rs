//! Builds a table's Merkle trees, and decodes the parts of them that the index holds.
//!
//! The tree of entries has a leaf for each key's newest version. It follows the index, each part of
//! which holds the Merkle roots of its children:
//!
//! | Part | Holds the Merkle roots of |
//! |---|---|
//! | The manifest | The table |
//! | The table's root | Its partitions |
//! | An index partition | Its blocks |
//! | A key block | Its groups of [`GROUP_LEAVES`] leaves |
//!
//! Of the tree of range tombstones only the root is stored, in the manifest. A reader builds the
//! rest.

use sealstone_proof::format::{Roots, Subtree};
use sealstone_prover::{Accumulator, MerkleTree, Salts};

use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::entry_kind::EntryKind;
use crate::types::merkle_leaf::leaf_of;
use crate::types::sequence::Sequence;
use crate::types::tombstone_layer::TombstoneLayer;

/// The leaves under one stored hash. To show an entry, a proof must hash its whole group again.
pub(super) const GROUP_LEAVES: usize = 4;

pub(super) const ROOT_MISMATCH: &str = "its entries do not hash to its Merkle root";

/// Builds the trees as the entries stream by.
pub(super) struct TreeBuilder {
    salts: Salts,
    /// The leaves of the current group.
    group: Accumulator,
    /// The groups of the current block.
    block: Accumulator,
    group_hashes: Vec<u8>,
    /// The blocks of the current partition.
    blocks: Children,
    partitions: Children,
}

/// The Merkle roots of an index block's children: their encoding, and the tree over them.
#[derive(Default)]
struct Children {
    tree: Accumulator,
    encoded: Vec<u8>,
}

/// The Merkle tree of a table's range tombstones.
pub(super) struct TombstoneTree {
    /// The leaves: the newest range tombstone over each key.
    pub newest: TombstoneLayer,
    pub tree: MerkleTree,
}

impl TreeBuilder {
    pub fn new(salts: Salts) -> Self {
        Self {
            salts,
            group: Accumulator::default(),
            block: Accumulator::default(),
            group_hashes: Vec::new(),
            blocks: Children::default(),
            partitions: Children::default(),
        }
    }

    /// Adds the newest version of the next key.
    pub fn add(&mut self, key: &[u8], sequence: Sequence, kind: EntryKind<&[u8]>) {
        let (leaf, _) = leaf_of(&self.salts, key, sequence, kind);
        self.group.push(leaf.subtree());
        if self.group.len() == GROUP_LEAVES as u64 {
            self.end_group();
        }
    }

    /// Puts the groups' hashes before the entries of `key_block`.
    pub fn end_block(&mut self, key_block: &mut Vec<u8>) {
        if !self.group.is_empty() {
            self.end_group();
        }

        let mut hashes = Vec::new();
        hashes.put_string(&self.group_hashes);
        key_block.splice(..0, hashes);

        self.group_hashes.clear();
        self.blocks.push(self.block.finish());
    }

    /// Appends the Merkle roots of the partition's blocks to `out`.
    pub fn end_partition(&mut self, out: &mut Vec<u8>) {
        self.partitions.push(self.blocks.finish(out));
    }

    /// Appends the Merkle roots of the partitions to `out`, and returns those of the table.
    pub fn end_table(&mut self, layers: &[TombstoneLayer], out: &mut Vec<u8>) -> Roots {
        let range_tombstones = TombstoneTree::new(layers).tree.root();
        Roots { range_tombstones, entries: self.partitions.finish(out) }
    }

    fn end_group(&mut self) {
        let root = self.group.finish();
        self.group_hashes.put(&root.hash);
        self.block.push(root);
    }
}

impl Children {
    fn push(&mut self, child: Subtree) {
        child.encode(&mut self.encoded);
        self.tree.push(child);
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Subtree {
        out.append(&mut self.encoded);
        self.tree.finish()
    }
}

impl TombstoneTree {
    fn new(layers: &[TombstoneLayer]) -> Self {
        let newest = TombstoneLayer::flatten(layers);
        let tree = MerkleTree::new(newest.iter().map(|piece| piece.leaf().subtree()).collect());
        Self { newest, tree }
    }

    /// The tree must hash to what `roots`, which are from the manifest, have for it.
    pub fn checked(layers: &[TombstoneLayer], roots: &Roots) -> Parsed<Self> {
        let built = Self::new(layers);
        ensure(built.tree.root() == roots.range_tombstones, ROOT_MISMATCH)?;
        Ok(built)
    }

    pub fn memory_bytes(&self) -> usize {
        self.newest.memory_bytes() + self.tree.memory_bytes()
    }
}

/// Reads the roots of `count` children, which must hash to `root`.
pub(super) fn decode_tree(input: &mut Decoder, count: usize, root: &Subtree) -> Parsed<MerkleTree> {
    let children = (0..count).map(|_| input.proof_field(Subtree::decode));
    let tree = MerkleTree::new(children.collect::<Parsed<_>>()?);
    ensure(tree.root() == *root, ROOT_MISMATCH)?;
    Ok(tree)
}
