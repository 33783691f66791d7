//! What a transaction has read and written so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::earliest_deadline::EarliestDeadline;
use super::read_set::ReadSet;
use super::scan_progress::ScanProgress;
use crate::cache::cache_only;
use crate::commit::Request;
use crate::memtable::MemtableWriter;
use crate::read::{Overlay, ReadView};
use crate::sync::{Lock, rank};
use crate::types::cursor::LookupKey;
use crate::types::entry_kind::Stored;
use crate::types::fetch::Fetch;
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::Limits;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;
use crate::version::{DeadSpans, KeyspaceVersion, SnapshotGuard};

/// A transaction and its keyspace handles share this.
pub(crate) struct TransactionState {
    /// `None` once the transaction has ended.
    open: Lock<Option<Open>, { rank::TRANSACTION }>,
    earliest_deadline: Arc<EarliestDeadline>,
}

struct Open {
    snapshot: SnapshotGuard,
    request: Request,
    /// The request's writes again, for the transaction's own reads. Their sequences follow the snapshot's.
    overlay: MemtableWriter,
    /// Where scans have found only dead entries because of those writes.
    dead_spans: BTreeMap<KeyspaceId, Arc<DeadSpans>>,
    reads: ReadSet,
}

impl TransactionState {
    pub fn new(snapshot: SnapshotGuard, limits: Limits) -> Self {
        let open = Open {
            snapshot,
            request: Request::new(limits),
            overlay: MemtableWriter::new(0, []),
            dead_spans: BTreeMap::new(),
            reads: ReadSet::new(limits.batch_bytes),
        };
        Self { open: Lock::new(Some(open)), earliest_deadline: Arc::default() }
    }

    /// What `view`, which is this transaction's, has for `key`. It may have expired. A key that the
    /// transaction has written itself does not count as read.
    pub fn get<F: Fetch>(&self, view: &ReadView, key: &[u8]) -> Result<Option<Stored>> {
        if let Some(Overlay { memtable, last, .. }) = &view.overlay
            && let Some(own) = memtable.get(LookupKey::<F>::fetching(key, *last))?
        {
            return Ok(own.into_stored());
        }
        self.with_open(|open| {
            open.reads.add_key(view.keyspace.meta.id, key);
            Ok(())
        })?;
        let found = view.keyspace.fetch::<F>(key, view.sequence)?;
        if let Some(Stored { deadline, .. }) = found
            && !view.has_passed(deadline)?
        {
            self.earliest_deadline.record(deadline);
        }
        Ok(found)
    }

    /// The transaction's one time.
    pub fn time(&self) -> Result<Timestamp> {
        self.with_open(|open| open.snapshot.time())
    }

    /// The snapshot, with the transaction's writes so far on top.
    pub fn read_view(&self, keyspace: KeyspaceId) -> Result<ReadView> {
        self.with_open(|open| Ok(open.read_view(open.snapshot.tree.keyspace(keyspace)?)))
    }

    /// The same, on a version of the keyspace that was current at some time since the transaction began.
    #[cfg(feature = "tokio")]
    pub fn read_view_on(&self, keyspace: Arc<KeyspaceVersion>) -> Result<ReadView> {
        self.with_open(|open| Ok(open.read_view(keyspace)))
    }

    /// Adds a scan to the reads. Its iterator must record each step in the result.
    pub fn begin_scan(&self, keyspace: KeyspaceId, span: &Span) -> Arc<ScanProgress> {
        let earliest_deadline = self.earliest_deadline.clone();
        let scan = Arc::new(ScanProgress::new(keyspace, span.clone(), earliest_deadline));
        if let Some(open) = self.open.lock().as_mut() {
            open.reads.add_scan(scan.clone());
        }
        scan
    }

    pub fn write(&self, mutation: Mutation) -> Result<()> {
        self.with_open(|open| {
            // The keyspace may have been dropped.
            let keyspace = open.snapshot.tree.keyspace(mutation.keyspace)?;
            open.request.push(&mutation, keyspace.meta.options.erasable)?;
            open.overlay.add_keyspace(mutation.keyspace);
            open.overlay.apply(open.last_own_sequence(), mutation);
            Ok(())
        })
    }

    /// Ends the transaction. The snapshot must be held until the request has been committed.
    pub fn finish(&self) -> Result<(Request, SnapshotGuard)> {
        let Open { snapshot, mut request, reads, .. } =
            self.open.lock().take().ok_or_else(ended)?;
        request.require_unchanged(reads.into_spans(), snapshot.moment.sequence);
        request.require_before(self.earliest_deadline.get());
        Ok((request, snapshot))
    }

    /// Ends the transaction, if it has not ended, and discards its writes.
    pub fn roll_back(&self) {
        self.open.lock().take();
    }

    fn with_open<T>(&self, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        // The lock's holder may be waiting for a trusted clock.
        let mut open = if cache_only::is_on() {
            self.open.try_lock().ok_or_else(cache_only::would_block)?
        } else {
            self.open.lock()
        };
        work(open.as_mut().ok_or_else(ended)?)
    }
}

impl Open {
    fn read_view(&mut self, keyspace: Arc<KeyspaceVersion>) -> ReadView {
        let id = keyspace.meta.id;
        let last = self.last_own_sequence();
        let overlay = self.overlay.memtables().get(&id).map(|memtable| Overlay {
            memtable: memtable.clone(),
            last,
            dead_spans: self.dead_spans.entry(id).or_default().clone(),
        });
        let sequence = self.snapshot.moment.sequence;
        ReadView { keyspace, sequence, time: self.snapshot.time_for_reads(), overlay }
    }

    fn last_own_sequence(&self) -> Sequence {
        Sequence(self.snapshot.moment.sequence.0 + self.request.mutation_count as u64)
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::InvalidInput, "the transaction has ended; begin a new one")
}
