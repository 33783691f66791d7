//! The iterators that scans return.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::expiry::Entry;
use crate::read::{ReadView, Scan};
use crate::store::Store;
use crate::txn::{ScanProgress, TransactionState};
use crate::types::cursor::Direction;
use crate::types::fetch::{Fetch, KeyOnly, WithValue};
use crate::types::span::Span;

/// Keys and values in key order, from either end, as they were when the iterator was made.
///
/// It ends after yielding an error, so a scan that ends without one is complete. Until it ends,
/// it keeps the store open, and keeps the memtables and files that it reads from being freed. For a
/// long-lived view, hold a [`Snapshot`](crate::Snapshot) instead.
#[doc(alias("DBIterator"))]
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct Iter {
    state: State,
    in_transaction: Option<InTransaction>,
}

/// The keys of an [`Iter`], without their values. [`Iter::keys`] makes one.
#[derive(Debug)]
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct Keys(Iter);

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

struct InTransaction {
    transaction: Arc<TransactionState>,
    /// The record of what this scan has read.
    progress: Arc<ScanProgress>,
}

/// The scan comes first, so that it releases its files while the store is open.
struct OpenScan {
    scan: Scan,
    store: Arc<Store>,
}

impl OpenScan {
    #[inline]
    fn next<F: Fetch>(&mut self, direction: Direction) -> Result<Option<(Bytes, Bytes)>> {
        let Self { scan, store } = self;
        store.health().check_open()?;
        let found = scan.next::<F>(direction, &store.tree)?;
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
        transaction: Option<&Arc<TransactionState>>,
    ) -> Self {
        let view = match view {
            Err(error) => return Self::in_state(State::Failed(error)),
            Ok(_) if span.is_empty() => return Self::in_state(State::Ended),
            Ok(view) => view,
        };
        let in_transaction = transaction.map(|transaction| InTransaction {
            progress: transaction.begin_scan(view.keyspace.meta.id, &span),
            transaction: transaction.clone(),
        });
        let open = OpenScan { scan: Scan::new(view, span), store: store.clone() };
        Self { state: State::Scanning(open), in_transaction }
    }

    /// Yields each entry with its deadline.
    pub fn entries(self) -> Entries {
        Entries(self)
    }

    /// Yields only the keys. It reads no value file, and decrypts no value, except those that
    /// [per-block sealing](crate::Sealing) puts in one unit with their keys.
    pub fn keys(self) -> Keys {
        Keys(self)
    }

    /// Leaves out `key` and all keys before it, without reading them. Give it the last key of one page
    /// to get the next.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.batch().put("user/ada", "").put("user/bob", "").put("zone", "").commit()?;
    /// let page = db.prefix("user/").after("user/ada").keys().take(50);
    /// assert_eq!(page.collect::<Result<Vec<_>, _>>()?, ["user/bob"]);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    #[doc(alias("start_after", "paginate", "page"))]
    pub fn after(self, key: impl AsRef<[u8]>) -> Self {
        self.part(&Span::from_bounds((Excluded(key.as_ref()), Unbounded)))
    }

    /// Leaves out `key` and all keys after it. Together with `rev`, this pages backwards.
    #[doc(alias("end_before"))]
    pub fn before(self, key: impl AsRef<[u8]>) -> Self {
        self.part(&Span::from_bounds((Unbounded, Excluded(key.as_ref()))))
    }

    /// A new iterator at the same moment, over the entries in `span` that this one has not yielded.
    pub(super) fn part(&self, span: &Span) -> Self {
        match &self.state {
            State::Scanning(OpenScan { scan, store }) => {
                let span = scan.span_ahead().intersect(span);
                let transaction = self.in_transaction.as_ref().map(|scan| &scan.transaction);
                Self::new(store, Ok(scan.read_view.clone()), span, transaction)
            }
            State::Failed(error) => Self::in_state(State::Failed(error.clone())),
            State::Ended => Self::in_state(State::Ended),
        }
    }

    #[inline]
    pub(super) fn step<F: Fetch>(
        &mut self,
        direction: Direction,
    ) -> Option<Result<(Bytes, Bytes)>> {
        let outcome = match &mut self.state {
            State::Scanning(open) => open.next::<F>(direction),
            State::Failed(error) => Err(error.clone()),
            State::Ended => return None,
        };

        let progress = self.in_transaction.as_ref().map(|scan| &scan.progress);
        if let Ok(Some((key, _))) = &outcome {
            if let (Some(progress), State::Scanning(open)) = (progress, &self.state) {
                progress.record_key(direction, key);
                if !open.scan.is_own_write {
                    progress.record_deadline(open.scan.deadline);
                }
            }
        } else {
            if let Some(progress) = progress {
                progress.record_end();
            }
            self.state = State::Ended;
        }
        outcome.transpose()
    }

    /// Like [`Iter::step`], with the deadline.
    pub(super) fn step_entry<F: Fetch>(&mut self, direction: Direction) -> Option<Result<Entry>> {
        let found = self.step::<F>(direction)?;
        let deadline = match &self.state {
            State::Scanning(open) => open.scan.deadline.to_system_time(),
            State::Failed(_) | State::Ended => None,
        };
        Some(found.map(|(key, value)| Entry { key, value, deadline }))
    }

    #[inline]
    fn step_pair(&mut self, direction: Direction) -> Option<Result<(Bytes, Bytes)>> {
        self.step::<WithValue>(direction)
    }

    fn in_state(state: State) -> Self {
        Self { state, in_transaction: None }
    }
}

impl Entries {
    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        self.0.step_entry::<WithValue>(direction)
    }
}

impl Keys {
    /// How many keys are left. Unlike `count`, which takes an error for one more item, it fails with that.
    pub fn try_count(mut self) -> Result<u64> {
        self.try_fold(0, |count, key| key.map(|_| count + 1))
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Bytes>> {
        Some(self.0.step::<KeyOnly>(direction)?.map(|(key, _)| key))
    }
}

/// Implements the iterator traits with a method that takes one item from either end.
macro_rules! double_ended {
    ($iterator:ty, $item:ty, $step:ident) => {
        impl Iterator for $iterator {
            type Item = Result<$item>;

            fn next(&mut self) -> Option<Self::Item> {
                self.$step(Direction::Forward)
            }

            fn last(mut self) -> Option<Self::Item> {
                self.$step(Direction::Backward)
            }
        }

        impl DoubleEndedIterator for $iterator {
            fn next_back(&mut self) -> Option<Self::Item> {
                self.$step(Direction::Backward)
            }
        }

        impl FusedIterator for $iterator {}
    };
}

double_ended!(Iter, (Bytes, Bytes), step_pair);
double_ended!(Entries, Entry, step);
double_ended!(Keys, Bytes, step);

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
