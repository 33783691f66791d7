//! Handles on the tables and value files that a manifest lists.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::Result;

use super::levels::PlacedTable;
use crate::manifest::{FileRecord, ManifestState};
use crate::storage::FileId;
use crate::table::{Table, TableContext, ValueFile};

/// Each table has its value files attached, as far as the manifest has them.
#[derive(Default)]
pub(crate) struct LiveHandles {
    pub tables: BTreeMap<FileId, PlacedTable>,
    pub value_files: BTreeMap<FileId, Arc<ValueFile>>,
}

impl LiveHandles {
    /// This touches no file.
    pub fn new(state: &ManifestState, context: &Arc<TableContext>) -> Self {
        Self::default().updated(state, context)
    }

    /// The handles for a later `state`. It shares those of the files that stay, with their caches.
    pub fn updated(&self, state: &ManifestState, context: &Arc<TableContext>) -> Self {
        let mut handles = Self::default();
        for file in state.live_files() {
            match file {
                // A log is read from front to back, and a locked keyspace not at all.
                FileRecord::Wal(_) | FileRecord::Changes(_) | FileRecord::Sealed(_) => {}
                FileRecord::Values(meta) => {
                    let file = match self.value_files.get(&meta.id()) {
                        Some(known) if known.meta.key.header == meta.key.header => known.clone(),
                        _ => ValueFile::new(meta.clone(), context),
                    };
                    handles.value_files.insert(meta.id(), file);
                }
                FileRecord::Table(position, meta) => {
                    let table = match self.tables.get(&meta.id()) {
                        Some((_, known)) if known.meta.key.header == meta.key.header => {
                            known.clone()
                        }
                        _ => Table::new(meta.clone(), context),
                    };
                    // The value files come first in the list.
                    table.attach_value_files(|id| handles.value_files.get(&id).cloned());
                    handles.tables.insert(meta.id(), (position, table));
                }
            }
        }
        handles
    }

    /// The tables, to be put into a version. Fails if one points into a file that is not listed.
    pub fn checked_tables(&self) -> Result<Vec<PlacedTable>> {
        for (_, table) in self.tables.values() {
            table.check_value_files()?;
        }
        Ok(self.tables.values().cloned().collect())
    }
}
