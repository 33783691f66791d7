//! fjall, as an engine of the race.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fjall::config::{
    BloomConstructionPolicy, CompressionPolicy, FilterPolicy, FilterPolicyEntry,
    PartitioningPolicy, PinningPolicy,
};
use fjall::{
    CompressionType, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
    SingleWriterTxDatabase, SingleWriterTxKeyspace,
};

use super::{CACHE_BYTES, Durability, Engine, Setup, WRITE_BUFFER_BYTES, decode_count};

struct Fjall {
    keyspace: Keyspace,
    /// The same keyspace. Only increments pay for a transaction.
    transactional: SingleWriterTxKeyspace,
    db: SingleWriterTxDatabase,
    durability: Durability,
}

/// Indexes and filters are pinned whole outside the cache, like RocksDB's.
pub fn open(folder: &Path, setup: Setup) -> Result<Box<dyn Engine>> {
    ensure!(setup.durability != Durability::Anchored, "fjall has no anchors");
    let is_buffered = setup.durability == Durability::Buffered;
    let db = SingleWriterTxDatabase::builder(folder)
        .cache_size(CACHE_BYTES as u64)
        .journal_compression(CompressionType::None)
        .manual_journal_persist(is_buffered)
        .open()?;
    let transactional = db.keyspace("race", || {
        let separation = KvSeparationOptions::default().compression(CompressionType::None);
        let filter = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0));
        KeyspaceCreateOptions::default()
            .manual_journal_persist(is_buffered)
            .with_kv_separation(setup.has_large_values.then_some(separation))
            .max_memtable_size(WRITE_BUFFER_BYTES as u64)
            .filter_policy(FilterPolicy::all(filter))
            .data_block_compression_policy(CompressionPolicy::all(CompressionType::None))
            .filter_block_partitioning_policy(PartitioningPolicy::all(false))
            .index_block_partitioning_policy(PartitioningPolicy::all(false))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
    })?;
    let keyspace = transactional.inner().clone();
    Ok(Box::new(Fjall { keyspace, transactional, db, durability: setup.durability }))
}

impl Fjall {
    /// Called after a commit and not within it, so that one sync can cover other threads' commits.
    fn sync_if_asked(&self) -> Result<()> {
        if self.durability == Durability::Disk {
            self.db.persist(PersistMode::SyncData)?;
        }
        Ok(())
    }
}

impl Engine for Fjall {
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.keyspace.insert(key, value)?;
        self.sync_if_asked()
    }

    fn put_synced(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.keyspace.insert(key, value)?;
        Ok(self.db.persist(PersistMode::SyncData)?)
    }

    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> Result<()> {
        if let Some(value) = self.keyspace.get(key)? {
            found(&value);
        }
        Ok(())
    }

    fn scan(&self, from: &[u8], count: usize, found: &mut dyn FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.keyspace.range::<&[u8], _>(from..).take(count) {
            let (key, value) = entry.into_inner()?;
            found(&key, &value);
        }
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> Result<()> {
        self.keyspace.remove(key)?;
        self.sync_if_asked()
    }

    fn delete_before(&self, _end: &[u8]) -> Result<()> {
        bail!("fjall has no range deletes")
    }

    /// Single-writer transactions take turns, where optimistic ones would conflict and start again.
    fn increment(&self, key: &[u8]) -> Result<Option<i64>> {
        let sum = self.transactional.update_fetch(key, |old| {
            let count = old.map_or(Some(0), |old| decode_count(old))?;
            Some((count + 1).to_be_bytes().into())
        })?;
        self.sync_if_asked()?;
        let sum = sum.and_then(|sum| decode_count(&sum)).context("the value is no counter")?;
        Ok(Some(sum))
    }

    fn compact(&self) -> Result<()> {
        self.keyspace.rotate_memtable_and_wait()?;
        Ok(self.keyspace.major_compact()?)
    }

    fn table_bytes(&self) -> Result<u64> {
        Ok(self.keyspace.disk_space())
    }
}
