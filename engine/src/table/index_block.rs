//! An index block: the list of a root's partitions, or of a partition's blocks.
//!
//! It is encoded as the number of children, the first fence, and for each child the length of its
//! content, the length of its unit, from format 2 on its [`Summary`], and the fence that ends it.
//! Without children it is just the number.

use std::ops::Range;

use sealstone_crypto::MAX_SEALED_BYTES;

use super::buffer::length;
use super::meta::TableMeta;
use crate::keys::FormatVersion;
use crate::types::codec::{Decoder, OUT_OF_RANGE, Parsed, Sink, ensure};
use crate::types::fence_pointers::FencePointers;
use crate::types::limits::MAX_BOUND_BYTES;
use crate::types::sequence::Sequence;

/// Up to this size a block is fetched with one read. Beyond it, its values are read one by one.
pub(super) const WHOLE_BLOCK_BYTES: usize = 64 << 10;

/// Where one child is in the file.
#[derive(Clone)]
pub(super) struct Extent {
    /// A block's sealed values, or a partition's blocks.
    pub content: Range<u64>,
    /// The key block or the index partition, which follows the content and describes it.
    pub unit: Range<u64>,
}

impl Extent {
    pub fn whole(&self) -> Range<u64> {
        self.content.start..self.unit.end
    }

    /// What is read and cached of a block in order to open its keys: all of it, unless it is large.
    #[inline]
    pub fn range_to_fetch(&self) -> Range<u64> {
        if length(&self.whole()) <= WHOLE_BLOCK_BYTES { self.whole() } else { self.unit.clone() }
    }
}

/// What a child holds, as far as that can be of use without reading it.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    /// The newest sequence of its entries.
    pub newest: Sequence,
    /// The size of the separated values that its entries point to.
    pub separated_bytes: u64,
}

impl Summary {
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.newest = self.newest.max(other.newest);
        self.separated_bytes += other.separated_bytes;
    }

    fn decode(input: &mut Decoder) -> Parsed<Self> {
        // This many of the largest value files would not overflow a sum of summaries.
        const MAX_SEPARATED_BYTES: u64 = MAX_SEALED_BYTES << 16;
        let newest = Sequence::decode(input)?;
        Ok(Self { newest, separated_bytes: input.varint()?.min(MAX_SEPARATED_BYTES) })
    }
}

/// Children that lie back to back in the file. Child `i` holds the keys from fence `i` up to
/// fence `i + 1`.
pub(super) struct IndexBlock {
    pub fences: FencePointers,
    /// Each child's start and the start of its unit, and then the end of the last child.
    offsets: Box<[u64]>,
    /// Each child's summary. They are kept only for a table with range tombstones or pointers.
    summaries: Box<[Summary]>,
}

impl IndexBlock {
    #[inline]
    pub fn child_count(&self) -> usize {
        self.offsets.len() / 2
    }

    #[inline]
    pub fn extent(&self, child: usize) -> Extent {
        let offsets = &self.offsets[2 * child..2 * child + 3];
        Extent { content: offsets[0]..offsets[1], unit: offsets[1]..offsets[2] }
    }

    /// Whether the child may have an entry that is newer than `sequence`.
    #[inline]
    pub fn may_have_newer(&self, child: usize, sequence: Sequence) -> bool {
        self.summaries.get(child).is_none_or(|summary| summary.newest > sequence)
    }

    /// The size of the child and of the separated values that it points to.
    pub fn data_bytes(&self, child: usize) -> u64 {
        let separated_bytes =
            self.summaries.get(child).map_or(0, |summary| summary.separated_bytes);
        length(&self.extent(child).whole()) as u64 + separated_bytes
    }

    /// The range that the child's keys are in.
    #[inline]
    pub fn bounds(&self, child: usize) -> Range<&[u8]> {
        self.fences.get(child)..self.fences.get(child + 1)
    }

    /// `range`, widened to the whole of each block that it cuts, unless that block is large.
    pub fn widen_to_blocks(&self, range: Range<u64>) -> Range<u64> {
        let start = self.small_block_cut_at(range.start).map_or(range.start, |block| block.start);
        let end = self.small_block_cut_at(range.end).map_or(range.end, |block| block.end);
        start..end
    }

