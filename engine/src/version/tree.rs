//! The readable state of an open store: its current version, its visible sequence and its snapshots.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, Result};

use super::counters::Counters;
use super::keyspace_version::KeyspaceVersion;
use super::snapshots::Snapshots;
use super::store_version::Version;
use super::wasted_steps::WastedSteps;
use crate::health::Health;
use crate::sync::{Lock, rank};
use crate::table::TableContext;
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::{Sequence, Watermark};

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
    pub counters: Counters,
    pub snapshots: Snapshots,
    pub wasted_steps: WastedSteps,
    pub tables: Arc<TableContext>,
}

/// Makes flush and compaction keep what a reader at `sequence` sees, until it is dropped.
pub(crate) struct SnapshotGuard {
    pub tree: Arc<LsmTree>,
    pub sequence: Sequence,
}

impl LsmTree {
    pub fn new(version: Version, visible: Sequence, tables: Arc<TableContext>) -> Self {
        Self {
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
    pub fn get(&self, keyspace: KeyspaceId, key: &[u8]) -> Result<Option<Bytes>> {
        self.with_keyspace(keyspace, |keyspace| keyspace.get(key, self.visible()))
    }

    /// Reads at `sequence`, which is a snapshot's or is not before the visible one.
    #[inline]
    pub fn get_at(
        &self,
        keyspace: KeyspaceId,
        key: &[u8],
        sequence: Sequence,
    ) -> Result<Option<Bytes>> {
        self.with_keyspace(keyspace, |keyspace| keyspace.get(key, sequence))
    }

    #[inline]
    pub fn keyspace(&self, keyspace: KeyspaceId) -> Result<Arc<KeyspaceVersion>> {
        self.with_keyspace(keyspace, |keyspace| Ok(keyspace.clone()))
    }

    /// The keyspace with the visible sequence. It has every commit up to that, so reads of several
    /// keys see one moment.
    #[inline]
    pub fn latest(&self, keyspace: KeyspaceId) -> Result<(Arc<KeyspaceVersion>, Sequence)> {
        loop {
            let found = self.keyspace(keyspace)?;
            let visible = self.visible();
            // A bulk load or a switch of memtables in between puts commits where `found` lacks them.
            if self.with_keyspace(keyspace, |current| Ok(Arc::ptr_eq(current, &found)))? {
                return Ok((found, visible));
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
    }

    /// Registers a snapshot at the visible sequence, which the caller must release.
    pub fn register_snapshot(&self) -> Sequence {
        self.snapshots.register(&self.visible)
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
    pub fn new(tree: &Arc<LsmTree>) -> Self {
        Self { sequence: tree.register_snapshot(), tree: tree.clone() }
    }
}

impl Drop for SnapshotGuard {
    fn drop(&mut self) {
        self.tree.snapshots.release(self.sequence);
    }
}
