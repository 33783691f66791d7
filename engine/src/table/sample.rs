//! Finds what a table has at some position among its bytes, for estimates of garbage.

use sealstone_platform::Result;

use super::buffer::length;
use super::index_block::IndexBlock;
use super::key_block::KeyBlock;
use super::reader::Table;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;

/// What some byte of a table is spent on.
pub(crate) enum Sampled {
    Entry {
        key: Vec<u8>,
        sequence: Sequence,
        kind: EntryKind,
    },
    /// The range tombstones, and the root and the header with them.
    RangeTombstones,
    /// The root or the header.
    Overhead,
}

impl Table {
    /// `position` counts the bytes of the table and of its separated values, as
    /// [`TableMeta::data_bytes`](super::TableMeta::data_bytes) does. An index partition counts towards
    /// the entries that it lists. It reads one key block, and no value.
    pub fn sample(&self, position: u64) -> Result<Sampled> {
        let index = self.index()?;
        let partitions = &index.root.partitions;
        let Some((number, position)) = locate(child_sizes(partitions), position) else {
            let has_tombstones = self.meta.counts.range_tombstones > 0;
            return Ok(if has_tombstones { Sampled::RangeTombstones } else { Sampled::Overhead });
        };

        let partition = self.partition(&index, number)?;
        let blocks = &partition.blocks;
        let (block, position) = locate_wrapping(child_sizes(blocks), position);
        let mut keys = KeyBlock::default();
        self.load_key_block(&index, &partition, block, &mut keys)?;

        let value_sizes = (0..keys.count()).map(|entry| keys.value_bytes(entry));
        let key_bytes = blocks.data_bytes(block).saturating_sub(value_sizes.clone().sum());
        let key_bytes = key_bytes.min(length(&blocks.extent(block).unit) as u64);
        let bytes_per_key = (key_bytes / keys.count() as u64).max(1);
        let (entry, _) = locate_wrapping(value_sizes.map(|bytes| bytes + bytes_per_key), position);

        let mut key_buffer = Vec::new();
        let entry = keys.entry(entry, &mut key_buffer);
        Ok(Sampled::Entry { key: entry.key.to_vec(), sequence: entry.sequence, kind: entry.kind })
    }
}

fn child_sizes(children: &IndexBlock) -> impl Iterator<Item = u64> + Clone {
    (0..children.child_count()).map(|child| children.data_bytes(child))
}

/// The item that `position` falls into, and the position within that.
fn locate(sizes: impl Iterator<Item = u64>, mut position: u64) -> Option<(usize, u64)> {
    for (index, bytes) in sizes.enumerate() {
        if position < bytes {
            return Some((index, position));
        }
        position -= bytes;
    }
    None
}

/// Like [`locate`], but a position beyond the end starts again at the first item. There must be one.
fn locate_wrapping(sizes: impl Iterator<Item = u64> + Clone, position: u64) -> (usize, u64) {
    let total_bytes = sizes.clone().fold(0, u64::saturating_add);
    locate(sizes, position % total_bytes.max(1)).unwrap_or_default()
}
