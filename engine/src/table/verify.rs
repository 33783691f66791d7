//! Checks of a whole table: its size, its index, or every byte.

use sealstone_platform::Result;

use super::buffer::length;
use super::cursor::TableCursor;
use super::reader::Table;
use crate::types::cursor::{Cursor, Traversal};
use crate::types::entry_kind::EntryKind;
use crate::types::span::KeyBound;

impl Table {
    /// Opens the file anew and authenticates every byte of it, bypassing all caches. Its value files
    /// must be attached, and are verified on their own.
    pub fn verify(&self) -> Result<()> {
        self.context.files.drop_cached(self.label.name);
        let fresh = Self::new(self.meta.clone(), &self.context);
        fresh.attached_files.get_or_init(|| self.attached_files.get().cloned().unwrap_or_default());
        fresh.check_value_files()?;
        fresh.check_size(fresh.file()?.size()?)?;
        fresh.load_tombstones()?;
        fresh.check_tombstone_root()?;

        let mut cursor = TableCursor::new(fresh, Traversal::Everything)?;
        cursor.seek(&KeyBound::before(b""))?;
        while let Some(entry) = cursor.entry() {
            match entry.kind {
                EntryKind::Put(..) => cursor.verify_value()?,
                EntryKind::Delete => {}
            }
            cursor.advance()?;
        }
        Ok(())
    }

    /// Authenticates the table's header, size and whole index, and checks that each block can be
    /// read within the memory budget.
    pub fn verify_index(&self) -> Result<()> {
        self.check_size(self.file()?.size()?)?;
        let index = self.index()?;
        for number in 0..index.root.partitions.child_count() {
            let blocks = &self.partition(&index, number)?.blocks;
            for block in 0..blocks.child_count() {
                self.label.check_before_reading(length(&blocks.extent(block).unit))?;
            }
        }
        Ok(())
    }

    /// Fails unless `found_bytes` is the size that the manifest records.
    pub fn check_size(&self, found_bytes: u64) -> Result<()> {
        self.label.check_size(found_bytes, self.meta.file_bytes)
    }
}
