//! Seals the units of a new table or value file, and writes them to it.

use sealstone_crypto::Sealer;
use sealstone_platform::{Result, TableFile};
use sealstone_prover::Salts;

use super::context::TableContext;
use super::index_block::Extent;
use crate::keys::{FileKey, FormatVersion, Keyring};
use crate::options::KeyspaceOptions;
use crate::storage::{FileGuard, FileKind, FileLabel};

/// The size of each write. Whole, aligned pieces let the operating system cache a file in large
/// pages, which are quicker to write and to find.
pub(crate) const WRITE_BYTES: usize = 512 << 10;

/// A new file. Units are sealed into a buffer, which is written out in large pieces.
pub(super) struct FileWriter {
    file: Box<dyn TableFile>,
    guard: FileGuard,
    label: FileLabel,
    key: FileKey,
    sealer: Sealer,
    buffer: Vec<u8>,
}

/// A file that is complete and durable. Until a manifest names it, dropping the guard deletes it.
pub(super) struct WrittenFile {
    pub key: FileKey,
    pub guard: FileGuard,
    pub file_bytes: u64,
}

impl FileWriter {
    pub fn create(
        context: &TableContext,
        keyring: &Keyring,
        keyspace: &KeyspaceOptions,
        kind: FileKind,
    ) -> Result<Self> {
        let (key, sealer) = keyring.issue_in(keyspace, kind)?;
        let files = &context.files;
        let name = key.name();
        let (guard, file) =
            FileGuard::create(files, name, key.external_key_id(), || files.create_table(name))?;

        let label = files.label(name);
        let buffer = key.header.encode();
        Ok(Self { file, guard, label, key, sealer, buffer })
    }

    pub fn key(&self) -> &FileKey {
        &self.key
    }

    pub fn format(&self) -> FormatVersion {
        self.key.header.format
    }

    pub fn leaf_salts(&self) -> Result<Salts> {
        self.key.leaf_salts(&self.label)
    }

    /// Where the next unit begins.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.sealer.offset()
    }

    /// Seals one unit, whose plaintext `fill` appends to the buffer that it is given.
    #[inline]
    pub fn seal(&mut self, aad: &[u8], fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.buffer.len();
        fill(&mut self.buffer);
        self.sealer.seal_tail(aad, &mut self.buffer, start)?;
        self.label.check_before_writing(self.buffer.len() - start)?;

        let whole_pieces = self.buffer.len() / WRITE_BYTES;
        if whole_pieces > 0 {
            self.write(whole_pieces * WRITE_BYTES)?;
        }
        Ok(())
    }

    /// Ends a block or a partition that began at `start`, by sealing the unit that describes it.
    pub fn end_child(
        &mut self,
        start: u64,
        aad: &[u8],
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Extent> {
        let unit_start = self.offset();
        self.seal(aad, fill)?;
        Ok(Extent { content: start..unit_start, unit: unit_start..self.offset() })
    }

    /// Makes the file durable.
    pub fn finish(mut self) -> Result<WrittenFile> {
        self.write(self.buffer.len())?;
        let file_bytes = self.offset();
        self.file.finish().map_err(|cause| self.label.io("sync", &cause))?;
        Ok(WrittenFile { key: self.key, guard: self.guard, file_bytes })
    }

    /// Moves the first `bytes` of the buffer to the file.
    fn write(&mut self, bytes: usize) -> Result<()> {
        self.file.append(&self.buffer[..bytes]).map_err(|cause| self.label.io("write", &cause))?;
        self.buffer.drain(..bytes);
        Ok(())
    }
}
