//! The operations of a commit, and their encoding in batches and in the WAL.

use std::ops::Bound;

use sealstone_platform::Result;

use super::codec::{Decoder, Malformed, Parsed, Sink};
use super::entry_kind::EntryKind;
use super::keyspace::KeyspaceId;
use super::limits::{Limits, MAX_KEY_BYTES, MAX_VALUE_BYTES, check_key};
use super::span::Span;
use super::timestamp::Timestamp;

// The tag that each operation begins with.
const PUT: u8 = 1;
const DELETE: u8 = 2;
const DELETE_RANGE: u8 = 3;
/// This tag and a keyspace's id precede an operation, unless it is in the default keyspace.
const IN_KEYSPACE: u8 = 4;
/// From format 2 on. The tags after it are those of `wal::record`.
const EXPIRING_PUT: u8 = 5;

/// What a deadline adds to the size of an operation.
const DEADLINE_BYTES: usize = 8;

/// An operation and its keyspace.
#[derive(Clone)]
pub(crate) struct Mutation<'a> {
    pub keyspace: KeyspaceId,
    pub operation: Operation<'a>,
}

impl<'a> Mutation<'a> {
    #[inline]
    pub fn encode(&self, out: &mut impl Sink) {
        if self.keyspace != KeyspaceId::DEFAULT {
            out.put_byte(IN_KEYSPACE);
            self.keyspace.encode(out);
        }
        self.operation.encode(out);
    }

    #[inline]
    pub fn decode(input: &mut Decoder<'a>) -> Parsed<Self> {
        let mut keyspace = KeyspaceId::DEFAULT;
        if input.rest().first() == Some(&IN_KEYSPACE) {
            input.byte()?;
            keyspace = KeyspaceId::decode(input)?;
        }
        Ok(Self { keyspace, operation: Operation::decode(input)? })
    }
}

/// One change, which takes one sequence number.
#[derive(Clone)]
pub(crate) enum Operation<'a> {
    /// Adds an entry for one key.
    Point { key: &'a [u8], kind: EntryKind<&'a [u8]> },
    /// Deletes every key in the span, which is not empty.
    DeleteRange(Span),
}

impl<'a> Operation<'a> {
    #[inline]
    pub fn put(
        key: &'a [u8],
        value: &'a [u8],
        deadline: Timestamp,
        limits: &Limits,
    ) -> Result<Self> {
        limits.check_entry(key, value)?;
        Ok(Self::Point { key, kind: EntryKind::Put(value, deadline) })
    }

    #[inline]
    pub fn delete(key: &'a [u8]) -> Result<Self> {
        check_key(key)?;
        Ok(Self::Point { key, kind: EntryKind::Delete })
    }

    /// `None` if the range is empty.
    pub fn delete_range(bounds: (Bound<&[u8]>, Bound<&[u8]>)) -> Result<Option<Self>> {
        for bound in [bounds.0, bounds.1] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                check_key(key)?;
            }
        }

        let span = Span::from_bounds(bounds);
        if span.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self::DeleteRange(span)))
    }

    pub fn delete_prefix(prefix: &[u8]) -> Result<Self> {
        check_key(prefix)?;
        Ok(Self::DeleteRange(Span::with_prefix(prefix)))
    }

    #[inline]
    pub fn encode(&self, out: &mut impl Sink) {
        match self {
            Self::Point { key, kind: EntryKind::Put(value, deadline) } => {
                if deadline.is_never() {
                    out.put_byte(PUT);
                } else {
                    out.put_byte(EXPIRING_PUT);
                    deadline.encode(out);
                }
                out.put_string(key);
                out.put_string(value);
            }
            Self::Point { key, kind: EntryKind::Delete } => {
                out.put_byte(DELETE);
                out.put_string(key);
            }
            Self::DeleteRange(span) => {
                out.put_byte(DELETE_RANGE);
                span.encode(out);
            }
        }
    }

    #[inline]
    pub fn decode(input: &mut Decoder<'a>) -> Parsed<Self> {
        Ok(match input.byte()? {
            tag @ (PUT | EXPIRING_PUT) => {
                let deadline =
                    if tag == PUT { Timestamp::NEVER } else { Timestamp::decode(input)? };
                let key = input.string(MAX_KEY_BYTES)?;
                let value = input.string(MAX_VALUE_BYTES)?;
                Self::Point { key, kind: EntryKind::Put(value, deadline) }
            }
            DELETE => Self::Point { key: input.string(MAX_KEY_BYTES)?, kind: EntryKind::Delete },
            DELETE_RANGE => Self::DeleteRange(Span::decode(input)?),
            _ => return Err(Malformed("an operation is of no known kind")),
        })
    }

    #[inline]
    pub fn has_deadline(&self) -> bool {
        match self {
            Self::Point { kind, .. } => !kind.deadline().is_never(),
            Self::DeleteRange(_) => false,
        }
    }

    /// The size of the keys, the value and the deadline.
    #[inline]
    pub fn data_bytes(&self) -> usize {
        match self {
            Self::Point { key, kind: EntryKind::Put(value, deadline) } => {
                key.len() + value.len() + if deadline.is_never() { 0 } else { DEADLINE_BYTES }
            }
            Self::Point { key, kind: EntryKind::Delete } => key.len(),
            Self::DeleteRange(span) => span.key_bytes(),
        }
    }
}
