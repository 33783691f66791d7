//! The target size of each level, and the score that says how far a level is over its target.
//!
//! Targets are derived from the bottom up, like RocksDB's dynamic level sizes. So the last level
//! holds about nine tenths of the data, and a small keyspace uses few levels.

use std::slice;

use super::sizes::total_compensated_bytes;
use crate::manifest::LEVELS;
use crate::options::Options;
use crate::version::Levels;

pub(super) const LAST_LEVEL: usize = LEVELS - 1;

/// How many times larger each level's target is than that of the level above.
pub(super) const LEVEL_MULTIPLIER: u64 = 10;

/// Level 0 is compacted when it has this many runs, or the size of this many write buffers.
const LEVEL0_TRIGGER: usize = 4;

pub(super) struct LevelTargets {
    /// Indexed by level. It is 0 for a level that should be empty, and for the last, which has no
    /// limit. All other targets are at least level 0's.
    pub target_bytes: [u64; LEVELS],
    /// The level that level 0 is compacted into. The levels between the two are empty.
    pub base_level: usize,
}

impl LevelTargets {
    pub fn new(levels: &Levels, options: &Options) -> Self {
        let level0_bytes = (LEVEL0_TRIGGER * options.write_buffer_bytes) as u64;
        let mut target_bytes = [0; LEVELS];
        target_bytes[0] = level0_bytes;

        // The largest level is usually the last. Add levels above until one is as small as level 0.
        let mut bytes = (1..LEVELS).map(|level| levels.level(level).data_bytes).max().unwrap_or(0);
        let mut top_level = LAST_LEVEL;
        while top_level > 1 && bytes > level0_bytes {
            top_level -= 1;
            bytes /= LEVEL_MULTIPLIER;
            target_bytes[top_level] = bytes.max(level0_bytes);
        }

        // After the data has shrunk, a higher level may still hold tables. Newer data must not
        // be merged past them.
        let occupied_level = (1..top_level).find(|&level| !levels.level(level).tables.is_empty());
        Self { target_bytes, base_level: occupied_level.unwrap_or(top_level) }
    }

    /// The level that a compaction of `level` writes to. The last level is rewritten in place.
    pub fn output_level(&self, level: usize) -> usize {
        if level == 0 { self.base_level } else { LAST_LEVEL.min(level + 1) }
    }

    /// How urgently `level` needs compacting: 1 or more if it does. It must not be the last level.
    pub fn score(&self, levels: &Levels, level: usize) -> f64 {
        if level == 0 {
            return self.level0_score(levels);
        }

        let run = levels.level(level);
        if run.tables.is_empty() {
            return 0.0;
        }
        match self.target_bytes[level] {
            0 => 1.0,
            target => total_compensated_bytes(levels, slice::from_ref(run)) as f64 / target as f64,
        }
    }

    /// Level 0 is scored by its number of runs or by its size, whichever is higher. The size
    /// includes what its range deletes cover, but not what its point deletes would free.
    fn level0_score(&self, levels: &Levels) -> f64 {
        let runs = levels.level0();
        let by_count = runs.len() as f64 / LEVEL0_TRIGGER as f64;

        let mut bytes = 0.0;
        for table in runs.iter().flat_map(|run| &run.tables) {
            bytes += table.meta.data_bytes() as f64 + table.meta.counts.covered_bytes as f64;
        }
        let by_size = bytes / self.target_bytes[0] as f64;

        by_count.max(by_size)
    }
}
