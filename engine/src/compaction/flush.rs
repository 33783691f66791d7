//! Turns memtables into runs of level 0.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sealstone_platform::Result;

use super::split_policy::SplitPolicy;
use super::stream::CompactionStream;
use super::tombstone_windows::TombstoneSource;
use crate::manifest::Position;
use crate::memtable::Memtable;
use crate::read::SourceCursor;
use crate::table::{Table, TableFactory};
use crate::types::cursor::Traversal;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::version::{
    FrozenMemtables, KeyspaceVersion, PlacedTable, ValueFiles, Version, VersionEdit, VersionSet,
};

/// Writes `frozen` to tables and installs them. The same edit drops the frozen memtables, their
/// WAL and all earlier WALs. Only one flush may run at a time.
pub(crate) fn flush(versions: &VersionSet, frozen: &FrozenMemtables) -> Result<()> {
    let tree = &versions.tree;
    let version = tree.version()?;
    let snapshots = tree.snapshots.held();
    let purge_time = tree.purge_time();
    let mut added = Vec::new();
    for (&id, memtable) in &frozen.memtables {
        // It may have been dropped since the memtable was frozen.
        let Ok(keyspace) = version.keyspace(id) else { continue };
        if !memtable.overlaps(&Span::ALL) {
            continue;
        }
        let older = Span::union(keyspace.levels.tables().map(|t| t.meta.span.clone()).collect());
        let factory = versions.table_factory();
        let tables = write_run(factory, keyspace, memtable, &snapshots, purge_time, Some(&older))?;
        let position = Position::new(id, 0, frozen.last_sequence);
        added.extend(tables.into_iter().map(|table| (position, table)));
    }
    drop(version);

    let tables = added.len();
    let bytes = ValueFiles::default().bytes_added_by(added.iter().map(|(_, table)| &**table));
    if tables > 0 {
        tree.counters.flushes.add(1);
    }
    tree.counters.flushed_bytes.add(bytes);

    let flushed = Some((frozen.last_sequence, frozen.wal));
    let time = frozen.time.max(purge_time);
    let unwritten = frozen.unwritten.as_ref();
    let change_log =
        unwritten.map(|group| group.write(versions.files(), &versions.keyring)).transpose()?;
    versions.install(VersionEdit { removed: Vec::new(), added, flushed, time, change_log })?;
    tracing::debug!(store = versions.files().location(), tables, bytes, "flushed");
    Ok(())
}

/// Writes each replayed memtable that is not empty as a run of level 0, and installs nothing.
///
/// `version` must have the memtables' keyspaces. It need not have all older tables.
pub(crate) fn write_replayed_tables(
    table_factory: TableFactory,
    version: &Version,
    memtables: &BTreeMap<KeyspaceId, Arc<Memtable>>,
    rank: Sequence,
) -> Result<Vec<PlacedTable>> {
    let mut placed = Vec::new();
    for (&id, memtable) in memtables {
        let keyspace = version.keyspace(id)?;
        let tables = write_run(table_factory, keyspace, memtable, &[], Timestamp::ZERO, None)?;
        placed.extend(tables.into_iter().map(|table| (Position::new(id, 0, rank), table)));
    }
    Ok(placed)
}

/// For the last three arguments, see [`CompactionStream`].
fn write_run(
    table_factory: TableFactory,
    keyspace: &KeyspaceVersion,
    memtable: &Arc<Memtable>,
    snapshots: &[Sequence],
    purge_time: Timestamp,
    older_spans: Option<&[Span]>,
) -> Result<Vec<Arc<Table>>> {
    let stream = CompactionStream {
        table_factory,
        keyspace: &keyspace.meta.options,
        snapshots: snapshots.to_vec(),
        purge_time,
        is_bottommost: false,
        older_spans,
        split_policy: &SplitPolicy::NONE,
        levels: &keyspace.levels,
        relocated: &BTreeSet::new(),
        checkpoint: &|| Ok(()),
    };
    let sources = vec![SourceCursor::memtable(memtable, Traversal::Everything)];
    let pinned = memtable.final_range_tombstones();
    let layers = pinned.as_ref().map_or(Vec::new(), |pinned| pinned.layers_for(snapshots));
    let tombstones = layers.iter().map(|layer| TombstoneSource::Memtable(layer)).collect();
    stream.run(&Span::ALL, sources, tombstones)
}
