//! Writes the tables of a bulk load, and commits them in the manifest.

use std::sync::Arc;

use sealstone_platform::Result;

use super::shared::Store;
use crate::commit::Footprint;
use crate::options::KeyspaceOptions;
use crate::table::{Table, TableBuilder};
use crate::types::entry_kind::EntryKind;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::version::ManifestCommit;

/// Dropping it deletes its files.
pub(crate) struct LoadTables {
    options: KeyspaceOptions,
    finished: Vec<Arc<Table>>,
    current: Option<TableBuilder>,
}

impl LoadTables {
    pub fn new(options: KeyspaceOptions) -> Self {
        Self { options, finished: Vec::new(), current: None }
    }

    /// Keys must ascend. After an error the load cannot go on.
    pub fn add(&mut self, store: &Store, key: &[u8], value: &[u8]) -> Result<()> {
        let versions = &store.scheduler()?.versions;
        store.health().check_open()?;
        let builder = match &mut self.current {
            Some(builder) => builder,
            none => none.insert(TableBuilder::create(versions.table_factory(), &self.options)?),
        };
        // The load's sequence is not known yet. The manifest's record of the table will supply it.
        builder.add(key, Sequence::ZERO, EntryKind::Put(value))?;
        if builder.file_bytes() >= versions.options.table_bytes() || builder.is_root_full() {
            self.finish_table()?;
        }
        Ok(())
    }

    /// A load with no entries makes no commit.
    pub fn commit(mut self, store: &Store, keyspace: KeyspaceId) -> Result<()> {
        self.finish_table()?;
        let tables = self.finished;
        let bytes = tables.iter().map(|table| table.meta.file_bytes).sum();
        let spans = tables.iter().map(|table| (keyspace, table.meta.span.clone()));
        let _turn = store.committer()?.wait_to_write(Footprint::of(spans))?;
        store.committer()?.commit_in_manifest(|version, _| {
            // It may have been dropped meanwhile.
            version.keyspace(keyspace)?;
            Ok((!tables.is_empty()).then_some(ManifestCommit::Load(keyspace, tables)))
        })?;
        store.tree.counters.loaded_bytes.add(bytes);
        Ok(())
    }

    fn finish_table(&mut self) -> Result<()> {
        if let Some(builder) = self.current.take() {
            self.finished.push(builder.finish(&[], 0)?);
        }
        Ok(())
    }
}
