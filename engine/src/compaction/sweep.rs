use super::shape::Shape;
use super::{Compaction, LAST_LEVEL, LevelSet};
use crate::base::span::{Edge, Span};
use crate::options::Options;
use crate::version::Levels;

/// Bounds the spare disk space that one step needs, and how long it keeps its levels busy.
const TABLES_PER_STEP: usize = 8;

/// Moves everything to the last level and drops the garbage there: level by level, in key order.
///
/// Other compactions may run between its steps. They only move data down, so what was stored when
/// the sweep began is always ahead of it.
pub(crate) struct Sweep {
    level: usize,
    /// How far the current level is done.
    edge: Edge,
}

impl Sweep {
    pub fn new() -> Self {
        Self { level: 0, edge: Edge::before(b"") }
    }

    pub fn is_done(&self) -> bool {
        self.level > LAST_LEVEL
    }

    /// The next step. `None` means that it is done, or must wait for a `busy` level.
    pub fn next(
        &mut self,
        levels: &Levels,
        options: &Options,
        busy: LevelSet,
    ) -> Option<Compaction> {
        while !self.is_done() {
            let output_level = match self.level {
                0 => Shape::of(levels, options).base_level,
                level => LAST_LEVEL.min(level + 1),
            };
            if busy.meets(LevelSet::of(self.level, output_level)) {
                break;
            }
            if let Some(step) = self.step_in_level(levels, options, output_level) {
                return Some(step);
            }
            (self.level, self.edge) = (self.level + 1, Edge::before(b""));
        }
        None
    }

    fn step_in_level(
        &mut self,
        levels: &Levels,
        options: &Options,
        output_level: usize,
    ) -> Option<Compaction> {
        let Edge::Before(start) = std::mem::replace(&mut self.edge, Edge::End) else { return None };
        if self.level == 0 {
            let is_empty = levels.level0().is_empty();
            return (!is_empty).then(|| Compaction::of_level0(levels, options, output_level));
        }
        let run = levels.level(self.level);
        let needs_work =
            |index: &usize| self.level < LAST_LEVEL || run.tables[*index].meta.has_garbage();
        let ahead = run.overlapping(&Span { start, end: Edge::End });
        let first = ahead.clone().find(needs_work)?;
        let count = (first..ahead.end).take(TABLES_PER_STEP).take_while(needs_work).count();
        self.edge = run.tables[first + count - 1].meta.span.end.clone();
        Some(Compaction::of_tables(levels, options, self.level, first..first + count))
    }
}
