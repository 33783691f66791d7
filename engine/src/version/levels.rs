//! A keyspace's tables, arranged in levels and sorted runs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::run::Run;
use super::value_files::ValueFiles;
use crate::manifest::{LEVELS, Position};
use crate::table::Table;
use crate::types::sequence::Sequence;

/// A table, and the sorted run that it is in.
pub(crate) type PlacedTable = (Position, Arc<Table>);

/// For any key, an earlier run holds only newer versions than a later one.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    /// The runs of level 0, newest first, and then the levels that are not empty.
    runs: Vec<Arc<Run>>,
    /// The place of each of those.
    places: Vec<Place>,
    /// The same runs by level, empty ones included. The first is unused.
    by_level: [Arc<Run>; LEVELS],
    /// The value files that the tables point into.
    pub value_files: ValueFiles,
}

/// Where a run is. Places order as reads consult them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    level: usize,
    rank: Reverse<Sequence>,
}

impl Levels {
    #[inline]
    pub fn runs(&self) -> &[Arc<Run>] {
        &self.runs
    }

    /// The level and the rank of the run at this index of [`Levels::runs`].
    pub fn place(&self, run: usize) -> (usize, Sequence) {
        let Place { level, rank: Reverse(rank) } = self.places[run];
        (level, rank)
    }

    /// The rank of the newest run of level 0, or 0 if that level is empty.
    pub fn top_rank(&self) -> Sequence {
        self.places.first().map_or(Sequence::ZERO, |place| place.rank.0)
    }

    pub fn level0(&self) -> &[Arc<Run>] {
        let count = self.places.partition_point(|place| place.level == 0);
        &self.runs[..count]
    }

    /// The run of a level other than 0.
    pub fn level(&self, level: usize) -> &Arc<Run> {
        &self.by_level[level]
    }

    pub fn last_level(&self) -> &Arc<Run> {
        self.level(LEVELS - 1)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| &run.tables)
    }

    /// The size of the tables alone.
    pub fn table_bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.file_bytes).sum()
    }

    /// The size of the tables and the value files.
    pub fn file_bytes(&self) -> u64 {
        self.table_bytes() + self.value_files.file_bytes()
    }

    /// A copy with these tables removed and added, which must all be of this keyspace. It shares the
    /// runs that do not change.
    pub fn with(&self, removed: &[&PlacedTable], added: &[&PlacedTable]) -> Self {
        let removed_ids: BTreeSet<_> = removed.iter().map(|(_, table)| table.meta.id()).collect();
        // Each run that changes, with the tables that it gains.
        let mut changed = BTreeMap::<Place, Vec<Arc<Table>>>::new();
        for (position, _) in removed {
            changed.entry(Place::of(position)).or_default();
        }
        for (position, table) in added {
            changed.entry(Place::of(position)).or_default().push(table.clone());
        }

        let mut runs: BTreeMap<_, _> =
            self.places.iter().copied().zip(self.runs.iter().cloned()).collect();
        for (place, mut tables) in changed {
            let old = runs.remove(&place).unwrap_or_default();
            let kept = old.tables.iter().filter(|table| !removed_ids.contains(&table.meta.id()));
            tables.extend(kept.cloned());
            if !tables.is_empty() {
                runs.insert(place, Run::new(tables));
            }
        }

        let by_level = std::array::from_fn(|level| {
            let place = Place { level, rank: Reverse(Sequence::ZERO) };
            runs.get(&place).filter(|_| level > 0).cloned().unwrap_or_default()
        });
        let (places, runs) = runs.into_iter().unzip();
        let value_files = self.value_files.with(
            removed.iter().map(|(_, table)| &**table),
            added.iter().map(|(_, table)| &**table),
        );
        Self { runs, places, by_level, value_files }
    }
}

impl Place {
    fn of(position: &Position) -> Self {
        Self { level: position.level, rank: Reverse(position.rank) }
    }
}
