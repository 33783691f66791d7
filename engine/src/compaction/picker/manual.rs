//! Manual compaction: the steps by which `Db::compact` works through one keyspace. The background
//! threads reclaim space by the same steps.

use super::automatic::pick_in_keyspace;
use super::busy_levels::BusyLevels;
use super::level_targets::{LAST_LEVEL, LevelTargets};
use super::planner;
use super::value_garbage::{Collection, Victims};
use crate::compaction::plan::{Compaction, Method, Step};
use crate::compaction::reservation::LevelSet;
use crate::options::Options;
use crate::table::TableMeta;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;
use crate::version::KeyspaceVersion;

/// Bounds the spare disk space that one step needs, and how long it keeps its levels busy.
const TABLES_PER_STEP: usize = 8;

/// A compaction of a range rewrites the value files that have more garbage than this.
const RANGE_GARBAGE_RATIO: f64 = 0.1;
/// The garbage that is left in the value files of a quiet store.
const QUIET_GARBAGE_RATIO: f64 = 0.125;
/// The same for a busy store, whose files are cheaper to collect the longer they are left.
const BUSY_GARBAGE_RATIO: f64 = 0.5;

/// Moves a span of a keyspace to the last level and drops the garbage there. It goes level by level,
/// and through each level in key order. Then it collects the garbage in value files. A FIFO keyspace
/// must stay in order of age, so its tables get only the compactions that they would get in the
/// background.
///
/// Other compactions may run between the steps. They only move data down, so they never move what
/// was stored at the start to a place that this has already passed.
pub(crate) struct ManualCompaction {
    span: Span,
    /// The level in progress. It is beyond the last level once the tables are done.
    level: usize,
    /// The keys of `level` before this bound are done.
    progress: KeyBound,
    separates_stored_values: bool,
    /// A table of the last level is also rewritten if any of its entries has expired by this time.
    pub purge_time: Timestamp,
    victims: Victims,
    /// The victims are chosen once the tables are done.
    collection: Option<Collection>,
    is_done: bool,
}

impl ManualCompaction {
    /// Leaves no garbage in the keyspace.
    pub fn new() -> Self {
        Self::with_victims(Span::ALL, Victims::AllOutdated)
    }

    /// Leaves no garbage in the tables of `span`, which must not be empty.
    pub fn of_range(span: Span) -> Self {
        Self::with_victims(span, Victims::WithGarbageAbove(RANGE_GARBAGE_RATIO))
    }

    /// Like [`ManualCompaction::of_range`], for the background. It rewrites few value files.
    pub fn to_reclaim(span: Span) -> Self {
        Self::with_victims(span, Victims::UntilGarbageIs(QUIET_GARBAGE_RATIO))
    }

    /// Collects only the worst value files, for a store that is busy.
    pub fn of_value_garbage() -> Self {
        let victims = Victims::UntilGarbageIs(BUSY_GARBAGE_RATIO);
        Self { level: LAST_LEVEL + 1, ..Self::with_victims(Span::ALL, victims) }
    }

    fn with_victims(span: Span, victims: Victims) -> Self {
        let progress = KeyBound::Before(span.start.clone());
        Self {
            span,
            level: 0,
            progress,
            separates_stored_values: false,
            purge_time: Timestamp::ZERO,
            victims,
            collection: None,
            is_done: false,
        }
    }

