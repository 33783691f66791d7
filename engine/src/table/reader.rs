//! An open table: reads each kind of unit from its file, verifies it, and caches the index.
//!
//! Here `read` copies sealed bytes in, `open` verifies and decrypts them, and `load` does both and
//! parses the result, bypassing the index cache.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use sealstone_crypto::{Opener, Verified};
use sealstone_platform::Result;
use sealstone_prover::{MerkleTree, Salts};

use super::aad;
use super::buffer::length;
use super::compression::{decompress, decompressed_bytes};
use super::context::{CIPHER_BYTES, TableContext};
use super::index::{Partition, Root};
use super::key_block::KeyBlock;
use super::merkle::TombstoneTree;
use super::meta::TableMeta;
use super::values::ValueFile;
use crate::cache::{BlockId, Cached, Slots, cache_only};
use crate::storage::{FileGuard, FileLabel, InputFile};
use crate::types::sequence::Sequence;

/// The file of each of a table's value references. Only a salvage or a compaction worker lacks any.
type AttachedFiles = Box<[Option<Arc<ValueFile>>]>;

/// A table. All that it keeps in memory, beyond its manifest record, can be evicted.
pub(crate) struct Table {
    pub meta: Arc<TableMeta>,
    file: Slots<InputFile>,
    index: Slots<TableIndex>,
    pub(super) context: Arc<TableContext>,
    pub(super) label: FileLabel,
    pub guard: FileGuard,
    /// Holding the table keeps these files in place too.
    pub(super) attached_files: OnceLock<AttachedFiles>,
}

/// What every read of a table needs: its cipher, its root, and the cache slots of its index
/// partitions.
pub(super) struct TableIndex {
    opener: Opener,
    salts: Option<Salts>,
    pub root: Root,
    partitions: Slots<Partition>,
    /// It is built only for a proof or a check.
    pub tombstone_tree: Slots<TombstoneTree>,
}

impl TableIndex {
    /// The Merkle tree over the partitions. The table must have Merkle trees.
    pub fn tree(&self) -> &MerkleTree {
        self.root.tree.as_ref().expect("the table has Merkle trees")
    }

    /// The salts of the Merkle leaves. The table must have Merkle trees.
    pub fn salts(&self) -> &Salts {
        self.salts.as_ref().expect("the table has Merkle trees")
    }
}

impl Table {
    /// This touches no file. The first read opens it. To read separated values, the table also needs
    /// [`Table::attach_value_files`].
    pub fn new(meta: Arc<TableMeta>, context: &Arc<TableContext>) -> Arc<Self> {
        let guard = FileGuard::new(&context.files, meta.key.name());
        Self::with_file(meta, context, guard)
    }

    pub(super) fn with_file(
        meta: Arc<TableMeta>,
        context: &Arc<TableContext>,
        guard: FileGuard,
    ) -> Arc<Self> {
        Arc::new(Self {
            file: Slots::new(1, &context.open_files),
            index: Slots::new(1, &context.index_cache),
            context: context.clone(),
            label: context.files.label(meta.key.name()),
            meta,
            guard,
            attached_files: OnceLock::new(),
        })
    }

    /// Gives the entries of a new table the sequence of their bulk load. Nobody else may hold the
    /// table.
    pub fn with_load_sequence(self: Arc<Self>, sequence: Sequence) -> Arc<Self> {
        let mut table = Arc::into_inner(self).expect("the table is not shared yet");
        let meta = Arc::make_mut(&mut table.meta);
        meta.loaded_at = sequence;
        meta.counts.newest = sequence;
        table.index = Slots::new(1, &table.context.index_cache);
        Arc::new(table)
    }

    /// Whether its storage takes hints.
    pub fn is_prefetched(&self) -> bool {
        self.context.files.prefetches
    }

    /// The keys at which the index partitions begin. They cut the table into parts of similar size.
    pub fn partition_starts(&self) -> Result<Vec<Bytes>> {
        let partitions = &self.index()?.root.partitions;
        let start = |child| Bytes::copy_from_slice(partitions.fences.get(child));
        Ok((0..partitions.child_count()).map(start).collect())
    }

    #[inline]
    pub(super) fn file(&self) -> Result<Cached<InputFile>> {
        cache_only::check_may_block()?;
        // The budget counts open files, so each costs 1.
        self.file.get(0, || Ok((self.context.files.open(self.label.name)?, 1)))
    }

    #[inline]
    pub(super) fn index(&self) -> Result<Cached<TableIndex>> {
        self.index.get(0, || {
            let index = self.load_index(self.meta.key.checked_opener(&*self.file()?)?)?;
            let cost = CIPHER_BYTES + index.root.memory_bytes() + index.partitions.memory_bytes();
            Ok((index, cost))
        })
    }

    pub(super) fn load_index(&self, opener: Opener) -> Result<TableIndex> {
        let offset = self.meta.root_offset;
        let mut unit = self.read_to_vec(&(offset..self.meta.file_bytes))?;
        let plain = opener
            .open(offset, aad::ROOT, &mut unit)
            .map_err(|_| self.label.not_genuine(offset))?;
        let root = Root::decode(plain, &self.meta).map_err(|fault| self.label.malformed(fault))?;

        let partitions = Slots::new(root.partitions.child_count(), &self.context.index_cache);
        let salts = if self.meta.layout.proofs {
            Some(self.meta.key.leaf_salts(&self.label)?)
        } else {
            None
        };
        let tombstone_tree = Slots::new(self.meta.roots.iter().len(), &self.context.index_cache);
        Ok(TableIndex { opener, salts, root, partitions, tombstone_tree })
    }

