//! One range tombstone: as it is held on its own, and as it is borrowed from a list.

use bytes::Bytes;
use sealstone_proof::format::{Effect, Leaf};

use super::codec::{Decoder, Parsed, Sink, ensure};
use super::limits::MAX_BOUND_BYTES;
use super::sequence::Sequence;
use super::span::{KeyBound, Span};

/// Deletes the versions in `span` that are older than `sequence`.
#[derive(Clone)]
pub(crate) struct RangeTombstone {
    pub span: Span,
    pub sequence: Sequence,
}

/// A range tombstone, or a piece of one, whose keys are borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Fragment<'a> {
    pub start: &'a [u8],
    pub end: FragmentEnd<'a>,
    pub sequence: Sequence,
}

/// A borrowed [`KeyBound`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FragmentEnd<'a> {
    Before(&'a [u8]),
    Unbounded,
}

impl RangeTombstone {
    /// The part that lies inside `span`. It may be empty.
    pub fn clip(&self, span: &Span) -> Self {
        Self { span: self.span.intersect(span), sequence: self.sequence }
    }

    #[inline]
    pub fn as_fragment(&self) -> Fragment<'_> {
        let end = FragmentEnd::of(&self.span.end);
        Fragment { start: &self.span.start, end, sequence: self.sequence }
    }
}

impl<'a> Fragment<'a> {
    #[inline]
    pub fn contains(self, key: &[u8]) -> bool {
        self.start <= key && self.end.is_after(key)
    }

    pub fn is_empty(self) -> bool {
        !self.end.is_after(self.start)
    }

    pub fn is_inside(self, span: &Span) -> bool {
        *span.start <= *self.start && self.end <= FragmentEnd::of(&span.end)
    }

    /// The part that lies inside `span`. It may be empty.
    #[inline]
    pub fn clip(self, span: &'a Span) -> Self {
        let start = self.start.max(&span.start[..]);
        Self { start, end: self.end.min(FragmentEnd::of(&span.end)), ..self }
    }

    /// The size of the two bounds.
    pub fn key_bytes(self) -> usize {
        self.start.len() + self.end.stored_key().len()
    }

    pub fn span(self) -> Span {
        let end = self.end.key().map_or(KeyBound::End, KeyBound::before);
        Span { start: Bytes::copy_from_slice(self.start), end }
    }

    pub fn to_tombstone(self) -> RangeTombstone {
        RangeTombstone { span: self.span(), sequence: self.sequence }
    }

    /// The fragment as the leaf of a Merkle tree.
    pub fn leaf(self) -> Leaf<'a> {
        let effect = Effect::DeleteRange(self.end.key());
        Leaf { key: self.start, sequence: self.sequence.0, effect }
    }

    pub fn encode(self, out: &mut impl Sink) {
        out.put_string(self.start);
        out.put_string(self.end.stored_key());
        out.put_varint(self.sequence.0);
    }

    #[inline]
    pub fn decode(input: &mut Decoder<'a>) -> Parsed<Self> {
        let start = input.string(MAX_BOUND_BYTES)?;
        let end = FragmentEnd::from_stored_key(input.string(MAX_BOUND_BYTES)?);
        let fragment = Self { start, end, sequence: Sequence::decode(input)? };
        ensure(!fragment.is_empty(), "a key range is empty")?;
        Ok(fragment)
    }
}

impl<'a> FragmentEnd<'a> {
    #[inline]
    pub fn of(bound: &'a KeyBound) -> Self {
        bound.key().map_or(Self::Unbounded, Self::Before)
    }

    #[inline]
    pub fn is_after(self, key: &[u8]) -> bool {
        self.key().is_none_or(|end| key < end)
    }

    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        match self {
            Self::Before(key) => Some(key),
            Self::Unbounded => None,
        }
    }

    /// No range that holds a key ends before the empty key, so that stands for `Unbounded`.
    #[inline]
    pub(super) fn stored_key(self) -> &'a [u8] {
        self.key().unwrap_or_default()
    }

    #[inline]
    pub(super) fn from_stored_key(key: &'a [u8]) -> Self {
        if key.is_empty() { Self::Unbounded } else { Self::Before(key) }
    }
}
