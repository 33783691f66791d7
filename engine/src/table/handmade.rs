//! For tests and fuzzing: tables that are sealed with a real key but hold arbitrary blocks, as a
//! faulty writer's might.

use std::sync::Arc;

use sealstone_crypto::Suite;
use sealstone_platform::Result;
use sealstone_proof::format::Roots;

use super::aad;
use super::context::TableContext;
use super::file_writer::{FileWriter, WrittenFile};
use super::index_block::{IndexBlockBuilder, Summary};
use super::meta::{Counts, TableMeta};
use super::reader::Table;
use crate::keys::{FormatVersion, Keyring, StoreId};
use crate::options::{KeyspaceOptions, Layout, Options};
use crate::storage::{FileId, FileKind, Files, MemoryStorage};
use crate::types::codec::Sink;
use crate::types::sequence::Sequence;
use crate::types::span::Span;

pub(super) struct Block<'a> {
    /// The key that each value is bound to, and the value.
    pub values: Vec<(&'a [u8], &'a [u8])>,
    pub key_block: Vec<u8>,
    pub end_fence: &'a [u8],
}

/// A table of format 1 that is being written by hand.
pub(super) struct HandmadeFile {
    pub writer: FileWriter,
    context: Arc<TableContext>,
}

/// A table of one partition, whose filter lets every key pass. There must be a block.
pub(super) fn build_table(
    storage: &MemoryStorage,
    layout: Layout,
    first_fence: &[u8],
    blocks: &[Block],
) -> Result<Arc<Table>> {
    let mut handmade = HandmadeFile::create(storage)?;
    let file = &mut handmade.writer;
    let mut partition = IndexBlockBuilder::new(file.format());
    let mut root = IndexBlockBuilder::new(file.format());
    partition.begin(first_fence);
    root.begin(first_fence);

    let partition_start = file.offset();
    for block in blocks {
        let start = file.offset();
        for (key, value) in &block.values {
            file.seal(key, |out| out.put(value))?;
        }
        let extent = file.end_child(start, aad::KEY_BLOCK, |out| out.put(&block.key_block))?;
        partition.push(&extent, Summary::default(), block.end_fence);
    }

    let extent = file.end_child(partition_start, aad::PARTITION, |out| {
        partition.finish(out);
        // A filter of one line, with every bit set.
        out.put_varint(1);
        out.put(&[0xff; 64]);
    })?;
    root.push(&extent, Summary::default(), blocks[blocks.len() - 1].end_fence);

    file.seal(aad::ROOT, |out| {
        root.finish(out);
        // No range tombstones.
        out.put_varint(0);
    })?;
    handmade.finish(layout, extent.unit.end, None)
}

impl HandmadeFile {
    pub fn create(storage: &MemoryStorage) -> Result<Self> {
        let options = Options { cache_bytes: 64 << 10, ..Options::default() };
        let context = TableContext::new(Files::new(Box::new(storage.clone())), &options)?;
        let keyring =
            Keyring::new(StoreId([1; 16]), FormatVersion::V1, Suite::default(), FileId::default());
        Ok(Self {
            writer: FileWriter::create(
                &context,
                &keyring,
                &KeyspaceOptions::new(),
                FileKind::Table,
            )?,
            context,
        })
    }

    /// The table's record allows any key and any sequence.
    pub fn finish(
        self,
        layout: Layout,
        root_offset: u64,
        roots: Option<Roots>,
    ) -> Result<Arc<Table>> {
        let WrittenFile { key, guard, file_bytes } = self.writer.finish()?;
        let meta = TableMeta {
            key,
            layout,
            loaded_at: Sequence::ZERO,
            file_bytes,
            root_offset,
            span: Span::ALL,
            counts: Counts { newest: Sequence::LATEST, ..Counts::default() },
            roots: roots.map(Box::new),
            largest_value_bytes: 0,
            value_references: Box::default(),
            deadlines: None,
        };
        Ok(Table::with_file(Arc::new(meta), &self.context, guard))
    }
}
