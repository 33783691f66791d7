//! Garbage collection of value files: which to give up, and the merges that empty them.
//!
//! A value file is emptied by rewriting each table that points into it, and its live values with
//! them. One file may be pointed to from every table of the keyspace. So files are emptied in batches,
//! whose live values outweigh the tables that must be rewritten for them.

use std::collections::{BTreeSet, VecDeque};

use super::planner;
use crate::compaction::plan::Step;
use crate::compaction::reservation::LevelSet;
use crate::options::Options;
use crate::storage::FileId;
use crate::version::{KeyspaceVersion, Levels, ValueFileUsage};

/// While writes go on, garbage is collected once it is this part of a keyspace's files. Waiting that
/// long means that most of each collected file is dead, and little has to be written again.
const EXCESS_GARBAGE_RATIO: f64 = 0.6;
/// A batch has the live values of this many tables' size, or of this many times all tables.
const BATCH_FACTOR: u64 = 4;
/// Less garbage than the target size of a table divided by this is not worth a collection.
const MIN_GARBAGE_DIVISOR: u64 = 16;

/// Which value files a collection gives up.
#[derive(Clone, Copy)]
pub(super) enum Victims {
    /// Each that has any garbage, or that the keyspace's options would no longer write.
    AllOutdated,
    /// Each of which more than this part is garbage.
    WithGarbageAbove(f64),
    /// The worst, until no more than this part of the keyspace's files is garbage.
    UntilGarbageIs(f64),
}

/// A collection that is under way.
pub(super) struct Collection {
    /// The files that are being emptied.
    batch: BTreeSet<FileId>,
    /// Those of later batches, worst first.
    waiting: VecDeque<FileId>,
}

/// Whether the keyspace's value files need collecting even while the store is busy.
pub(crate) fn has_excess_value_garbage(keyspace: &KeyspaceVersion, options: &Options) -> bool {
    let garbage_bytes = keyspace.levels.value_files.garbage_bytes();
    garbage_bytes >= options.table_bytes() / MIN_GARBAGE_DIVISOR
        && garbage_bytes as f64 > EXCESS_GARBAGE_RATIO * keyspace.levels.file_bytes() as f64
}

impl Collection {
    pub fn new(keyspace: &KeyspaceVersion, victims: Victims) -> Self {
        let mut files: Vec<_> = keyspace.levels.value_files.iter().collect();
        files.sort_by(|a, b| b.garbage_ratio().total_cmp(&a.garbage_ratio()));

        let options = &keyspace.meta.options;
        match victims {
            Victims::AllOutdated => files.retain(|usage| {
                usage.garbage_bytes() > 0
                    || usage.file.meta.compression != options.compression
                    || options.separation_threshold().is_none()
            }),
            Victims::WithGarbageAbove(ratio) => files.retain(|usage| usage.garbage_ratio() > ratio),
            Victims::UntilGarbageIs(ratio) => {
                files.truncate(count_to_reach(ratio, &keyspace.levels, &files))
            }
        }
        let waiting = files.iter().map(|usage| usage.file.meta.id()).collect();
        Self { batch: BTreeSet::new(), waiting }
    }

    /// The next step, which the caller must run before it asks again.
    pub fn next(&mut self, keyspace: &KeyspaceVersion, options: &Options, busy: LevelSet) -> Step {
        let value_files = &keyspace.levels.value_files;
        self.batch.retain(|id| value_files.get(*id).is_some());
        if self.batch.is_empty() {
            let waiting = std::iter::from_fn(|| self.waiting.pop_front());
            let live = waiting.filter_map(|id| value_files.get(id));
            self.batch = next_batch(live, |usage| usage.live_bytes, keyspace, options);
        }
        relocate(keyspace, options, &self.batch, busy)
    }
}

/// How many of `worst_first` must go for the garbage to fall to `ratio` of the keyspace's files.
fn count_to_reach(ratio: f64, levels: &Levels, worst_first: &[&ValueFileUsage]) -> usize {
    let mut file_bytes = levels.file_bytes();
    let mut garbage_bytes = levels.value_files.garbage_bytes();
    let mut count = 0;
    while garbage_bytes as f64 > ratio * file_bytes as f64 {
        let freed_bytes = worst_first[count].garbage_bytes();
        file_bytes -= freed_bytes;
        garbage_bytes -= freed_bytes;
        count += 1;
    }
    count
}

/// Takes as many of `files` as make one batch, with their size as `bytes_of` gives it.
pub(super) fn next_batch<'a>(
    files: impl Iterator<Item = &'a ValueFileUsage>,
    bytes_of: impl Fn(&ValueFileUsage) -> u64,
    keyspace: &KeyspaceVersion,
    options: &Options,
) -> BTreeSet<FileId> {
    let batch_bytes = BATCH_FACTOR * options.table_bytes().max(keyspace.levels.table_bytes());
    let mut batch = BTreeSet::new();
    let mut bytes = 0;
    for usage in files {
        batch.insert(usage.file.meta.id());
        bytes += bytes_of(usage);
        if bytes >= batch_bytes {
            break;
        }
    }
    batch
}

/// Plans to rewrite one table that points into `files`, and the values that it has there.
pub(super) fn relocate(
    keyspace: &KeyspaceVersion,
    options: &Options,
    files: &BTreeSet<FileId>,
    busy: LevelSet,
) -> Step {
    if files.is_empty() {
        return Step::Done;
    }
    let mut step = Step::Done;
    for (run_index, run) in keyspace.levels.runs().iter().enumerate() {
        let mut tables = run.tables.iter();
        let Some(table) = tables.find(|table| {
            table.meta.value_references.iter().any(|reference| files.contains(&reference.file))
        }) else {
            continue;
        };
        let plan = planner::rewrite_in_place(keyspace, options, run_index, table, files.clone());
        if !busy.intersects(plan.reservation.levels) {
            return Step::Run(plan);
        }
        step = Step::Wait;
    }
    step
}
