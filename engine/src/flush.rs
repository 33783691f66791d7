//! Turns a memtable into a table of level 0.

use std::sync::Arc;

use sealstone_platform::Result;

use crate::base::cursor::Walk;
use crate::base::sequence::Sequence;
use crate::keyring::Keyring;
use crate::memtable::Memtable;
use crate::merge::{Cuts, Rewrite};
use crate::table::TableContext;
use crate::version::{Catalog, Edit, Frozen, Levels, Placed, Source};

/// Writes `frozen` out, and drops it and the WALs up to its own.
pub(crate) fn flush(catalog: &Catalog, frozen: &Frozen) -> Result<()> {
    let snapshots = catalog.tree.snapshots.held();
    let levels = catalog.tree.view()?.levels.clone();
    let (context, keyring) = (&catalog.tree.tables, &catalog.keyring);
    let added = write_table(context, keyring, &frozen.memtable, &levels, snapshots)?;
    catalog.install(Edit {
        added,
        flushed: Some((frozen.last_sequence, frozen.wal)),
        ..Edit::default()
    })
}

/// Gives one table, or none for an empty memtable.
pub(crate) fn write_table(
    context: &Arc<TableContext>,
    keyring: &Keyring,
    memtable: &Arc<Memtable>,
    levels: &Levels,
    snapshots: Vec<Sequence>,
) -> Result<Vec<Placed>> {
    let (cuts, last_level, checkpoint) = (&Cuts::NONE, levels.last_level(), &|| Ok(()));
    let rewrite =
        Rewrite { context, keyring, snapshots, is_bottom: false, cuts, last_level, checkpoint };
    let source = Source::memtable(memtable, Walk::Everything);
    let tables = rewrite.run(vec![source], memtable.range_tombstones().cloned().collect())?;
    Ok(tables.into_iter().map(|table| (0, table)).collect())
}
