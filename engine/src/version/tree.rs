//! The readable state of an open store: its current version, its visible sequence and its snapshots.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use sealstone_platform::{Error, ErrorKind, Result};

use super::counters::Counters;
use super::keyspace_version::KeyspaceVersion;
use super::snapshots::Snapshots;
use super::store_version::Version;
use super::wasted_steps::WastedSteps;
use crate::health::Health;
use crate::sync::{Lock, Waiter, rank};
use crate::table::TableContext;
use crate::time::{Moment, StoreTime};
use crate::types::entry_kind::Stored;
use crate::types::fetch::{Fetch, WithValue};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::{Sequence, Watermark};
use crate::types::timestamp::Timestamp;

/// A read without a snapshot takes the version first and the visible sequence second. The other way
/// round, a compaction in between could drop an entry that the older sequence needs.
pub(crate) struct LsmTree {
    /// `None` once the store is closed. It is replaced only under `installing`.
    current: ArcSwapOption<Version>,
    installing: Lock<(), { rank::VERSION }>,
    /// The current version's backlog, kept here so that a commit need not load the version.
    level0_backlog: AtomicUsize,
    /// The last commit that readers see.
    visible: Watermark,
    pub time: Arc<StoreTime>,
    pub counters: Counters,
    pub snapshots: Snapshots,
    pub wasted_steps: WastedSteps,
    pub tables: Arc<TableContext>,
}

/// Makes flush and compaction keep what a reader at `moment` sees, until it is dropped.
pub(crate) struct SnapshotGuard {
    pub tree: Arc<LsmTree>,
    pub moment: Moment,
    /// The moment's time, or why the clock could not be read for it. A moment from before the store's first
    /// deadline has no time. It sees no deadline, so it takes the present one when it is first asked.
    time: OnceLock<Result<Timestamp>>,
}

impl LsmTree {
    pub fn new(
        version: Version,
        visible: Sequence,
        time: Arc<StoreTime>,
        tables: Arc<TableContext>,
    ) -> Self {
        Self {
            time,
            level0_backlog: AtomicUsize::new(version.level0_backlog()),
            current: ArcSwapOption::from_pointee(version),
            installing: Lock::default(),
            visible: Watermark::new(visible),
            counters: Counters::default(),
            snapshots: Snapshots::default(),
            wasted_steps: WastedSteps::default(),
            tables,
        }
    }

    /// Where the store is, for messages.
    pub fn location(&self) -> &str {
        self.tables.files.location()
    }

    #[inline]
    pub fn health(&self) -> &Health {
        &self.tables.files.health
    }

    /// Reads at the last visible commit.
    #[inline]
    pub fn fetch<F: Fetch>(&self, keyspace: KeyspaceId, key: &[u8]) -> Result<Option<Stored>> {
        self.with_keyspace(keyspace, |keyspace| keyspace.fetch::<F>(key, self.visible()))
    }

    /// Reads at `sequence`, which is a snapshot's or is not before the visible one.
    #[inline]
    pub fn fetch_at<F: Fetch>(
        &self,
        keyspace: KeyspaceId,
        key: &[u8],
        sequence: Sequence,
    ) -> Result<Option<Stored>> {
        self.with_keyspace(keyspace, |keyspace| keyspace.fetch::<F>(key, sequence))
    }

    /// [`LsmTree::fetch_at`] with the value.
    #[inline]
    pub fn get_at(&self, id: KeyspaceId, key: &[u8], sequence: Sequence) -> Result<Option<Stored>> {
        self.fetch_at::<WithValue>(id, key, sequence)
    }

    #[inline]
    pub fn keyspace(&self, keyspace: KeyspaceId) -> Result<Arc<KeyspaceVersion>> {
        self.with_keyspace(keyspace, |keyspace| Ok(keyspace.clone()))
    }

    /// The deadline of a put that names none. `now` is called only if the keyspace has a default.
    #[inline]
    pub fn default_deadline(
        &self,
        keyspace: KeyspaceId,
        now: impl FnOnce() -> Result<Timestamp>,
    ) -> Result<Timestamp> {
        if !self.time.is_in_use() {
            return Ok(Timestamp::NEVER);
        }
        match self.default_ttl(keyspace)? {
            Some(ttl) => now()?.deadline_after(ttl),
            None => Ok(Timestamp::NEVER),
        }
    }

    fn default_ttl(&self, keyspace: KeyspaceId) -> Result<Option<Duration>> {
        self.with_keyspace(keyspace, |keyspace| Ok(keyspace.meta.options.default_ttl))
    }

    /// The keyspace with the present moment. It has every commit up to that, so reads of several keys
    /// agree. This reads no clock.
    #[inline]
    pub fn latest(&self, keyspace: KeyspaceId) -> Result<(Arc<KeyspaceVersion>, Moment)> {
        loop {
            let found = self.keyspace(keyspace)?;
            let moment = self.moment();
            // A bulk load or a switch of memtables in between puts commits where `found` lacks them.
            if self.with_keyspace(keyspace, |current| Ok(Arc::ptr_eq(current, &found)))? {
                return Ok((found, moment));
            }
        }
    }

