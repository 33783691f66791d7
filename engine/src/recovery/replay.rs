use sealstone_platform::Result;

use crate::base::operation::Mutation;
use crate::base::sequence::Sequence;
use crate::manifest::State;
use crate::storage::{FileName, Files};
use crate::wal;

pub(crate) struct Replayed {
    pub last_sequence: Sequence,
    pub torn_bytes: u64,
}

/// Passes every commit after the flushed ones to `apply`, in order and without a gap.
pub(crate) fn replay_wals(
    files: &Files,
    state: &State,
    mut apply: impl FnMut(Sequence, Mutation) -> Result<()>,
) -> Result<Replayed> {
    let mut replayed = Replayed { last_sequence: state.flushed, torn_bytes: 0 };
    let mut torn_wal: Option<FileName> = None;
    for key in state.wals.values() {
        if let Some(torn) = torn_wal
            && wal::holds_record(files, key.name())?
        {
            return Err(files
                .label(torn)
                .tampered("its end is damaged, though it was synced before the next WAL began"));
        }
        let torn_bytes =
            wal::replay(files, key, &mut replayed.last_sequence, |sequence, mutation| {
                if !state.keyspaces.contains_key(&mutation.keyspace) {
                    return Err(files
                        .label(key.name())
                        .tampered("it writes to an unknown keyspace"));
                }
                apply(sequence, mutation)
            })?;
        replayed.torn_bytes += torn_bytes;
        torn_wal = torn_wal.or((torn_bytes > 0).then(|| key.name()));
    }
    // A key change begins an epoch while the commits before it are still in a WAL, synced.
    let began_after = state.lineage.current().map_or(Sequence::ZERO, |epoch| epoch.began_after);
    match state.wals.values().next().filter(|_| replayed.last_sequence < began_after) {
        Some(key) => Err(files.label(key.name()).tampered("it lacks commits that were synced")),
        None => Ok(replayed),
    }
}
