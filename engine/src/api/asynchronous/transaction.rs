//! The asynchronous handle of a transaction.

use std::fmt;
use std::ops::Deref;

use sealstone_platform::Result;

use super::cancellation::CancelledCommits;
use super::keyspace::AsyncKeyspace;
use super::pool::DropOnPool;
use crate::{Durability, Keyspace, Transaction};

/// A [`Transaction`] for async code, whose calls never block the runtime. Get one from
/// [`AsyncDb::transaction`](crate::AsyncDb::transaction).
///
/// It derefs to its default keyspace, so it has the methods of [`AsyncKeyspace`].
///
/// Its streams read ahead. A change to an entry that a stream has read causes a conflict, even if
/// the stream has not yielded that entry.
#[doc(alias("txn", "optimistic transaction", "write transaction"))]
#[must_use = "a transaction changes nothing until it is committed"]
pub struct AsyncTransaction {
    transaction: DropOnPool<Transaction>,
    default: AsyncKeyspace,
}

impl AsyncTransaction {
    pub(super) fn new(transaction: Transaction, cancelled_commits: &CancelledCommits) -> Self {
        let default = AsyncKeyspace::new(transaction.default.clone(), cancelled_commits);
        Self { transaction: DropOnPool::new(transaction), default }
    }

    /// Returns the blocking handle. Use it only on a thread that may block.
    pub fn blocking(&self) -> &Transaction {
        &self.transaction
    }

    /// Returns a handle that reads and writes `keyspace` inside this transaction. See
    /// [`Transaction::keyspace`].
    #[doc(alias("column family", "cf_handle"))]
    pub fn keyspace(&self, keyspace: &impl AsRef<Keyspace>) -> Result<AsyncKeyspace> {
        let keyspace = self.transaction.keyspace(keyspace)?;
        Ok(AsyncKeyspace::new(keyspace, &self.cancelled_commits))
    }

    /// Sets which failures the commit must survive. See [`Transaction::durability`].
    #[doc(alias("set_sync", "WriteOptions"))]
    pub fn durability(&mut self, durability: Durability) -> &mut Self {
        self.transaction.durability(durability);
        self
    }

    /// Checks for conflicts, and applies all writes atomically. See [`Transaction::commit`].
    pub async fn commit(self) -> Result<()> {
        self.end(Transaction::commit).await
    }

    /// Like [`AsyncTransaction::commit`], and returns the commit's sequence. See
    /// [`Transaction::commit_numbered`].
    pub async fn commit_numbered(self) -> Result<u64> {
        self.end(Transaction::commit_numbered).await
    }

    async fn end<T: Send + 'static>(self, commit: fn(Transaction) -> Result<T>) -> Result<T> {
        let Self { transaction, default } = self;
        default.cancelled_commits.wait_and_commit(move || commit(transaction.into_inner())).await?
    }
}

impl Deref for AsyncTransaction {
    type Target = AsyncKeyspace;

    fn deref(&self) -> &AsyncKeyspace {
        &self.default
    }
}

impl fmt::Debug for AsyncTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncTransaction").finish_non_exhaustive()
    }
}
