use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::directory::DirectoryBuilder;
use super::filter::Filter;
use super::key_block::KeyBlockBuilder;
use super::meta::Counts;
use super::output::Output;
use super::{KEY_BLOCK, PARTITION, ROOT, Table, TableContext};
use crate::base::codec::Sink;
use crate::base::cursor::filter_hash;
use crate::base::sequence::Sequence;
use crate::base::span::{Edge, Span, shared_prefix_bytes, successor};
use crate::base::tombstones::Layer;
use crate::keyring::Keyring;

const BLOCKS_PER_PARTITION: usize = 128;

/// Writes one table. If it is dropped unfinished, so is the file.
pub(crate) struct TableBuilder {
    output: Output,
    block_bytes: usize,
    counts: Counts,
    first_key: Option<Bytes>,

    keys: KeyBlockBuilder,
    block_start: u64,
    /// The size of the block's keys before prefix compression.
    block_key_bytes: usize,

    blocks: DirectoryBuilder,
    hashes: Vec<u64>,
    partition_start: u64,
    partitions: DirectoryBuilder,
}

impl TableBuilder {
    pub fn create(context: &Arc<TableContext>, keyring: &Keyring) -> Result<Self> {
        let output = Output::create(context, keyring)?;
        let start = output.offset();
        Ok(Self {
            output,
            block_bytes: context.block_bytes,
            counts: Counts::default(),
            first_key: None,
            keys: KeyBlockBuilder::default(),
            block_start: start,
            block_key_bytes: 0,
            blocks: DirectoryBuilder::default(),
            hashes: Vec::new(),
            partition_start: start,
            partitions: DirectoryBuilder::default(),
        })
    }

    #[inline]
    pub fn file_bytes(&self) -> u64 {
        self.output.offset()
    }

    /// Adds a put, or with no value a delete. Keys ascend, and one key's sequences descend.
    pub fn add(&mut self, key: &[u8], sequence: Sequence, value: Option<&[u8]>) -> Result<()> {
        if self.first_key.is_some() && key == self.keys.last_key {
            self.counts.old_versions += 1;
        } else {
            self.begin_key(key)?;
        }
        self.counts.entries += 1;
        self.keys.add(key, sequence, value.map(<[u8]>::len));
        match value {
            Some(value) => self.output.seal(key, |out| out.put(value)),
            None => {
                self.counts.deletes += 1;
                Ok(())
            }
        }
    }

    /// Blocks end only here, so one key's versions never span two of them.
    #[inline]
    fn begin_key(&mut self, key: &[u8]) -> Result<()> {
        let value_bytes = (self.file_bytes() - self.block_start) as usize;
        if self.first_key.is_none() {
            self.first_key = Some(Bytes::copy_from_slice(key));
            self.blocks.begin(key);
            self.partitions.begin(key);
        } else if value_bytes + self.block_key_bytes >= self.block_bytes {
            let fence = &key[..=shared_prefix_bytes(key, &self.keys.last_key)];
            self.end_block(fence)?;
            if self.blocks.child_count() >= BLOCKS_PER_PARTITION
                || self.blocks.encoded_bytes() >= 2 * self.block_bytes
            {
                self.end_partition(fence)?;
                self.blocks.begin(fence);
            }
        }
        self.block_key_bytes += key.len() + 8;
        self.hashes.push(filter_hash(key));
        Ok(())
    }

    fn end_block(&mut self, fence: &[u8]) -> Result<()> {
        let keys = &mut self.keys.encoded;
        let extent = self.output.end_child(self.block_start, KEY_BLOCK, |out| out.append(keys))?;
        self.blocks.push(&extent, fence);
        (self.block_start, self.block_key_bytes) = (extent.unit.end, 0);
        Ok(())
    }

    fn end_partition(&mut self, fence: &[u8]) -> Result<()> {
        let extent = self.output.end_child(self.partition_start, PARTITION, |out| {
            self.blocks.finish(out);
            Filter::encode(&self.hashes, out);
        })?;
        self.hashes.clear();
        self.partitions.push(&extent, fence);
        (self.block_start, self.partition_start) = (extent.unit.end, extent.unit.end);
        Ok(())
    }

    /// Adds range tombstones, newest layer first, and makes the table durable. It must hold an
    /// entry or a tombstone. It is deleted when dropped, until it is told otherwise.
    pub fn finish(mut self, layers: &[Layer], covered_bytes: u64) -> Result<Arc<Table>> {
        let mut key_span = None;
        if let Some(start) = self.first_key.take() {
            let end = successor(&self.keys.last_key);
            self.end_block(&end)?;
            self.end_partition(&end)?;
            key_span = Some(Span { start, end: Edge::Before(end) });
        }
        let root_offset = self.file_bytes();
        self.output.seal(ROOT, |out| {
            self.partitions.finish(out);
            out.put_varint(layers.len() as u64);
            layers.iter().for_each(|layer| layer.encode(out));
        })?;

        let tombstones = layers.iter().flat_map(Layer::fragments);
        self.counts.range_tombstones = tombstones.clone().count() as u64;
        self.counts.covered_bytes = covered_bytes;
        let span = Span::hull(tombstones.map(|t| &t.span).chain(&key_span));
        let span = span.expect("a table is never empty");
        self.output.finish(root_offset, span, self.counts)
    }
}
