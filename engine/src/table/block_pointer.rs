//! A pointer into a value file, as a key block holds it: three varints after the entry's key.

use sealstone_crypto::MAX_SEALED_BYTES;

use super::meta::TableMeta;
use super::values::ValuePointer;
use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::limits::MAX_VALUE_BYTES;

/// Roughly what the three varints take.
pub(super) const POINTER_BYTES: usize = 10;
/// Leaves room for the key's hash, the compression's length and the trailer.
const MAX_UNIT_BYTES: usize = MAX_VALUE_BYTES + 256;

#[derive(Clone, Copy)]
pub(super) struct BlockPointer {
    /// The file's index among the table's value references.
    pub reference: u16,
    pub offset: u64,
    pub bytes: u32,
}

impl BlockPointer {
    pub fn encode(self, out: &mut impl Sink) {
        out.put_varint(self.reference.into());
        out.put_varint(self.offset);
        out.put_varint(self.bytes.into());
    }

    pub fn decode(input: &mut Decoder, table: &TableMeta) -> Parsed<Self> {
        let reference = input.size(u16::MAX.into())?;
        let offset = input.varint()?;
        let bytes = input.size(MAX_UNIT_BYTES)? as u32;
        let is_valid = reference < table.value_references.len() && offset <= MAX_SEALED_BYTES;
        ensure(is_valid, "it points into a value file that the manifest does not record")?;
        Ok(Self { reference: reference as u16, offset, bytes })
    }

    /// `table` must be the one that the pointer was decoded from.
    pub fn resolve(self, table: &TableMeta) -> ValuePointer {
        let file = table.value_references[usize::from(self.reference)].file;
        ValuePointer { file, offset: self.offset, bytes: self.bytes }
    }
}
