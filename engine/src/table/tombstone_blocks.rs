//! The blocks in which a table of format 2 keeps its range tombstones, if it has many.
//!
//! The blocks divide the table's keys among them, and each holds all layers, cut to its part. So a
//! read of one key needs one block. They lie just before the root, which lists each with its first
//! key and its length. A table with few range tombstones has them in the root itself.

use std::ops::Range;

use bytes::Bytes;
use sealstone_platform::Result;

use super::aad;
use super::file_writer::FileWriter;
use super::meta::TableMeta;
use crate::keys::HEADER_BYTES;
use crate::types::codec::{Decoder, OUT_OF_RANGE, Parsed, Sink, ensure};
use crate::types::fence_pointers::FencePointers;
use crate::types::key_order::shared_prefix_bytes;
use crate::types::limits::MAX_BOUND_BYTES;
use crate::types::span::{KeyBound, Span};
use crate::types::tombstone_layer::{
    LayerCutter, TombstoneLayer, encode_layers, fragments, join_pages,
};

/// A point read decrypts one block and searches it from the start, so blocks are small.
const BLOCK_BYTES: usize = 1 << 10;
/// If a fragment's keys are larger than this on average, blocks grow in proportion. The root lists a
/// key for each block, and would otherwise outgrow the index cache.
const USUAL_FRAGMENT_BYTES: usize = 32;
const MAX_GROWTH_FACTOR: usize = 16;

/// The root's list of the blocks. Block `i` has the keys from start `i` up to the next, or to the end
/// of the table.
pub(super) struct TombstoneIndex {
    starts: FencePointers,
    /// Where each block begins, and then where the root does.
    offsets: Box<[u64]>,
}

impl TombstoneIndex {
    /// The list of a table that has no such blocks.
    pub fn empty(table: &TableMeta) -> Self {
        Self { starts: FencePointers::default(), offsets: [table.root_offset].into() }
    }

    pub fn decode(input: &mut Decoder, table: &TableMeta) -> Parsed<Self> {
        let blocks = input.list(|input| Ok((input.string(MAX_BOUND_BYTES)?, input.varint()?)))?;
        let starts: Vec<_> = blocks.iter().map(|(start, _)| *start).collect();
        let is_ordered = starts.is_sorted_by(|a, b| a < b)
            && starts.first().is_none_or(|first| **first == *table.span.start)
            && starts.last().is_none_or(|last| table.span.end.is_after(last));
        ensure(is_ordered, "its blocks of range tombstones are out of order")?;

        let mut offsets = vec![table.root_offset; blocks.len() + 1];
        for (index, (_, bytes)) in blocks.iter().enumerate().rev() {
            offsets[index] = offsets[index + 1].checked_sub(*bytes).ok_or(OUT_OF_RANGE)?;
        }
        ensure(offsets[0] >= HEADER_BYTES as u64, "an index does not cover its blocks")?;
        Ok(Self { starts: FencePointers::new(&starts), offsets: offsets.into() })
    }

    #[inline]
    pub fn block_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Where the first block begins, or without blocks the root.
    pub fn start_offset(&self) -> u64 {
        self.offsets[0]
    }

    /// The block of a key that is inside the table's span, if the table has blocks.
    #[inline]
    pub fn block_for(&self, key: &[u8]) -> Option<usize> {
        if self.block_count() == 0 {
            return None;
        }
        self.starts.rank(key).checked_sub(1)
    }

    pub fn range(&self, block: usize) -> Range<u64> {
        self.offsets[block]..self.offsets[block + 1]
    }

    pub fn span(&self, block: usize, table: &TableMeta) -> Span {
        let start = Bytes::copy_from_slice(self.starts.get(block));
        let is_last = block + 1 == self.block_count();
        let end = if is_last {
            table.span.end.clone()
        } else {
            KeyBound::before(self.starts.get(block + 1))
        };
        Span { start, end }
    }

    pub fn memory_bytes(&self) -> usize {
        self.starts.memory_bytes() + size_of_val(&*self.offsets)
    }
}

/// What the root says of a table's range tombstones.
pub(super) struct RootTombstones<'a> {
    /// The encoded list of the blocks.
    pub index: Vec<u8>,
    /// The tombstones that are in no block.
    pub layers: &'a [TombstoneLayer],
}

/// Writes `layers` as blocks, unless they would fill only one. `table_span` must enclose them.
pub(super) fn write_blocks<'a>(
    file: &mut FileWriter,
    layers: &'a [TombstoneLayer],
    table_span: &Span,
    block_bytes: usize,
) -> Result<RootTombstones<'a>> {
    let block_bytes = block_bytes.min(BLOCK_BYTES) * growth_factor(layers);
    let cuts = LayerCutter::new(block_bytes).cuts(layers);
    let mut index = Vec::new();
    if cuts.is_empty() {
        index.put_varint(0);
        return Ok(RootTombstones { index, layers });
    }

    index.put_varint(cuts.len() as u64 + 1);
    let mut start = table_span.start.clone();
    for cut in cuts.into_iter().map(Some).chain([None]) {
        let end = cut.map_or(KeyBound::End, |cut| KeyBound::before(shortened(cut, &start, layers)));
        let span = Span { start, end };
        let offset = file.offset();
        file.seal(aad::TOMBSTONE_BLOCK, |out| encode_layers(&join_pages([layers], &span), out))?;
        index.put_string(&span.start);
        index.put_varint(file.offset() - offset);

        let KeyBound::Before(next_start) = span.end else { break };
        start = next_start;
    }
    Ok(RootTombstones { index, layers: &[] })
}

fn growth_factor(layers: &[TombstoneLayer]) -> usize {
    let key_bytes: usize = fragments(layers).map(|fragment| fragment.key_bytes()).sum();
    let mean_bytes = key_bytes / fragments(layers).count().max(1);
    (mean_bytes / USUAL_FRAGMENT_BYTES).clamp(1, MAX_GROWTH_FACTOR)
}

/// The shortest prefix of `cut` that is after `block_start`, and after each fragment that begins
/// before `cut`. It is `cut` itself if that is inside a fragment.
fn shortened<'a>(cut: &'a [u8], block_start: &[u8], layers: &[TombstoneLayer]) -> &'a [u8] {
    let mut last_key = block_start;
    for layer in layers {
        let mut begun = (0..layer.rank(cut)).rev().map(|index| layer.get(index));
        let Some(previous) = begun.find(|fragment| fragment.start < cut) else { continue };
        match previous.end.key() {
            Some(end) if end < cut => last_key = last_key.max(end),
            _ => return cut,
        }
    }
    &cut[..=shared_prefix_bytes(last_key, cut)]
}
