//! Builds a table from sorted entries, and decides where its blocks and index partitions end.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::aad;
use super::block_deadlines::DEADLINE_BYTES;
use super::block_pointer::BlockPointer;
use super::block_size::{BlockSize, long_shared_bytes};
use super::compression::Compressor;
use super::context::TableContext;
use super::file_writer::{FileWriter, WrittenFile};
use super::filter::Filter;
use super::index_block::{IndexBlockBuilder, Summary};
use super::key_block::{KeyBlockBuilder, Value};
use super::long_keys::LONG_PREFIX_BYTES;
use super::merkle::TreeBuilder;
use super::meta::{Counts, MAX_VALUE_REFERENCES, TableMeta};
use super::reader::Table;
use super::tombstone_blocks::{RootTombstones, write_blocks};
use super::values::{ValuePointer, ValueReference};
use crate::keys::{FormatVersion, Keyring};
use crate::options::{KeyspaceOptions, Layout, Options, Sealing};
use crate::storage::{FileId, FileKind};
use crate::types::codec::Sink;
use crate::types::deadlines::DeadlineSampler;
use crate::types::entry_kind::EntryKind;
use crate::types::hash::filter_hash;
use crate::types::key_order::{shared_prefix_bytes, successor};
use crate::types::limits::MAX_BLOCK_BYTES;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;
use crate::types::tombstone_layer::{TombstoneLayer, encode_layers, fragments};

const BLOCKS_PER_PARTITION: usize = 128;
/// Even long fences end a partition only after this many blocks, or the root would repeat them all.
const MIN_BLOCKS_PER_PARTITION: usize = 8;
/// Even with per-block sealing a larger value is sealed separately, so that a read of its
/// neighbours does not have to decrypt it.
const MAX_INLINE_BYTES: usize = 64 << 10;
/// A table ends once it points into this many value files. The rest of the limit is for the
/// versions of its last key.
const FULL_VALUE_REFERENCES: usize = MAX_VALUE_REFERENCES / 2;

/// What it takes to create a store's tables: where they go, where their keys come from, and the
/// options.
#[derive(Clone, Copy)]
pub(crate) struct TableFactory<'a> {
    pub context: &'a Arc<TableContext>,
    pub keyring: &'a Keyring,
    pub options: &'a Options,
}

/// Writes one table. If it is dropped unfinished, the file is deleted.
pub(crate) struct TableBuilder {
    file: FileWriter,
    context: Arc<TableContext>,
    layout: Layout,
    compressor: Compressor,
    max_root_bytes: usize,
    /// Once a key block holds this much, further values are sealed separately.
    max_inline_block_bytes: usize,
    counts: Counts,
    deadlines: DeadlineSampler,
    first_key: Option<Bytes>,
    largest_value_bytes: usize,
    value_references: Vec<ValueReference>,
    /// The index of each of those.
    reference_indexes: BTreeMap<FileId, u16>,

    // The current block.
    keys: KeyBlockBuilder,
    block_start: u64,
    block_size: BlockSize,
    block_summary: Summary,

    // The current index partition.
    blocks: IndexBlockBuilder,
    filter_hashes: Vec<u64>,
    partition_start: u64,

    // The root.
    partitions: IndexBlockBuilder,
    trees: Option<Box<TreeBuilder>>,
}

impl TableBuilder {
    pub fn create(factory: TableFactory, keyspace: &KeyspaceOptions) -> Result<Self> {
        let file = FileWriter::create(factory.context, factory.keyring, keyspace, FileKind::Table)?;
        let format = file.format();
        let trees = if keyspace.proofs {
            Some(Box::new(TreeBuilder::new(file.leaf_salts()?)))
        } else {
            None
        };
        let start = file.offset();
        let budget = factory.options.budget;
        let block_bytes = keyspace.block_size.unwrap_or(factory.options.block_bytes);

        let block_bytes = block_bytes.min(budget.block_bytes());
        let max_decoded_bytes = MAX_BLOCK_BYTES.min(budget.inline_block_bytes());
        Ok(Self {
            file,
            context: factory.context.clone(),
            layout: keyspace.layout(),
            compressor: Compressor::new(keyspace.compression),
            max_root_bytes: budget.root_bytes(),
            max_inline_block_bytes: (2 * MAX_BLOCK_BYTES).min(budget.inline_block_bytes()),
            counts: Counts::default(),
            deadlines: DeadlineSampler::default(),
            first_key: None,
            largest_value_bytes: 0,
            value_references: Vec::new(),
            reference_indexes: BTreeMap::new(),
            keys: KeyBlockBuilder { sealing: keyspace.sealing, ..Default::default() },
            block_start: start,
            block_size: BlockSize::new(block_bytes, max_decoded_bytes, format),
            block_summary: Summary::default(),
            blocks: IndexBlockBuilder::new(format),
            filter_hashes: Vec::new(),
            partition_start: start,
            partitions: IndexBlockBuilder::new(format),
            trees,
        })
    }

