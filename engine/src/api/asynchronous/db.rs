//! The asynchronous handle of a store.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use sealstone_platform::{Error, KeyProvider, Result, Storage};

use super::cancellation::CancelledCommits;
use super::keyspace::AsyncKeyspace;
use super::pool::DropOnPool;
use super::snapshot::AsyncSnapshot;
use super::transaction::AsyncTransaction;
use crate::{Batch, Db, Heartbeat, KeyspaceOptions};

/// A [`Db`] for async code. Whatever can block runs on tokio's blocking pool, so its calls never block
/// the runtime.
///
/// It derefs to its default keyspace, so it has the methods of [`AsyncKeyspace`]. For any other
/// call of the blocking API, use [`AsyncDb::run`].
///
/// If the future of a commit is dropped, the commit happens either whole or not at all, and its
/// conflicts are still checked. It has ended before any later call begins.
///
/// Dropping the last handle closes the store in the background. Await [`AsyncDb::close`] to know
/// when the store can be opened again.
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path();
/// # let key = sealstone::RootKey::generate()?;
/// use sealstone::Db;
///
/// let db = Db::builder().open_async(path, key).await?;
/// db.put("fruit/lime", "green").await?;
/// let mut fruit = db.prefix("fruit/");
/// while let Some((key, value)) = fruit.try_next().await? {
///     println!("{key:?} is {value:?}");
/// }
/// db.close().await
/// # }).unwrap();
/// ```
#[doc(alias("async database", "async store", "tokio"))]
#[derive(Clone)]
pub struct AsyncDb {
    db: Arc<DropOnPool<Db>>,
    default: AsyncKeyspace,
}

#[cfg(unix)]
impl crate::Builder {
    /// Opens the store at `path` without blocking the runtime. See [`open`](Self::open).
    #[doc(alias = "connect")]
    pub async fn open_async(
        self,
        path: impl AsRef<std::path::Path>,
        key: impl KeyProvider + 'static,
    ) -> Result<AsyncDb> {
        let path = path.as_ref().to_owned();
        let opened = super::pool::run_blocking(move || self.open(path, &key)).await?;
        Ok(AsyncDb::from(opened?))
    }
}

/// Wraps an open store. Convert it once and clone the result: a call waits only for the cancelled
/// commits of handles that come from the same conversion.
impl From<Db> for AsyncDb {
    fn from(db: Db) -> Self {
        let default =
            AsyncKeyspace::new(db.default_keyspace().clone(), &CancelledCommits::default());
        Self { db: Arc::new(DropOnPool::new(db)), default }
    }
}

