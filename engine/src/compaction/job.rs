//! Carries out the plan of a compaction, and installs the result.

use std::sync::Arc;

use sealstone_platform::Result;

use super::offload::Offloader;
use super::plan::{Compaction, Merge, Method};
use super::stream::CompactionStream;
use super::subcompactions;
use crate::table::Table;
use crate::version::{PlacedTable, VersionEdit, VersionSet};

impl Compaction {
    /// Runs the plan. The caller must keep the levels in `self.reservation` reserved until this returns.
    ///
    /// A long merge calls `checkpoint` from time to time. An error from it abandons the work and
    /// leaves nothing behind. If the keyspace is dropped meanwhile, this gives up without an error.
    pub fn run(
        self,
        versions: &VersionSet,
        offloader: &Offloader,
        checkpoint: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        let removed = self.input_tables();
        let outputs = match &self.method {
            Method::Expire => Vec::new(),
            Method::Move => removed.iter().map(|(_, table)| table.clone()).collect(),
            Method::Merge(merge) => match self.merge(merge, versions, offloader, checkpoint) {
                Ok(tables) => tables,
                Err(_) if versions.tree.keyspace(self.keyspace.id).is_err() => return Ok(()),
                Err(error) => return Err(error),
            },
        };
        versions.tree.counters.compactions.add(1);

        let input_tables = removed.len();
        let output_tables = outputs.len();
        let added = outputs.into_iter().map(|table| (self.output, table)).collect();
        // No earlier than the merge's, since it never falls.
        let time = versions.tree.purge_time();
        versions.install(VersionEdit { removed, added, time, ..VersionEdit::default() })?;

        let method = match self.method {
            Method::Expire => "expired",
            Method::Move => "moved",
            Method::Merge(_) => "merged",
        };
        tracing::debug!(
            store = versions.files().location(),
            keyspace = self.keyspace.id.0,
            method,
            level = self.output.level,
            input_tables,
            output_tables,
            "compacted"
        );
        Ok(())
    }

    fn input_tables(&self) -> Vec<PlacedTable> {
        let mut tables = Vec::new();
        for input in &self.inputs {
            for table in &input.run.tables {
                tables.push((input.position, table.clone()));
            }
        }
        tables
    }

    /// Writes the output tables. It fails at the next checkpoint if the keyspace is dropped.
    fn merge(
        &self,
        merge: &Merge,
        versions: &VersionSet,
        offloader: &Offloader,
        checkpoint: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Vec<Arc<Table>>> {
        let tree = &versions.tree;
        let levels = tree.keyspace(self.keyspace.id)?.levels.clone();
        let checkpoint = || {
            tree.keyspace(self.keyspace.id)?;
            checkpoint()
        };
        let stream = CompactionStream {
            table_factory: versions.table_factory(),
            keyspace: &self.keyspace.options,
            snapshots: tree.snapshots.held(),
            purge_time: tree.purge_time(),
            is_bottommost: merge.is_bottommost,
            older_spans: None,
            split_policy: &merge.split_policy,
            levels: &levels,
            relocated: &merge.relocated,
            checkpoint: &checkpoint,
        };
        let runs: Vec<_> = self.inputs.iter().map(|input| input.run.clone()).collect();

        let tables = if merge.may_offload
            && let Some(tables) = offloader.try_merge(versions, &stream, &runs)
        {
            tables
        } else {
            subcompactions::merge(&stream, &runs)?
        };

        let output_bytes = levels.value_files.bytes_added_by(tables.iter().map(Arc::as_ref));
        tree.counters.compacted_bytes.add(output_bytes);
        Ok(tables)
    }
}
