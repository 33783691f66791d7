//! Rewrites the entries that survive in a damaged store's tables.

use std::sync::Arc;

use sealstone_platform::Result;

use super::findings::Findings;
use crate::compaction::{OutputTables, SplitPolicy};
use crate::manifest::ManifestState;
use crate::options::KeyspaceOptions;
use crate::table::{Table, TableContext, TableDamage, TableFactory};
use crate::types::span::Span;
use crate::types::tombstone_layer::TombstoneLayer;
use crate::version::{LiveHandles, PlacedTable, ValueFiles};

/// Returns the new tables, each at the position of the table that it comes from. Separated values are
/// read through their pointers, and go into new value files.
pub(super) fn rewrite_tables(
    damaged: &Arc<TableContext>,
    state: &ManifestState,
    table_factory: TableFactory,
    findings: &mut Findings,
) -> Result<Vec<PlacedTable>> {
    let mut tables = Vec::new();
    for (position, original) in LiveHandles::new(state, damaged).tables.into_values() {
        let keyspace = &state.keyspaces[&position.keyspace].options;

        let mut damage = TableDamage::default();
        for table in rewrite_table(&original, keyspace, table_factory, &mut damage)? {
            tables.push((position, table));
        }
        findings.note_table_damage(position.keyspace, damage);
    }
    Ok(tables)
}

/// Returns no table if nothing of the original survives.
fn rewrite_table(
    original: &Table,
    keyspace: &KeyspaceOptions,
    table_factory: TableFactory,
    damage: &mut TableDamage,
) -> Result<Vec<Arc<Table>>> {
    let Some(readable) = original.salvage(damage)? else { return Ok(Vec::new()) };

    let covered_bytes = |_: &[TombstoneLayer]| original.meta.counts.covered_bytes;
    let split_policy = SplitPolicy::for_rewrite(original.meta.file_bytes, table_factory.options);
    let mut outputs =
        OutputTables::new(table_factory, keyspace, &split_policy, &Span::ALL, &covered_bytes);
    outputs.add_tombstones(readable.read_tombstones(damage)?)?;

    let mut last_key = None;
    readable.read_entries(damage, &mut |entry, value| {
        if last_key.as_deref() != Some(entry.key) {
            outputs.begin_key(entry.key)?;
            last_key = Some(entry.key.to_vec());
        }
        outputs.add(entry.key, entry.sequence, value)
    })?;
    outputs.finish(&ValueFiles::default())
}
