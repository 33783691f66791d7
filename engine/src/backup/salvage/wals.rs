//! Replays the commits that survive in a damaged store's WALs.

use sealstone_platform::Result;

use super::findings::Findings;
use crate::manifest::ManifestState;
use crate::recovery::{Replay, ReplayBuffer};
use crate::storage::Files;
use crate::table::TableFactory;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::version::PlacedTable;
use crate::wal;

pub(super) struct SalvagedCommits {
    /// New tables that hold the commits.
    pub tables: Vec<PlacedTable>,
    /// The last commit of the whole store, in a WAL or not.
    pub last_sequence: Sequence,
}

pub(super) fn replay_wals(
    damaged: &Files,
    state: &ManifestState,
    table_factory: TableFactory,
    findings: &mut Findings,
) -> Result<SalvagedCommits> {
    let (mut buffer, version) = ReplayBuffer::new(state, table_factory.options);
    let mut replay = Replay::default();

    // The first pass is that of an open. It stops at damage, or at what looks like a torn write.
    let first_pass = replay.run(damaged, state, |sequence, mutation| {
        buffer.apply(table_factory, &version, sequence, mutation)
    });
    let first_pass = findings.tolerate_damage(first_pass)?;
    let has_read_everything = first_pass.as_ref().is_some_and(|pass| pass.torn_bytes == 0);

    // Damage looks like a torn write unless a later record shows that it was synced. So the second
    // pass looks for authentic records beyond either.
    let mut wal_with_later_records = None;
    if !has_read_everything {
        for key in state.wals.values() {
            let mut last = buffer.last_sequence;
            wal::replay_surviving(damaged, key, &mut last, |sequence, mutation: Mutation| {
                let checked =
                    replay.check_operation(damaged, state, key.name(), sequence, &mutation);
                if !checked.is_ok_and(|has_keyspace| has_keyspace) {
                    return Ok(());
                }
                wal_with_later_records.get_or_insert(key.name());
                buffer.apply(table_factory, &version, sequence, mutation)
            })?;
        }
    }

    // If the first pass has failed, the loss is noted already.
    if let Some(first_pass) = first_pass {
        match wal_with_later_records {
            Some(wal) => {
                let finding = "it has genuine records after one that is not";
                findings.note_lost_commits(damaged.label(wal).tampered(finding));
            }
            None => findings.torn_bytes += first_pass.torn_bytes,
        }
    }
    findings.tolerate_damage(replay.check_origin(damaged, state))?;

    let last_sequence = buffer.last_sequence.max(state.last_recorded_commit());
    let tables = buffer.into_tables(table_factory, &version)?;
    Ok(SalvagedCommits { tables, last_sequence })
}
