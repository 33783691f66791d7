//! Compaction: choosing work in each style, and doing it.

mod busy;
mod fifo;
mod job;
mod levelled;
mod offload;
mod parallel;
mod rekey;
mod shape;
mod sweep;
mod tiered;

pub(crate) use busy::Busy;
pub(crate) use job::Compaction;
pub use offload::CompactionWorker;
pub(crate) use rekey::rekey;
pub(crate) use sweep::Sweep;

use crate::manifest::LEVELS;
use crate::options::{CompactionStyle, Options};
use crate::version::{Space, View};

const LAST_LEVEL: usize = LEVELS - 1;

/// What a task of many compactions does next.
pub(crate) enum Step {
    Run(Compaction),
    /// Its levels are busy.
    Wait,
    Done,
}

/// The most urgent compaction that touches no busy level. With `level0_only`, just the ones that
/// writers could come to wait for.
pub(crate) fn pick(
    view: &View,
    options: &Options,
    busy: &Busy,
    level0_only: bool,
) -> Option<Compaction> {
    let mut spaces: Vec<_> =
        view.spaces().filter(|space| !space.levels.runs().is_empty()).collect();
    spaces.sort_by_key(|space| std::cmp::Reverse(space.levels.level0().len()));
    spaces.into_iter().find_map(|space| pick_in(space, options, busy, level0_only))
}

fn pick_in(space: &Space, options: &Options, busy: &Busy, level0_only: bool) -> Option<Compaction> {
    let busy = busy.of(space.meta.id);
    let job = match space.meta.options.compaction {
        CompactionStyle::Levelled => levelled::pick(space, options, busy, level0_only),
        CompactionStyle::Tiered => tiered::pick(space, options),
        CompactionStyle::Fifo { max_bytes } => fifo::pick(space, options, max_bytes),
    };
    job.filter(|job| !busy.meets(job.claim.levels))
}
