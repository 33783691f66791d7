//! What one read sees: the memtables and sorted runs of a keyspace, as of one sequence.

use std::sync::Arc;

use sealstone_platform::Result;

use super::source::SourceCursor;
use crate::memtable::Memtable;
use crate::table::TombstonePage;
use crate::types::cursor::{Direction, Traversal};
use crate::types::range_tombstone::RangeTombstone;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::types::tombstone_layer::covering;
use crate::version::{DeadSpans, KeyspaceVersion, Run};

/// A keyspace as of one sequence and one time. Its sources are numbered from the newest: the overlay, the
/// memtables, and then the runs.
#[derive(Clone)]
pub(crate) struct ReadView {
    pub keyspace: Arc<KeyspaceVersion>,
    pub sequence: Sequence,
    /// If the clock could not be read, a read fails only once it meets a deadline.
    pub time: Result<Timestamp>,
    pub overlay: Option<Overlay>,
}

/// A transaction's own writes, whose sequences follow that of its snapshot.
#[derive(Clone)]
pub(crate) struct Overlay {
    pub memtable: Arc<Memtable>,
    /// The sequence of the last write.
    pub last: Sequence,
    /// The spans that are dead only with these writes.
    pub dead_spans: Arc<DeadSpans>,
}

/// For each run, the range tombstones around the last key that a scan has asked about.
#[derive(Default)]
pub(super) struct TombstonePages(Vec<Option<TombstonePage>>);

/// A range tombstone, and the number of the source that holds it.
pub(super) struct SourceTombstone {
    pub source: usize,
    pub tombstone: RangeTombstone,
}

impl ReadView {
    #[inline]
    pub fn has_passed(&self, deadline: Timestamp) -> Result<bool> {
        Ok(!deadline.is_never() && deadline <= self.time.clone()?)
    }

    /// A cursor for each source, in order.
    pub(super) fn sources(&self, span: &Span, direction: Direction) -> Vec<SourceCursor> {
        let memtables = self.memtables().map(|(memtable, visible)| {
            SourceCursor::memtable(memtable, Traversal::visible_at(visible, direction))
        });
        let traversal = Traversal::visible_at(self.sequence, direction);
        let runs =
            self.runs().iter().map(|run| SourceCursor::run(run, run.overlapping(span), traversal));
        memtables.chain(runs).collect()
    }

    pub(super) fn has_range_tombstones(&self) -> bool {
        self.memtables().any(|(memtable, _)| memtable.has_range_tombstones())
            || self.runs().iter().any(|run| run.has_range_tombstones)
    }

    /// The newest visible range tombstone over `key` in the sources up to and including
    /// `last_source`.
    pub(super) fn covering_tombstone(
        &self,
        key: &[u8],
        last_source: usize,
        pages: &mut TombstonePages,
    ) -> Result<Option<SourceTombstone>> {
        pages.0.resize_with(self.runs().len(), || None);
        let in_memtables = self
            .memtables()
            .map(|(memtable, visible)| Ok(memtable.covering_tombstone(key, visible)));
        let runs = self.runs().iter().zip(&mut pages.0);
        let in_runs = runs.map(|(run, page)| self.tombstone_in_run(run, key, page));

        for (source, found) in in_memtables.chain(in_runs).enumerate().take(last_source + 1) {
            if let Some(tombstone) = found? {
                return Ok(Some(SourceTombstone { source, tombstone }));
            }
        }
        Ok(None)
    }

    pub(super) fn is_overlay(&self, source: usize) -> bool {
        source == 0 && self.overlay.is_some()
    }

    #[inline]
    fn tombstone_in_run(
        &self,
        run: &Run,
        key: &[u8],
        page: &mut Option<TombstonePage>,
    ) -> Result<Option<RangeTombstone>> {
        if !run.has_range_tombstones {
            return Ok(None);
        }
        let page = run.turn_to_tombstone_page(page, key)?;
        Ok(covering(&page.layers, key, self.sequence).map(|found| found.to_tombstone()))
    }

    /// The overlay and the memtables, each with the sequence at which it is read.
    #[inline]
    pub(super) fn memtables(&self) -> impl Iterator<Item = (&Arc<Memtable>, Sequence)> {
        let overlay = self.overlay.iter().map(|overlay| (&overlay.memtable, overlay.last));
        overlay.chain(self.keyspace.memtables().map(|memtable| (memtable, self.sequence)))
    }

    #[inline]
    pub(super) fn runs(&self) -> &[Arc<Run>] {
        self.keyspace.levels.runs()
    }
}
