//! Writes the tables of a bulk load, and commits them in the manifest.

use std::sync::Arc;

use sealstone_platform::Result;

use super::shared::Store;
use crate::commit::Footprint;
use crate::keys::FormatVersion;
use crate::options::KeyspaceOptions;
use crate::table::{Table, TableBuilder, ValueSeparator};
use crate::types::entry_kind::EntryKind;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::{ManifestCommit, ValueFiles};

/// Dropping it deletes its files.
pub(crate) struct LoadTables {
    options: KeyspaceOptions,
    finished: Vec<Arc<Table>>,
    current: Option<TableBuilder>,
    separator: ValueSeparator,
}

impl LoadTables {
    pub fn new(store: &Store, options: KeyspaceOptions) -> Result<Self> {
        let separator = ValueSeparator::new(store.scheduler()?.versions.table_factory(), &options);
        Ok(Self { options, finished: Vec::new(), current: None, separator })
    }

    /// Keys must ascend. After an error the load cannot go on.
    pub fn add(
        &mut self,
        store: &Store,
        key: &[u8],
        value: &[u8],
        deadline: Timestamp,
    ) -> Result<()> {
        let versions = &store.scheduler()?.versions;
        store.health().check_open()?;
        let has_format_2 = |table: &TableBuilder| table.format() >= FormatVersion::V2;
        if !deadline.is_never() && !self.current.as_ref().is_some_and(has_format_2) {
            store.raise_format(FormatVersion::V2)?;
            self.finish_table()?;
        }
        let factory = versions.table_factory();
        let builder = match &mut self.current {
            Some(builder) => builder,
            none => none.insert(TableBuilder::create(factory, &self.options)?),
        };
        // The load's sequence is not known yet. The manifest's record of the table will supply it.
        let kind = EntryKind::Put(value, deadline);
        self.separator.add(factory, builder, key, Sequence::ZERO, kind)?;
        if builder.file_bytes() >= versions.options.table_bytes() || builder.is_index_full() {
            self.finish_table()?;
        }
        Ok(())
    }

    /// A load with no entries makes no commit.
    pub fn commit(mut self, store: &Store, keyspace: KeyspaceId) -> Result<()> {
        self.finish_table()?;
        let tables = self.finished;
        let value_files = self.separator.finish()?;
        for table in &tables {
            table.attach_value_files(|id| value_files.get(&id).cloned());
        }
        drop(value_files);
        let bytes = ValueFiles::default().bytes_added_by(tables.iter().map(Arc::as_ref));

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