    #[inline]
    pub(super) fn partition(&self, index: &TableIndex, number: usize) -> Result<Cached<Partition>> {
        index.partitions.get(number, || {
            let partition = self.load_partition(index, number)?;
            let cost = partition.memory_bytes();
            Ok((partition, cost))
        })
    }

    pub(super) fn load_partition(&self, index: &TableIndex, number: usize) -> Result<Partition> {
        let partitions = &index.root.partitions;
        let extent = partitions.extent(number);
        let mut unit = self.read_to_vec(&extent.unit)?;
        let plain = self.open_unit(index, extent.unit.start, aad::PARTITION, &mut unit)?;

        let merkle_root = index.root.tree.as_ref().map(|tree| tree.children()[number]);
        Partition::decode(plain, extent.content, partitions.bounds(number), merkle_root, &self.meta)
            .map_err(|fault| self.label.malformed(fault))
    }

    /// Reads the keys of `block` alone, bypassing the block cache, and decodes them into `keys`.
    pub(super) fn load_key_block(
        &self,
        index: &TableIndex,
        partition: &Partition,
        block: usize,
        keys: &mut KeyBlock,
    ) -> Result<()> {
        let mut unit = self.read_to_vec(&partition.blocks.extent(block).unit)?;
        self.open_key_block(index, partition, block, &mut unit, keys)
    }

    /// Verifies `unit`, the sealed key block of `block`, and decodes it into `keys`.
    #[inline]
    pub(super) fn open_key_block(
        &self,
        index: &TableIndex,
        partition: &Partition,
        block: usize,
        unit: &mut [u8],
        keys: &mut KeyBlock,
    ) -> Result<()> {
        let extent = partition.blocks.extent(block);
        let plain = self.open_unit(index, extent.unit.start, aad::KEY_BLOCK, unit)?;
        keys.decode(plain, extent.content, partition.blocks.bounds(block), &self.meta)
            .map_err(|fault| self.label.malformed(fault))
    }

    /// Reads and opens one value, bypassing the block cache. The result owns the buffer that the value
    /// ended up in, so a large value is not copied again.
    pub(super) fn load_value(
        &self,
        index: &TableIndex,
        range: &Range<u64>,
        key: &[u8],
    ) -> Result<Bytes> {
        let mut unit = self.read_to_vec(range)?;
        let mut decompressed = Vec::new();
        let value_bytes =
            self.open_value(index, range.start, key, &mut unit, &mut decompressed)?.len();
        if !decompressed.is_empty() {
            return Ok(decompressed.into());
        }

        let end = unit.len() - index.opener.suite().trailer_bytes();
        Ok(Bytes::from(unit).slice(end - value_bytes..end))
    }

    /// Verifies `unit`, the sealed value of `key`, and only then decompresses it.
    #[inline]
    pub(super) fn open_value<'a>(
        &self,
        index: &TableIndex,
        offset: u64,
        key: &[u8],
        unit: &'a mut [u8],
        decompressed: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let plain = self.open_unit(index, offset, key, unit)?;
        let compression = self.meta.layout.compression;
        self.label.check_before_reading(decompressed_bytes(compression, plain))?;
        decompress(compression, plain, decompressed).map_err(|fault| self.label.malformed(fault))
    }

    #[inline]
    pub(super) fn open_unit<'a>(
        &self,
        index: &TableIndex,
        offset: u64,
        aad: &[u8],
        unit: &'a mut [u8],
    ) -> Result<Verified<'a>> {
        index.opener.open(offset, aad, unit).map_err(|_| self.label.not_genuine(offset))
    }

    #[inline]
    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file()?.read(offset, buffer)
    }

    /// `range` must come from verified data, never from the host, since it sizes an allocation.
    pub(super) fn read_to_vec(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        self.label.check_before_reading(length(range))?;
        let mut bytes = vec![0; length(range)];
        self.read(range.start, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads through the block cache. That knows a range by its start alone, so the range must be a
    /// block's [`range_to_fetch`](super::index_block::Extent::range_to_fetch).
    #[inline]
    pub(super) fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let from_file = |buffer: &mut [u8]| self.read(offset, buffer);
        self.context.block_cache.read(self.block_id(offset), buffer, from_file)
    }

    /// Tells the storage that [`Table::read_cached`] will ask for `range`, unless the cache has it.
    pub(super) fn prefetch_block(&self, range: &Range<u64>) -> Result<()> {
        if !self.context.block_cache.contains(self.block_id(range.start)) {
            self.file()?.prefetch(range.start, length(range));
        }
        Ok(())
    }

    /// Passes `outcome` on. If it is an error, the block at `offset` is dropped from the cache, so
    /// that the next read asks the storage again.
    #[inline]
    pub(super) fn evict_on_error<T>(&self, offset: u64, outcome: Result<T>) -> Result<T> {
        // A cache-only read also fails for a mere miss. Its repeat finds out which it was.
        if outcome.is_err() && !cache_only::is_on() {
            self.context.block_cache.evict(self.block_id(offset));
        }
        outcome
    }

    #[inline]
    fn block_id(&self, offset: u64) -> BlockId {
        BlockId { table: self.meta.key.cache_id(), offset }
    }
}
