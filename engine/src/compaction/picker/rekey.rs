//! Re-encryption: finds the tables and value files whose data keys must be replaced.

use std::collections::BTreeSet;

use super::busy_levels::BusyLevels;
use super::planner;
use super::value_garbage::{next_batch, relocate};
use crate::compaction::plan::Step;
use crate::keys::FileKey;
use crate::options::Options;
use crate::version::Version;

/// Plans to rewrite one table in place, because its key `is_due` or that of one of its value files.
/// An ordinary compaction would not do, because it may move the table, which keeps the key.
pub(crate) fn rekey(
    version: &Version,
    options: &Options,
    busy: &BusyLevels,
    is_due: &dyn Fn(&FileKey) -> bool,
) -> Step {
    let mut step = Step::Done;
    for keyspace in version.keyspaces() {
        // The value files come first, since that rewrites their tables too. A batch goes by the
        // sizes of whole files, so that it stays the same until they are empty.
        let due = keyspace.levels.value_files.iter().filter(|usage| is_due(&usage.file.meta.key));
        let batch = next_batch(due, |usage| usage.file.meta.file_bytes, keyspace, options);
        match relocate(keyspace, options, &batch, busy.of(keyspace.meta.id)) {
            Step::Run(plan) => return Step::Run(plan),
            Step::Wait => step = Step::Wait,
            Step::Done => {}
        }

        for (run_index, run) in keyspace.levels.runs().iter().enumerate() {
            let Some(table) = run.tables.iter().find(|table| is_due(&table.meta.key)) else {
                continue;
            };
            let plan =
                planner::rewrite_in_place(keyspace, options, run_index, table, BTreeSet::new());
            if busy.is_free(plan.reservation) {
                return Step::Run(plan);
            }
            step = Step::Wait;
        }
    }
    step
}
