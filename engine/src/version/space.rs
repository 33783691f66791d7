use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::{Levels, Source};
use crate::base::cursor::{Cursor, Probe, Walk};
use crate::base::sequence::Sequence;
use crate::base::span::Span;
use crate::manifest::KeyspaceMeta;
use crate::memtable::Memtable;

/// All that a read of one keyspace consults. Holding it keeps its memtables and files alive.
#[derive(Clone)]
pub(crate) struct Space {
    pub meta: Arc<KeyspaceMeta>,
    pub active: Arc<Memtable>,
    pub frozen: Option<Arc<Memtable>>,
    pub levels: Arc<Levels>,
    /// The newest commit that FIFO compaction has dropped since the store was opened.
    pub expired: Sequence,
}

impl Space {
    #[inline]
    pub fn get(&self, key: &[u8], sequence: Sequence) -> Result<Option<Bytes>> {
        let probe = Probe::new(key, sequence);
        for memtable in self.memtables() {
            if let Some(found) = memtable.get(probe)? {
                return Ok(found.into_value());
            }
        }
        for table in self.levels.runs().iter().filter_map(|run| run.table_for(key)) {
            if let Some(found) = table.get(probe)? {
                return Ok(found.into_value());
            }
        }
        Ok(None)
    }

    /// Newest first.
    #[inline]
    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        std::iter::once(&self.active).chain(&self.frozen)
    }

    /// How many runs of level 0 wait for compaction, which FIFO's never do.
    pub fn backlog(&self) -> usize {
        if self.meta.options.is_fifo() { 0 } else { self.levels.level0().len() }
    }

    /// Whether any commit after `since`, visible yet or not, wrote inside `spans`, which are a
    /// union. A snapshot must be held at `since`: then compaction keeps every later key's newest
    /// version, or the tombstone over it.
    pub fn has_changed(&self, spans: &[Span], since: Sequence) -> Result<bool> {
        let walk = Walk::Forward(Sequence::LATEST);
        if self.expired > since {
            return Ok(true);
        }
        for memtable in self.memtables() {
            if memtable.range_tombstones_after(since).any(|t| t.span.meets(spans))
                || has_newer_entry(Source::memtable(memtable, walk), spans, since)?
            {
                return Ok(true);
            }
        }
        for run in self.levels.runs().iter().filter(|run| run.newest > since) {
            for (index, table) in run.tables.iter().enumerate() {
                if table.meta.counts.newest <= since || !table.meta.span.meets(spans) {
                    continue;
                }
                let tombstones = table.range_tombstones()?;
                if tombstones.iter().any(|t| t.sequence > since && t.span.meets(spans))
                    || has_newer_entry(Source::run(run, index..index + 1, walk), spans, since)?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

fn has_newer_entry(mut source: Source, spans: &[Span], since: Sequence) -> Result<bool> {
    for (number, span) in spans.iter().enumerate() {
        if number == 0 || source.entry().is_some_and(|entry| *entry.key < *span.start) {
            source.seek(&span.entrance(Walk::Everything))?;
        }
        while let Some(entry) = source.entry().filter(|entry| span.end.is_after(entry.key)) {
            if entry.sequence > since {
                return Ok(true);
            }
            source.advance()?;
        }
    }
    Ok(false)
}
