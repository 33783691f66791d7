//! A set of keys that is made of ranges.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use bytes::Bytes;

use super::span::Span;

/// Its spans neither overlap nor touch.
#[derive(Default)]
pub(super) struct SpanSet(BTreeMap<Bytes, Span>);

/// What [`SpanSet::undo`] needs to take an insertion back.
pub(super) struct Insertion {
    start: Bytes,
    replaced: Vec<Span>,
}

impl SpanSet {
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        !self.0.is_empty() && self.last_from(key).is_some_and(|span| span.ends_after(key))
    }

    pub fn insert(&mut self, mut span: Span) -> Insertion {
        let replaced = Vec::from_iter(self.touching(&span).cloned());
        for other in &replaced {
            self.0.remove(&other.start);
            span.start = span.start.min(other.start.clone());
            span.end = span.end.zip(other.end.clone()).map(|(own, other)| own.max(other));
        }
        let start = span.start.clone();
        self.0.insert(start.clone(), span);
        Insertion { start, replaced }
    }

    /// `insertion` must be the last that has not been undone.
    pub fn undo(&mut self, insertion: Insertion) {
        self.0.remove(&insertion.start);
        self.0.extend(insertion.replaced.into_iter().map(|span| (span.start.clone(), span)));
    }

    /// The parts of `span` that are not in the set, in ascending order.
    pub fn gaps(&self, span: &Span) -> Vec<Span> {
        let mut gaps = Vec::new();
        let mut rest = span.clone();
        for covered in self.touching(span) {
            gaps.push(Span::new(rest.start.clone(), covered.start.clone()));
            rest = match &covered.end {
                Some(end) => Span { start: end.clone(), end: rest.end },
                None => Span::EMPTY,
            };
        }
        gaps.push(rest);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// The spans that overlap `span` or adjoin it. It must not be empty.
    fn touching(&self, span: &Span) -> impl Iterator<Item = &Span> {
        let reaches = |other: &&Span| other.end.as_ref().is_none_or(|end| *end >= span.start);
        let first = self.last_from(&span.start).filter(reaches).unwrap_or(span);
        let end = span.end.as_deref().map_or(Unbounded, Included);
        self.0.range::<[u8], _>((Included(&first.start[..]), end)).map(|(_, span)| span)
    }

    /// The last span that starts at or before `key`.
    fn last_from(&self, key: &[u8]) -> Option<&Span> {
        self.0.range::<[u8], _>((Unbounded, Included(key))).next_back().map(|(_, span)| span)
    }
}
