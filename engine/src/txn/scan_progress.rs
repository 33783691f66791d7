//! How far one of a transaction's scans has come. Only that part of its range counts as read.

use std::sync::Arc;

use bytes::Bytes;

use super::earliest_deadline::EarliestDeadline;
use crate::sync::Lock;
use crate::types::cursor::Direction;
use crate::types::keyspace::KeyspaceId;
use crate::types::span::{KeyBound, Span};
use crate::types::timestamp::Timestamp;

/// The iterator and the transaction's read set share it.
pub(crate) struct ScanProgress {
    pub(super) keyspace: KeyspaceId,
    pub(super) span: Span,
    progress: Lock<Progress>,
    earliest_deadline: Arc<EarliestDeadline>,
}

#[derive(Default)]
struct Progress {
    /// The last key that was yielded from the front.
    front: Option<Bytes>,
    /// The last key that was yielded from the back.
    back: Option<Bytes>,
    has_ended: bool,
}

impl ScanProgress {
    pub(super) fn new(
        keyspace: KeyspaceId,
        span: Span,
        earliest_deadline: Arc<EarliestDeadline>,
    ) -> Self {
        Self { keyspace, span, progress: Lock::default(), earliest_deadline }
    }

    /// For an entry that the scan has found alive, and that the transaction did not write.
    pub fn record_deadline(&self, deadline: Timestamp) {
        self.earliest_deadline.record(deadline);
    }

    pub fn record_key(&self, direction: Direction, key: &Bytes) {
        let mut progress = self.progress.lock();
        match direction {
            Direction::Forward => progress.front = Some(key.clone()),
            Direction::Backward => progress.back = Some(key.clone()),
        }
    }

    /// From now on the whole range counts as read.
    pub fn record_end(&self) {
        self.progress.lock().has_ended = true;
    }

    /// The spans copy their keys, since a yielded key may be a slice of a much larger buffer.
    pub(super) fn spans_read(&self) -> Vec<Span> {
        let progress = self.progress.lock();
        let mut spans = Vec::new();
        if progress.has_ended {
            spans.push(self.span.clone());
        }
        if let Some(key) = &progress.front {
            spans.push(Span { start: self.span.start.clone(), end: KeyBound::after(key) });
        }
        if let Some(key) = &progress.back {
            spans.push(Span { start: Bytes::copy_from_slice(key), end: self.span.end.clone() });
        }
        spans
    }
}
