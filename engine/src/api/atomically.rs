//! Running a closure in a transaction, and again after each conflict.

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::outer_commits::{OuterCommits, Watch};
use super::transaction::{Numbering, Transaction};
use crate::txn::Retries;

impl Db {
    /// Runs `work` in a transaction and commits that, starting again after each `Conflict`. So `work`
    /// should have no other effects. If it returns an error, nothing is written.
    ///
    /// It is fair. After two conflicts, the transaction waits for its turn, and other commits to what
    /// it has read wait while it runs. For a single key, [`Keyspace::update`](crate::Keyspace::update) and
    /// [`Keyspace::increment`](crate::Keyspace::increment) are much faster under contention.
    ///
    /// ```
    /// # use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let visits = db.atomically(|tx| {
    ///     let visits = tx.get("visits")?.map_or(0, |bytes| bytes[0]) + 1;
    ///     tx.put("visits", [visits])?;
    ///     Ok(visits)
    /// })?;
    /// assert_eq!(visits, 1);
    ///
    /// let mistake = db.atomically(|_tx| db.put("visits", [0]));
    /// assert_eq!(mistake.unwrap_err().kind(), ErrorKind::InvalidInput);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// - `InvalidInput` if `work` tries to commit to this store outside the transaction, as through the
    ///   `Db`, one of its keyspaces or a batch. That commit is refused, and so is the transaction, even if
    ///   `work` ignores the error. Other threads are not watched, and neither are reads.
    /// - `Conflict` after 200 attempts. Other writers alone do not cause that, unless `work` takes over 10
    ///   seconds. It happens if `work` itself has a key that it read changed outside the transaction, or if
    ///   it reads so many entries that one of them expires during each attempt.
    /// - Otherwise as for [`Transaction::commit`].
    #[doc(alias("retry", "with_transaction"))]
    pub fn atomically<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_atomically(work)
    }

    /// Like [`Db::atomically`], for work that has errors of its own.
    pub fn try_atomically<T, E: From<Error>>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let (result, _) = self.retry(OuterCommits::Refuse, Numbering::Hidden, work)?;
        Ok(result)
    }

    /// Like [`Db::atomically`], and also returns the commit's sequence. See
    /// [`Transaction::commit_numbered`].
    pub fn atomically_numbered<T>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<(T, u64)> {
        self.try_atomically_numbered(work)
    }

    /// Like [`Db::atomically_numbered`], for work that has errors of its own.
    pub fn try_atomically_numbered<T, E: From<Error>>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        self.retry(OuterCommits::Refuse, Numbering::Final, work)
    }

    /// Like [`Db::atomically`], but `work` may commit outside the transaction. Such a commit takes effect
    /// at once, in every attempt, and even if the transaction fails. That is rarely meant, so it logs a
    /// warning. **Prefer `atomically`.**
    pub fn transact<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_transact(work)
    }

    /// Like [`Db::transact`], for work that has errors of its own.
    pub fn try_transact<T, E: From<Error>>(
        &self,
        work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let (result, _) = self.retry(OuterCommits::Warn, Numbering::Hidden, work)?;
        Ok(result)
    }

    fn retry<T, E: From<Error>>(
        &self,
        outer_commits: OuterCommits,
        numbering: Numbering,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        let watch = Watch::new(self.store(), outer_commits);
        let mut retries = Retries::default();
        loop {
            let (transaction, result) = retries.run(|| {
                let mut transaction = self.transaction();
                let result = watch.run(|| work(&mut transaction));
                (transaction, result)
            })?;
            let result = result?;
            let (request, snapshot) = transaction.state.finish()?;
            let committed = watch.check_none_refused().and_then(|()| {
                transaction.commit_request(&request, snapshot.moment.sequence, numbering)
            });
            let error = match committed {
                Ok(sequence) => return Ok((result, sequence.0)),
                Err(error) => error,
            };
            drop(snapshot);

            if error.kind() != ErrorKind::Conflict || retries.is_exhausted() {
                // Its reservation must end before more of the caller's code runs.
                drop(retries);
                return Err(error.into());
            }
            retries.record_conflict(self.store().committer()?, &request);
        }
    }
}
