use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::{Levels, Source};
use crate::base::cursor::{Probe, Walk};
use crate::base::sequence::Sequence;
use crate::base::span::Span;
use crate::base::tombstones::Tombstone;
use crate::memtable::Memtable;
use crate::storage::FileId;

/// Everything that a read consults. Holding a view keeps its memtables and files alive.
#[derive(Clone)]
pub(crate) struct View {
    pub active: Arc<Memtable>,
    pub frozen: Option<Frozen>,
    pub levels: Arc<Levels>,
}

/// A full memtable that waits to be flushed.
#[derive(Clone)]
pub(crate) struct Frozen {
    pub memtable: Arc<Memtable>,
    pub last_sequence: Sequence,
    pub wal: FileId,
}

impl View {
    #[inline]
    pub fn get(&self, key: &[u8], sequence: Sequence) -> Result<Option<Bytes>> {
        let probe = Probe::new(key, sequence);
        if let Some(found) = self.memtables().find_map(|memtable| memtable.get(probe)) {
            return Ok(found.into_value());
        }
        for table in self.levels.runs().iter().filter_map(|run| run.table_for(key)) {
            if let Some(found) = table.get(probe)? {
                return Ok(found.into_value());
            }
        }
        Ok(None)
    }

    /// A source for each memtable and run, newest first.
    pub fn sources(&self, span: &Span, walk: Walk) -> Vec<Source> {
        let runs =
            self.levels.runs().iter().map(|run| Source::run(run, run.overlapping(span), walk));
        self.memtables().map(|memtable| Source::memtable(memtable, walk)).chain(runs).collect()
    }

    pub fn has_range_tombstones(&self) -> bool {
        self.memtables().any(|memtable| memtable.has_range_tombstones())
            || self.levels.runs().iter().any(|run| run.has_range_tombstones)
    }

    /// The newest visible range tombstone over `key` in the sources up to `last_source`, and the
    /// source that holds it.
    pub fn covering(
        &self,
        key: &[u8],
        sequence: Sequence,
        last_source: usize,
    ) -> Result<Option<(usize, Tombstone)>> {
        let in_memtables = self.memtables().map(|memtable| Ok(memtable.covering(key, sequence)));
        let in_runs = self.levels.runs().iter().map(|run| {
            let table = run.has_range_tombstones.then(|| run.table_for(key)).flatten();
            table.map_or(Ok(None), |table| table.covering(key, sequence))
        });
        for (source, found) in in_memtables.chain(in_runs).enumerate().take(last_source + 1) {
            if let Some(tombstone) = found? {
                return Ok(Some((source, tombstone)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        std::iter::once(&self.active).chain(self.frozen.as_ref().map(|frozen| &frozen.memtable))
    }
}
