//! Tiered compaction, which RocksDB calls universal: merges whole runs, and so rewrites less.

use std::ops::Range;
use std::sync::Arc;

use super::planner;
use super::sizes::{total_compensated_bytes, total_data_bytes};
use crate::compaction::plan::Compaction;
use crate::options::Options;
use crate::version::{KeyspaceVersion, Levels, Run};

/// The fewest runs of similar size that are worth a merge.
pub(super) const MIN_MERGE_WIDTH: usize = 4;

/// A run is similar in size to newer ones if it is at most this many times the largest of them.
const MAX_SIZE_RATIO: u64 = 2;

/// Everything is merged once the newer runs together are this many times the size of the oldest.
const MAX_SPACE_AMPLIFICATION: u64 = 2;

/// With this many runs in level 0, some are merged whatever their sizes. It is just below the
/// number at which writers are slowed.
const MAX_RUNS: usize = 10;

/// How many runs are merged when there are too many.
const FORCED_MERGE_WIDTH: usize = 3;

/// Applies the first of three rules that fits:
///
/// 1. If much of the space may be garbage, merge everything into the last level.
/// 2. If enough neighbouring runs of level 0 have similar sizes, merge those.
/// 3. If level 0 has too many runs, merge the smallest neighbours.
pub(super) fn pick(keyspace: &KeyspaceVersion, options: &Options) -> Option<Compaction> {
    if needs_full_merge(&keyspace.levels) {
        return Some(planner::merge_everything(keyspace, options));
    }

    let level0 = keyspace.levels.level0();
    if let Some(runs) = similar_sized_runs(level0) {
        return Some(planner::merge_within_level0(keyspace, options, runs));
    }
    if level0.len() >= MAX_RUNS {
        let runs = smallest_neighbours(level0)?;
        return Some(planner::merge_within_level0(keyspace, options, runs));
    }
    None
}

fn needs_full_merge(levels: &Levels) -> bool {
    let Some((oldest, newer)) = levels.runs().split_last() else { return false };
    let newer_bytes = total_compensated_bytes(levels, newer);

    let freed_bytes = newer_bytes - total_data_bytes(newer);
    if freed_bytes >= oldest.data_bytes {
        // The newer runs seem to delete all of the oldest.
        return true;
    }
    levels.runs().len() >= MIN_MERGE_WIDTH
        && newer_bytes >= MAX_SPACE_AMPLIFICATION * oldest.data_bytes
}

/// The newest stretch of at least [`MIN_MERGE_WIDTH`] runs of similar size. `runs` are newest
/// first.
pub(super) fn similar_sized_runs(runs: &[Arc<Run>]) -> Option<Range<usize>> {
    for first in 0..runs.len() {
        let mut largest_bytes = runs[first].data_bytes;
        let mut end = first + 1;
        while end < runs.len() && runs[end].data_bytes <= MAX_SIZE_RATIO * largest_bytes {
            largest_bytes = largest_bytes.max(runs[end].data_bytes);
            end += 1;
        }
        if end - first >= MIN_MERGE_WIDTH {
            return Some(first..end);
        }
    }
    None
}

/// The [`FORCED_MERGE_WIDTH`] neighbouring runs that are smallest together. The newest win a tie.
fn smallest_neighbours(runs: &[Arc<Run>]) -> Option<Range<usize>> {
    let sizes = runs.windows(FORCED_MERGE_WIDTH).map(total_data_bytes);
    let (first, _) = sizes.enumerate().min_by_key(|(_, bytes)| *bytes)?;
    Some(first..first + FORCED_MERGE_WIDTH)
}
