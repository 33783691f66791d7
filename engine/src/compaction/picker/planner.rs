//! Turns a picker's choice of tables into a complete plan.
//!
//! Runs are given by their index in `Levels::runs`, which lists them newest first.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::level_targets::LAST_LEVEL;
use super::scattered_values::scattered_files;
use crate::compaction::plan::{Compaction, Input, Merge, Method};
use crate::compaction::split_policy::SplitPolicy;
use crate::manifest::{LEVELS, Position};
use crate::options::Options;
use crate::storage::FileId;
use crate::table::Table;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::version::{KeyspaceVersion, Levels, Run};

/// A table is small if it is below the target size of a table divided by this.
const SMALL_TABLE_DIVISOR: u64 = 16;

/// Merges or moves all of level 0, which must not be empty, into `base_level`.
pub(super) fn push_level0_down(
    keyspace: &KeyspaceVersion,
    options: &Options,
    base_level: usize,
) -> Compaction {
    let inputs = whole_runs(keyspace, 0..keyspace.levels.level0().len());
    push_down(keyspace, options, inputs, base_level)
}

/// Merges or moves some `tables` of `level`, which must not be 0, into the next level. Tables of
/// the last level are rewritten in place.
pub(super) fn push_tables_down(
    keyspace: &KeyspaceVersion,
    options: &Options,
    level: usize,
    tables: Range<usize>,
) -> Compaction {
    let inputs = vec![part_of_level(keyspace, level, tables)];
    if level == LAST_LEVEL {
        return merge_into_level(keyspace, options, inputs, LAST_LEVEL);
    }
    push_down(keyspace, options, inputs, level + 1)
}

/// Merges neighbouring `runs` of level 0 into one, which takes the place of the newest of them.
pub(super) fn merge_within_level0(
    keyspace: &KeyspaceVersion,
    options: &Options,
    runs: Range<usize>,
) -> Compaction {
    let is_bottommost = runs.end == keyspace.levels.runs().len();
    let inputs = whole_runs(keyspace, runs);
    let merge = Merge {
        is_bottommost,
        split_policy: SplitPolicy::by_size(options.table_bytes()),
        may_offload: true,
        relocated: scattered_files(keyspace, options, &inputs),
    };
    let output = inputs[0].position;
    Compaction::new(&keyspace.meta, inputs, output, Method::Merge(merge))
}

/// Merges every run into the last level.
pub(super) fn merge_everything(keyspace: &KeyspaceVersion, options: &Options) -> Compaction {
    let inputs = whole_runs(keyspace, 0..keyspace.levels.runs().len());
    merge_into_level(keyspace, options, inputs, LAST_LEVEL)
}

/// Rewrites one `table` of the run at `run_index` under a new key, and leaves it in that run. Its
/// values in the `relocated` files are rewritten too.
pub(super) fn rewrite_in_place(
    keyspace: &KeyspaceVersion,
    options: &Options,
    run_index: usize,
    table: &Arc<Table>,
    relocated: BTreeSet<FileId>,
) -> Compaction {
    let split_policy = if relocated.is_empty() {
        SplitPolicy::NONE
    } else {
        SplitPolicy::for_rewrite(table.meta.file_bytes, options)
    };
    let merge = Merge {
        is_bottommost: false,
        split_policy,
        // Changing the key would be in vain if a worker learnt the new one.
        may_offload: false,
        relocated,
    };
    merge_in_place(keyspace, run_index, table, merge)
}

/// Rewrites one `table` of the run at `run_index` without its expired entries, and leaves it in that run.
pub(super) fn purge_in_place(
    keyspace: &KeyspaceVersion,
    run_index: usize,
    table: &Arc<Table>,
) -> Compaction {
    let older_runs = &keyspace.levels.runs()[run_index + 1..];
    let merge = Merge {
        is_bottommost: older_runs.iter().all(|run| run.overlapping(&table.meta.span).is_empty()),
        split_policy: SplitPolicy::NONE,
        may_offload: true,
        relocated: BTreeSet::new(),
    };
    merge_in_place(keyspace, run_index, table, merge)
}

fn merge_in_place(
    keyspace: &KeyspaceVersion,
    run_index: usize,
    table: &Arc<Table>,
    merge: Merge,
) -> Compaction {
    let position = run_position(keyspace, run_index);
    let inputs = vec![Input { position, run: Run::new(vec![table.clone()]) }];
    Compaction::new(&keyspace.meta, inputs, position, Method::Merge(merge))
}

/// Drops the run at `first_run` and all older ones.
pub(super) fn expire_runs_from(keyspace: &KeyspaceVersion, first_run: usize) -> Compaction {
    let run_count = keyspace.levels.runs().len();
    let inputs = whole_runs(keyspace, first_run..run_count);
    // Nothing is written. The position only makes the reservation reach the oldest run.
    let output = run_position(keyspace, run_count - 1);
    Compaction::new(&keyspace.meta, inputs, output, Method::Expire)
}

