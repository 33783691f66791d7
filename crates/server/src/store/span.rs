//! A range of keys, and the direction in which it is read.

use std::ops::Bound;

use bytes::Bytes;

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub start: Bytes,
    /// `None` is after every key.
    pub end: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Span {
    pub const ALL: Self = Self { start: Bytes::new(), end: None };
    pub const EMPTY: Self = Self { start: Bytes::new(), end: Some(Bytes::new()) };

    pub fn new(start: impl Into<Bytes>, end: impl Into<Bytes>) -> Self {
        Self { start: start.into(), end: Some(end.into()) }
    }

    pub fn from(start: impl Into<Bytes>) -> Self {
        Self { start: start.into(), end: None }
    }

    /// The keys from `first` to `last`, with both.
    pub fn inclusive(first: &[u8], last: &[u8]) -> Self {
        Self::new(first.to_vec(), Self::successor(last))
    }

    pub fn with_prefix(prefix: &[u8]) -> Self {
        Self::ALL.under(prefix)
    }

    /// The least key after `key`.
    pub fn successor(key: &[u8]) -> Bytes {
        [key, &[0]].concat().into()
    }

    /// The same range among the keys that begin with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> Self {
        let end = match &self.end {
            Some(end) => Some([prefix, end].concat().into()),
            None => end_of_prefix(prefix),
        };
        Self { start: [prefix, &self.start].concat().into(), end }
    }

    pub fn is_empty(&self) -> bool {
        !self.ends_after(&self.start)
    }

    pub fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_ref().is_none_or(|end| key < end)
    }

    /// Like [`Span::bounds`], but no [successor](Span::successor) makes a bound longer than its key.
    pub fn shortest_bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let (start, end) = self.bounds();
        let after_start = self.start.strip_suffix(&[0]).map(Bound::Excluded);
        let last = self.end.as_ref().and_then(|end| end.strip_suffix(&[0])).map(Bound::Included);
        (after_start.unwrap_or(start), last.unwrap_or(end))
    }

    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (
            Bound::Included(&self.start),
            self.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
        )
    }
}

fn end_of_prefix(prefix: &[u8]) -> Option<Bytes> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    Some(end.into())
}
