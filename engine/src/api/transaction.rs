//! Serializable, optimistic transactions.

use std::fmt;
use std::sync::Arc;

use sealstone_platform::Result;

use super::db::Db;
use super::forward::{forward_reads, forward_writes};
use super::keyspace::{Keyspace, Scope};
use super::outer_commits;
use super::readable::{Readable, Sealed};
use crate::commit::Request;
use crate::options::Durability;
use crate::txn::TransactionState;
use crate::types::sequence::Sequence;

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
    pub(super) state: Arc<TransactionState>,
    pub(crate) default: Keyspace,
    durability: Option<Durability>,
}

/// Whether the caller learns a commit's sequence. If so, no other commit may ever take that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbering {
    Hidden,
    Final,
}

impl Transaction {
    forward_reads!(pub);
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
        self.finish_and_commit(Numbering::Hidden)?;
        Ok(())
    }

    /// Like [`Transaction::commit`], and returns the sequence of its last write. Without writes, that is
    /// the sequence at which it read.
    ///
    /// Like [`Batch::commit_numbered`](crate::Batch::commit_numbered), it always syncs, and anchors if
    /// there is an anchor.
    pub fn commit_numbered(self) -> Result<u64> {
        Ok(self.finish_and_commit(Numbering::Final)?.0)
    }

    fn finish_and_commit(self, numbering: Numbering) -> Result<Sequence> {
        let (request, snapshot) = self.state.finish()?;
        self.commit_request(&request, snapshot.moment.sequence, numbering)
    }

    /// The caller must hold the transaction's snapshot, whose sequence is `read_at`.
    pub(super) fn commit_request(
        &self,
        request: &Request,
        read_at: Sequence,
        numbering: Numbering,
    ) -> Result<Sequence> {
        let store = &self.default.store;
        if request.mutation_count == 0 {
            match numbering {
                Numbering::Hidden => store.health().check_open()?,
                Numbering::Final => store.sync()?,
            }
            return Ok(read_at);
        }
        outer_commits::check(store)?;
        let least_durability = (numbering == Numbering::Final).then(|| store.final_durability());
        store.commit(request, self.durability.max(least_durability))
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
}

impl Drop for Transaction {
    /// Its keyspace handles may outlive it, and must not keep its snapshot.
    fn drop(&mut self) {
        self.state.roll_back();
    }
}

impl Readable for Transaction {}

impl Sealed for Transaction {
    #[inline]
    fn keyspace_to_read(&self) -> &Keyspace {
        &self.default
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
