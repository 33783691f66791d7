//! What the manifest records of a value file, and how a table refers to one.

use sealstone_crypto::MAX_SEALED_BYTES;

use crate::keys::{FileKey, FormatVersion, HEADER_BYTES, StoreId};
use crate::options::Compression;
use crate::storage::{FileId, FileKind};
use crate::types::codec::{Decoder, Parsed, Sink, ensure};

#[derive(Clone)]
pub(crate) struct ValueFileMeta {
    pub key: FileKey,
    pub compression: Compression,
    pub file_bytes: u64,
    /// The values end here, and their lengths run from here to the end of the file.
    pub lengths_offset: u64,
}

/// Where a value's sealed unit is.
#[derive(Clone, Copy)]
pub(crate) struct ValuePointer {
    pub file: FileId,
    pub offset: u64,
    pub bytes: u32,
}

/// How much of one value file a table points to.
#[derive(Clone, Copy)]
pub(crate) struct ValueReference {
    pub file: FileId,
    pub bytes: u64,
}

impl ValueFileMeta {
    pub fn id(&self) -> FileId {
        self.key.name().id
    }

    /// The size of all values' units.
    pub fn value_bytes(&self) -> u64 {
        self.lengths_offset - HEADER_BYTES as u64
    }

    pub fn encode(&self, out: &mut impl Sink, store_format: FormatVersion) {
        self.key.encode(out, store_format);
        self.compression.encode(out);
        out.put_varint(self.file_bytes);
        out.put_varint(self.lengths_offset);
    }

    pub fn decode(
        input: &mut Decoder,
        store: StoreId,
        store_format: FormatVersion,
    ) -> Parsed<Self> {
        let key = FileKey::decode(input, store, store_format, FileKind::Values)?;
        let compression = Compression::decode(input)?;
        let file_bytes = input.varint()?;
        let lengths_offset = input.varint()?;
        let fits = (HEADER_BYTES as u64 + 1..file_bytes).contains(&lengths_offset);
        ensure(fits && file_bytes <= MAX_SEALED_BYTES, "a value file's size is out of range")?;
        Ok(Self { key, compression, file_bytes, lengths_offset })
    }
}

impl ValueReference {
    pub(in crate::table) fn encode(self, out: &mut impl Sink) {
        self.file.encode(out);
        out.put_varint(self.bytes);
    }

    pub(in crate::table) fn decode(input: &mut Decoder) -> Parsed<Self> {
        let file = FileId::decode(input)?;
        let bytes = input.varint()?;
        ensure(bytes <= MAX_SEALED_BYTES, "a table points to more than a value file holds")?;
        Ok(Self { file, bytes })
    }
}
