//! The handle of an atomic batch.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use sealstone_platform::{Error, ErrorKind, Result};

use super::expiry::Expiry;
use super::keyspace::Keyspace;
use super::outer_commits;
use super::range::KeyRange;
use crate::commit::Request;
use crate::options::Durability;
use crate::store::Store;
use crate::time::StoreTime;
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::timestamp::Timestamp;

/// Changes that are committed together or not at all, in the order in which they were added.
///
/// Requirements are checked at the commit, against the store as it is just before it. The methods
/// that end in `_in` take any keyspace of the store, and the others use the default one.
///
/// ```
/// # use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let mut batch = db.batch();
/// batch.require_absent("user/ada").put("user/ada", "1").put("id/1", "ada");
/// batch.commit()?;
/// assert_eq!(batch.commit().unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("WriteBatch"))]
#[must_use = "a batch changes nothing until it is committed"]
pub struct Batch {
    /// Weak, so that a spent batch that is still in scope does not keep the store locked.
    store: Weak<Store>,
    time: Arc<StoreTime>,
    request: Request,
    durability: Option<Durability>,
    /// The first call that was refused. It is reported by the commit.
    refusal: Option<Error>,
}

impl Batch {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        let request = Request::new(store.limits);
        let time = store.tree.time.clone();
        Self { store: Arc::downgrade(store), time, request, durability: None, refusal: None }
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.add_put(None, key.as_ref(), value.as_ref(), None)
    }

    /// Sets the value of `key`, which then expires `ttl` after this call.
    pub fn put_with_ttl(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> &mut Self {
        self.put_with_expiry(key, value, ttl)
    }

    /// Like [`Batch::put_with_ttl`], for any [`Expiry`], such as a `SystemTime`.
    pub fn put_with_expiry(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> &mut Self {
        self.add_put(None, key.as_ref(), value.as_ref(), Some(expiry.into()))
    }

    /// Removes `key`.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.add_delete(None, key.as_ref())
    }

    /// Removes every key in `range`.
    pub fn delete_range(&mut self, range: impl KeyRange) -> &mut Self {
        self.add_delete_range(None, range)
    }

    /// Removes every key that begins with `prefix`.
    pub fn delete_prefix(&mut self, prefix: impl AsRef<[u8]>) -> &mut Self {
        self.add_delete_prefix(None, prefix.as_ref())
    }

    /// Commits only if `key` has no value.
    #[doc(alias("put_if_absent"))]
    pub fn require_absent(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.require(None, key.as_ref(), None)
    }

    /// Commits only if `key` has exactly this value.
    #[doc(alias("compare_and_swap", "cas"))]
    pub fn require_value(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.require(None, key.as_ref(), Some(value.as_ref()))
    }

    /// Sets the value of `key` in `keyspace`.
    #[doc(alias("put_cf"))]
    pub fn put_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.add_put(Some(keyspace.as_ref()), key.as_ref(), value.as_ref(), None)
    }

    /// Sets the value of `key` in `keyspace`, which then expires `ttl` after this call.
    pub fn put_with_ttl_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> &mut Self {
        self.put_with_expiry_in(keyspace, key, value, ttl)
    }

    /// Like [`Batch::put_with_ttl_in`], for any [`Expiry`], such as a `SystemTime`.
    pub fn put_with_expiry_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> &mut Self {
        self.add_put(Some(keyspace.as_ref()), key.as_ref(), value.as_ref(), Some(expiry.into()))
    }

    /// Removes `key` from `keyspace`.
    #[doc(alias("delete_cf"))]
    pub fn delete_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.add_delete(Some(keyspace.as_ref()), key.as_ref())
    }

    /// Removes every key in `range` from `keyspace`.
    pub fn delete_range_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        range: impl KeyRange,
    ) -> &mut Self {
        self.add_delete_range(Some(keyspace.as_ref()), range)
    }

    /// Removes every key that begins with `prefix` from `keyspace`.
    pub fn delete_prefix_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        prefix: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.add_delete_prefix(Some(keyspace.as_ref()), prefix.as_ref())
    }

    /// Commits only if `key` has no value in `keyspace`.
    pub fn require_absent_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.require(Some(keyspace.as_ref()), key.as_ref(), None)
    }

    /// Commits only if `key` has exactly this value in `keyspace`.
    pub fn require_value_in(
        &mut self,
        keyspace: &impl AsRef<Keyspace>,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.require(Some(keyspace.as_ref()), key.as_ref(), Some(value.as_ref()))
    }

    /// Overrides the store's durability for this batch.
    pub fn durability(&mut self, durability: Durability) -> &mut Self {
        self.durability = Some(durability);
        self
    }

    /// How many puts and deletes the batch holds.
    pub fn len(&self) -> usize {
        self.request.mutation_count
    }

    /// Whether the batch holds no put or delete.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Applies the batch atomically. The batch itself stays as it is.
    ///
    /// # Errors
    /// `Conflict` if a requirement does not hold, and `InvalidInput` if a key, a value or the batch
    /// is over its limit, or a keyspace is dropped or of another store; nothing is written then.
    /// Otherwise as for [`Keyspace::put`].
    #[doc(alias("write", "apply"))]
    pub fn commit(&self) -> Result<()> {
        self.store_to_commit_to()?.commit(&self.request, self.durability)?;
        Ok(())
    }

    /// Like [`Batch::commit`], and returns the sequence of its last operation. A digest covers the
    /// batch if its own sequence is at least that.
    ///
    /// It always syncs, and anchors if there is an anchor, so that no other commit can ever take the number.
    pub fn commit_numbered(&self) -> Result<u64> {
        let store = self.store_to_commit_to()?;
        let durability = self.durability.max(Some(store.final_durability()));
        Ok(store.commit(&self.request, durability)?.0)
    }

    /// Makes the commit fail with `error`, unless an earlier call was refused.
    #[cfg(feature = "serde")]
    pub(crate) fn refuse(&mut self, error: Error) -> &mut Self {
        self.refusal.get_or_insert(error);
        self
    }

    fn store_to_commit_to(&self) -> Result<Arc<Store>> {
        let store = self.store()?;
        outer_commits::check(&store)?;
        Ok(store)
    }

    fn store(&self) -> Result<Arc<Store>> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        self.store.upgrade().ok_or_else(|| {
            let message = "the batch's store is closed; open it again and make a new batch";
            Error::new(ErrorKind::Closed, message)
        })
    }

    /// Without an `expiry`, the keyspace's default applies.
    fn add_put(
        &mut self,
        keyspace: Option<&Keyspace>,
        key: &[u8],
        value: &[u8],
        expiry: Option<Expiry>,
    ) -> &mut Self {
        self.add(keyspace, |batch, id| {
            let deadline = batch.deadline(id, expiry)?;
            Operation::put(key, value, deadline, &batch.request.limits).map(Some)
        })
    }

    fn add_delete(&mut self, keyspace: Option<&Keyspace>, key: &[u8]) -> &mut Self {
        self.add(keyspace, |_, _| Operation::delete(key).map(Some))
    }

    fn add_delete_range(&mut self, keyspace: Option<&Keyspace>, range: impl KeyRange) -> &mut Self {
        self.add(keyspace, |_, _| Operation::delete_range(range.bounds()))
    }

    fn add_delete_prefix(&mut self, keyspace: Option<&Keyspace>, prefix: &[u8]) -> &mut Self {
        self.add(keyspace, |_, _| Operation::delete_prefix(prefix).map(Some))
    }

    /// Adds the operation that `make` gives, if any.
    fn add<'a>(
        &mut self,
        keyspace: Option<&Keyspace>,
        make: impl FnOnce(&Self, KeyspaceId) -> Result<Option<Operation<'a>>>,
    ) -> &mut Self {
        let is_erasable = keyspace.is_some_and(|keyspace| keyspace.is_erasable);
        self.change(keyspace, |batch, keyspace| match make(batch, keyspace)? {
            Some(operation) => batch.request.push(&Mutation { keyspace, operation }, is_erasable),
            None => Ok(()),
        })
    }

    #[inline]
    fn deadline(&self, keyspace: KeyspaceId, expiry: Option<Expiry>) -> Result<Timestamp> {
        let now = || self.time.now();
        match expiry {
            Some(expiry) => expiry.deadline(now),
            None if !self.time.is_in_use() => Ok(Timestamp::NEVER),
            None => self.store()?.tree.default_deadline(keyspace, now),
        }
    }

    fn require(
        &mut self,
        keyspace: Option<&Keyspace>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> &mut Self {
        self.change(keyspace, |batch, keyspace| batch.request.require(keyspace, key, value))
    }

    /// Changes the request for `keyspace`, or with `None` for the default one. An error is kept for the
    /// commit, and later calls then do nothing.
    fn change(
        &mut self,
        keyspace: Option<&Keyspace>,
        change: impl FnOnce(&mut Self, KeyspaceId) -> Result<()>,
    ) -> &mut Self {
        if self.refusal.is_none() {
            let outcome = self.id_of(keyspace).and_then(|id| change(self, id));
            self.refusal = outcome.err();
        }
        self
    }

    fn id_of(&self, keyspace: Option<&Keyspace>) -> Result<KeyspaceId> {
        let Some(keyspace) = keyspace else { return Ok(KeyspaceId::DEFAULT) };
        keyspace.check_store(self.store.as_ptr())?;
        Ok(keyspace.id)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
