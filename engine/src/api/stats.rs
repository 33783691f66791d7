//! What [`Db::stats`] returns. Counts begin when the store is opened.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use sealstone_platform::Result;

use super::db::Db;
use crate::feed::FeedSource;
use crate::keys::FileKey;
use crate::options::KeyspaceOptions;
use crate::table::{TableMeta, ValueFileMeta};
use crate::types::timestamp::Timestamp;
use crate::version::KeyspaceVersion;

/// What a table's handle takes up beside its record and its two keys.
const TABLE_HANDLE_BYTES: usize = 512;

/// The state of a store, and what it has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// How many operations have been committed over the store's life.
    pub sequence: u64,
    /// In the order of their creation.
    pub keyspaces: Vec<KeyspaceStats>,
    /// The caches.
    pub caches: Caches,
    /// How writers were held back.
    pub stalls: Stalls,
    /// What has been written.
    pub writes: Writes,
    /// About how many bytes of tables have been read from end to end, to verify, merge or copy them.
    /// Compared with the size of the tables, it shows the progress of such a call.
    pub streamed_bytes: u64,
    /// How many deleted entries scans have stepped over one by one. A jump over many counts as one.
    /// A scan is counted when it ends or is dropped.
    #[doc(alias("internal_delete_skipped_count", "tombstones"))]
    pub dead_entries_stepped: u64,
    /// How many merges a [worker](crate::Builder::compactor) has done.
    pub offloaded_compactions: u64,
    /// How many merges the worker failed at, which the store then did itself.
    pub failed_offloads: u64,
    /// An estimate of the trusted memory in use: memtables, the index cache, the block cache's
    /// slots and the records of tables. Iterators, batches and running compactions add to it.
    pub trusted_memory_bytes: u64,
    /// The data key that has been in use the longest, if any file has one.
    pub oldest_data_key: Option<DataKey>,
    /// The [store's time](Db::time), if it has ever had a deadline. This asks no trusted clock for a new
    /// reading, so it can be behind.
    pub time: Option<SystemTime>,
}

/// One keyspace's tables and value files. Commits that are not flushed yet are not counted.
#[derive(Clone)]
#[non_exhaustive]
pub struct KeyspaceStats {
    /// Its name, which `Debug` leaves out.
    pub name: String,
    /// Its options.
    pub options: KeyspaceOptions,
    /// Whether it can be used. If not, its levels and value files may be left out.
    pub state: KeyspaceState,
    /// The levels that are not empty, newest first.
    pub levels: Vec<Level>,
    /// The files of its [separated values](crate::ValueSeparation).
    pub value_files: ValueFiles,
}

/// Whether a keyspace can be used. Only an [erasable](KeyspaceOptions::erasable) one is ever not open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyspaceState {
    /// It can be read and written.
    Open,
    /// The store was opened without the [source](crate::Builder::keyspace_secrets) of its secret, or with
    /// another. That source may have destroyed the secret.
    Locked,
    /// Its secret is gone, or the store has given its data up.
    Erased,
}

/// What the [change feed](crate::Changes) keeps, from [`Db::change_feed_stats`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChangeFeed {
    /// How much it was [told to retain](crate::Builder::retain_changes).
    pub retention_bytes: u64,
    /// The size of the logs that are kept only for it. The commits that are not flushed yet add to that.
    pub retained_bytes: u64,
    /// It has every commit after this sequence.
    pub starts_after: u64,
}

/// The value files of a keyspace.
#[doc(alias("blob files"))]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ValueFiles {
    /// How many there are.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
    /// How much of that no table points to any more. A value that is overwritten or deleted counts
    /// only once a compaction has dropped its pointer.
    pub garbage_bytes: u64,
}

/// One level of a keyspace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Level {
    /// From 0 to 6.
    pub level: usize,
    /// How many sorted runs a read may have to ask. Only level 0 has more than one.
    pub runs: usize,
    /// How many files there are.
    pub tables: usize,
    /// Their size, without the value files that they point into.
    pub bytes: u64,
    /// Their entries, with deletes and old versions.
    pub entries: u64,
}

/// The index cache and the block cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caches {
    /// What the index cache holds.
    pub index_bytes: u64,
    /// How often a root or an index partition had to be read.
    pub index_misses: u64,
    /// What the block cache holds.
    pub block_bytes: u64,
    /// How often a block came from it.
    pub block_hits: u64,
    /// How often a block was not found there.
    pub block_misses: u64,
    /// How many tables and value files are open.
    pub open_files: usize,
}

/// How writers were held back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stalls {
    /// How often they were made to sleep because level 0 was piling up.
    pub slowdowns: u64,
    /// For how long in all.
    pub slowdown_time: Duration,
    /// How often they had to wait for a flush or a compaction to end.
    pub stops: u64,
}

/// What has been written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Writes {
    /// The keys and values of all commits but bulk loads.
    pub committed_bytes: u64,
    /// The tables and value files of bulk loads.
    pub loaded_bytes: u64,
    /// The records of the WALs.
    pub wal_bytes: u64,
    /// How many flushes wrote tables.
    pub flushes: u64,
    /// The size of those, and of their value files.
    pub flushed_bytes: u64,
    /// How many compactions ended.
    pub compactions: u64,
    /// The size of the tables and value files that they wrote.
    pub compacted_bytes: u64,
}

/// The key of one table, value file or WAL.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataKey {
    /// Its id in hexadecimal, as in the file's header.
    pub id: String,
    /// The name of its file.
    pub file: String,
    /// When it was made, by the host's clock.
    pub issued: SystemTime,
}

