//! Iteration over a table's entries, one block after another.

use std::sync::Arc;

use sealstone_platform::Result;

use super::block_leaves::BlockLeaves;
use super::buffer::{first_bytes, length};
use super::index::Partition;
use super::index_block::{IndexBlock, WHOLE_BLOCK_BYTES};
use super::key_block::Value;
use super::reader::{Table, TableIndex};
use super::scratch::{Buffers, Scratch};
use super::values::ValuePointer;
use super::window::Window;
use crate::types::cursor::{Cursor, Entry, Traversal};
use crate::types::sequence::Sequence;
use crate::types::span::KeyBound;

pub(crate) struct TableCursor {
    table: Arc<Table>,
    index: Arc<TableIndex>,
    traversal: Traversal,
    /// The current block. It is `None` before the first seek and at the end.
    block: Option<BlockRef>,
    /// Holds the bytes of the window, and the current block's keys.
    scratch: Scratch,
    /// The current entry's index in that key block.
    position: usize,
    window: Window,
    /// Holds a value that is too large for the window, or is in a value file.
    large_value: Vec<u8>,
    /// Holds the current key, if the block's keys have a long prefix.
    long_key: Vec<u8>,
}

/// A block, and the index partition that lists it.
struct BlockRef {
    partition: Arc<Partition>,
    partition_number: usize,
    /// The block's position in the partition.
    number: usize,
}

impl BlockRef {
    fn is_same(&self, other: &Self) -> bool {
        self.partition_number == other.partition_number && self.number == other.number
    }
}

impl TableCursor {
    pub fn new(table: Arc<Table>, traversal: Traversal) -> Result<Self> {
        Ok(Self {
            index: table.index()?.pin(),
            table,
            traversal,
            block: None,
            scratch: Scratch::take(),
            position: 0,
            window: Window::default(),
            large_value: Vec::new(),
            long_key: Vec::new(),
        })
    }

    /// Tells the storage of the block that a first seek to `bound` would read.
    pub fn prefetch(&self, bound: &KeyBound) -> Result<()> {
        let Some(block) = self.block_at(bound)? else { return Ok(()) };
        self.table.prefetch_block(&block.partition.blocks.extent(block.number).range_to_fetch())
    }

    /// Where the current entry's value is, if that is in a value file. The entry must have a value.
    #[inline]
    pub fn pointer(&self) -> Option<ValuePointer> {
        match self.scratch.keys.value(self.position) {
            Value::Pointer(pointer) => Some(pointer.resolve(&self.table.meta)),
            Value::Inline(_) | Value::Separate(_) => None,
        }
    }

    /// Opens the current entry's value, or checks that its pointer leads into a value file.
    pub(super) fn verify_value(&mut self) -> Result<()> {
        if let Value::Pointer(pointer) = self.scratch.keys.value(self.position) {
            self.table.value_file(pointer)?.range_of(pointer.resolve(&self.table.meta))?;
        } else {
            self.open()?;
        }
        Ok(())
    }

    /// Where the blocks end that the index shows to have nothing newer than `sequence`. `None` means
    /// that the current block is not one of them.
    fn end_of_old_blocks(&self, sequence: Sequence) -> Option<KeyBound> {
        let table_end = || self.table.meta.span.stop_bound(self.traversal);
        if self.table.meta.counts.newest <= sequence {
            return Some(table_end());
        }
        let current = self.block.as_ref()?;
        let blocks = &current.partition.blocks;
        if blocks.may_have_newer(current.number, sequence) {
            return None;
        }
        let partitions = &self.index.root.partitions;
        let newer = self
            .start_of_newer_child(blocks, current.number, sequence)
            .or_else(|| self.start_of_newer_child(partitions, current.partition_number, sequence));
        Some(newer.unwrap_or_else(table_end))
    }

    /// Where the traversal enters the first child after `current` that may have a newer entry.
    fn start_of_newer_child(
        &self,
        children: &IndexBlock,
        current: usize,
        sequence: Sequence,
    ) -> Option<KeyBound> {
        let later =
            std::iter::successors(Some(self.step(current)), |child| Some(self.step(*child)));
        let mut later = later.take_while(|child| *child < children.child_count());
        let keys = children.bounds(later.find(|child| children.may_have_newer(*child, sequence))?);
        Some(KeyBound::before(if self.traversal.is_backward() { keys.end } else { keys.start }))
    }

    /// Moves on through the blocks until the position is on an entry, or the table ends.
    fn skip_exhausted_blocks(&mut self) -> Result<()> {
        while self.position >= self.scratch.keys.count() {
            let Some(block) = self.next_block()? else { return Ok(()) };
            self.load(block)?;
            self.position = self.first_of(self.scratch.keys.count());
        }
        self.scratch.keys.assemble_key(self.position, &mut self.long_key);
        Ok(())
    }

    /// Leaves the current block, and returns the one that follows it in the traversal.
    fn next_block(&mut self) -> Result<Option<BlockRef>> {
        let Some(current) = self.block.take() else { return Ok(None) };
        let number = self.step(current.number);
        if number < current.partition.blocks.child_count() {
            return Ok(Some(BlockRef { number, ..current }));
        }

        let partition_number = self.step(current.partition_number);
        if partition_number >= self.index.root.partitions.child_count() {
            return Ok(None);
        }
        let partition = self.partition(partition_number)?;
        let number = self.first_of(partition.blocks.child_count());
        Ok(Some(BlockRef { partition, partition_number, number }))
    }

    /// The first block that may hold keys beyond `bound`.
    fn block_at(&self, bound: &KeyBound) -> Result<Option<BlockRef>> {
        let Some(partition_number) = self.child_at(&self.index.root.partitions, bound) else {
            return Ok(None);
        };
        let partition = self.partition(partition_number)?;
        let number = self.child_at(&partition.blocks, bound);
        Ok(number.map(|number| BlockRef { partition, partition_number, number }))
    }

