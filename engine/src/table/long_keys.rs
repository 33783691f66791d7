//! Takes a long common prefix out of a key block before that is decoded.
//!
//! A decoded block has each key in full. With keys of 64 KiB that differ only at their ends, that
//! would be thousands of times the block's size. So such a prefix is kept once, beside the rest.

use super::block_pointer::BlockPointer;
use super::meta::TableMeta;
use super::value_field::{self, ValueLength};
use crate::types::codec::{Decoder, Parsed, Sink};
use crate::types::entry_kind::EntryKind;
use crate::types::limits::MAX_KEY_BYTES;

/// A shorter prefix is not worth taking out.
pub(super) const LONG_PREFIX_BYTES: usize = 256;

/// A key block in two parts.
pub(super) struct Stripped<'a> {
    /// What all keys begin with.
    pub prefix: &'a [u8],
    /// The entries, as if their keys did not have the prefix.
    pub entries: Vec<u8>,
}

/// One entry, with its parts still encoded.
struct RawEntry<'a> {
    shared: usize,
    suffix: &'a [u8],
    /// The value field and the sequence.
    fields: &'a [u8],
    /// An inline value or a pointer.
    payload: &'a [u8],
}

/// Whether the first of the encoded `entries` has a long key.
#[inline]
pub(super) fn begins_with_long_key(entries: &[u8]) -> bool {
    // The first entry shares nothing, and a long key's length takes more than one byte.
    matches!(entries, [0, low, high, ..] if *low >= 0x80 && *high >= (LONG_PREFIX_BYTES >> 7) as u8)
}

/// Returns `None` if the keys have no long prefix in common. The result is not yet checked for order.
#[cold]
pub(super) fn strip_prefix<'a>(
    entries: &'a [u8],
    table: &TableMeta,
) -> Parsed<Option<Stripped<'a>>> {
    let mut after_first = Decoder::new(entries);
    let first = RawEntry::decode(&mut after_first, table)?;

    let mut prefix_bytes = first.suffix.len();
    let mut input = after_first.clone();
    while !input.is_empty() {
        prefix_bytes = prefix_bytes.min(RawEntry::decode(&mut input, table)?.shared);
    }
    if prefix_bytes < LONG_PREFIX_BYTES {
        return Ok(None);
    }

    let (prefix, suffix) = first.suffix.split_at(prefix_bytes);
    let mut stripped = Vec::with_capacity(entries.len() - prefix_bytes);
    RawEntry { suffix, ..first }.encode(&mut stripped);
    while !after_first.is_empty() {
        let entry = RawEntry::decode(&mut after_first, table)?;
        RawEntry { shared: entry.shared - prefix_bytes, ..entry }.encode(&mut stripped);
    }
    Ok(Some(Stripped { prefix, entries: stripped }))
}

impl<'a> RawEntry<'a> {
    fn decode(input: &mut Decoder<'a>, table: &TableMeta) -> Parsed<Self> {
        let shared = input.size(MAX_KEY_BYTES)?;
        let unshared = input.size(MAX_KEY_BYTES - shared)?;

        let rest = input.rest();
        let read_so_far = |input: &Decoder| rest.len() - input.rest().len();
        let field = value_field::read(input, table.layout.sealing)?;
        input.varint()?;
        let fields = &rest[..read_so_far(input)];

        let suffix = input.take(unshared)?;
        let payload_start = read_so_far(input);
        match value_field::decode(field, table.layout.sealing) {
            EntryKind::Put(ValueLength::Inline(bytes), _) => {
                input.take(bytes)?;
            }
            EntryKind::Put(ValueLength::Pointer, _) => {
                BlockPointer::decode(input, table)?;
            }
            EntryKind::Put(ValueLength::Separate(_), _) | EntryKind::Delete => {}
        }
        let payload = &rest[payload_start..read_so_far(input)];
        Ok(Self { shared, suffix, fields, payload })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.shared as u64);
        out.put_varint(self.suffix.len() as u64);
        out.put(self.fields);
        out.put(self.suffix);
        out.put(self.payload);
    }
}
