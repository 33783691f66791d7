//! The asynchronous handle of a snapshot.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use sealstone_platform::Result;

use super::cancellation::CancelledCommits;
use super::keyspace::AsyncKeyspace;
use super::pool::DropOnPool;
use crate::{ChangeCursor, Keyspace, Snapshot};

/// A [`Snapshot`] for async code: a read-only view of the store at one moment, whose calls never
/// block the runtime. Get one from [`AsyncDb::snapshot`](crate::AsyncDb::snapshot).
///
/// It derefs to its default keyspace, so it has the read methods of [`AsyncKeyspace`].
#[doc(alias("read transaction", "read view", "point in time"))]
#[derive(Clone)]
pub struct AsyncSnapshot {
    snapshot: Arc<DropOnPool<Snapshot>>,
    default: AsyncKeyspace,
}

impl AsyncSnapshot {
    pub(super) fn new(snapshot: Snapshot, cancelled_commits: &CancelledCommits) -> Self {
        let default = AsyncKeyspace::new(snapshot.default.clone(), cancelled_commits);
        Self { snapshot: Arc::new(DropOnPool::new(snapshot)), default }
    }

    /// Returns the blocking handle. Use it only on a thread that may block.
    pub fn blocking(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Returns `keyspace` as it was when the snapshot was taken. See [`Snapshot::keyspace`].
    #[doc(alias("column family", "cf_handle"))]
    pub fn keyspace(&self, keyspace: &impl AsRef<Keyspace>) -> Result<AsyncKeyspace> {
        let keyspace = self.snapshot.keyspace(keyspace)?;
        Ok(AsyncKeyspace::new(keyspace, &self.cancelled_commits))
    }

    /// Returns the position after the last commit that this snapshot sees. See
    /// [`Snapshot::change_cursor`].
    pub async fn change_cursor(&self) -> Result<ChangeCursor> {
        let snapshot = self.snapshot.clone();
        self.cancelled_commits.wait_and_run(move || snapshot.change_cursor()).await?
    }
}

impl Deref for AsyncSnapshot {
    type Target = AsyncKeyspace;

    fn deref(&self) -> &AsyncKeyspace {
        &self.default
    }
}

impl fmt::Debug for AsyncSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncSnapshot").finish_non_exhaustive()
    }
}
