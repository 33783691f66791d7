//! Follows a table's pointers into its value files.

use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::block_pointer::BlockPointer;
use super::reader::Table;
use super::values::{ValueFile, ValueReference};
use crate::storage::FileId;

impl Table {
    /// Gives the table the value files that `find` has for it. Only the first call counts.
    pub fn attach_value_files(&self, find: impl Fn(FileId) -> Option<Arc<ValueFile>>) {
        let references = self.meta.value_references.iter();
        self.attached_files.get_or_init(|| references.map(|used| find(used.file)).collect());
    }

    /// Fails unless every value file that the table points into is attached.
    pub fn check_value_files(&self) -> Result<()> {
        if self.value_files().count() < self.meta.value_references.len() {
            return Err(self.unknown_value_file());
        }
        Ok(())
    }

    /// The attached value files, and how much of each the table points to.
    pub fn value_files(&self) -> impl Iterator<Item = (ValueReference, &Arc<ValueFile>)> {
        let files = self.attached_files.get().into_iter().flatten();
        let pairs = self.meta.value_references.iter().zip(files);
        pairs.filter_map(|(reference, file)| Some((*reference, file.as_ref()?)))
    }

    /// The value of `key` that `pointer` leads to, for a point read.
    pub(super) fn get_separated(&self, pointer: BlockPointer, key: &[u8]) -> Result<Bytes> {
        self.value_file(pointer)?.get(pointer.resolve(&self.meta), key)
    }

    /// The value of `key` that `pointer` leads to, in one of the two buffers.
    pub(super) fn read_separated<'a>(
        &self,
        pointer: BlockPointer,
        key: &[u8],
        unit: &'a mut Vec<u8>,
        decompressed: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        self.value_file(pointer)?.read(pointer.resolve(&self.meta), key, unit, decompressed)
    }

    pub(super) fn value_file(&self, pointer: BlockPointer) -> Result<&ValueFile> {
        let files = self.attached_files.get();
        let file = files.and_then(|files| files[usize::from(pointer.reference)].as_deref());
        file.ok_or_else(|| self.unknown_value_file())
    }

    #[cold]
    fn unknown_value_file(&self) -> Error {
        self.label.tampered("the manifest has no record of one of its value files")
    }
}
