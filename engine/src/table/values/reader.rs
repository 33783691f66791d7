//! An open value file: reads and verifies one value, or all of them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_crypto::{Opener, Verified, hash};
use sealstone_platform::Result;

use super::meta::{ValueFileMeta, ValuePointer};
use crate::cache::{BlockId, Cached, Slots, cache_only};
use crate::keys::HEADER_BYTES;
use crate::storage::{FileGuard, FileLabel, InputFile};
use crate::table::aad;
use crate::table::buffer::{first_bytes, length};
use crate::table::compression::{decompress, decompressed_bytes};
use crate::table::context::{CIPHER_BYTES, TableContext};
use crate::types::codec::{Decoder, Malformed};

/// A larger value would push too much out of the block cache.
const MAX_CACHED_BYTES: usize = 64 << 10;

/// A value file. All that it keeps in memory, beyond its manifest record, can be evicted.
pub(crate) struct ValueFile {
    pub meta: Arc<ValueFileMeta>,
    pub guard: FileGuard,
    file: Slots<InputFile>,
    opener: Slots<Opener>,
    context: Arc<TableContext>,
    label: FileLabel,
}

impl ValueFile {
    /// This touches no file. The first read opens it.
    pub fn new(meta: Arc<ValueFileMeta>, context: &Arc<TableContext>) -> Arc<Self> {
        let guard = FileGuard::new(&context.files, meta.key.name());
        Self::with_file(meta, context, guard)
    }

    pub(in crate::table) fn with_file(
        meta: Arc<ValueFileMeta>,
        context: &Arc<TableContext>,
        guard: FileGuard,
    ) -> Arc<Self> {
        Arc::new(Self {
            guard,
            file: Slots::new(1, &context.open_files),
            opener: Slots::new(1, &context.index_cache),
            context: context.clone(),
            label: context.files.label(meta.key.name()),
            meta,
        })
    }

    /// The value of `key`, for a point read. It goes through the block cache, unless it is large.
    pub(in crate::table) fn get(&self, pointer: ValuePointer, key: &[u8]) -> Result<Bytes> {
        let range = self.range_of(pointer)?;
        let mut unit = vec![0; length(&range)];
        let cache = &self.context.block_cache;
        let id = BlockId { table: self.meta.key.cache_id(), offset: range.start };
        let from_file = |buffer: &mut [u8]| self.file()?.read(range.start, buffer);
        if unit.len() <= MAX_CACHED_BYTES {
            cache.read(id, &mut unit, from_file)?;
        } else {
            from_file(&mut unit)?;
        }

        let mut decompressed = Vec::new();
        let opened = self.open_value(range.start, key, &mut unit, &mut decompressed);
        let value_bytes = opened.inspect_err(|_| cache.evict(id))?.len();
        if !decompressed.is_empty() {
            return Ok(decompressed.into());
        }
        let end = unit.len() - self.meta.key.header.suite.trailer_bytes();
        Ok(Bytes::from(unit).slice(end - value_bytes..end))
    }

    /// The value of `key`, in one of the two buffers. It bypasses the block cache.
    pub(in crate::table) fn read<'a>(
        &self,
        pointer: ValuePointer,
        key: &[u8],
        unit: &'a mut Vec<u8>,
        decompressed: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let range = self.range_of(pointer)?;
        let unit = first_bytes(unit, length(&range));
        self.file()?.read(range.start, unit)?;
        self.open_value(range.start, key, unit, decompressed)
    }

    /// Opens the file anew and authenticates every byte of it, bypassing all caches.
    pub fn verify(&self) -> Result<()> {
        let files = &self.context.files;
        files.drop_cached(self.label.name);
        let file = files.open(self.label.name)?;
        self.check_size(file.size()?)?;
        let opener = self.meta.key.checked_opener(&file)?;

        let ValueFileMeta { lengths_offset, file_bytes, .. } = *self.meta;
        let mut lengths_unit = Vec::new();
        let lengths_range = lengths_offset..file_bytes;
        let lengths =
            self.load_unit(&file, &opener, lengths_range, aad::VALUE_LENGTHS, &mut lengths_unit)?;

        let mut lengths = Decoder::new(&lengths);
        let mut unit = Vec::new();
        let mut offset = HEADER_BYTES as u64;
        while offset < lengths_offset {
            let rest = length(&(offset..lengths_offset));
            let bytes = lengths.size(rest).map_err(|fault| self.label.malformed(fault))?;
            let range = offset..offset + bytes as u64;
            offset = range.end;
            self.load_unit(&file, &opener, range, aad::SEPARATED_VALUE, &mut unit)?;
            self.context.count_streamed(bytes as u64);
        }
        lengths.finish().map_err(|fault| self.label.malformed(fault))
    }

    /// Fails unless `found_bytes` is the size that the manifest records.
    pub fn check_size(&self, found_bytes: u64) -> Result<()> {
        self.label.check_size(found_bytes, self.meta.file_bytes)
    }

    /// Where the value is, if that is among the file's values and fits the memory budget.
    pub(in crate::table) fn range_of(&self, pointer: ValuePointer) -> Result<Range<u64>> {
        let range = pointer.offset..pointer.offset + u64::from(pointer.bytes);
        if range.start < HEADER_BYTES as u64 || range.end > self.meta.lengths_offset {
            return Err(self.label.tampered("a table points outside its values"));
        }
        self.label.check_before_reading(length(&range))?;
        Ok(range)
    }

    #[inline]
    pub(in crate::table) fn file(&self) -> Result<Cached<InputFile>> {
        cache_only::check_may_block()?;
        // The budget counts open files, so each costs 1.
        self.file.get(0, || Ok((self.context.files.open(self.label.name)?, 1)))
    }

    /// Verifies `unit`, the sealed value of `key`, and only then decompresses it.
    fn open_value<'a>(
        &self,
        offset: u64,
        key: &[u8],
        unit: &'a mut [u8],
        decompressed: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        // The key comes from the manifest's record alone, so the file's header need not be read.
        let opener =
            self.opener.get(0, || Ok((self.meta.key.opener(&self.label)?, CIPHER_BYTES)))?;
        let plain = opener
            .open(offset, aad::SEPARATED_VALUE, unit)
            .map_err(|_| self.label.not_genuine(offset))?;

        let framed = plain.after_prefix(&hash(key));
        let framed =
            framed.ok_or_else(|| self.label.malformed(Malformed("a value is of another key")))?;
        let compression = self.meta.compression;
        self.label.check_before_reading(decompressed_bytes(compression, framed))?;
        decompress(compression, framed, decompressed).map_err(|fault| self.label.malformed(fault))
    }

    fn load_unit<'a>(
        &self,
        file: &InputFile,
        opener: &Opener,
        range: Range<u64>,
        aad: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Result<Verified<'a>> {
        self.label.check_before_reading(length(&range))?;
        let unit = first_bytes(buffer, length(&range));
        file.read(range.start, unit)?;
        opener.open(range.start, aad, unit).map_err(|_| self.label.not_genuine(range.start))
    }
}
