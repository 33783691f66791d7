//! Has a merge gather the values that are spread thinly over many value files.

use std::collections::{BTreeMap, BTreeSet};

use crate::compaction::plan::Input;
use crate::options::Options;
use crate::storage::FileId;
use crate::version::KeyspaceVersion;

/// Values are scattered if they take less than the target size of a table divided by this.
const SCATTERED_DIVISOR: u64 = 16;
/// The fewest small files that are worth combining.
const MIN_SMALL_FILES: usize = 4;
/// With more scattered references than this, a merge gathers some of their values.
const MAX_SCATTERED_REFERENCES: usize = 1024;
/// For each table of a merge, it gathers at most this many times the target size of a table.
const GATHERING_FACTOR: u64 = 4;

/// The value files that an ordinary merge of `inputs` should relocate, because they hold only a
/// little for it.
///
/// Otherwise small flushes would leave a file each for ever. And in a large keyspace, each table would
/// come to point into every file, so that the manifest would grow with the square of the data.
pub(super) fn scattered_files(
    keyspace: &KeyspaceVersion,
    options: &Options,
    inputs: &[Input],
) -> BTreeSet<FileId> {
    let tables = inputs.iter().flat_map(|input| &input.run.tables);
    let mut used_bytes = BTreeMap::<FileId, u64>::new();
    for reference in tables.clone().flat_map(|table| &table.meta.value_references) {
        *used_bytes.entry(reference.file).or_default() += reference.bytes;
    }
    used_bytes.retain(|_, bytes| *bytes < options.table_bytes() / SCATTERED_DIVISOR);

    if used_bytes.len() > MAX_SCATTERED_REFERENCES {
        let mut room_bytes = GATHERING_FACTOR * options.table_bytes() * tables.count() as u64;
        used_bytes.retain(|_, bytes| {
            room_bytes = room_bytes.saturating_sub(*bytes);
            room_bytes > 0
        });
        return used_bytes.into_keys().collect();
    }

    // Relocating the rest would only leave garbage behind.
    let value_files = &keyspace.levels.value_files;
    used_bytes.retain(|id, bytes| value_files.get(*id).is_some_and(|all| all.live_bytes == *bytes));
    if used_bytes.len() < MIN_SMALL_FILES {
        return BTreeSet::new();
    }
    used_bytes.into_keys().collect()
}