impl AsyncDb {
    /// Runs `work` on the blocking pool. Use it for calls that have no async form, such as
    /// `flush`, a bulk load or a cursor's.
    ///
    /// If the future is dropped, `work` goes on, and later calls do not wait for it.
    #[doc(alias = "spawn_blocking")]
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_run(work).await
    }

    /// Like [`AsyncDb::run`], for work that returns an error type of your own.
    pub async fn try_run<T, E>(
        &self,
        work: impl FnOnce(&Db) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let db = self.db.clone();
        self.cancelled_commits.wait_and_run(move || work(&db)).await?
    }

    /// Returns the blocking handle. Use it only on a thread that may block.
    pub fn blocking(&self) -> &Db {
        &self.db
    }

    /// Returns the keyspace called `name`, and creates it if there is none. See [`Db::keyspace`].
    #[doc(alias("column family", "cf_handle", "open_tree"))]
    pub async fn keyspace(&self, name: impl AsRef<str>) -> Result<AsyncKeyspace> {
        let name = name.as_ref().to_owned();
        let keyspace = self.run_commit(move |db| db.keyspace(name)).await?;
        Ok(AsyncKeyspace::new(keyspace, &self.cancelled_commits))
    }

    /// Like [`AsyncDb::keyspace`], and gives the keyspace these options. See [`Db::keyspace_with`].
    #[doc(alias = "create_cf")]
    pub async fn keyspace_with(
        &self,
        name: impl AsRef<str>,
        options: KeyspaceOptions,
    ) -> Result<AsyncKeyspace> {
        let name = name.as_ref().to_owned();
        let keyspace = self.run_commit(move |db| db.keyspace_with(name, options)).await?;
        Ok(AsyncKeyspace::new(keyspace, &self.cancelled_commits))
    }

    /// Returns the keyspace called `name`, if there is one. See [`Db::find_keyspace`].
    pub async fn find_keyspace(&self, name: impl AsRef<str>) -> Result<Option<AsyncKeyspace>> {
        let name = name.as_ref().to_owned();
        let found = self.run(move |db| db.find_keyspace(name)).await?;
        Ok(found.map(|keyspace| AsyncKeyspace::new(keyspace, &self.cancelled_commits)))
    }

    /// Destroys an erasable keyspace's secret, and with it **its data in every copy and backup**. See
    /// [`Db::erase_keyspace`].
    #[doc(alias("shred", "crypto-shredding"))]
    pub async fn erase_keyspace(&self, name: impl AsRef<str>) -> Result<()> {
        let name = name.as_ref().to_owned();
        self.run_commit(move |db| db.erase_keyspace(name)).await
    }

    /// Deletes a keyspace and all its data. Returns whether it existed. See [`Db::drop_keyspace`].
    #[doc(alias("drop_cf", "drop_tree"))]
    pub async fn drop_keyspace(&self, name: impl AsRef<str>) -> Result<bool> {
        let name = name.as_ref().to_owned();
        self.run_commit(move |db| db.drop_keyspace(name)).await
    }

    /// Starts an empty batch of writes. Pass it to [`AsyncDb::commit`], because the batch's own
    /// `commit` would block.
    ///
    /// Giving it an entry with a deadline reads the clock on this thread. That blocks if a
    /// [trusted clock's](crate::Builder::trusted_clock) reading has lapsed, and always if its slack is zero.
    #[doc(alias = "WriteBatch")]
    pub fn batch(&self) -> Batch {
        self.db.batch()
    }

    /// Applies all writes of `batch` atomically. See [`Batch::commit`].
    #[doc(alias("write", "apply_batch"))]
    pub async fn commit(&self, batch: Batch) -> Result<()> {
        self.run_commit(move |_| batch.commit()).await
    }

    /// Like [`AsyncDb::commit`], and returns the commit's sequence. See [`Batch::commit_numbered`].
    pub async fn commit_numbered(&self, batch: Batch) -> Result<u64> {
        self.run_commit(move |_| batch.commit_numbered()).await
    }

    /// Takes a read-only view of the store as it is now. See [`Db::snapshot`].
    #[doc(alias = "begin_read")]
    pub async fn snapshot(&self) -> AsyncSnapshot {
        AsyncSnapshot::new(self.at_present_moment(Db::snapshot).await, &self.cancelled_commits)
    }

    /// Begins a transaction. See [`Db::transaction`].
    #[doc(alias("begin", "begin_write"))]
    pub async fn transaction(&self) -> AsyncTransaction {
        let transaction = self.at_present_moment(Db::transaction).await;
        AsyncTransaction::new(transaction, &self.cancelled_commits)
    }

    /// Copies the store into a directory while it stays in use, and returns the copy's heartbeat. See
    /// [`Db::backup`].
    ///
    /// If the future is dropped, the backup goes on, and later calls do not wait for it.
    #[cfg(unix)]
    #[doc(alias = "checkpoint")]
    pub async fn backup(&self, path: impl AsRef<std::path::Path>) -> Result<Heartbeat> {
        let path = path.as_ref().to_owned();
        self.run(move |db| db.backup(path)).await
    }

    /// Like [`AsyncDb::backup`], into any [`Storage`].
    pub async fn backup_storage(&self, target: impl Storage) -> Result<Heartbeat> {
        self.run(move |db| db.backup_storage(target)).await
    }

    /// Makes all commits so far survive a power cut. See [`Db::sync`].
    #[doc(alias("fsync", "flush_wal", "persist"))]
    pub async fn sync(&self) -> Result<()> {
        self.run(Db::sync).await
    }

    /// Returns a token with which a later open can detect a rollback. See [`Db::heartbeat`].
    #[doc(alias = "freshness token")]
    pub async fn heartbeat(&self) -> Result<Heartbeat> {
        self.run(Db::heartbeat).await
    }

    /// Asks the anchor whether this handle is still the latest. See [`Db::confirm_fresh`].
    #[doc(alias = "fencing")]
    pub async fn confirm_fresh(&self) -> Result<()> {
        self.run(Db::confirm_fresh).await
    }

    /// Compacts every keyspace, unlike [`AsyncKeyspace::compact`]. See [`Db::compact`].
    ///
    /// If the future is dropped, the compaction goes on, and later calls do not wait for it.
    #[doc(alias("major_compact", "vacuum"))]
    pub async fn compact(&self) -> Result<()> {
        self.run(Db::compact).await
    }

    /// Returns the version of the store's file format. See [`Db::format_version`].
    pub async fn format_version(&self) -> u16 {
        self.cancelled_commits.wait().await;
        self.db.format_version()
    }

    /// Raises the store to the latest file format. **It cannot be undone.** See
    /// [`Db::upgrade_format`].
    #[doc(alias = "migrate")]
    pub async fn upgrade_format(&self) -> Result<()> {
        self.run_commit(Db::upgrade_format).await
    }

    /// Closes the store for all its handles. See [`Db::close`].
    #[doc(alias = "shutdown")]
    pub async fn close(&self) -> Result<()> {
        self.run(Db::close).await
    }

    /// Calls `begin`, which takes a snapshot. In a store with deadlines, that may wait for the trusted
    /// clock or for a commit.
    async fn at_present_moment<T: Send + 'static>(&self, begin: fn(&Db) -> T) -> T {
        self.cancelled_commits.wait().await;
        if self.db.store().tree.time.is_in_use()
            && let Ok(begun) = self.run(move |db| Ok(begin(db))).await
        {
            return begun;
        }
        // Either it cannot block, or there is no runtime to hold up.
        begin(&self.db)
    }

    /// Like [`AsyncDb::try_run`], but later calls wait for `work` if it is cancelled.
    pub(super) async fn run_commit<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Db) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let db = self.db.clone();
        self.cancelled_commits.wait_and_commit(move || work(&db)).await?
    }
}

impl Deref for AsyncDb {
    type Target = AsyncKeyspace;

    fn deref(&self) -> &AsyncKeyspace {
        &self.default
    }
}

impl fmt::Debug for AsyncDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncDb").finish_non_exhaustive()
    }
}