    pub fn version(&self) -> Result<Arc<Version>> {
        self.current.load_full().ok_or_else(|| self.health().closed_error())
    }

    #[inline]
    pub fn visible(&self) -> Sequence {
        self.visible.get()
    }

    /// Only the commit pipeline's publisher calls this.
    #[inline]
    pub fn raise_visible(&self, sequence: Sequence) {
        self.visible.raise(sequence);
        self.health().progress.notify();
    }

    /// Whether a commit after `sequence` is visible, or none will ever be. If not, `waker` is woken then.
    pub fn poll_after(&self, sequence: Sequence, waiter: &Arc<Waiter>, waker: &Waker) -> bool {
        self.health().progress.register(waiter, waker);
        // This changes nothing, but is ordered with the raise of every commit. So either that commit is
        // seen here, or it sees the waiter.
        self.visible.raise(Sequence::ZERO);
        self.visible() > sequence || self.health().check_writable().is_err()
    }

    /// See [`StoreTime::moment`].
    #[inline]
    pub fn moment(&self) -> Moment {
        self.time.moment(&self.visible)
    }

    /// See [`StoreTime::hold`].
    pub fn hold_deadline(&self, deadline: Timestamp, commit: Sequence) -> Result<bool> {
        self.time.hold(deadline, commit, &self.visible)
    }

    /// Registers a snapshot at the present moment, which the caller must release.
    pub fn register_snapshot(&self) -> Moment {
        self.snapshots.register(|| self.moment())
    }

    /// What has expired by this time may be dropped: the time is settled, and no snapshot precedes it.
    /// It never falls.
    pub fn purge_time(&self) -> Timestamp {
        // It is read first, so a snapshot that is missed below has at least this time.
        let settled = self.time.settled();
        self.snapshots.earliest_time().map_or(settled, |earliest| earliest.min(settled))
    }

    /// See [`Version::level0_backlog`].
    #[inline]
    pub fn level0_backlog(&self) -> usize {
        self.level0_backlog.load(Ordering::Relaxed)
    }

    /// Replaces the current version with a copy that `change` has changed.
    pub fn install_version(&self, change: impl FnOnce(&mut Version)) -> Result<()> {
        let _installing = self.installing.lock();
        let mut version = Version::clone(&*self.version()?);
        change(&mut version);
        self.level0_backlog.store(version.level0_backlog(), Ordering::Relaxed);
        self.current.store(Some(Arc::new(version)));
        Ok(())
    }

    /// Refuses all further writes. Reads go on, unless another writer has fenced this one and so
    /// may have changed any file.
    #[cold]
    pub fn fail(&self, cause: &Error) {
        if cause.kind() == ErrorKind::Fenced {
            self.close(cause.clone());
        }
        self.health().fail(cause);
    }

    /// Like [`LsmTree::fail`], for a write that the store can repair once it has disk space or file
    /// descriptors again. Such a shortage is only logged.
    #[cold]
    pub fn fail_unless_shortage(&self, cause: &Error) {
        if cause.is_shortage() {
            tracing::warn!(store = self.location(), %cause, "a write has found no room");
        } else {
            self.fail(cause);
        }
    }

    /// Makes every further call fail with `reason`, and frees the memtables, caches and open files.
    pub fn close(&self, reason: Error) {
        self.health().close(reason);
        let installing = self.installing.lock();
        self.current.store(None);
        drop(installing);
        self.tables.open_files.clear();
        self.tables.index_cache.clear();
    }

    /// Borrows the keyspace, which touches no reference count that readers share.
    #[inline]
    fn with_keyspace<T>(
        &self,
        keyspace: KeyspaceId,
        read: impl FnOnce(&Arc<KeyspaceVersion>) -> Result<T>,
    ) -> Result<T> {
        let current = self.current.load();
        let version = current.as_ref().ok_or_else(|| self.health().closed_error())?;
        read(version.keyspace(keyspace)?)
    }
}

impl SnapshotGuard {
    /// `clock` is the outcome of bringing the store's time up to date.
    pub fn new(tree: &Arc<LsmTree>, clock: Result<()>) -> Self {
        let moment = tree.register_snapshot();
        let time = match moment.time {
            Timestamp::ZERO => OnceLock::new(),
            time => OnceLock::from(clock.map(|()| time)),
        };
        Self { tree: tree.clone(), moment, time }
    }

    /// The snapshot's one time.
    pub fn time(&self) -> Result<Timestamp> {
        self.time.get_or_init(|| self.tree.time.now()).clone()
    }

    /// The same, or zero if it has none yet. This reads no clock.
    #[inline]
    pub fn time_for_reads(&self) -> Result<Timestamp> {
        self.time.get().cloned().unwrap_or(Ok(Timestamp::ZERO))
    }
}

impl Drop for SnapshotGuard {
    fn drop(&mut self) {
        self.tree.snapshots.release(self.moment);
    }
}
