//! Finds out whether a later commit wrote to keys that a transaction has read.

use std::sync::Arc;

use sealstone_platform::Result;

use super::source::SourceCursor;
use crate::types::cursor::{Cursor, Traversal};
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::version::{KeyspaceVersion, Run};

/// Sources are read at their newest versions, since commits that are not visible yet conflict too.
const NEWEST: Traversal = Traversal::Forward(Sequence::LATEST);

/// Whether any commit after `since` wrote inside `spans`, which must come from [`Span::union`].
///
/// The caller must hold a snapshot at `since`. Then compaction keeps the newest version of each key
/// that was written later, or the range tombstone over it.
pub(crate) fn has_changed(
    keyspace: &KeyspaceVersion,
    spans: &[Span],
    since: Sequence,
) -> Result<bool> {
    // FIFO compaction has dropped later commits, so what they wrote is no longer known.
    if keyspace.expired > since {
        return Ok(true);
    }

    for memtable in keyspace.memtables() {
        if memtable.has_newer_range_tombstone(spans, since) {
            return Ok(true);
        }
        if has_newer_entry(SourceCursor::memtable(memtable, NEWEST), spans, since)? {
            return Ok(true);
        }
    }

    for run in keyspace.levels.runs() {
        if run.newest > since && has_run_changed(run, spans, since)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_run_changed(run: &Arc<Run>, spans: &[Span], since: Sequence) -> Result<bool> {
    for (index, table) in run.tables.iter().enumerate() {
        if table.meta.counts.newest <= since || !table.meta.span.overlaps_any(spans) {
            continue;
        }
        if table.has_newer_range_tombstone(spans, since)? {
            return Ok(true);
        }
        if has_newer_entry(SourceCursor::run(run, index..index + 1, NEWEST), spans, since)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_newer_entry(mut source: SourceCursor, spans: &[Span], since: Sequence) -> Result<bool> {
    for (number, span) in spans.iter().enumerate() {
        // A cursor must not seek backwards, and the last span may have left it in or beyond this
        // one.
        if number == 0 || source.entry().is_some_and(|entry| *entry.key < *span.start) {
            source.seek(&span.seek_bound(NEWEST))?;
        }
        source.skip_older(&span.end, since)?;
        if source.entry().is_some_and(|entry| span.end.is_after(entry.key)) {
            return Ok(true);
        }
    }
    Ok(false)
}
