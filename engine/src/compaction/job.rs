use std::ops::Range;
use std::sync::Arc;

use sealstone_platform::Result;

use super::LAST_LEVEL;
use crate::base::cursor::Walk;
use crate::base::span::Span;
use crate::manifest::LEVELS;
use crate::merge::{Cuts, Rewrite};
use crate::options::Options;
use crate::table::Table;
use crate::version::{Catalog, Edit, Levels, Placed, Run, Source};

/// Levels that running compactions read or write. No two compactions share one.
#[derive(Clone, Copy, Default)]
pub(crate) struct LevelSet(u8);

impl LevelSet {
    pub(super) fn of(input_level: usize, output_level: usize) -> Self {
        Self(1 << input_level | 1 << output_level)
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn insert(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn remove(&mut self, other: Self) {
        self.0 &= !other.0;
    }
}

/// A merge of some tables with those that they overlap in a deeper level.
pub(crate) struct Compaction {
    pub levels: LevelSet,
    /// Each input run and its level, newest first.
    inputs: Vec<(usize, Arc<Run>)>,
    output_level: usize,
    is_bottom: bool,
    /// Whether the tables can change level without being rewritten.
    is_move: bool,
    cuts: Cuts,
}

impl Compaction {
    /// Level 0 must not be empty.
    pub(super) fn of_level0(levels: &Levels, options: &Options, output_level: usize) -> Self {
        Self::new(levels, options, 0, levels.level0().to_vec(), output_level)
    }

    /// Tables of the last level are rewritten in place.
    pub(super) fn of_tables(
        levels: &Levels,
        options: &Options,
        level: usize,
        tables: Range<usize>,
    ) -> Self {
        let run = Run::new(levels.level(level).tables[tables].to_vec());
        Self::new(levels, options, level, vec![run], LAST_LEVEL.min(level + 1))
    }

    fn new(
        levels: &Levels,
        options: &Options,
        level: usize,
        upper: Vec<Arc<Run>>,
        output_level: usize,
    ) -> Self {
        let is_small = |table: &Arc<Table>| table.meta.file_bytes < options.table_bytes() / 16;
        let upper_tables =
            Run::new(upper.iter().flat_map(|run| run.tables.iter().cloned()).collect());
        let mut inputs: Vec<_> = upper.into_iter().map(|run| (level, run)).collect();

        let mut is_move = false;
        if level != output_level {
            let lower = levels.level(output_level);
            let mut overlapped = lower.overlapping(&hull(&inputs));
            is_move = overlapped.is_empty()
                && upper_tables.is_disjoint()
                && !upper_tables.tables.iter().any(is_small);
            if !is_move {
                // Absorbing small neighbours keeps short-lived writers from leaving countless files.
                let is_small_at = |index: usize| lower.tables.get(index).is_some_and(is_small);
                overlapped.start -= usize::from(is_small_at(overlapped.start.wrapping_sub(1)));
                overlapped.end += usize::from(is_small_at(overlapped.end));
                inputs.push((output_level, Run::new(lower.tables[overlapped].to_vec())));
            }
        }

        let span = hull(&inputs);
        let mut deeper = (output_level + 1..LEVELS).map(|level| {
            let run = levels.level(level);
            &run.tables[run.overlapping(&span)]
        });
        let below = deeper.find(|tables| !tables.is_empty()).unwrap_or_default();
        let is_bottom = below.is_empty();
        let boundaries = below.iter().map(|table| table.meta.span.start.clone()).collect();
        Self {
            levels: LevelSet::of(level, output_level),
            inputs,
            output_level,
            is_bottom,
            is_move: is_move
                && !(is_bottom && upper_tables.tables.iter().any(|t| t.meta.has_garbage())),
            cuts: Cuts { table_bytes: options.table_bytes(), boundaries },
        }
    }

    /// An error from `checkpoint` abandons the work and leaves nothing behind.
    pub fn run(self, catalog: &Catalog, checkpoint: &dyn Fn() -> Result<()>) -> Result<()> {
        let placed = |(level, run): &(usize, Arc<Run>)| -> Vec<Placed> {
            run.tables.iter().map(|table| (*level, table.clone())).collect()
        };
        let removed: Vec<_> = self.inputs.iter().flat_map(placed).collect();
        let outputs = match self.is_move {
            true => removed.iter().map(|(_, table)| table.clone()).collect(),
            false => self.merge(catalog, checkpoint)?,
        };
        let added = outputs.into_iter().map(|table| (self.output_level, table)).collect();
        catalog.install(Edit { removed, added, flushed: None })
    }

    fn merge(
        &self,
        catalog: &Catalog,
        checkpoint: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Arc<Table>>> {
        let (mut sources, mut tombstones) = (Vec::new(), Vec::new());
        for (_, run) in &self.inputs {
            sources.push(Source::run(run, 0..run.tables.len(), Walk::Everything));
            for table in &run.tables {
                tombstones.append(&mut table.range_tombstones()?);
            }
        }
        let last_level = catalog.tree.view()?.levels.last_level().clone();
        let rewrite = Rewrite {
            context: &catalog.tree.tables,
            keyring: &catalog.keyring,
            snapshots: catalog.tree.snapshots.held(),
            is_bottom: self.is_bottom,
            cuts: &self.cuts,
            last_level: &last_level,
            checkpoint,
        };
        rewrite.run(sources, tombstones)
    }
}

fn hull(inputs: &[(usize, Arc<Run>)]) -> Span {
    let spans = inputs.iter().flat_map(|(_, run)| &run.tables).map(|table| &table.meta.span);
    Span::hull(spans).expect("a compaction has inputs")
}
