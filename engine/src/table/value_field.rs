//! The varint in a key block that gives an entry's kind, and its value's length and location.
//!
//! | Entry | Per-value sealing | Per-block sealing |
//! |---|---|---|
//! | A delete | 0 | 0 |
//! | A put of `n` bytes that are sealed separately | `n + 1` | `2n + 1` |
//! | A put of `n` bytes that follow the key | | `2n + 2` |
//! | A put whose value is in a value file. A pointer follows the key | 2³⁰ | 2³⁰ |
//!
//! `n` counts a separate value after compression and without its trailer.

use crate::options::Sealing;
use crate::types::codec::{Decoder, OUT_OF_RANGE, Parsed};
use crate::types::entry_kind::EntryKind;
use crate::types::limits::MAX_VALUE_BYTES;
use crate::types::timestamp::Timestamp;

/// Compression adds a byte to a value that does not shrink.
const MAX_STORED_BYTES: usize = MAX_VALUE_BYTES + 1;

/// It is above every length, so tables without pointers are encoded alike in all formats.
const POINTER: usize = 1 << 30;

/// The length of a put's value, and where the value is.
#[derive(Clone, Copy)]
pub(super) enum ValueLength {
    /// In the key block, after the key. Only per-block sealing allows this.
    Inline(usize),
    /// In a sealed unit of its own, before the key block.
    Separate(usize),
    /// In a value file. The pointer has the length.
    Pointer,
}

#[inline]
pub(super) fn encode(kind: EntryKind<ValueLength>, sealing: Sealing) -> u64 {
    let field = match kind {
        EntryKind::Delete => 0,
        EntryKind::Put(ValueLength::Pointer, _) => POINTER,
        EntryKind::Put(ValueLength::Inline(bytes), _) => 2 * bytes + 2,
        EntryKind::Put(ValueLength::Separate(bytes), _) => match sealing {
            Sealing::PerValue => bytes + 1,
            Sealing::PerBlock => 2 * bytes + 1,
        },
    };
    field as u64
}

/// Reads the field, and refuses a length beyond the largest value.
///
/// It is apart from [`decode`] so that the key block's loop keeps one number in a register, and not an enum.
/// Both are always inlined, so that a caller with a constant `sealing` does not branch on it.
#[inline(always)]
pub(super) fn read(input: &mut Decoder, sealing: Sealing) -> Parsed<usize> {
    let max_length_field = match sealing {
        Sealing::PerValue => MAX_STORED_BYTES + 1,
        Sealing::PerBlock => 2 * (MAX_STORED_BYTES + 1),
    };
    let field = input.varint()?;
    let is_valid = field <= max_length_field as u64 || field == POINTER as u64;
    if is_valid { Ok(field as usize) } else { Err(OUT_OF_RANGE) }
}

/// The result has no deadline, since a block keeps those apart.
#[inline(always)]
pub(super) fn decode(field: usize, sealing: Sealing) -> EntryKind<ValueLength> {
    let Some(length) = field.checked_sub(1) else { return EntryKind::Delete };
    let length = match sealing {
        _ if field == POINTER => ValueLength::Pointer,
        Sealing::PerValue => ValueLength::Separate(length),
        Sealing::PerBlock if length.is_multiple_of(2) => ValueLength::Separate(length / 2),
        Sealing::PerBlock => ValueLength::Inline(length / 2),
    };
    EntryKind::Put(length, Timestamp::NEVER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::codec::Sink;

    fn decoded(field: u64, sealing: Sealing) -> Parsed<EntryKind<ValueLength>> {
        let mut bytes = Vec::new();
        bytes.put_varint(field);
        Ok(decode(read(&mut Decoder::new(&bytes), sealing)?, sealing))
    }

    #[test]
    fn each_kind_has_its_released_encoding() {
        for (kind, sealing, field) in [
            (EntryKind::Delete, Sealing::PerValue, 0),
            (EntryKind::Delete, Sealing::PerBlock, 0),
            (EntryKind::Put(ValueLength::Separate(0), Timestamp::NEVER), Sealing::PerValue, 1),
            (EntryKind::Put(ValueLength::Separate(5), Timestamp::NEVER), Sealing::PerValue, 6),
            (EntryKind::Put(ValueLength::Separate(5), Timestamp::NEVER), Sealing::PerBlock, 11),
            (EntryKind::Put(ValueLength::Inline(0), Timestamp::NEVER), Sealing::PerBlock, 2),
            (EntryKind::Put(ValueLength::Inline(5), Timestamp::NEVER), Sealing::PerBlock, 12),
            (EntryKind::Put(ValueLength::Pointer, Timestamp::NEVER), Sealing::PerValue, 1 << 30),
            (EntryKind::Put(ValueLength::Pointer, Timestamp::NEVER), Sealing::PerBlock, 1 << 30),
        ] {
            assert_eq!(encode(kind, sealing), field);
            assert_eq!(encode(decoded(field, sealing).unwrap(), sealing), field);
        }
    }

    #[test]
    fn a_length_beyond_the_largest_value_is_refused() {
        for sealing in [Sealing::PerValue, Sealing::PerBlock] {
            let field = |bytes| {
                encode(EntryKind::Put(ValueLength::Separate(bytes), Timestamp::NEVER), sealing)
            };
            assert!(decoded(field(MAX_STORED_BYTES), sealing).is_ok());
            assert!(decoded(field(MAX_STORED_BYTES + 1), sealing).is_err());
        }
    }
}
