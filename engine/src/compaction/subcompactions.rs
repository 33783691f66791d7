//! Splits a merge by key range into subcompactions, which run on a thread each.
//!
//! Each thread decrypts, merges and seals its own tables, so no two threads seal under one file
//! key.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use sealstone_platform::Result;

use super::stream::CompactionStream;
use super::tombstone_windows::TombstoneSource;
use crate::read::SourceCursor;
use crate::table::Table;
use crate::types::cursor::Traversal;
use crate::types::span::{KeyBound, Span};
use crate::version::Run;

/// Merges `runs`, which must be newest first, and returns the new tables in key order.
///
/// The calling thread does the first subcompaction, and any for which the system refuses a thread.
pub(super) fn merge(stream: &CompactionStream, runs: &[Arc<Run>]) -> Result<Vec<Arc<Table>>> {
    let spans = split_keys(stream, runs)?;
    let (first_span, other_spans) = spans.split_first().expect("the spans cover all keys");

    thread::scope(|scope| {
        let mut threads = Vec::new();
        for span in other_spans {
            let builder = thread::Builder::new().name("sealstone-merge".into());
            threads.push(builder.spawn_scoped(scope, move || merge_span(stream, runs, span)));
        }

        let mut tables = merge_span(stream, runs, first_span)?;
        for (span, spawned) in other_spans.iter().zip(threads) {
            let outcome = match spawned {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                Err(_) => merge_span(stream, runs, span),
            };
            tables.extend(outcome?);
        }
        Ok(tables)
    })
}

/// Does one subcompaction: merges the part of `runs` that lies in `span`.
fn merge_span(
    stream: &CompactionStream,
    runs: &[Arc<Run>],
    span: &Span,
) -> Result<Vec<Arc<Table>>> {
    let mut sources = Vec::new();
    let mut tombstones = Vec::new();
    for run in runs {
        let overlapping = run.overlapping(span);
        for table in &run.tables[overlapping.clone()] {
            // A merge must pass on nothing that does not hash to the Merkle roots of its inputs.
            table.check_tombstone_root()?;
        }
        if run.has_range_tombstones {
            tombstones.push(TombstoneSource::Run(run, None));
        }
        sources.push(SourceCursor::run(run, overlapping, Traversal::Everything));
    }
    stream.run(span, sources, tombstones)
}

/// Divides all keys into ascending spans that hold similar amounts of input. There is at most one
/// for each compaction thread, and at most one for each half table of input.
fn split_keys(stream: &CompactionStream, runs: &[Arc<Run>]) -> Result<Vec<Span>> {
    let input_bytes: u64 = runs.iter().map(|run| run.file_bytes).sum();
    let half_tables = 2 * input_bytes / stream.split_policy.table_bytes;
    let max_threads = stream.table_factory.options.compaction_threads as u64;
    let count = half_tables.clamp(1, max_threads) as usize;
    if count == 1 {
        return Ok(vec![Span::ALL]);
    }

    // Index partitions cover similar amounts of data, so their first keys sample it evenly.
    let mut samples = Vec::new();
    for table in runs.iter().flat_map(|run| &run.tables) {
        samples.extend(table.partition_starts()?);
    }
    samples.sort();

    let mut spans = Vec::new();
    let mut start = Bytes::new();
    for part in 1..count {
        if let Some(end) = samples.get(part * samples.len() / count)
            && *end != start
        {
            spans.push(Span { start, end: KeyBound::Before(end.clone()) });
            start = end.clone();
        }
    }
    spans.push(Span { start, end: KeyBound::End });
    Ok(spans)
}
