//! One version of one keyspace, and the point read through its memtables and sorted runs.

use std::sync::Arc;

use sealstone_platform::Result;

use super::dead_spans::DeadSpans;
use super::levels::{Levels, PlacedTable};
use crate::manifest::KeyspaceMeta;
use crate::memtable::Memtable;
use crate::types::cursor::LookupKey;
use crate::types::entry_kind::Stored;
use crate::types::fetch::{Fetch, KeyOnly, WithValue};
use crate::types::sequence::Sequence;

/// All that a read of one keyspace consults. Holding it keeps its memtables and files alive.
#[derive(Clone)]
pub(crate) struct KeyspaceVersion {
    pub meta: Arc<KeyspaceMeta>,
    /// The memtable that takes new commits.
    pub active: Arc<Memtable>,
    /// The memtable before that, until it is flushed.
    pub frozen: Option<Arc<Memtable>>,
    pub levels: Arc<Levels>,
    /// The newest commit that FIFO compaction has dropped since the store was opened.
    pub expired: Sequence,
    /// Where scans have found only dead entries.
    pub dead_spans: Arc<DeadSpans>,
}

impl KeyspaceVersion {
    /// A keyspace without tables.
    pub(super) fn new(meta: Arc<KeyspaceMeta>, active: Arc<Memtable>) -> Self {
        Self {
            meta,
            active,
            frozen: None,
            levels: Arc::default(),
            expired: Sequence::ZERO,
            dead_spans: Arc::default(),
        }
    }

    /// Asks each memtable and sorted run, newest first, until one has an entry for `key`. What it finds
    /// may have expired.
    #[inline]
    pub fn get(&self, key: &[u8], sequence: Sequence) -> Result<Option<Stored>> {
        self.fetch::<WithValue>(key, sequence)
    }

    /// Tells the storage of the block that most likely holds `key`.
    pub fn prefetch(&self, key: &[u8]) -> Result<()> {
        let lookup_key = LookupKey::<KeyOnly>::fetching(key, Sequence::LATEST);
        for memtable in self.memtables() {
            if memtable.get(lookup_key)?.is_some() {
                return Ok(());
            }
        }
        for table in self.levels.runs().iter().filter_map(|run| run.table_for(key)) {
            if table.prefetch_key(lookup_key)? {
                break;
            }
        }
        Ok(())
    }

    /// Like [`KeyspaceVersion::get`], with or without the value.
    #[inline]
    pub fn fetch<F: Fetch>(&self, key: &[u8], sequence: Sequence) -> Result<Option<Stored>> {
        let lookup_key = LookupKey::<F>::fetching(key, sequence);
        for memtable in self.memtables() {
            if let Some(found) = memtable.get(lookup_key)? {
                return Ok(found.into_stored());
            }
        }
        for table in self.levels.runs().iter().filter_map(|run| run.table_for(key)) {
            if let Some(found) = table.get(lookup_key)? {
                return Ok(found.into_stored());
            }
        }
        Ok(None)
    }

    pub fn has_deadlines(&self) -> bool {
        self.memtables().any(|memtable| memtable.has_deadlines())
            || self.levels.runs().iter().any(|run| run.has_deadlines)
    }

    /// The last commit that wrote `key` or deleted a range around it, if that is still known. It
    /// reads no value.
    pub fn last_write(&self, key: &[u8]) -> Result<Option<Sequence>> {
        if let Some(sequence) = self.last_unflushed_write(key) {
            return Ok(Some(sequence));
        }
        for table in self.levels.runs().iter().filter_map(|run| run.table_for(key)) {
            if let Some(sequence) = table.last_write(key)? {
                return Ok(Some(sequence));
            }
        }
        Ok(None)
    }

    /// Like [`KeyspaceVersion::last_write`], for the memtables alone.
    pub fn last_unflushed_write(&self, key: &[u8]) -> Option<Sequence> {
        self.memtables().find_map(|memtable| memtable.last_write(key))
    }

    /// Newest first.
    #[inline]
    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        std::iter::once(&self.active).chain(&self.frozen)
    }

    /// How many runs of level 0 wait for compaction. Those of a FIFO keyspace never do.
    pub fn level0_backlog(&self) -> usize {
        if self.meta.options.is_fifo() { 0 } else { self.levels.level0().len() }
    }

    pub(super) fn move_tables(&mut self, removed: &[&PlacedTable], added: &[&PlacedTable]) {
        self.levels = Arc::new(self.levels.with(removed, added));

        let sequences = removed.iter().map(|(_, table)| table.meta.counts.newest);
        let Some(newest_removed) = sequences.max() else { return };
        self.dead_spans = Arc::new(self.dead_spans.valid_after_merging(newest_removed));
        // FIFO tables that nothing replaces have expired.
        if added.is_empty() && self.meta.options.is_fifo() {
            self.expired = self.expired.max(newest_removed);
        }
    }
}
