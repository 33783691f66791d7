//! The encoding of one entry in the arena. It is never written to a file.
//!
//! ```text
//! sequence (8 bytes) | key length (2) | value field (4) | key | deadline (8), if any | value, or a handle to it
//! ```
//!
//! The value field gives the entry's kind, and for a put the value's length and location.

use super::arena::{ArenaOffset, ArenaWriter};
use super::host_values::HANDLE_BYTES;
use crate::types::cursor::Entry;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

const HEADER_BYTES: usize = 14;
/// The value field of a delete.
const DELETE: u32 = u32::MAX;
/// Set in the value field of a put whose value is in host memory.
const IN_HOST_MEMORY: u32 = 1 << 31;
/// Set in the value field of a put that has a deadline.
const HAS_DEADLINE: u32 = 1 << 30;
const DEADLINE_BYTES: usize = 8;

/// Where a put's value is.
#[derive(Clone, Copy)]
pub(super) enum ValueLocation<'a> {
    Arena(&'a [u8]),
    Host { handle: &'a [u8; HANDLE_BYTES], value_bytes: usize },
}

/// A record that is ready to be copied into the arena.
pub(super) struct EncodedRecord<'a> {
    header: [u8; HEADER_BYTES],
    key: &'a [u8],
    deadline: Option<[u8; DEADLINE_BYTES]>,
    payload: &'a [u8],
}

/// A record in the arena. Its value is located only on request, since searches need just the key.
pub(super) struct Record<'a> {
    pub entry: Entry<'a>,
    value_field: u32,
    /// The arena's bytes from the end of the key on.
    rest: &'a [u8],
}

impl<'a> EncodedRecord<'a> {
    /// The key and the value must be within their size limits.
    #[inline]
    pub fn new(key: &'a [u8], sequence: Sequence, kind: EntryKind<ValueLocation<'a>>) -> Self {
        let (mut value_field, payload) = match kind {
            EntryKind::Put(ValueLocation::Arena(value), _) => (value.len() as u32, value),
            EntryKind::Put(ValueLocation::Host { handle, value_bytes }, _) => {
                (value_bytes as u32 | IN_HOST_MEMORY, &handle[..])
            }
            EntryKind::Delete => (DELETE, &[][..]),
        };
        let mut deadline = None;
        if !kind.deadline().is_never() {
            value_field |= HAS_DEADLINE;
            deadline = Some(kind.deadline().0.to_le_bytes());
        }

        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&sequence.0.to_le_bytes());
        header[8..10].copy_from_slice(&(key.len() as u16).to_le_bytes());
        header[10..].copy_from_slice(&value_field.to_le_bytes());
        Self { header, key, deadline, payload }
    }

    #[inline]
    pub fn push_to(&self, arena: &mut ArenaWriter) -> ArenaOffset {
        match &self.deadline {
            None => arena.push([&self.header, self.key, self.payload]),
            Some(deadline) => arena.push([&self.header, self.key, deadline, self.payload]),
        }
    }

    #[inline]
    pub fn encoded_bytes(&self) -> usize {
        let deadline_bytes = self.deadline.map_or(0, |deadline| deadline.len());
        HEADER_BYTES + self.key.len() + deadline_bytes + self.payload.len()
    }
}

impl<'a> Record<'a> {
    /// `bytes` must begin with a whole record.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_at(HEADER_BYTES);
        let sequence = Sequence(u64::from_le_bytes(std::array::from_fn(|i| header[i])));
        let key_bytes = u16::from_le_bytes([header[8], header[9]]);
        let value_field = u32::from_le_bytes(std::array::from_fn(|i| header[10 + i]));
        let (key, rest) = rest.split_at(key_bytes.into());

        // Nothing here can panic, so a search that wants only the key compiles without it.
        let kind = match rest.first_chunk() {
            _ if value_field == DELETE => EntryKind::Delete,
            Some(deadline) if value_field & HAS_DEADLINE != 0 => {
                EntryKind::Put((), Timestamp(u64::from_le_bytes(*deadline)))
            }
            _ => EntryKind::Put((), Timestamp::NEVER),
        };
        Self { entry: Entry { key, sequence, kind }, value_field, rest }
    }

    /// The entry must have a value.
    #[inline]
    pub fn value_location(&self) -> ValueLocation<'a> {
        let has_deadline = self.value_field & HAS_DEADLINE != 0;
        let payload = if has_deadline { &self.rest[DEADLINE_BYTES..] } else { self.rest };
        let value_bytes = (self.value_field & !(IN_HOST_MEMORY | HAS_DEADLINE)) as usize;
        if self.value_field & IN_HOST_MEMORY == 0 {
            return ValueLocation::Arena(&payload[..value_bytes]);
        }
        let handle = payload.first_chunk().expect("the record has a handle");
        ValueLocation::Host { handle, value_bytes }
    }
}
