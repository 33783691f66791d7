//! Running a closure in a transaction on the pool, and again after each conflict.

use sealstone_platform::{Error, Result};

use super::db::AsyncDb;
use crate::Transaction;

impl AsyncDb {
    /// Runs `work` in a transaction and commits it, trying again after a conflict. See
    /// [`Db::atomically`](crate::Db::atomically).
    ///
    /// `work` runs on the blocking pool, so it uses the blocking API. It must write through the
    /// transaction: a commit through any other handle of this store, blocking or not, fails the call.
    #[doc(alias("retry", "with_transaction"))]
    pub async fn atomically<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_atomically(work).await
    }

    /// Like [`AsyncDb::atomically`], for work that returns an error type of your own.
    pub async fn try_atomically<T, E>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.run_commit(move |db| db.try_atomically(work)).await
    }

    /// Like [`AsyncDb::atomically`], and also returns the commit's sequence. See
    /// [`Transaction::commit_numbered`].
    pub async fn atomically_numbered<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<(T, u64)> {
        self.try_atomically_numbered(work).await
    }

    /// Like [`AsyncDb::atomically_numbered`], for work that returns an error type of your own.
    pub async fn try_atomically_numbered<T, E>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<(T, u64), E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.run_commit(move |db| db.try_atomically_numbered(work)).await
    }

    /// Like [`AsyncDb::atomically`], but `work` may commit outside the transaction. See
    /// [`Db::transact`](crate::Db::transact).
    pub async fn transact<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.try_transact(work).await
    }

    /// Like [`AsyncDb::transact`], for work that returns an error type of your own.
    pub async fn try_transact<T, E>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        self.run_commit(move |db| db.try_transact(work)).await
    }
}
