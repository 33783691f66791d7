//! Checks a worker's answer, and the tables that it names, before the store installs them.
//!
//! The checks confine a worker to its job's files, key range and commits. They do not show that it
//! kept every entry: the worker is trusted with the data of its job.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::messages::{Job, decode_answer};
use crate::compaction::stream::covered_bytes;
use crate::keys::FileKey;
use crate::table::{Table, TableContext, TableMeta};
use crate::types::codec::{Malformed, Parsed, ensure};
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::version::Levels;

/// Decodes the answer to `job`, whose encoding is `job_bytes`, and returns the records of the
/// outputs if they fit the job. It reads no file.
pub(super) fn check_answer(job: &Job, job_bytes: &[u8], answer: &[u8]) -> Parsed<Vec<TableMeta>> {
    let outputs = decode_answer(job_bytes, answer, job.store, job.format)?;

    let headers = outputs.iter().map(|output| output.key.header);
    let reserved_headers = job.outputs.iter().take(outputs.len()).map(|key| key.header);
    ensure(headers.eq(reserved_headers), "it names files that are not the job's")?;

    let are_disjoint = outputs.is_sorted_by(|a, b| !a.span.end.is_after(&b.span.start));
    ensure(are_disjoint, "its tables overlap")?;

    let inputs = || job.runs.iter().flatten();
    let input_span =
        Span::enclosing(inputs().map(|input| &input.span)).expect("a compaction has inputs");
    let newest_input = inputs().map(|input| input.counts.newest).max().unwrap_or_default();
    for output in &outputs {
        let is_inside = output.span.intersect(&input_span) == output.span;
        ensure(is_inside, "its keys are outside those of the inputs")?;

        let is_no_newer =
            output.counts.newest <= newest_input && output.loaded_at == Sequence::ZERO;
        ensure(is_no_newer, "it holds later commits than the inputs")?;

        ensure(output.layout == job.keyspace.layout(), "its tables have another layout")?;
    }

    let mut unclaimed_bytes = BTreeMap::<_, u64>::new();
    for reference in inputs().flat_map(|input| &input.value_references) {
        *unclaimed_bytes.entry(reference.file).or_default() += reference.bytes;
    }
    for reference in outputs.iter().flat_map(|output| &output.value_references) {
        let unclaimed = unclaimed_bytes.get_mut(&reference.file);
        let unclaimed = unclaimed.filter(|bytes| **bytes >= reference.bytes);
        *unclaimed.ok_or(Malformed("it points to values that the inputs do not"))? -=
            reference.bytes;
    }
    Ok(outputs)
}

/// Opens the table that a worker wrote under `reserved_key`, and authenticates its index. Until the
/// table is installed, dropping it deletes its file.
pub(super) fn open_output(
    record: TableMeta,
    reserved_key: &FileKey,
    context: &Arc<TableContext>,
    levels: &Levels,
) -> Result<Arc<Table>> {
    // Only the salt is taken from the worker's record of the key.
    let mut meta = TableMeta { key: reserved_key.with_salt_of(&record.key), ..record };
    let mut table = Table::new(Arc::new(meta.clone()), context);
    table.verify_index()?;

    // The worker does not know the last level, so it could not estimate what range deletes free.
    let tombstones = table.load_tombstones()?;
    if !tombstones.is_empty() {
        meta.counts.covered_bytes = covered_bytes(levels, &tombstones);
        table = Table::new(Arc::new(meta), context);
    }
    table.attach_value_files(|id| levels.value_files.file(id));
    table.guard.set_unrecorded();
    Ok(table)
}

pub(super) fn refusal(finding: &str) -> Error {
    Error::new(ErrorKind::Untrusted, format!("the compactor's answer is refused: {finding}"))
}
