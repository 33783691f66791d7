//! RocksDB, as an engine of the race.

use std::path::Path;

use anyhow::{Result, ensure};
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBCompressionType,
    MergeOperands, Options, ReadOptions, WriteBatch, WriteOptions,
};

use super::{CACHE_BYTES, Durability, Engine, Setup, WRITE_BUFFER_BYTES, bytes_of, decode_count};

/// The size from which Sealstone separates values.
const MIN_BLOB_BYTES: u64 = 4 << 10;

struct RocksDb {
    db: DB,
    // Made once, where the crate's plain methods would allocate them for every call.
    read: ReadOptions,
    write: WriteOptions,
    synced_write: WriteOptions,
}

/// Indexes and filters stay outside the cache, as is RocksDB's default and to its advantage.
pub fn open(
    folder: &Path,
    compression: DBCompressionType,
    setup: Setup,
) -> Result<Box<dyn Engine>> {
    ensure!(setup.durability != Durability::Anchored, "RocksDB has no anchors");
    let cache = Cache::new_hyper_clock_cache(CACHE_BYTES, 0);
    let mut table = BlockBasedOptions::default();
    table.set_bloom_filter(10.0, false);
    table.set_block_cache(&cache);
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(compression);
    options.set_write_buffer_size(WRITE_BUFFER_BYTES);
    options.set_manual_wal_flush(setup.durability == Durability::Buffered);
    if setup.has_counters {
        options.set_merge_operator_associative("add", add_counts);
    }
    if setup.has_large_values {
        options.set_enable_blob_files(true);
        options.set_min_blob_size(MIN_BLOB_BYTES);
        options.set_enable_blob_gc(true);
        options.set_blob_cache(&cache);
    }

    let mut synced_write = WriteOptions::default();
    synced_write.set_sync(true);
    let read = ReadOptions::default();
    let mut write = WriteOptions::default();
    write.set_sync(setup.durability == Durability::Disk);
    Ok(Box::new(RocksDb { db: DB::open(&options, folder)?, read, write, synced_write }))
}

fn add_counts(_key: &[u8], old: Option<&[u8]>, operands: &MergeOperands) -> Option<Vec<u8>> {
    let sum: Option<i64> = old.into_iter().chain(operands).map(decode_count).sum();
    Some(sum?.to_be_bytes().to_vec())
}

impl Engine for RocksDb {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.put_opt(key, value, &self.write)?)
    }

    fn put_synced(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.put_opt(key, value, &self.synced_write)?)
    }

    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> Result<()> {
        if let Some(value) = self.db.get_pinned_opt(key, &self.read)? {
            found(&value);
        }
        Ok(())
    }

    fn scan(&self, from: &[u8], count: usize, found: &mut dyn FnMut(&[u8], &[u8])) -> Result<()> {
        let mut cursor = self.db.raw_iterator();
        cursor.seek(from);
        for remaining in (0..count).rev() {
            let Some((key, value)) = cursor.item() else { break };
            found(key, value);
            if remaining > 0 {
                cursor.next();
            }
        }
        Ok(cursor.status()?)
    }

    fn delete(&self, key: &[u8]) -> Result<()> {
        Ok(self.db.delete_opt(key, &self.write)?)
    }

    fn delete_before(&self, end: &[u8]) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.delete_range(&[][..], end);
        Ok(self.db.write_opt(batch, &self.write)?)
    }

    /// A merge only records the operand. The adding is left to reads, flushes and compactions.
    fn increment(&self, key: &[u8]) -> Result<Option<i64>> {
        self.db.merge_opt(key, 1_i64.to_be_bytes(), &self.write)?;
        Ok(None)
    }

    fn compact(&self) -> Result<()> {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.db.flush()?;
        self.db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
        Ok(())
    }

    fn table_bytes(&self) -> Result<u64> {
        Ok(bytes_of(self.db.path(), "sst")? + bytes_of(self.db.path(), "blob")?)
    }
}
