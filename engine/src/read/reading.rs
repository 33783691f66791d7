use std::sync::Arc;

use sealstone_platform::Result;

use crate::base::cursor::Walk;
use crate::base::sequence::Sequence;
use crate::base::span::Span;
use crate::base::tombstones::Tombstone;
use crate::memtable::Memtable;
use crate::version::{Source, Space};

/// A keyspace as of one sequence.
pub(crate) struct Reading {
    pub space: Arc<Space>,
    pub sequence: Sequence,
    /// A transaction's own writes, whose sequences follow `sequence`, and the last one so far.
    pub overlay: Option<(Arc<Memtable>, Sequence)>,
}

impl Reading {
    /// A source for each memtable and run, newest first.
    pub(super) fn sources(&self, span: &Span, walk: Walk) -> Vec<Source> {
        let walk = if walk.is_backward() { Walk::Backward } else { Walk::Forward };
        let memtables =
            self.memtables().map(|(memtable, seen)| Source::memtable(memtable, walk(seen)));
        let runs = self.space.levels.runs().iter();
        let runs = runs.map(|run| Source::run(run, run.overlapping(span), walk(self.sequence)));
        memtables.chain(runs).collect()
    }

    pub(super) fn has_range_tombstones(&self) -> bool {
        self.memtables().any(|(memtable, _)| memtable.has_range_tombstones())
            || self.space.levels.runs().iter().any(|run| run.has_range_tombstones)
    }

    /// The newest visible range tombstone over `key` in the sources up to `last_source`, and the
    /// source that holds it.
    pub(super) fn covering(
        &self,
        key: &[u8],
        last_source: usize,
    ) -> Result<Option<(usize, Tombstone)>> {
        let in_memtables =
            self.memtables().map(|(memtable, seen)| Ok(memtable.covering(key, seen)));
        let in_runs = self.space.levels.runs().iter().map(|run| {
            let table = run.has_range_tombstones.then(|| run.table_for(key)).flatten();
            table.map_or(Ok(None), |table| table.covering(key, self.sequence))
        });
        for (source, found) in in_memtables.chain(in_runs).enumerate().take(last_source + 1) {
            if let Some(tombstone) = found? {
                return Ok(Some((source, tombstone)));
            }
        }
        Ok(None)
    }

    /// Each with the last sequence that is seen of it.
    #[inline]
    fn memtables(&self) -> impl Iterator<Item = (&Arc<Memtable>, Sequence)> {
        let overlay = self.overlay.iter().map(|(memtable, last)| (memtable, *last));
        overlay.chain(self.space.memtables().map(|memtable| (memtable, self.sequence)))
    }
}