impl Writes {
    /// Bytes written to files for each byte that was committed or loaded, if any was.
    pub fn amplification(&self) -> Option<f64> {
        let given = self.committed_bytes + self.loaded_bytes;
        let written =
            self.loaded_bytes + self.wal_bytes + self.flushed_bytes + self.compacted_bytes;
        (given > 0).then(|| written as f64 / given as f64)
    }
}

impl Db {
    /// The state of the store, and what it has done since it was opened. It reads no file and waits
    /// for no writer, and also works after a failure.
    #[doc(alias("metrics", "properties", "statistics"))]
    pub fn stats(&self) -> Result<Stats> {
        let store = self.store();
        let tree = &store.tree;
        let version = tree.version()?;
        let counters = &tree.counters;
        let context = &tree.tables;
        let blocks = context.block_cache.usage();

        let record_bytes = |meta: &TableMeta| {
            let reference_bytes = size_of_val(&*meta.value_references);
            size_of_val(meta) + meta.span.key_bytes() + reference_bytes + TABLE_HANDLE_BYTES
        };
        let trusted_bytes = version.frozen.as_ref().map_or(0, |frozen| frozen.memory_bytes)
            + version.tables().map(|table| record_bytes(&table.meta)).sum::<usize>()
            + version.value_files().count() * (size_of::<ValueFileMeta>() + TABLE_HANDLE_BYTES)
            + context.index_cache.used()
            + context.block_cache.trusted_bytes();

        Ok(Stats {
            sequence: tree.visible().0,
            keyspaces: version.keyspaces().map(|keyspace| KeyspaceStats::of(keyspace)).collect(),
            caches: Caches {
                index_bytes: context.index_cache.used() as u64,
                index_misses: context.index_cache.loads(),
                block_bytes: blocks.bytes,
                block_hits: blocks.hits,
                block_misses: blocks.misses,
                open_files: context.open_files.used(),
            },
            stalls: Stalls {
                slowdowns: counters.slowdowns.get(),
                slowdown_time: Duration::from_micros(counters.slowdown_micros.get()),
                stops: counters.stalls.get(),
            },
            writes: Writes {
                committed_bytes: counters.committed_bytes.get(),
                loaded_bytes: counters.loaded_bytes.get(),
                wal_bytes: counters.wal_bytes.get(),
                flushes: counters.flushes.get(),
                flushed_bytes: counters.flushed_bytes.get(),
                compactions: counters.compactions.get(),
                compacted_bytes: counters.compacted_bytes.get(),
            },
            streamed_bytes: context.streamed_bytes.load(Relaxed),
            dead_entries_stepped: counters.dead_entries_stepped.get(),
            offloaded_compactions: counters.offloaded_compactions.get(),
            failed_offloads: counters.failed_offloads.get(),
            trusted_memory_bytes: trusted_bytes as u64 + counters.memtable_bytes.get(),
            oldest_data_key: store.oldest_file().as_ref().map(DataKey::of),
            time: Some(tree.time.time_to_record())
                .filter(|time| *time > Timestamp::ZERO)
                .and_then(Timestamp::to_system_time),
        })
    }

    /// What the change feed keeps, or `None` if it is off. Unlike [`Db::stats`], this may wait for a
    /// write to the manifest.
    pub fn change_feed_stats(&self) -> Result<Option<ChangeFeed>> {
        self.store().read_feed(|state, _| {
            let feed = &state.feed;
            feed.is_on().then(|| ChangeFeed {
                retention_bytes: feed.retained_bytes,
                retained_bytes: feed.logs().map(|log| log.file_bytes).sum(),
                starts_after: feed.start.0,
            })
        })
    }
}

impl KeyspaceStats {
    fn of(keyspace: &KeyspaceVersion) -> Self {
        let mut levels: Vec<Level> = Vec::new();
        for (index, run) in keyspace.levels.runs().iter().enumerate() {
            let (level, _) = keyspace.levels.place(index);
            let mut sum = levels.pop_if(|last| last.level == level).unwrap_or_default();
            sum.level = level;
            sum.runs += 1;
            sum.tables += run.tables.len();
            sum.bytes += run.file_bytes;
            sum.entries += run.tables.iter().map(|table| table.meta.counts.entries).sum::<u64>();
            levels.push(sum);
        }

        let in_use = &keyspace.levels.value_files;
        let value_files = ValueFiles {
            files: in_use.iter().len(),
            bytes: in_use.file_bytes(),
            garbage_bytes: in_use.garbage_bytes(),
        };
        let name = keyspace.meta.name.to_string();
        let state = match &keyspace.meta.secret {
            Some(secret) if secret.is_gone() => KeyspaceState::Erased,
            Some(secret) if secret.key().is_none() => KeyspaceState::Locked,
            _ => KeyspaceState::Open,
        };
        Self { name, options: keyspace.meta.options, state, levels, value_files }
    }

    /// The size of all its tables and value files.
    pub fn bytes(&self) -> u64 {
        self.levels.iter().map(|level| level.bytes).sum::<u64>() + self.value_files.bytes
    }
}

impl DataKey {
    fn of(key: &FileKey) -> Self {
        Self {
            id: key.header.dek_id.to_string(),
            file: key.name().to_string(),
            issued: key.issued(),
        }
    }
}

impl fmt::Debug for KeyspaceStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("KeyspaceStats");
        fields.field("options", &self.options).field("state", &self.state);
        fields.field("levels", &self.levels);
        fields.field("value_files", &self.value_files).finish_non_exhaustive()
    }
}
