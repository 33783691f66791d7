//! Levelled compaction: choosing work, and doing it.

mod job;
mod picker;
mod shape;
mod sweep;

pub(crate) use job::{Compaction, LevelSet};
pub(crate) use picker::{pick, pick_level0};
pub(crate) use sweep::Sweep;

use crate::manifest::LEVELS;

const LAST_LEVEL: usize = LEVELS - 1;
