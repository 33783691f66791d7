//! Writes one value file.

use std::sync::Arc;

use sealstone_crypto::hash;
use sealstone_platform::Result;

use super::aad;
use super::builder::TableFactory;
use super::compression::Compressor;
use super::context::TableContext;
use super::file_writer::{FileWriter, WrittenFile};
use super::values::{ValueFile, ValueFileMeta, ValuePointer};
use crate::options::{Compression, KeyspaceOptions};
use crate::storage::FileKind;
use crate::types::codec::Sink;

/// If it is dropped unfinished, the file is deleted.
pub(super) struct ValueFileWriter {
    file: FileWriter,
    context: Arc<TableContext>,
    compression: Compression,
    compressor: Compressor,
    lengths: Vec<u8>,
    max_file_bytes: u64,
    max_lengths_bytes: usize,
}

impl ValueFileWriter {
    pub fn create(factory: TableFactory, keyspace: &KeyspaceOptions) -> Result<Self> {
        let compression = keyspace.compression;
        let table_bytes = factory.options.table_bytes();
        Ok(Self {
            file: FileWriter::create(factory.context, factory.keyring, keyspace, FileKind::Values)?,
            context: factory.context.clone(),
            compression,
            compressor: Compressor::new(compression),
            lengths: Vec::new(),
            // The margin lets a full write buffer of the same size go into one file.
            max_file_bytes: table_bytes + table_bytes / 8,
            max_lengths_bytes: factory.options.budget.inline_block_bytes(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.file.offset() >= self.max_file_bytes || self.lengths.len() >= self.max_lengths_bytes
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<ValuePointer> {
        let offset = self.file.offset();
        self.file.seal(aad::SEPARATED_VALUE, |out| {
            out.put(&hash(key));
            self.compressor.compress(value, out);
        })?;

        let bytes = self.file.offset() - offset;
        self.lengths.put_varint(bytes);
        Ok(ValuePointer { file: self.file.key().name().id, offset, bytes: bytes as u32 })
    }

    /// Makes the file durable. It must hold a value.
    pub fn finish(mut self) -> Result<Arc<ValueFile>> {
        let lengths_offset = self.file.offset();
        self.file.seal(aad::VALUE_LENGTHS, |out| out.put(&self.lengths))?;

        let WrittenFile { key, guard, file_bytes } = self.file.finish()?;
        let meta = ValueFileMeta { key, compression: self.compression, file_bytes, lengths_offset };
        Ok(ValueFile::with_file(Arc::new(meta), &self.context, guard))
    }
}
