//! Reads what is left of a damaged table, and records what is lost.

use std::io::ErrorKind::PermissionDenied;
use std::ops::Range;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::index::Partition;
use super::key_block::{KeyBlock, Value};
use super::reader::{Table, TableIndex};
use crate::types::cursor::Entry;
use crate::types::entry_kind::EntryKind;
use crate::types::span::{KeyBound, Span};
use crate::types::tombstone_layer::{TombstoneLayer, join_pages};

/// What could not be read of a table.
#[derive(Default)]
pub(crate) struct TableDamage {
    /// Where entries or range tombstones may be missing.
    pub lost: Vec<Span>,
    pub first_fault: Option<Error>,
}

/// A damaged table whose root has been read.
pub(crate) struct Salvageable<'a> {
    table: &'a Table,
    index: TableIndex,
}

/// Receives each entry as the table has it, and the kind and value to write for it.
type KeepEntry<'a> = &'a mut dyn FnMut(Entry, EntryKind<&[u8]>) -> Result<()>;

impl Table {
    /// Reads the root. Returns `None` if that is lost, and with it the whole table.
    pub fn salvage(&self, damage: &mut TableDamage) -> Result<Option<Salvageable<'_>>> {
        // If a file is there but cannot be opened, the user can mend that, so its data is not
        // given up.
        let of_value_files = self.value_files().map(|(_, file)| file.file().err());
        let mut errors = of_value_files.chain([self.file().err()]).flatten();
        if let Some(error) = errors.find(|error| error.kind() != ErrorKind::Tampered) {
            return Err(error);
        }

        let index = self.meta.key.opener(&self.label).and_then(|opener| self.load_index(opener));
        let index = damage.record_if_lost(index, || self.meta.span.clone())?;
        Ok(index.map(|index| Salvageable { table: self, index }))
    }
}

impl Salvageable<'_> {
    /// The range tombstones that verify.
    pub fn read_tombstones(&self, damage: &mut TableDamage) -> Result<Vec<TombstoneLayer>> {
        let blocks = &self.index.root.tombstone_blocks;
        let mut pages = vec![self.index.root.layers.to_vec()];
        for block in 0..blocks.block_count() {
            let loaded = self.table.load_tombstone_block(&self.index, block);
            pages.extend(damage.record_if_lost(loaded, || blocks.span(block, &self.table.meta))?);
        }
        Ok(join_pages(pages.iter().map(Vec::as_slice), &Span::ALL))
    }

    /// Passes each entry that verifies to `keep`. A put whose value is lost is to be written as a
    /// delete, so that no older value takes its place.
    pub fn read_entries(&self, damage: &mut TableDamage, keep: KeepEntry) -> Result<()> {
        let partitions = &self.index.root.partitions;
        for number in 0..partitions.child_count() {
            let loaded = self.table.load_partition(&self.index, number);
            if let Some(partition) =
                damage.record_if_lost(loaded, || span_of(partitions.bounds(number)))?
            {
                self.read_partition(&partition, damage, keep)?;
            }
        }
        Ok(())
    }

    fn read_partition(
        &self,
        partition: &Partition,
        damage: &mut TableDamage,
        keep: KeepEntry,
    ) -> Result<()> {
        let blocks = &partition.blocks;
        let mut keys = KeyBlock::default();
        for block in 0..blocks.child_count() {
            let loaded = self.table.load_key_block(&self.index, partition, block, &mut keys);
            if damage.record_if_lost(loaded, || span_of(blocks.bounds(block)))?.is_some() {
                self.read_block(&keys, damage, keep)?;
            }
        }
        Ok(())
    }

    fn read_block(&self, keys: &KeyBlock, damage: &mut TableDamage, keep: KeepEntry) -> Result<()> {
        let mut key_buffer = Vec::new();
        for position in 0..keys.count() {
            let entry = keys.entry(position, &mut key_buffer);
            let loaded = entry.kind.try_map(|()| match keys.value(position) {
                Value::Inline(value) => Ok(Bytes::copy_from_slice(value)),
                Value::Separate(range) => self.table.load_value(&self.index, &range, entry.key),
                Value::Pointer(pointer) => self.table.get_separated(pointer, entry.key),
            });
            match damage.record_if_lost(loaded, || Span::of_key(entry.key))? {
                Some(EntryKind::Put(value, deadline)) => {
                    keep(entry, EntryKind::Put(&value, deadline))?
                }
                Some(EntryKind::Delete) | None => keep(entry, EntryKind::Delete)?,
            }
        }
        Ok(())
    }
}

impl TableDamage {
    /// If `outcome` failed through damage, records `span` as lost and returns `None`. Any other
    /// error is returned.
    fn record_if_lost<T>(
        &mut self,
        outcome: Result<T>,
        span: impl FnOnce() -> Span,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(fault) if is_damage(&fault) => {
                self.first_fault.get_or_insert(fault);
                self.lost.push(span());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether a failed read means that the bytes are lost. An outage, a denied permission or a lack of
/// resources does not, since a later attempt may succeed. Such an error ends a salvage.
pub(crate) fn is_damage(error: &Error) -> bool {
    let is_temporary = error.kind() == ErrorKind::Unavailable
        || error.io_kind() == Some(PermissionDenied)
        || error.is_shortage();
    !is_temporary
}

fn span_of(bounds: Range<&[u8]>) -> Span {
    Span { start: Bytes::copy_from_slice(bounds.start), end: KeyBound::before(bounds.end) }
}