    /// The first of `children` that may hold keys beyond `bound`.
    fn child_at(&self, children: &IndexBlock, bound: &KeyBound) -> Option<usize> {
        let count = children.child_count();
        let rank = bound.key().map_or(count + 1, |key| children.fences.rank(key));
        if self.traversal.is_backward() {
            return rank.min(count).checked_sub(1);
        }
        let child = rank.saturating_sub(1);
        (child < count).then_some(child)
    }

    fn partition(&self, number: usize) -> Result<Arc<Partition>> {
        if let Some(current) = &self.block
            && current.partition_number == number
        {
            return Ok(current.partition.clone());
        }
        if self.traversal == Traversal::Everything {
            return self.table.load_partition(&self.index, number).map(Arc::new);
        }
        Ok(self.table.partition(&self.index, number)?.pin())
    }

    /// Reads and verifies the keys of `block`, and makes it the current one.
    fn load(&mut self, block: BlockRef) -> Result<()> {
        let blocks = &block.partition.blocks;
        let extent = blocks.extent(block.number);
        let needed = extent.range_to_fetch();
        let Buffers { bytes, keys, .. } = &mut *self.scratch;
        if !self.window.holds(&needed) {
            self.window.fill(bytes, &self.table, blocks, needed, self.traversal)?;
        }

        let unit = self.window.get(bytes, &extent.unit);
        let opened =
            self.table.open_key_block(&self.index, &block.partition, block.number, unit, keys);
        self.table.evict_on_error(self.window.range.start, opened)?;

        if let Traversal::Forward(visible) | Traversal::Backward(visible) = self.traversal {
            keys.keep_visible(visible);
        } else if let Some(root) = block.partition.tree.children().get(block.number) {
            // A compaction must pass on nothing that does not hash to the Merkle roots of its
            // inputs.
            let leaves = BlockLeaves {
                table: &self.table,
                index: &self.index,
                keys,
                bytes,
                bytes_range: self.window.range.clone(),
            };
            leaves.verify(root)?;
        }
        self.block = Some(block);
        self.long_key.clear();
        Ok(())
    }

    /// The index after `index` in the traversal. Stepping back from 0 wraps, and so leaves the
    /// valid range just as stepping past its end does.
    #[inline]
    fn step(&self, index: usize) -> usize {
        if self.traversal.is_backward() { index.wrapping_sub(1) } else { index + 1 }
    }

    /// The index at which the traversal enters a list of `count` items. It is out of range if there
    /// are none.
    fn first_of(&self, count: usize) -> usize {
        if self.traversal.is_backward() { self.step(count) } else { 0 }
    }
}

impl Cursor for TableCursor {
    fn seek(&mut self, bound: &KeyBound) -> Result<()> {
        let Some(target) = self.block_at(bound)? else {
            self.block = None;
            return Ok(());
        };
        // The current block has been decrypted in place, so it cannot be loaded again.
        if !self.block.as_ref().is_some_and(|current| current.is_same(&target)) {
            self.load(target)?;
        }

        let keys = &self.scratch.keys;
        let rank = bound.key().map_or(keys.count(), |key| keys.rank(key));
        self.position = if self.traversal.is_backward() { self.step(rank) } else { rank };
        self.skip_exhausted_blocks()
    }

    #[inline(always)]
    fn entry(&self) -> Option<Entry<'_>> {
        let keys = &self.scratch.keys;
        self.block.is_some().then(|| keys.assembled_entry(self.position, &self.long_key))
    }

    #[inline]
    fn open(&mut self) -> Result<(&[u8], &[u8])> {
        let Buffers { bytes, keys, decompressed } = &mut *self.scratch;
        let key = keys.assembled_entry(self.position, &self.long_key).key;
        let range = match keys.value(self.position) {
            Value::Inline(value) => return Ok((key, value)),
            Value::Separate(range) => range,
            Value::Pointer(pointer) => {
                if self.traversal == Traversal::Everything {
                    self.table.context.count_streamed(pointer.bytes.into());
                }
                let unit = &mut self.large_value;
                return Ok((key, self.table.read_separated(pointer, key, unit, decompressed)?));
            }
        };

        let unit = if self.window.holds(&range) {
            self.window.get(bytes, &range)
        } else {
            self.table.label.check_before_reading(length(&range))?;
            let unit = first_bytes(&mut self.large_value, length(&range));
            self.table.read(range.start, unit)?;
            if self.traversal == Traversal::Everything {
                self.table.context.count_streamed(unit.len() as u64);
            }
            unit
        };

        let opened = self.table.open_value(&self.index, range.start, key, unit, decompressed);
        let value = self.table.evict_on_error(self.window.range.start, opened)?;
        Ok((key, value))
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        // Without this, each run of a merge would keep a buffer the size of its largest value.
        if self.large_value.len().max(self.scratch.decompressed.len()) > WHOLE_BLOCK_BYTES {
            self.large_value = Vec::new();
            self.scratch.decompressed = Vec::new();
        }

        self.position = self.step(self.position);
        if self.position < self.scratch.keys.count() {
            self.scratch.keys.assemble_key(self.position, &mut self.long_key);
            return Ok(());
        }
        self.skip_exhausted_blocks()
    }

    fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64> {
        let traversal = self.traversal;
        let mut steps = 0;
        while self.entry().is_some_and(|entry| traversal.is_older(entry, bound, sequence)) {
            match self.end_of_old_blocks(sequence) {
                Some(end) => self.seek(traversal.nearer(&end, bound))?,
                None => self.advance()?,
            }
            steps += 1;
        }
        Ok(steps)
    }
}
