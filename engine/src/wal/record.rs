//! The encoding of a WAL's record.
//!
//! ```text
//! record    = sequence of its first operation (8 bytes, little-endian), commit...
//! commit    = [TIME, time], [BATCH, count], operation...        one operation unless there is a count
//! operation = mutation | SEALED, sealed operation | TICK        each takes the next sequence
//! ```
//!
//! Format 1 has only mutations without deadlines, so it does not show where a commit ends.

use super::sealed::{SEALED, SealedOperation};
use crate::keys::FormatVersion;
use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;

// These follow the tags of `types::operation`.
const TIME: u8 = 6;
const BATCH: u8 = 7;
pub(super) const TICK: u8 = 8;

/// One operation, as it is read back.
pub(crate) struct Logged<'a> {
    pub sequence: Sequence,
    /// The store's time, on the first operation of a commit that records a new one.
    pub time: Option<Timestamp>,
    pub ends_commit: bool,
    pub content: Content<'a>,
}

pub(crate) enum Content<'a> {
    Mutation(Mutation<'a>),
    Sealed(SealedOperation<'a>),
    /// It changes no key.
    Tick,
}

/// Reads the operations of a verified record.
pub(crate) struct Record<'a> {
    input: Decoder<'a>,
    format: FormatVersion,
    /// The sequence of the next operation.
    pub sequence: Sequence,
    /// How many operations of the current commit are still to come.
    remaining: u64,
}

/// Writes what precedes the `count` operations of a commit, from format 2 on.
#[inline]
pub(super) fn begin_commit(out: &mut impl Sink, count: u64, time: Option<Timestamp>) {
    if let Some(time) = time {
        out.put_byte(TIME);
        time.encode(out);
    }
    if count > 1 {
        out.put_byte(BATCH);
        out.put_varint(count);
    }
}

impl<'a> Record<'a> {
    pub fn new(bytes: &'a [u8], format: FormatVersion) -> Parsed<Self> {
        let mut input = Decoder::new(bytes);
        let first = Sequence(input.u64()?);
        ensure(first < Sequence::LATEST, "a sequence is out of range")?;
        Ok(Self { input, format, sequence: first, remaining: 0 })
    }

    /// `None` at the record's end, which must be the end of a commit.
    #[inline]
    pub fn next_operation(&mut self) -> Parsed<Option<Logged<'a>>> {
        let mut time = None;
        if self.remaining == 0 {
            if self.input.is_empty() {
                return Ok(None);
            }
            if self.takes_tag(TIME) {
                time = Some(Timestamp::decode(&mut self.input)?);
            }
            self.remaining = if self.takes_tag(BATCH) { self.input.varint()? } else { 1 };
            ensure(self.remaining > 0, "a commit is empty")?;
        }

        let content = self.content()?;
        let sequence = self.sequence;
        self.sequence = sequence.next();
        self.remaining -= 1;
        Ok(Some(Logged { sequence, time, ends_commit: self.remaining == 0, content }))
    }

    #[inline]
    fn content(&mut self) -> Parsed<Content<'a>> {
        if self.takes_tag(TICK) {
            return Ok(Content::Tick);
        }
        if self.takes_tag(SEALED) {
            return SealedOperation::decode(&mut self.input).map(Content::Sealed);
        }
        let mutation = Mutation::decode(&mut self.input)?;
        let fits_format = self.format >= FormatVersion::V2 || !mutation.operation.has_deadline();
        ensure(fits_format, "an operation is of no known kind")?;
        Ok(Content::Mutation(mutation))
    }

    /// Moves past `tag`, which is one of format 2, if that comes next.
    #[inline]
    fn takes_tag(&mut self, tag: u8) -> bool {
        self.format >= FormatVersion::V2
            && self.input.rest().first() == Some(&tag)
            && self.input.byte().is_ok()
    }
}
