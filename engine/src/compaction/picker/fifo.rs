//! FIFO compaction: drops the oldest runs once a keyspace is over its size limit.
//!
//! All runs of a FIFO keyspace stay in level 0, in order of age.

use std::sync::Arc;

use super::planner;
use super::tiered::{MIN_MERGE_WIDTH, similar_sized_runs};
use crate::compaction::plan::Compaction;
use crate::options::Options;
use crate::version::{KeyspaceVersion, Run};

/// Only runs smaller than the size limit divided by this are merged. So small flushes leave few
/// files, and yet a merged run, which expires all at once, is a small part of the keyspace.
const SMALL_RUN_DIVISOR: u64 = 64;

/// Drops the oldest runs that do not fit in `max_bytes`. If all fit, merges small new runs.
pub(super) fn pick(
    keyspace: &KeyspaceVersion,
    options: &Options,
    max_bytes: u64,
) -> Option<Compaction> {
    let runs = keyspace.levels.runs();

    // The newest run stays even if it is over the limit by itself.
    let kept_runs = count_fitting(runs, max_bytes).max(1);
    if kept_runs < runs.len() {
        return Some(planner::expire_runs_from(keyspace, kept_runs));
    }

    let small_bytes = (max_bytes / SMALL_RUN_DIVISOR).min(options.table_bytes() / 4);
    let small_runs = runs.iter().take_while(|run| run.data_bytes < small_bytes).count();
    let first = similar_sized_runs(&runs[..small_runs])?.start;
    Some(planner::merge_within_level0(keyspace, options, first..first + MIN_MERGE_WIDTH))
}

/// How many of the newest runs fit in `max_bytes` together.
fn count_fitting(runs: &[Arc<Run>], max_bytes: u64) -> usize {
    let mut total_bytes = 0;
    for (index, run) in runs.iter().enumerate() {
        total_bytes += run.data_bytes;
        if total_bytes > max_bytes {
            return index;
        }
    }
    runs.len()
}
