//! Turns memtables into runs of level 0.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::Result;

use crate::base::cursor::Walk;
use crate::base::keyspace::KeyspaceId;
use crate::base::sequence::Sequence;
use crate::base::span::Span;
use crate::manifest::Position;
use crate::memtable::Memtable;
use crate::merge::{Cuts, Rewrite};
use crate::table::Workshop;
use crate::version::{Catalog, Edit, Frozen, Placed, Source, View};

/// Writes `frozen` out, and drops it and the WALs up to its own.
pub(crate) fn flush(catalog: &Catalog, frozen: &Frozen) -> Result<()> {
    let (tree, Frozen { memtables, last_sequence, wal, .. }) = (&catalog.tree, frozen);
    let (view, snapshots) = (tree.view()?, tree.snapshots.held());
    let added = write_tables(catalog.workshop(), &view, memtables, *last_sequence, &snapshots)?;
    drop(view);
    let bytes = added.iter().map(|(_, table)| table.meta.file_bytes).sum();
    let tables = added.len();
    tree.meters.flushes.add(u64::from(tables > 0));
    tree.meters.flushed_bytes.add(bytes);
    catalog.install(Edit { added, flushed: Some((*last_sequence, *wal)), ..Edit::default() })?;
    tracing::debug!(store = catalog.files().location(), tables, bytes, "flushed");
    Ok(())
}

/// Gives a table for each memtable that is not empty. `view` must have their keyspaces.
pub(crate) fn write_tables(
    workshop: Workshop,
    view: &View,
    memtables: &BTreeMap<KeyspaceId, Arc<Memtable>>,
    last_sequence: Sequence,
    snapshots: &[Sequence],
) -> Result<Vec<Placed>> {
    let mut placed = Vec::new();
    for (id, memtable) in memtables {
        let space = view.space(*id)?;
        let rewrite = Rewrite {
            workshop,
            keyspace: &space.meta.options,
            snapshots: snapshots.to_vec(),
            is_bottom: false,
            cuts: &Cuts::NONE,
            last_level: space.levels.last_level(),
            checkpoint: &|| Ok(()),
        };
        let sources = vec![Source::memtable(memtable, Walk::Everything)];
        let tombstones = memtable.range_tombstones_after(Sequence::ZERO).cloned().collect();
        let tables = rewrite.run(&Span::ALL, sources, tombstones)?;
        placed
            .extend(tables.into_iter().map(|table| (Position::new(*id, 0, last_sequence), table)));
    }
    Ok(placed)
}
