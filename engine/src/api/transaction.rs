//! Serializable, optimistic transactions.

use std::fmt;
use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::db::Db;
use super::forward::{forward_reads, forward_writes};
use super::keyspace::{Keyspace, Scope};
use crate::commit::Request;
use crate::options::Durability;
use crate::txn::{Retries, TransactionState};

/// Reads and writes that take effect as if nothing else ran between them.
///
/// It reads the store as it was at its start, plus its own writes, and takes no locks. Its commit
/// fails with `Conflict` if any other commit has since written a key that it read, or into the part
/// of a range that it scanned, or if an entry that it read has expired. Dropping it discards its writes.
///
/// Once its record of what it has read takes more than [`Limits::batch_bytes`](crate::Limits::batch_bytes),
/// it joins neighbouring keys into ranges. A write between them then conflicts too.
///
/// ```
/// # use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let mut tx = db.transaction();
/// if tx.prefix("seat/").collect::<Result<Vec<_>, _>>()?.len() < 2 {
///     tx.put("seat/ada", "")?;
/// }
/// db.put("seat/bob", "")?;
/// assert_eq!(tx.commit().unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("OptimisticTransaction", "WriteTransaction"))]
#[must_use = "a transaction changes nothing until it is committed"]
pub struct Transaction {
    state: Arc<TransactionState>,
    pub(crate) default: Keyspace,
    durability: Option<Durability>,
}

impl Transaction {
    forward_reads!();
    forward_writes!(mut);

    /// A handle through which `keyspace` is read and written inside this transaction.
    ///
    /// # Errors
    /// `InvalidInput` if the keyspace is of another store.
    pub fn keyspace(&self, keyspace: &impl AsRef<Keyspace>) -> Result<Keyspace> {
        self.default.in_same_scope(keyspace.as_ref())
    }

    /// Overrides the store's durability for this transaction.
    pub fn durability(&mut self, durability: Durability) -> &mut Self {
        self.durability = Some(durability);
        self
    }

    /// Applies the writes atomically. A transaction without writes never conflicts.
    ///
    /// # Errors
    /// `Conflict` if what it read has changed; nothing is written then. Otherwise as for
    /// [`Keyspace::put`].
    pub fn commit(self) -> Result<()> {
        let (request, _snapshot) = self.state.finish()?;
        self.commit_request(&request)
    }

    fn commit_request(&self, request: &Request) -> Result<()> {
        let store = &self.default.store;
        if request.mutation_count == 0 {
            return store.health().check_open();
        }
        store.commit(request, self.durability)?;
        Ok(())
    }
}

impl Db {
    /// Starts a serializable transaction.
    #[doc(alias("begin", "write_tx"))]
    pub fn transaction(&self) -> Transaction {
        let snapshot = self.store().snapshot();
        let state = Arc::new(TransactionState::new(snapshot, self.limits()));
        let default = self.default.with_scope(Scope::Transaction(state.clone()));
        Transaction { state, default, durability: None }
    }

    /// Runs `work` in a transaction and commits that, starting again after each `Conflict`. So `work`
    /// should have no other effects. If it returns an error, nothing is written.
    ///
    /// It is fair. After two conflicts, the transaction waits for its turn, and other commits to what
    /// it has read wait while it runs. For a single key, [`Keyspace::update`] and
    /// [`Keyspace::increment`] are much faster under contention.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let visits = db.transact(|tx| {
    ///     let visits = tx.get("visits")?.map_or(0, |bytes| bytes[0]) + 1;
    ///     tx.put("visits", [visits])?;
    ///     Ok(visits)
    /// })?;
    /// assert_eq!(visits, 1);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Conflict` after 200 attempts. Other writers alone do not cause that, unless `work` takes over 10
    /// seconds. It happens if `work` itself has a key that it read changed outside the transaction.
    /// Otherwise as for [`Transaction::commit`].
    pub fn transact<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_transact(work)
    }

    /// Like [`Db::transact`], for work that has errors of its own.
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut retries = Retries::default();
        loop {
            let (transaction, result) = retries.run(|| {
                let mut transaction = self.transaction();
                let result = work(&mut transaction);
                (transaction, result)
            })?;
            let result = result?;

            let (request, snapshot) = transaction.state.finish()?;
            let Err(error) = transaction.commit_request(&request) else { return Ok(result) };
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

impl Drop for Transaction {
    /// Its keyspace handles may outlive it, and must not keep its snapshot.
    fn drop(&mut self) {
        self.state.roll_back();
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
