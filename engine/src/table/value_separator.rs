//! Decides which of the values for some new tables go into value files, and writes those.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::Result;

use super::builder::{TableBuilder, TableFactory};
use super::value_writer::ValueFileWriter;
use super::values::ValueFile;
use crate::keys::FormatVersion;
use crate::options::KeyspaceOptions;
use crate::storage::FileId;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;

/// Dropping it deletes its files.
pub(crate) struct ValueSeparator {
    /// The size of the smallest value that is separated.
    threshold_bytes: usize,
    keyspace: KeyspaceOptions,
    current: Option<ValueFileWriter>,
    finished: BTreeMap<FileId, Arc<ValueFile>>,
}

impl ValueSeparator {
    /// The tables must be created after this call, so that their format is no older.
    pub fn new(factory: TableFactory, keyspace: &KeyspaceOptions) -> Self {
        let has_value_files = factory.keyring.format() >= FormatVersion::V2;
        let threshold = keyspace.separation_threshold().filter(|_| has_value_files);
        Self {
            threshold_bytes: threshold.unwrap_or(usize::MAX),
            keyspace: *keyspace,
            current: None,
            finished: BTreeMap::new(),
        }
    }

    /// Adds an entry to `table`, with a pointer in place of a large value.
    #[inline]
    pub fn add(
        &mut self,
        factory: TableFactory,
        table: &mut TableBuilder,
        key: &[u8],
        sequence: Sequence,
        kind: EntryKind<&[u8]>,
    ) -> Result<()> {
        let value = match kind {
            EntryKind::Put(value, _) if value.len() >= self.threshold_bytes => value,
            EntryKind::Put(..) | EntryKind::Delete => return table.add(key, sequence, kind),
        };

        if self.current.as_ref().is_some_and(ValueFileWriter::is_full) {
            self.finish_file()?;
        }
        let writer = match &mut self.current {
            Some(writer) => writer,
            none => none.insert(ValueFileWriter::create(factory, &self.keyspace)?),
        };
        let pointer = writer.add(key, value)?;
        table.add_pointer(key, sequence, kind.deadline(), pointer, Some(value))
    }

    /// Makes the value files durable. Each is deleted unless it is then attached to a table.
    pub fn finish(mut self) -> Result<BTreeMap<FileId, Arc<ValueFile>>> {
        self.finish_file()?;
        Ok(self.finished)
    }

    fn finish_file(&mut self) -> Result<()> {
        if let Some(writer) = self.current.take() {
            let file = writer.finish()?;
            self.finished.insert(file.meta.id(), file);
        }
        Ok(())
    }
}
