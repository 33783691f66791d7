//! Chooses the next background compaction among all keyspaces.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::busy_levels::BusyLevels;
use super::level_targets::LAST_LEVEL;
use super::{fifo, levelled, tiered};
use crate::compaction::plan::Compaction;
use crate::options::{CompactionStyle, Options};
use crate::version::KeyspaceVersion;

/// Whether the keyspace needs a compaction. That changes only with its tables and its options.
pub(crate) fn is_due(keyspace: &KeyspaceVersion, options: &Options) -> bool {
    !keyspace.levels.runs().is_empty()
        && pick_in_keyspace(0..LAST_LEVEL, keyspace, options, &BusyLevels::default()).is_some()
}

/// The most urgent compaction of `keyspaces` that touches no busy level.
pub(crate) fn pick<'a>(
    keyspaces: impl Iterator<Item = &'a Arc<KeyspaceVersion>>,
    options: &Options,
    busy: &BusyLevels,
) -> Option<Compaction> {
    pick_from(0..LAST_LEVEL, keyspaces, options, busy)
}

/// Like [`pick`], but leaves the deeper levels of levelled keyspaces alone. Writers stall only when
/// level 0 has too many runs, so these are the compactions that other work must not hold up.
pub(crate) fn pick_level0<'a>(
    keyspaces: impl Iterator<Item = &'a Arc<KeyspaceVersion>>,
    options: &Options,
    busy: &BusyLevels,
) -> Option<Compaction> {
    pick_from(0..1, keyspaces, options, busy)
}

/// Tries the keyspaces in turn, starting with the one that has the most runs in level 0.
fn pick_from<'a>(
    input_levels: Range<usize>,
    keyspaces: impl Iterator<Item = &'a Arc<KeyspaceVersion>>,
    options: &Options,
    busy: &BusyLevels,
) -> Option<Compaction> {
    let mut keyspaces: Vec<_> =
        keyspaces.filter(|keyspace| !keyspace.levels.runs().is_empty()).collect();
    keyspaces.sort_by_key(|keyspace| Reverse(keyspace.levels.level0().len()));

    keyspaces
        .into_iter()
        .find_map(|keyspace| pick_in_keyspace(input_levels.clone(), keyspace, options, busy))
}

/// Asks the picker of the keyspace's style. `input_levels` restricts only the levelled style: the
/// other styles always start in level 0.
pub(super) fn pick_in_keyspace(
    input_levels: Range<usize>,
    keyspace: &KeyspaceVersion,
    options: &Options,
    busy: &BusyLevels,
) -> Option<Compaction> {
    let plan = match keyspace.meta.options.compaction {
        CompactionStyle::Levelled => {
            levelled::pick(input_levels, keyspace, options, busy.of(keyspace.meta.id))
        }
        CompactionStyle::Tiered => tiered::pick(keyspace, options),
        CompactionStyle::Fifo { max_bytes } => fifo::pick(keyspace, options, max_bytes),
    };
    plan.filter(|plan| busy.is_free(plan.reservation))
}
