use super::shape::{Shape, overlap_bytes, weight};
use super::{Compaction, LAST_LEVEL, LevelSet};
use crate::options::Options;
use crate::version::Levels;

/// The most urgent compaction that touches none of the `busy` levels.
pub(crate) fn pick(levels: &Levels, options: &Options, busy: LevelSet) -> Option<Compaction> {
    let shape = Shape::of(levels, options);
    let output_of = |level| if level == 0 { shape.base_level } else { level + 1 };
    let (level, _) = (0..LAST_LEVEL)
        .filter(|&level| !busy.meets(LevelSet::of(level, output_of(level))))
        .map(|level| (level, shape.score(levels, level)))
        .filter(|(_, score)| *score >= 1.0)
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    if level == 0 {
        return pick_level0(levels, options, busy);
    }
    // The table that moves the most data down for the least rewriting.
    let (run, next) = (levels.level(level), levels.level(level + 1));
    let costs = run
        .tables
        .iter()
        .map(|table| overlap_bytes(next, &table.meta) as f64 / weight(levels, &table.meta) as f64);
    let (index, _) = costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Compaction::of_tables(levels, options, level, index..index + 1))
}

/// The compaction of level 0, if it is due and its levels are free.
pub(crate) fn pick_level0(
    levels: &Levels,
    options: &Options,
    busy: LevelSet,
) -> Option<Compaction> {
    let shape = Shape::of(levels, options);
    let is_due = shape.score(levels, 0) >= 1.0 && !busy.meets(LevelSet::of(0, shape.base_level));
    is_due.then(|| Compaction::of_level0(levels, options, shape.base_level))
}
