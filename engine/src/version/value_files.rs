//! The value files of one keyspace, and how much of each is still in use.
//!
//! The manifest records, with each table, how many bytes of which files it points to. Everything
//! here follows from those records, so it cannot drift from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::storage::FileId;
use crate::table::{Table, ValueFile};

/// Every value file that one of the keyspace's tables points into.
#[derive(Clone, Default)]
pub(crate) struct ValueFiles(BTreeMap<FileId, ValueFileUsage>);

#[derive(Clone)]
pub(crate) struct ValueFileUsage {
    pub file: Arc<ValueFile>,
    /// The size of the values that tables point to.
    pub live_bytes: u64,
    table_count: usize,
}

impl ValueFileUsage {
    /// The size of the values that no table points to any more.
    pub fn garbage_bytes(&self) -> u64 {
        self.file.meta.value_bytes().saturating_sub(self.live_bytes)
    }

    /// The garbage as a part of the file, from 0 to 1.
    pub fn garbage_ratio(&self) -> f64 {
        self.garbage_bytes() as f64 / self.file.meta.value_bytes() as f64
    }
}

impl ValueFiles {
    pub fn get(&self, id: FileId) -> Option<&ValueFileUsage> {
        self.0.get(&id)
    }

    pub fn file(&self, id: FileId) -> Option<Arc<ValueFile>> {
        self.get(id).map(|usage| usage.file.clone())
    }

    /// Oldest first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &ValueFileUsage> {
        self.0.values()
    }

    pub fn file_bytes(&self) -> u64 {
        self.iter().map(|usage| usage.file.meta.file_bytes).sum()
    }

    pub fn garbage_bytes(&self) -> u64 {
        self.iter().map(ValueFileUsage::garbage_bytes).sum()
    }

    /// The size of some new `tables`, and of those of their value files that are not among these.
    pub fn bytes_added_by<'a>(&self, tables: impl Iterator<Item = &'a Table>) -> u64 {
        let mut sizes = BTreeMap::new();
        for table in tables {
            sizes.insert(table.meta.id(), table.meta.file_bytes);
            let files = table.value_files().map(|(_, file)| &file.meta);
            let new_files = files.filter(|meta| !self.0.contains_key(&meta.id()));
            sizes.extend(new_files.map(|meta| (meta.id(), meta.file_bytes)));
        }
        sizes.into_values().sum()
    }

    /// The usage once these tables have been removed and added.
    pub(super) fn with<'a>(
        &self,
        removed: impl Iterator<Item = &'a Table>,
        added: impl Iterator<Item = &'a Table>,
    ) -> Self {
        let mut files = self.0.clone();
        for (reference, file) in added.flat_map(Table::value_files) {
            let unused = || ValueFileUsage { file: file.clone(), live_bytes: 0, table_count: 0 };
            let usage = files.entry(reference.file).or_insert_with(unused);
            usage.live_bytes += reference.bytes;
            usage.table_count += 1;
        }
        for (reference, _) in removed.flat_map(Table::value_files) {
            let usage = files.get_mut(&reference.file).expect("the table was added before");
            usage.live_bytes -= reference.bytes;
            usage.table_count -= 1;
        }
        files.retain(|_, usage| usage.table_count > 0);
        Self(files)
    }
}
