//! The interface for iterating over a memtable, a table or a sorted run.

use std::marker::PhantomData;

use sealstone_platform::Result;

use super::entry_kind::EntryKind;
use super::fetch::{Fetch, WithValue};
use super::hash::filter_hash;
use super::sequence::Sequence;
use super::span::{KeyBound, Span};

/// The order in which keys are visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Ascending.
    Forward,
    /// Descending.
    Backward,
}

/// Which entries a cursor yields, and in which order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traversal {
    /// For each key, ascending, its newest version at or before the sequence.
    Forward(Sequence),
    /// The same, descending.
    Backward(Sequence),
    /// Every version: keys ascending, newest first. Compaction reads this way, so it bypasses the
    /// caches.
    Everything,
}

impl Traversal {
    /// What a reader at `sequence` sees, in `direction`.
    #[inline]
    pub fn visible_at(sequence: Sequence, direction: Direction) -> Self {
        match direction {
            Direction::Forward => Self::Forward(sequence),
            Direction::Backward => Self::Backward(sequence),
        }
    }

    #[inline]
    pub fn is_backward(self) -> bool {
        matches!(self, Self::Backward(_))
    }

    /// The last commit that the traversal sees.
    #[inline]
    pub fn visible(self) -> Sequence {
        match self {
            Self::Forward(sequence) | Self::Backward(sequence) => sequence,
            Self::Everything => Sequence::LATEST,
        }
    }

    /// The bound that a cursor seeks to in order to come to `key` next.
    pub fn bound_at(self, key: &[u8]) -> KeyBound {
        if self.is_backward() { KeyBound::after(key) } else { KeyBound::before(key) }
    }

    /// Whichever of the two bounds the traversal reaches first.
    pub fn nearer<'a>(self, a: &'a KeyBound, b: &'a KeyBound) -> &'a KeyBound {
        if self.is_backward() { a.max(b) } else { a.min(b) }
    }

    /// Whether `entry` is one that [`Cursor::skip_older`] moves past.
    #[inline]
    pub fn is_older(self, entry: Entry, bound: &KeyBound, sequence: Sequence) -> bool {
        entry.sequence <= sequence && self.reaches_before(entry.key, bound)
    }

    /// Whether the traversal reaches `key` before it reaches `bound`.
    #[inline]
    pub fn reaches_before(self, key: &[u8], bound: &KeyBound) -> bool {
        bound.is_after(key) != self.is_backward()
    }
}

impl Span {
    /// The bound that a cursor seeks to in order to traverse the span.
    pub fn seek_bound(&self, traversal: Traversal) -> KeyBound {
        if traversal.is_backward() {
            self.end.clone()
        } else {
            KeyBound::Before(self.start.clone())
        }
    }

    /// The bound at which a traversal of the span stops.
    pub fn stop_bound(&self, traversal: Traversal) -> KeyBound {
        if traversal.is_backward() {
            KeyBound::Before(self.start.clone())
        } else {
            self.end.clone()
        }
    }
}

/// One version of a key, without its value.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub sequence: Sequence,
    pub kind: EntryKind,
}

/// Iterates over entries in one direction. The first call must be `seek`, and a cursor must not be
/// used after an error.
pub(crate) trait Cursor {
    /// Moves to the first entry beyond `bound`, which must not be behind the cursor.
    fn seek(&mut self, bound: &KeyBound) -> Result<()>;

    /// The current entry, or `None` at the end.
    fn entry(&self) -> Option<Entry<'_>>;

    /// The key and the verified value of the current entry, which must have a value. Call it at
    /// most once for each entry, since a table decrypts the value in place.
    fn open(&mut self) -> Result<(&[u8], &[u8])>;

    /// Moves past the current entry, which must exist.
    fn advance(&mut self) -> Result<()>;

    /// Moves on to the first entry that is newer than `sequence` or beyond `bound`. It jumps where
    /// it can, and returns how many entries it had to step over.
    fn skip_older(&mut self, bound: &KeyBound, sequence: Sequence) -> Result<u64>;
}

/// What a point read looks for. The key is hashed once for all Bloom filters.
#[derive(Clone, Copy)]
pub(crate) struct LookupKey<'a, F = WithValue> {
    pub key: &'a [u8],
    pub hash: u64,
    /// The read sees nothing newer than this.
    pub sequence: Sequence,
    fetch: PhantomData<F>,
}

impl<'a> LookupKey<'a> {
    #[inline]
    pub fn new(key: &'a [u8], sequence: Sequence) -> Self {
        Self::fetching(key, sequence)
    }
}

impl<'a, F: Fetch> LookupKey<'a, F> {
    #[inline]
    pub fn fetching(key: &'a [u8], sequence: Sequence) -> Self {
        Self { key, hash: filter_hash(key), sequence, fetch: PhantomData }
    }
}
