use std::fmt;
use std::sync::{Arc, Weak};

use sealstone_platform::{Error, ErrorKind, Result};

use super::KeyRange;
use super::store::Store;
use crate::base::limits::{BATCH_OVERHEAD_BYTES, check_batch, check_key, check_value};
use crate::base::operation::Operation;
use crate::options::Durability;
use crate::write::{Request, Requirement};

/// Changes that are committed together or not at all, in the order in which they were added.
///
/// Requirements are checked at the commit, against the store as it is just before it.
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
#[must_use = "a batch changes nothing until it is committed"]
pub struct Batch {
    /// Weak, so that a spent batch that is still in scope does not keep the store locked.
    store: Weak<Store>,
    request: Request,
    durability: Option<Durability>,
    operation_count: usize,
    bytes: usize,
    /// The first limit that was exceeded. It is reported by the commit.
    refusal: Option<Error>,
}

impl Batch {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        let (store, request) = (Arc::downgrade(store), Request::default());
        Self { store, request, durability: None, operation_count: 0, bytes: 0, refusal: None }
    }

    /// Sets the value of `key`.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.add(Operation::put(key.as_ref(), value.as_ref()).map(Some))
    }

    /// Removes `key`.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.add(Operation::delete(key.as_ref()).map(Some))
    }

    /// Removes every key in `range`.
    pub fn delete_range(&mut self, range: impl KeyRange) -> &mut Self {
        self.add(Operation::delete_range(range.bounds()))
    }

    /// Commits only if `key` has no value.
    pub fn require_absent(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.require(key.as_ref(), None)
    }

    /// Commits only if `key` has exactly this value.
    pub fn require_value(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.require(key.as_ref(), Some(value.as_ref()))
    }

    /// Overrides the store's durability for this batch.
    pub fn durability(&mut self, durability: Durability) -> &mut Self {
        self.durability = Some(durability);
        self
    }

    /// How many puts and deletes the batch holds.
    pub fn len(&self) -> usize {
        self.operation_count
    }

    /// Whether the batch holds no put or delete.
    pub fn is_empty(&self) -> bool {
        self.operation_count == 0
    }

    /// Applies the batch atomically. The batch itself stays as it is.
    ///
    /// # Errors
    /// `Conflict` if a requirement does not hold, and `InvalidInput` if a key, a value or the batch
    /// is over its limit; nothing is written then. Otherwise as for [`Db::put`](crate::Db::put).
    pub fn commit(&self) -> Result<()> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let store = self.store.upgrade().ok_or_else(|| {
            Error::new(
                ErrorKind::Closed,
                "the batch's store is closed; open it again and make a new batch",
            )
        })?;
        let background = store.writable()?;
        let durability = self.durability.unwrap_or(background.catalog.options.durability);
        background.committer.commit_request(background, &self.request, self.bytes, durability)
    }

    fn add(&mut self, operation: Result<Option<Operation>>) -> &mut Self {
        let Some(operation) = operation.transpose() else { return self };
        if self.admit(operation.as_ref().map(Operation::data_bytes).map_err(Error::clone))
            && let Ok(operation) = operation
        {
            self.request.push(&operation);
            self.operation_count += 1;
        }
        self
    }

    fn require(&mut self, key: &[u8], value: Option<&[u8]>) -> &mut Self {
        let expected = value.unwrap_or_default();
        if self
            .admit(check_key(key).and(check_value(expected)).map(|()| key.len() + expected.len()))
        {
            self.request
                .requirements
                .push(Requirement { key: key.into(), value: value.map(Into::into) });
        }
        self
    }

    /// Counts one more item of the given size, and returns whether the batch is still valid.
    fn admit(&mut self, data_bytes: Result<usize>) -> bool {
        if self.refusal.is_none() {
            let counted = data_bytes.and_then(|bytes| {
                self.bytes += bytes + BATCH_OVERHEAD_BYTES;
                check_batch(self.bytes)
            });
            self.refusal = counted.err();
        }
        self.refusal.is_none()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.operation_count).finish_non_exhaustive()
    }
}
