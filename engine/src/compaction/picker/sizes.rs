//! The measures of size that the pickers compare. Each counts a table with its separated values.

use std::sync::Arc;

use crate::table::TableMeta;
use crate::types::span::Span;
use crate::version::{Levels, Run};

/// A table's size, plus the space that its deletes and range deletes are likely to free in the last
/// level. Tombstones are tiny, so by file size alone they would wait long to be compacted.
pub(super) fn compensated_bytes(levels: &Levels, table: &TableMeta) -> u64 {
    let last_level = levels.last_level();
    let tables_below = &last_level.tables[last_level.overlapping(&table.span)];
    let Some(sample) = tables_below.first() else { return table.data_bytes() };

    // Each delete is assumed to remove one entry of average size.
    let entry_bytes = sample.meta.data_bytes() / sample.meta.counts.entries.max(1);
    let deleted_bytes = table.counts.deletes.saturating_mul(entry_bytes);
    let freed_bytes = deleted_bytes.saturating_add(table.counts.covered_bytes);
    table.data_bytes() + freed_bytes.min(overlap_bytes(last_level, &table.span))
}

/// The sum of [`compensated_bytes`] over all tables of `runs`.
pub(super) fn total_compensated_bytes(levels: &Levels, runs: &[Arc<Run>]) -> u64 {
    let tables = runs.iter().flat_map(|run| &run.tables);
    tables.map(|table| compensated_bytes(levels, &table.meta)).sum()
}

pub(super) fn total_data_bytes(runs: &[Arc<Run>]) -> u64 {
    runs.iter().map(|run| run.data_bytes).sum()
}

/// The size of the tables of `run` that overlap `span`.
pub(super) fn overlap_bytes(run: &Run, span: &Span) -> u64 {
    run.tables[run.overlapping(span)].iter().map(|table| table.meta.data_bytes()).sum()
}
