//! Which tables are rewritten under new keys, and how.

use super::fixture::{Lsm, describe, describe_keys, merge_of, table};
use crate::compaction::picker::rekey;
use crate::compaction::plan::{Compaction, Step};
use crate::options::CompactionStyle;
use crate::storage::FileName;

/// The files of the tables with these key ranges, in any keyspace.
fn files_of(lsm: &Lsm, key_ranges: &[&str]) -> Vec<FileName> {
    let tables = lsm.version.tables().filter(|table| key_ranges.contains(&&*describe_keys(table)));
    tables.map(|table| table.meta.key.name()).collect()
}

fn next_step(lsm: &Lsm, due: &[FileName]) -> Step {
    rekey(&lsm.version, &lsm.options, &lsm.busy, &|key| due.contains(&key.name()))
}

fn next_plan(lsm: &Lsm, due: &[FileName]) -> Compaction {
    let Step::Run(plan) = next_step(lsm, due) else { panic!("no table is rewritten") };
    plan
}

#[test]
fn each_table_that_is_due_is_rewritten_alone_until_none_is_left() {
    let mut lsm = Lsm::levelled();
    lsm.fill_level(6, [table("a-f", 50), table("g-m", 1000), table("n-z", 1000)]);
    lsm.flush(table("c", 1000));
    lsm.add_keyspace(CompactionStyle::Fifo { max_bytes: 10_000 });
    lsm.flush(table("x", 1000));
    let due = files_of(&lsm, &["c", "g-m", "n-z", "x"]);

    let expected = [
        "merge L0[c] into L0",
        "merge L6[g-m] into L6",
        "merge L6[n-z] into L6",
        "merge L0[x] into L0",
    ];
    for expected in expected {
        let plan = next_plan(&lsm, &due);
        assert_eq!(describe(&plan), expected);
        lsm.apply(&plan);
    }
    assert!(matches!(next_step(&lsm, &due), Step::Done));
}

#[test]
fn a_table_of_level0_keeps_its_place_among_the_runs() {
    let mut lsm = Lsm::levelled();
    lsm.flush_sizes(&[100, 200, 300]);
    let plan = next_plan(&lsm, &files_of(&lsm, &["b"]));

    lsm.apply(&plan);
    let sizes: Vec<_> = lsm.levels().level0().iter().map(|run| run.file_bytes).collect();
    assert_eq!(sizes, [100, 200, 300]);
}

#[test]
fn the_table_is_neither_split_nor_sent_to_a_worker() {
    let mut lsm = Lsm::levelled();
    lsm.fill_level(6, [table("a-z", 50_000)]);
    let plan = next_plan(&lsm, &files_of(&lsm, &["a-z"]));

    let merge = merge_of(&plan);
    assert_eq!(merge.split_policy.table_bytes, u64::MAX);
    assert!(!merge.may_offload);
}

#[test]
fn it_passes_over_busy_levels_and_waits_if_only_those_are_left() {
    let mut lsm = Lsm::levelled();
    lsm.fill_level(5, [table("a-f", 1000)]);
    lsm.fill_level(6, [table("a-z", 1000)]);
    let due = files_of(&lsm, &["a-f", "a-z"]);

    lsm.reserve(5);
    assert_eq!(describe(&next_plan(&lsm, &due)), "merge L6[a-z] into L6");

    lsm.reserve(6);
    assert!(matches!(next_step(&lsm, &due), Step::Wait));
    assert!(matches!(next_step(&lsm, &[]), Step::Done));
}
