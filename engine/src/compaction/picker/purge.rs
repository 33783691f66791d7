//! Finds the tables of which enough has expired to be worth a rewrite.

use super::busy_levels::BusyLevels;
use super::planner;
use crate::compaction::plan::Step;
use crate::types::timestamp::Timestamp;
use crate::version::Version;

/// Plans to rewrite one table that is due at `purge_time`.
///
/// It is rewritten in place, so the work is in proportion to what it frees. Where older tables may hold
/// its keys, tombstones stay, which ordinary compaction then takes down.
pub(crate) fn purge(version: &Version, busy: &BusyLevels, purge_time: Timestamp) -> Step {
    let mut step = Step::Done;
    for keyspace in version.keyspaces() {
        // The oldest runs come first, so that fewer tombstones are needed above them.
        let runs = keyspace.levels.runs().iter().enumerate().rev();
        for (run_index, run) in runs.filter(|(_, run)| run.has_deadlines) {
            let due = run.tables.iter().find(|table| table.meta.purge_time() <= purge_time);
            let Some(table) = due else { continue };
            let plan = planner::purge_in_place(keyspace, run_index, table);
            if busy.is_free(plan.reservation) {
                return Step::Run(plan);
            }
            step = Step::Wait;
        }
    }
    step
}