/// Takes `inputs` into a deeper level: by a trivial move if that will do, or else by a merge with
/// the tables that they overlap there.
fn push_down(
    keyspace: &KeyspaceVersion,
    options: &Options,
    mut inputs: Vec<Input>,
    output_level: usize,
) -> Compaction {
    let small_bytes = options.table_bytes() / SMALL_TABLE_DIVISOR;
    let span = key_span(&inputs);
    let output_run = keyspace.levels.level(output_level);
    let overlapped = output_run.overlapping(&span);

    if !overlapped.is_empty() || !can_form_one_run(&inputs, small_bytes) {
        let tables = with_small_neighbours(output_run, overlapped, small_bytes);
        inputs.push(part_of_level(keyspace, output_level, tables));
        return merge_into_level(keyspace, options, inputs, output_level);
    }

    // No later compaction is bound to rewrite bottommost tables, so their garbage must go now.
    let is_bottommost = tables_below(&keyspace.levels, output_level, &span).is_empty();
    if is_bottommost && tables_of(&inputs).any(|table| table.meta.has_garbage()) {
        return merge_into_level(keyspace, options, inputs, output_level);
    }

    Compaction::new(&keyspace.meta, inputs, level_position(keyspace, output_level), Method::Move)
}

/// Whether the input tables can join a level as they are: they do not overlap each other, and
/// they are not small on average.
fn can_form_one_run(inputs: &[Input], small_bytes: u64) -> bool {
    let run = Run::new(tables_of(inputs).cloned().collect());
    let average_bytes = run.file_bytes / run.tables.len() as u64;
    run.is_disjoint() && average_bytes >= small_bytes
}

/// Widens a range of `run`'s tables by one on each side where that table is small. Otherwise a
/// program that opens the store, writes a little and closes it would leave one more file each time.
fn with_small_neighbours(run: &Run, mut tables: Range<usize>, small_bytes: u64) -> Range<usize> {
    let is_small = |index: usize| run.tables[index].meta.file_bytes < small_bytes;
    if tables.start > 0 && is_small(tables.start - 1) {
        tables.start -= 1;
    }
    if tables.end < run.tables.len() && is_small(tables.end) {
        tables.end += 1;
    }
    tables
}

/// `inputs` must include every table of `output_level` that they overlap.
fn merge_into_level(
    keyspace: &KeyspaceVersion,
    options: &Options,
    inputs: Vec<Input>,
    output_level: usize,
) -> Compaction {
    let below = tables_below(&keyspace.levels, output_level, &key_span(&inputs));
    let boundaries = below.iter().map(|table| table.meta.span.start.clone()).collect();
    let merge = Merge {
        is_bottommost: below.is_empty(),
        split_policy: SplitPolicy { table_bytes: options.table_bytes(), boundaries },
        may_offload: true,
        relocated: scattered_files(keyspace, options, &inputs),
    };
    let output = level_position(keyspace, output_level);
    Compaction::new(&keyspace.meta, inputs, output, Method::Merge(merge))
}

/// The tables that overlap `span` in the first level below `level` that has any.
fn tables_below<'a>(levels: &'a Levels, level: usize, span: &Span) -> &'a [Arc<Table>] {
    for deeper_level in level + 1..LEVELS {
        let run = levels.level(deeper_level);
        let tables = &run.tables[run.overlapping(span)];
        if !tables.is_empty() {
            return tables;
        }
    }
    &[]
}

fn whole_runs(keyspace: &KeyspaceVersion, runs: Range<usize>) -> Vec<Input> {
    let input = |index| Input {
        position: run_position(keyspace, index),
        run: keyspace.levels.runs()[index].clone(),
    };
    runs.map(input).collect()
}

fn part_of_level(keyspace: &KeyspaceVersion, level: usize, tables: Range<usize>) -> Input {
    let run = Run::new(keyspace.levels.level(level).tables[tables].to_vec());
    Input { position: level_position(keyspace, level), run }
}

fn run_position(keyspace: &KeyspaceVersion, run_index: usize) -> Position {
    let (level, rank) = keyspace.levels.place(run_index);
    Position::new(keyspace.meta.id, level, rank)
}

/// The position of the one run of `level`, which must not be 0.
fn level_position(keyspace: &KeyspaceVersion, level: usize) -> Position {
    Position::new(keyspace.meta.id, level, Sequence::ZERO)
}

fn tables_of(inputs: &[Input]) -> impl Iterator<Item = &Arc<Table>> {
    inputs.iter().flat_map(|input| &input.run.tables)
}

/// The smallest span that covers all input tables.
fn key_span(inputs: &[Input]) -> Span {
    Span::enclosing(tables_of(inputs).map(|table| &table.meta.span))
        .expect("a compaction has inputs")
}
