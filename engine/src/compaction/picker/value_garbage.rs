//! Garbage collection of value files: which to give up, and the merges that empty them.
//!
//! A value file is emptied by rewriting each table that points into it, and its live values with
//! them. One file may be pointed to from every table of the keyspace. So files are emptied in batches,
//! whose live values outweigh the tables that must be rewritten for them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::planner;
use crate::compaction::plan::{Input, Step};
use crate::compaction::reservation::LevelSet;
use crate::options::Options;
use crate::storage::FileId;
use crate::version::{KeyspaceVersion, Levels, ValueFileUsage};

/// While writes go on, garbage is collected once it is this part of a keyspace's files. Waiting that
/// long means that most of each collected file is dead, and little has to be written again.
const EXCESS_GARBAGE_RATIO: f64 = 0.6;
/// A batch has the live values of this many tables' size, or of this many times all tables.
const BATCH_FACTOR: u64 = 4;
/// Values are scattered if they take less than the target size of a table divided by this.
const SCATTERED_DIVISOR: u64 = 16;
/// The fewest small files that are worth combining.
const MIN_SMALL_FILES: usize = 4;
/// With more scattered references than this, a merge gathers some of their values.
const MAX_SCATTERED_REFERENCES: usize = 1024;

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
    garbage_bytes >= options.table_bytes() / SCATTERED_DIVISOR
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
        relocate(keyspace, &self.batch, busy)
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
        let plan = planner::rewrite_in_place(keyspace, run_index, table, files.clone());
        if !busy.intersects(plan.reservation.levels) {
            return Step::Run(plan);
        }
        step = Step::Wait;
    }
    step
}

/// The value files that an ordinary merge of `inputs` should relocate, because they hold only a
/// little for it.
///
/// Otherwise small flushes would leave a file each for ever. And in a large keyspace, each table would
/// come to point into every file, so that the manifest would grow with the square of the data.
pub(super) fn scattered_files(
    keyspace: &KeyspaceVersion,
    options: &Options,
    inputs: &[Input],
) -> BTreeSet<FileId> {
    let tables = inputs.iter().flat_map(|input| &input.run.tables);
    let mut used_bytes = BTreeMap::<FileId, u64>::new();
    for reference in tables.clone().flat_map(|table| &table.meta.value_references) {
        *used_bytes.entry(reference.file).or_default() += reference.bytes;
    }
    used_bytes.retain(|_, bytes| *bytes < options.table_bytes() / SCATTERED_DIVISOR);

    if used_bytes.len() > MAX_SCATTERED_REFERENCES {
        let mut room_bytes = BATCH_FACTOR * options.table_bytes() * tables.count() as u64;
        used_bytes.retain(|_, bytes| {
            room_bytes = room_bytes.saturating_sub(*bytes);
            room_bytes > 0
        });
        return used_bytes.into_keys().collect();
    }

    // Relocating the rest would only leave garbage behind.
    let value_files = &keyspace.levels.value_files;
    used_bytes.retain(|id, bytes| value_files.get(*id).is_some_and(|all| all.live_bytes == *bytes));
    if used_bytes.len() < MIN_SMALL_FILES {
        return BTreeSet::new();
    }
    used_bytes.into_keys().collect()
}
