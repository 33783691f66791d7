use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Run;
use crate::manifest::LEVELS;
use crate::table::Table;

/// A table and its level.
pub(crate) type Placed = (usize, Arc<Table>);

/// The live tables. For any key, an earlier run holds only newer versions than a later one.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    /// A run for each table of level 0, newest first, and then the levels that are not empty.
    runs: Vec<Arc<Run>>,
    level0_count: usize,
    /// Indexed by level; the first stays empty.
    sorted: [Arc<Run>; LEVELS],
}

impl Levels {
    #[inline]
    pub fn runs(&self) -> &[Arc<Run>] {
        &self.runs
    }

    pub fn level0(&self) -> &[Arc<Run>] {
        &self.runs[..self.level0_count]
    }

    /// The run of a level above 0.
    pub fn level(&self, level: usize) -> &Arc<Run> {
        &self.sorted[level]
    }

    pub fn last_level(&self) -> &Arc<Run> {
        self.level(LEVELS - 1)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| &run.tables)
    }

    /// Rebuilds only the levels that change.
    pub fn with(&self, removed: &[Placed], added: &[Placed]) -> Self {
        let removed_ids: BTreeSet<_> = removed.iter().map(|(_, table)| table.meta.id()).collect();
        let tables_of = |level: usize, runs: &[Arc<Run>]| -> Vec<Arc<Table>> {
            let old = runs.iter().flat_map(|run| &run.tables);
            let new = added.iter().filter(|(at, _)| *at == level).map(|(_, table)| table);
            old.filter(|table| !removed_ids.contains(&table.meta.id()))
                .chain(new)
                .cloned()
                .collect()
        };
        let sorted: [_; LEVELS] = std::array::from_fn(|level| {
            let changes = level > 0 && removed.iter().chain(added).any(|(at, _)| *at == level);
            match changes {
                true => Run::new(tables_of(level, &self.sorted[level..=level])),
                false => self.sorted[level].clone(),
            }
        });
        // Only flushes write to level 0, one at a time, so ids there are in commit order.
        let mut level0 = tables_of(0, self.level0());
        level0.sort_by_key(|table| Reverse(table.meta.id()));
        let level0_count = level0.len();
        let deeper = sorted.iter().filter(|run| !run.tables.is_empty()).cloned();
        let runs = level0.into_iter().map(|table| Run::new(vec![table])).chain(deeper).collect();
        Self { runs, level0_count, sorted }
    }
}
