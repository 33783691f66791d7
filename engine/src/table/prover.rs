//! A table's part of a proof: finds leaves in its Merkle trees, and reveals them.

use std::ops::Range;
use std::sync::Arc;

use sealstone_platform::Result;
use sealstone_prover::Witness;

use super::block_leaves::BlockLeaves;
use super::buffer::{first_bytes, length};
use super::index::Partition;
use super::reader::{Table, TableIndex};
use super::scratch::{Buffers, Scratch};
use crate::types::key_order::successor;

/// Proves from a table, which must have Merkle trees.
pub(crate) struct TableProver<'a> {
    table: &'a Table,
    index: Arc<TableIndex>,
    /// The block that `scratch` holds.
    loaded: Option<BlockNumber>,
    /// Where the bytes in `scratch` are in the file.
    bytes_range: Range<u64>,
    scratch: Scratch,
}

#[derive(Clone, Copy, PartialEq)]
struct BlockNumber {
    partition: usize,
    block: usize,
}

impl<'a> TableProver<'a> {
    pub fn new(table: &'a Table) -> Result<Self> {
        let index = table.index()?.pin();
        Ok(Self { table, index, loaded: None, bytes_range: 0..0, scratch: Scratch::take() })
    }

    /// How many range tombstones begin at or before `key`.
    pub fn rank_among_tombstones(&self, key: &[u8]) -> Result<u64> {
        Ok(self.table.tombstone_tree(&self.index)?.newest.rank(key) as u64)
    }

    /// How many keys are at or before `key`.
    pub fn rank_among_entries(&mut self, key: &[u8]) -> Result<u64> {
        let index = self.index.clone();
        let fences = &index.root.partitions.fences;
        let tree = index.tree();
        let Some(number) = fences.interval(key) else {
            let is_before_all = fences.rank(key) == 0;
            return Ok(if is_before_all { 0 } else { tree.root().count });
        };

        let partition = self.table.partition(&index, number)?.pin();
        let block = partition.blocks.fences.interval(key).expect("a partition covers its bounds");
        let keys = self.load(&partition, BlockNumber { partition: number, block })?.keys;
        let entries_up_to_key = keys.rank(&successor(key));
        let in_block = keys.newest_versions().take_while(|at| *at < entries_up_to_key).count();
        Ok(tree.leaves_before(number) + partition.tree.leaves_before(block) + in_block as u64)
    }

    /// Gives `witness` the range tombstones that it asks for, and hashes for the rest.
    pub fn reveal_tombstones(&self, witness: &mut Witness) -> Result<()> {
        let tombstones = self.table.tombstone_tree(&self.index)?;
        tombstones.tree.reveal(witness, &mut |position, witness| {
            witness.leaf(&tombstones.newest.get(position).leaf(), None);
            Ok(())
        })
    }

    /// Gives `witness` the entries that it asks for, and hashes for the rest.
    pub fn reveal_entries(&mut self, witness: &mut Witness) -> Result<()> {
        let index = self.index.clone();
        index.tree().reveal(witness, &mut |number, witness| {
            let partition = self.table.partition(&index, number)?.pin();
            partition.tree.reveal(witness, &mut |block, witness| {
                self.load(&partition, BlockNumber { partition: number, block })?.reveal(witness)
            })
        })
    }

    /// Reads a block of `partition`, unless it is the one that was read last.
    fn load(&mut self, partition: &Partition, number: BlockNumber) -> Result<BlockLeaves<'_>> {
        let table = self.table;
        let index = &*self.index;
        let Buffers { bytes, keys, .. } = &mut *self.scratch;

        // `take` leaves `None` behind, in case the read fails and spoils the buffers.
        if self.loaded.take() != Some(number) {
            let extent = partition.blocks.extent(number.block);
            self.bytes_range = extent.range_to_fetch();
            let fetched_bytes = length(&self.bytes_range);
            table.label.check_before_reading(fetched_bytes)?;
            let buffer = first_bytes(bytes, fetched_bytes);
            table.read_cached(self.bytes_range.start, buffer)?;

            let unit = &mut buffer[fetched_bytes - length(&extent.unit)..];
            let opened = table.open_key_block(index, partition, number.block, unit, keys);
            table.evict_on_error(self.bytes_range.start, opened)?;
        }
        self.loaded = Some(number);
        Ok(BlockLeaves { table, index, keys, bytes, bytes_range: self.bytes_range.clone() })
    }
}
