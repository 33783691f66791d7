//! The iterator that scans return.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::expiry::Entry;
use crate::read::{ReadView, Scan};
use crate::store::Store;
use crate::txn::ScanProgress;
use crate::types::cursor::Direction;
use crate::types::span::Span;

/// Keys and values in key order, from either end, as they were when the iterator was made.
///
/// It ends after yielding an error, so a scan that ends without one is complete. Until it ends,
/// it keeps the store open, and keeps the memtables and files that it reads from being freed. For a
/// long-lived view, hold a [`Snapshot`](crate::Snapshot) instead.
#[doc(alias("Cursor", "DBIterator"))]
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct Iter {
    state: State,
    /// In a transaction, the record of what has been read.
    progress: Option<Arc<ScanProgress>>,
}

/// Like an [`Iter`], with each entry's deadline. [`Iter::entries`] makes one.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct Entries(Iter);

#[expect(clippy::large_enum_variant, reason = "a box would cost each scan an allocation")]
enum State {
    Scanning(OpenScan),
    /// The scan could not begin. The error is the only item.
    Failed(Error),
    Ended,
}

/// The scan comes first, so that it releases its files while the store is open.
struct OpenScan {
    scan: Scan,
    store: Arc<Store>,
}

impl OpenScan {
    #[inline]
    fn next(&mut self, direction: Direction) -> Result<Option<(Bytes, Bytes)>> {
        let Self { scan, store } = self;
        store.health().check_open()?;
        let found = scan.next(direction, &store.tree)?;
        store.rely_on_time(scan.latest_expiry(direction))?;
        Ok(found)
    }
}

impl Drop for OpenScan {
    fn drop(&mut self) {
        self.scan.report_waste(&self.store.tree);
    }
}

impl Iter {
    pub(super) fn new(
        store: &Arc<Store>,
        view: Result<ReadView>,
        span: Span,
        progress: Option<Arc<ScanProgress>>,
    ) -> Self {
        let state = match view {
            Err(error) => State::Failed(error),
            Ok(_) if span.is_empty() => State::Ended,
            Ok(view) => {
                State::Scanning(OpenScan { scan: Scan::new(view, span), store: store.clone() })
            }
        };
        Self { state, progress }
    }

    /// Yields each entry with its deadline.
    pub fn entries(self) -> Entries {
        Entries(self)
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Option<Result<(Bytes, Bytes)>> {
        let outcome = match &mut self.state {
            State::Scanning(open) => open.next(direction),
            State::Failed(error) => Err(error.clone()),
            State::Ended => return None,
        };

        if let Ok(Some((key, _))) = &outcome {
            if let (Some(progress), State::Scanning(open)) = (&self.progress, &self.state) {
                progress.record_key(direction, key);
                if !open.scan.is_own_write {
                    progress.record_deadline(open.scan.deadline);
                }
            }
        } else {
            if let Some(progress) = &self.progress {
                progress.record_end();
            }
            self.state = State::Ended;
        }
        outcome.transpose()
    }
}

impl Iterator for Iter {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(Direction::Forward)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl DoubleEndedIterator for Iter {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl FusedIterator for Iter {}

impl Entries {
    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        let found = self.0.step(direction)?;
        let deadline = match &self.0.state {
            State::Scanning(open) => open.scan.deadline.to_system_time(),
            State::Failed(_) | State::Ended => None,
        };
        Some(found.map(|(key, value)| Entry { key, value, deadline }))
    }
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(Direction::Forward)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl DoubleEndedIterator for Entries {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl FusedIterator for Entries {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