    /// The block that has bytes on both sides of `offset`, if it is small enough to be fetched
    /// whole.
    fn small_block_cut_at(&self, offset: u64) -> Option<Range<u64>> {
        let child = self.offsets.partition_point(|start| *start <= offset).checked_sub(1)? / 2;
        if child >= self.child_count() {
            return None;
        }
        let block = self.extent(child).whole();
        (block.start < offset && length(&block) <= WHOLE_BLOCK_BYTES).then_some(block)
    }

    /// The outermost fences, if there are children.
    pub fn outer_bounds(&self) -> Option<Range<&[u8]>> {
        (self.child_count() > 0).then(|| self.fences.get(0)..self.fences.get(self.child_count()))
    }

    pub fn memory_bytes(&self) -> usize {
        self.fences.memory_bytes() + size_of_val(&*self.offsets) + size_of_val(&*self.summaries)
    }

    /// The children must fill `content` exactly, so that no byte of a table goes unverified.
    pub fn decode(input: &mut Decoder, content: Range<u64>, table: &TableMeta) -> Parsed<Self> {
        let has_summaries = table.format() >= FormatVersion::V2;
        let needs_summaries =
            table.counts.range_tombstones > 0 || !table.value_references.is_empty();
        let mut summaries = Vec::new();

        // A child takes at least three bytes, which bounds the allocations.
        let count = input.size(input.rest().len() / 3)?;
        let mut fences = Vec::with_capacity(count + 1);
        let mut offsets = Vec::with_capacity(2 * count + 1);
        let mut offset = content.start;
        offsets.push(offset);
        if count > 0 {
            fences.push(input.string(MAX_BOUND_BYTES)?);
        }

        for _ in 0..count {
            let unit_start = offset.checked_add(input.varint()?).ok_or(OUT_OF_RANGE)?;
            offset = unit_start.checked_add(input.varint()?).ok_or(OUT_OF_RANGE)?;
            offsets.extend([unit_start, offset]);
            if has_summaries {
                let mut summary = Summary::decode(input)?;
                // A bulk load's entries were written before they had a sequence.
                summary.newest = summary.newest.max(table.loaded_at);
                summaries.extend(needs_summaries.then_some(summary));
            }
            fences.push(input.string(MAX_BOUND_BYTES)?);
        }

        ensure(offset == content.end, "an index does not cover its blocks")?;
        ensure(fences.is_sorted_by(|a, b| a < b), "index keys are out of order")?;
        let fences = FencePointers::new(&fences);
        Ok(Self { fences, offsets: offsets.into(), summaries: summaries.into() })
    }
}

pub(super) struct IndexBlockBuilder {
    has_summaries: bool,
    /// The sum of the children's summaries.
    summary: Summary,
    count: usize,
    encoded: Vec<u8>,
}

impl IndexBlockBuilder {
    pub fn new(format: FormatVersion) -> Self {
        let has_summaries = format >= FormatVersion::V2;
        Self { has_summaries, summary: Summary::default(), count: 0, encoded: Vec::new() }
    }

    /// Sets the first fence. Call it once, before the first child is pushed.
    pub fn begin(&mut self, fence: &[u8]) {
        self.encoded.put_string(fence);
    }

    pub fn push(&mut self, extent: &Extent, summary: Summary, end_fence: &[u8]) {
        self.encoded.put_varint(length(&extent.content) as u64);
        self.encoded.put_varint(length(&extent.unit) as u64);
        if self.has_summaries {
            self.encoded.put_varint(summary.newest.0);
            self.encoded.put_varint(summary.separated_bytes);
        }
        self.encoded.put_string(end_fence);
        self.summary.add(summary);
        self.count += 1;
    }

    pub fn child_count(&self) -> usize {
        self.count
    }

    pub fn encoded_bytes(&self) -> usize {
        self.encoded.len()
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// Writes the index block to `out`, and starts an empty one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.summary = Summary::default();
        out.put_varint(std::mem::take(&mut self.count) as u64);
        out.append(&mut self.encoded);
    }
}