    /// Also rewrites the tables that may hold values which the keyspace would now separate. The
    /// store's format must have value files.
    pub fn separate_stored_values(&mut self) {
        self.separates_stored_values = true;
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The next step, which the caller must run before it asks again. `None` means either that all
    /// [is done](Self::is_done), or that the step must wait for a `busy` level.
    pub fn next(
        &mut self,
        keyspace: &KeyspaceVersion,
        options: &Options,
        busy: &BusyLevels,
    ) -> Option<Compaction> {
        if !self.are_tables_done() {
            let step = if keyspace.meta.options.is_fifo() {
                self.next_for_fifo(keyspace, options, busy)
            } else {
                self.next_for_levels(keyspace, options, busy)
            };
            if !self.are_tables_done() {
                return step;
            }
        }

        let collection =
            self.collection.get_or_insert_with(|| Collection::new(keyspace, self.victims));
        match collection.next(keyspace, options, busy.of(keyspace.meta.id)) {
            Step::Run(plan) => return Some(plan),
            Step::Wait => {}
            Step::Done => self.is_done = true,
        }
        None
    }

    fn are_tables_done(&self) -> bool {
        self.level > LAST_LEVEL
    }

    fn next_for_levels(
        &mut self,
        keyspace: &KeyspaceVersion,
        options: &Options,
        busy: &BusyLevels,
    ) -> Option<Compaction> {
        let busy = busy.of(keyspace.meta.id);
        let targets = LevelTargets::new(&keyspace.levels, options);
        while !self.are_tables_done() {
            let output_level = targets.output_level(self.level);
            if busy.intersects(LevelSet::spanning(self.level, output_level)) {
                return None;
            }

            let step = match self.level {
                0 => self.next_in_level0(keyspace, options, output_level),
                _ => self.next_in_deeper_level(keyspace, options),
            };
            if step.is_some() {
                return step;
            }
            self.level += 1;
            self.progress = KeyBound::Before(self.span.start.clone());
        }
        None
    }

    fn next_for_fifo(
        &mut self,
        keyspace: &KeyspaceVersion,
        options: &Options,
        busy: &BusyLevels,
    ) -> Option<Compaction> {
        let step = pick_in_keyspace(0..LAST_LEVEL, keyspace, options, busy)
            .or_else(|| self.next_purge(keyspace).filter(|plan| busy.is_free(plan.reservation)));
        if step.is_none() && busy.of(keyspace.meta.id).is_empty() {
            self.level = LAST_LEVEL + 1;
        }
        step
    }

    /// A FIFO keyspace's runs are not merged, so each table drops its expired entries in place.
    fn next_purge(&self, keyspace: &KeyspaceVersion) -> Option<Compaction> {
        keyspace.levels.runs().iter().enumerate().rev().find_map(|(run_index, run)| {
            let mut tables = run.tables[run.overlapping(&self.span)].iter();
            let table = tables.find(|table| table.meta.has_expired_entries(self.purge_time))?;
            Some(planner::purge_in_place(keyspace, run_index, table))
        })
    }

    /// Level 0 goes down in a single step. Runs that are flushed after that step are left alone, so
    /// that writers cannot keep the manual compaction from ending.
    fn next_in_level0(
        &mut self,
        keyspace: &KeyspaceVersion,
        options: &Options,
        base_level: usize,
    ) -> Option<Compaction> {
        let mut runs = keyspace.levels.level0().iter();
        let overlaps = runs.any(|run| !run.overlapping(&self.span).is_empty());
        if self.progress == KeyBound::End || !overlaps {
            return None;
        }
        self.progress = KeyBound::End;
        Some(planner::push_level0_down(keyspace, options, base_level))
    }

    /// Takes the next few neighbouring tables that need work.
    fn next_in_deeper_level(
        &mut self,
        keyspace: &KeyspaceVersion,
        options: &Options,
    ) -> Option<Compaction> {
        let KeyBound::Before(start) = self.progress.clone() else { return None };
        let rest =
            Some(Span { start, end: self.span.end.clone() }).filter(|rest| !rest.is_empty())?;
        let run = keyspace.levels.level(self.level);
        let remaining = run.overlapping(&rest);

        let threshold = keyspace.meta.options.separation_threshold();
        let threshold = threshold.filter(|_| self.separates_stored_values);
        let has_values_to_separate = |index: usize| {
            threshold
                .is_some_and(|bytes| run.tables[index].meta.largest_value_bytes >= bytes as u64)
        };
        let needs_work = |index: &usize| {
            self.level < LAST_LEVEL
                || is_worth_rewriting(keyspace, &run.tables[*index].meta)
                || run.tables[*index].meta.has_expired_entries(self.purge_time)
                || has_values_to_separate(*index)
        };
        let first = remaining.clone().find(needs_work)?;
        let last = (first..remaining.end).take(TABLES_PER_STEP).take_while(needs_work).last()?;

        let mut plan = planner::push_tables_down(keyspace, options, self.level, first..last + 1);
        // A worker writes no value files.
        if let Method::Merge(merge) = &mut plan.method
            && self.level == LAST_LEVEL
            && (first..=last).any(has_values_to_separate)
        {
            merge.may_offload = false;
        }
        self.progress = run.tables[last].meta.span.end.clone();
        Some(plan)
    }
}

/// Whether a table of the last level holds garbage, or was written under other keyspace options.
fn is_worth_rewriting(keyspace: &KeyspaceVersion, table: &TableMeta) -> bool {
    table.has_garbage() || table.layout != keyspace.meta.options.layout()
}