    pub fn format(&self) -> FormatVersion {
        self.file.format()
    }

    /// The size of what has been sealed so far.
    #[inline]
    pub fn file_bytes(&self) -> u64 {
        self.file.offset()
    }

    /// Whether the table should end here, whatever its size. A reader holds its whole root in memory,
    /// which long keys make large, and its whole list of value files.
    #[inline]
    pub fn is_index_full(&self) -> bool {
        self.partitions.encoded_bytes() >= self.max_root_bytes
            || self.value_references.len() >= FULL_VALUE_REFERENCES
    }

    /// Adds an entry. Keys must ascend, and one key's sequences descend.
    pub fn add(&mut self, key: &[u8], sequence: Sequence, kind: EntryKind<&[u8]>) -> Result<()> {
        if self.begin_entry(key, sequence, kind.map(<[u8]>::len))?
            && let Some(trees) = &mut self.trees
        {
            trees.add(key, sequence, kind);
        }
        let located = kind.try_map(|value| self.store_value(key, value))?;
        self.keys.add(key, sequence, located);
        Ok(())
    }

    /// Like [`TableBuilder::add`], for a put whose value is in a value file. A table with Merkle
    /// trees needs the `value` too.
    pub fn add_pointer(
        &mut self,
        key: &[u8],
        sequence: Sequence,
        deadline: Timestamp,
        pointer: ValuePointer,
        value: Option<&[u8]>,
    ) -> Result<()> {
        assert!(self.file.format() >= FormatVersion::V2, "format 1 has no value files");
        if self.begin_entry(key, sequence, EntryKind::Put(pointer.bytes as usize, deadline))?
            && let Some(trees) = &mut self.trees
        {
            let value = value.expect("the caller has read it");
            trees.add(key, sequence, EntryKind::Put(value, deadline));
        }

        let ValuePointer { file, offset, bytes } = pointer;
        let reference = self.reference_to(file)?;
        self.value_references[usize::from(reference)].bytes += u64::from(bytes);
        self.block_summary.separated_bytes += u64::from(bytes);
        self.block_size.add_pointer(bytes as usize);
        let located = Value::Pointer(BlockPointer { reference, offset, bytes });
        self.keys.add(key, sequence, EntryKind::Put(located, deadline));
        Ok(())
    }

    /// Adds the range tombstones and makes the table durable. The table must hold an entry or a
    /// tombstone. Until a manifest names it, dropping it deletes its file.
    ///
    /// For `covered_bytes`, see [`Counts::covered_bytes`].
    pub fn finish(mut self, layers: &[TombstoneLayer], covered_bytes: u64) -> Result<Arc<Table>> {
        let mut spans: Vec<_> = layers.iter().filter_map(TombstoneLayer::span).collect();
        if let Some(start) = self.first_key.take() {
            let end = successor(&self.keys.last_key);
            self.end_block(&end)?;
            self.end_partition(&end)?;
            spans.push(Span { start, end: KeyBound::Before(end) });
        }
        let span = Span::enclosing(&spans).expect("a table is never empty");

        let in_root = match self.file.format() {
            FormatVersion::V1 => RootTombstones { index: Vec::new(), layers },
            _ => write_blocks(&mut self.file, layers, &span, self.block_size.target_bytes())?,
        };
        let root_offset = self.file_bytes();
        let mut roots = None;
        self.file.seal(aad::ROOT, |out| {
            out.put(&in_root.index);
            self.partitions.finish(out);
            encode_layers(in_root.layers, out);
            if let Some(trees) = &mut self.trees {
                roots = Some(Box::new(trees.end_table(layers, out)));
            }
        })?;

        for fragment in fragments(layers) {
            self.counts.add_range_tombstone(fragment.sequence);
        }
        self.counts.covered_bytes = covered_bytes;

        let WrittenFile { key, guard, file_bytes } = self.file.finish()?;
        let meta = TableMeta {
            key,
            layout: self.layout,
            loaded_at: Sequence::ZERO,
            file_bytes,
            root_offset,
            span,
            counts: self.counts,
            roots,
            largest_value_bytes: self.largest_value_bytes as u64,
            value_references: self.value_references.into(),
            deadlines: self.deadlines.summary(),
        };
        Ok(Table::with_file(Arc::new(meta), &self.context, guard))
    }

    /// Counts an entry, and returns whether it is the first version of its key. `kind` has the size of
    /// its value.
    #[inline]
    fn begin_entry(
        &mut self,
        key: &[u8],
        sequence: Sequence,
        kind: EntryKind<usize>,
    ) -> Result<bool> {
        let is_new_key = self.first_key.is_none() || key != self.keys.last_key;
        if is_new_key {
            self.begin_key(key)?;
        } else {
            self.counts.old_versions += 1;
        }
        self.counts.add_entry(sequence, kind.map(|_| ()));
        let value_bytes = match kind {
            EntryKind::Put(bytes, _) => bytes,
            EntryKind::Delete => 0,
        };
        self.deadlines.add(key.len() + value_bytes + DEADLINE_BYTES, kind.deadline());
        if !kind.deadline().is_never() {
            assert!(self.file.format() >= FormatVersion::V2, "format 1 has no deadlines");
            self.block_size.key_block_bytes += DEADLINE_BYTES;
        }
        self.block_summary.newest = self.block_summary.newest.max(sequence);
        Ok(is_new_key)
    }

