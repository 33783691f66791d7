//! Replays the commits that survive in a damaged store's WALs.

use sealstone_platform::Result;

use super::findings::Findings;
use super::manifest::last_sequence_in_use;
use crate::manifest::ManifestState;
use crate::recovery::{Replay, ReplayBuffer};
use crate::storage::Files;
use crate::table::{TableFactory, TableMeta};
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::PlacedTable;
use crate::wal::{self, Logged};

pub(super) struct SalvagedCommits {
    /// New tables that hold the commits.
    pub tables: Vec<PlacedTable>,
    /// The last commit of the whole store, in a WAL or not.
    pub last_sequence: Sequence,
    /// The latest time that the commits have recorded.
    pub time: Timestamp,
}

pub(super) fn replay_wals(
    damaged: &Files,
    state: &ManifestState,
    table_factory: TableFactory,
    findings: &mut Findings,
) -> Result<SalvagedCommits> {
    let (mut buffer, version) = ReplayBuffer::new(state, table_factory.options);
    let mut replay = Replay::default();
    let later_tables = LaterTables::of(state);
    let apply = |buffer: &mut ReplayBuffer, sequence, mutation: Mutation| {
        if later_tables.supersede(sequence, &mutation) {
            return Ok(());
        }
        buffer.apply(table_factory, &version, sequence, mutation)
    };

    // The first pass is that of an open. It stops at damage, or at what looks like a torn write.
    let first_pass =
        replay.run(damaged, state, |sequence, mutation| apply(&mut buffer, sequence, mutation));
    let first_pass = findings.tolerate_damage(first_pass)?;
    let has_read_everything = first_pass.as_ref().is_some_and(|pass| pass.torn_bytes == 0);

    // Damage looks like a torn write unless a later record shows that it was synced. So the second
    // pass looks for authentic records beyond either.
    let mut wal_with_later_records = None;
    if !has_read_everything {
        for key in state.wals.values() {
            let mut last = state.flushed.max(replay.last_sequence());
            wal::replay_surviving(damaged, key, &mut last, |logged: Logged| {
                let sequence = logged.sequence;
                let Ok(admitted) = replay.admit(damaged, state, key.name(), logged) else {
                    return Ok(());
                };
                wal_with_later_records.get_or_insert(key.name());
                admitted.map_or(Ok(()), |mutation| apply(&mut buffer, sequence, mutation))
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

    let last_sequence = replay.last_sequence().max(last_sequence_in_use(state));
    let tables = buffer.into_tables(table_factory, &version)?;
    Ok(SalvagedCommits { tables, last_sequence, time: replay.time })
}

/// The tables with commits beyond the last flush that the manifest records.
///
/// If the edit of a flush is lost, the manifest still lists that flush's WALs. Their commits must not
/// be laid over the tables that hold them already, or hold later ones.
struct LaterTables<'a>(Vec<(KeyspaceId, &'a TableMeta)>);

impl<'a> LaterTables<'a> {
    fn of(state: &'a ManifestState) -> Self {
        // A table that was merged with a bulk load has the load's sequence, although nothing was
        // flushed. Its span also covers older keys, whose commits in the WAL are still needed.
        let is_merge_of_load = |meta: &TableMeta| {
            meta.loaded_at == Sequence::ZERO && state.unflushed_commits.contains(meta.counts.newest)
        };
        let tables = state.tables.values().map(|(position, meta)| (position.keyspace, &**meta));
        let later = tables.filter(|(_, meta)| meta.counts.newest > state.flushed);
        Self(later.filter(|(_, meta)| !is_merge_of_load(meta)).collect())
    }

    fn supersede(&self, sequence: Sequence, mutation: &Mutation) -> bool {
        self.0.iter().any(|(keyspace, meta)| {
            let overlaps = || match &mutation.operation {
                Operation::Point { key, .. } => meta.span.contains(key),
                Operation::DeleteRange(span) => !meta.span.intersect(span).is_empty(),
            };
            *keyspace == mutation.keyspace && meta.counts.newest >= sequence && overlaps()
        })
    }
}