    /// The index of `file` among the table's value references. It is added if it is new.
    fn reference_to(&mut self, file: FileId) -> Result<u16> {
        if let Some(index) = self.reference_indexes.get(&file) {
            return Ok(*index);
        }
        let index = u16::try_from(self.value_references.len()).map_err(|_| {
            let message =
                "snapshots keep more versions of one key than a table can hold; drop some";
            Error::new(ErrorKind::Unavailable, message)
        })?;
        self.reference_indexes.insert(file, index);
        self.value_references.push(ValueReference { file, bytes: 0 });
        Ok(index)
    }

    /// Seals `value` as a unit of its own, unless it is to go inside the key block.
    #[inline]
    fn store_value<'a>(&mut self, key: &[u8], value: &'a [u8]) -> Result<Value<'a, usize>> {
        self.largest_value_bytes = self.largest_value_bytes.max(value.len());
        if self.keys.sealing == Sealing::PerBlock
            && value.len() <= MAX_INLINE_BYTES
            && self.block_size.key_block_bytes <= self.max_inline_block_bytes
        {
            self.block_size.key_block_bytes += value.len();
            return Ok(Value::Inline(value));
        }

        let mut stored_bytes = 0;
        self.file.seal(key, |out| {
            let start = out.len();
            self.compressor.compress(value, out);
            stored_bytes = out.len() - start;
        })?;
        Ok(Value::Separate(stored_bytes))
    }

    /// Prepares for the first version of `key`. A full block ends only here, so one key's versions
    /// never span two blocks.
    #[inline]
    fn begin_key(&mut self, key: &[u8]) -> Result<()> {
        let value_bytes = (self.file_bytes() - self.block_start) as usize;
        let long_shared_bytes = long_shared_bytes(key, &self.keys.last_key);
        if self.first_key.is_none() {
            self.first_key = Some(Bytes::copy_from_slice(key));
            self.blocks.begin(key);
            self.partitions.begin(key);
        } else if self.block_size.ends_before(key.len(), long_shared_bytes, value_bytes) {
            // The fence is the shortest prefix of this key that sorts after the last one.
            let fence = &key[..=shared_prefix_bytes(key, &self.keys.last_key)];
            self.end_block(fence)?;
            if self.is_partition_full() {
                self.end_partition(fence)?;
                self.blocks.begin(fence);
            }
        }

        self.block_size.add_key(key.len(), long_shared_bytes);
        self.filter_hashes.push(filter_hash(key));
        Ok(())
    }

    fn is_partition_full(&self) -> bool {
        let block_count = self.blocks.child_count();
        let encoded_bytes = self.blocks.encoded_bytes();
        if encoded_bytes < 2 * self.block_size.target_bytes() {
            return block_count >= BLOCKS_PER_PARTITION;
        }
        let has_long_fences = encoded_bytes >= block_count * LONG_PREFIX_BYTES;
        !has_long_fences
            || block_count >= MIN_BLOCKS_PER_PARTITION
            || encoded_bytes >= self.max_root_bytes
    }

    /// Seals the key block. All its keys must be before `fence`.
    fn end_block(&mut self, fence: &[u8]) -> Result<()> {
        self.keys.deadlines.end_block(&mut self.keys.encoded);
        if let Some(trees) = &mut self.trees {
            trees.end_block(&mut self.keys.encoded);
        }
        let extent = self.file.end_child(self.block_start, aad::KEY_BLOCK, |out| {
            match self.keys.sealing {
                Sealing::PerValue => out.put(&self.keys.encoded),
                Sealing::PerBlock => self.compressor.compress(&self.keys.encoded, out),
            }
        })?;
        self.blocks.push(&extent, std::mem::take(&mut self.block_summary), fence);

        self.keys.encoded.clear();
        self.block_start = extent.unit.end;
        self.block_size.start_block();
        Ok(())
    }

    /// Seals the index partition, whose last block must have ended at `fence`.
    fn end_partition(&mut self, fence: &[u8]) -> Result<()> {
        let summary = self.blocks.summary();
        let extent = self.file.end_child(self.partition_start, aad::PARTITION, |out| {
            self.blocks.finish(out);
            Filter::encode(&self.filter_hashes, out);
            if let Some(trees) = &mut self.trees {
                trees.end_partition(out);
            }
        })?;
        self.partitions.push(&extent, summary, fence);

        self.filter_hashes.clear();
        self.block_start = extent.unit.end;
        self.partition_start = extent.unit.end;
        Ok(())
    }
}
