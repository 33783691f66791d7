//! Changing one key by a function of its value, without conflicts.

use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::keyspace::{Keyspace, Scope, snapshot_takes_no_writes};
use super::outer_commits;
use crate::commit::{Target, add_to_counter};
use crate::types::limits::check_key;
use crate::types::timestamp::Timestamp;

impl Keyspace {
    /// Replaces the value of `key` with what `change` makes of it, and returns the new value. On both
    /// sides, `None` means that the key is absent. An entry keeps its deadline.
    ///
    /// Updates take effect one after another, so they never conflict, and many of them share one sync
    /// and one call to the anchor. `change` runs once, unless the call is refused before that. In a
    /// transaction, this is a [`get`](Self::get) followed by a put or a delete.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let logs = db.keyspace("logs")?;
    /// logs.put("ada", "in")?;
    /// let log = logs.update("ada", |old| Some([old?, b",out"].concat()))?;
    /// assert_eq!(log.unwrap(), "in,out");
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # What `change` may do
    /// All other writers of the store wait while it runs. So keep it short, and never let it wait for a
    /// thread that writes, or in a store with deadlines for one that reads. It may read the store, but such reads can lag behind its argument.
    ///
    /// Its argument may come from a commit that is not durable yet. The call returns only once that
    /// commit has the store's default durability, even if nothing is written. So act on what the
    /// call returns, and not from inside `change`.
    ///
    /// If it panics, nothing is written, the panic reaches the caller, and the store goes on.
    ///
    /// # Errors
    /// - Those of [`Keyspace::put`] and [`Keyspace::get`]. After `Indeterminate`, the update may have
    ///   happened, so calling again could apply it twice.
    /// - `Io` or `Unavailable` if nothing was written, and what `change` saw could not be made durable.
    /// - Inside `change`, a call that commits to this store, or syncs, flushes or closes it, fails with
    ///   `InvalidInput`.
    #[doc(alias("update_and_fetch", "fetch_update", "merge", "read-modify-write"))]
    pub fn update<V: AsRef<[u8]>>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<&[u8]>) -> Option<V>,
    ) -> Result<Option<Bytes>> {
        self.try_update(key, |old| Ok(change(old)))
    }

    /// Like [`Keyspace::update`], for a change that can fail. If it does, the key stays as it is.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let book = |name: &str| -> Result<_, Box<dyn std::error::Error>> {
    ///     db.try_update("seat/1", |holder| match holder {
    ///         None => Ok(Some(name)),
    ///         Some(_) => Err("the seat is taken".into()),
    ///     })
    /// };
    /// assert!(book("ada").is_ok());
    /// assert!(book("bob").is_err());
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `change`, once what it saw is durable. Otherwise as for [`Keyspace::update`].
    pub fn try_update<V: AsRef<[u8]>, E: From<Error>>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<V>, E>,
    ) -> Result<Option<Bytes>, E> {
        let key = key.as_ref();
        check_key(key)?;
        let committer = self.store.committer()?;
        let checked_change = |old: Option<&[u8]>| {
            let Some(new) = change(old)? else { return Ok(None) };
            let new = new.as_ref();
            self.store.limits.check_entry(key, new)?;
            Ok(Some(Bytes::copy_from_slice(new)))
        };

        match self.scope {
            Scope::Latest => {
                outer_commits::check(&self.store)?;
                committer.update(Target { keyspace: self.id, key }, checked_change)
            }
            Scope::Transaction(_) => self.get_and_write(key, checked_change),
            Scope::Snapshot(_) => Err(snapshot_takes_no_writes().into()),
        }
    }

    /// Removes `key`, and returns the value that it had. It is an [update](Keyspace::update), with that
    /// call's errors. So of several threads that take one value, only one gets it.
    #[doc(alias("getdel", "pop"))]
    pub fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        let mut taken = None;
        self.update(key, |old| {
            taken = old.map(Bytes::copy_from_slice);
            None::<Bytes>
        })?;
        Ok(taken)
    }

    /// Adds `delta`, which may be negative, to the counter at `key`, and returns the sum.
    ///
    /// A counter is an `i64` in 8 big-endian bytes, and keeps its deadline. An absent key counts as 0. Like
    /// [updates](Keyspace::update), increments never conflict, and are answered once they are durable.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let stock = db.keyspace("stock")?;
    /// assert_eq!(stock.increment("limes", 10)?, 10);
    /// assert_eq!(stock.increment("limes", -3)?, 7);
    /// assert_eq!(stock.get("limes")?.unwrap()[..], 7_i64.to_be_bytes());
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the value has another length, or the sum would overflow; nothing is written
    /// then. Otherwise as for [`Keyspace::update`].
    #[doc(alias("incr", "decrement", "fetch_add", "counter"))]
    pub fn increment(&self, key: impl AsRef<[u8]>, delta: i64) -> Result<i64> {
        let key = key.as_ref();
        self.store.limits.check_entry(key, &delta.to_be_bytes())?;
        let committer = self.store.committer()?;
        match self.scope {
            Scope::Latest => {
                outer_commits::check(&self.store)?;
                committer.increment(Target { keyspace: self.id, key }, delta)
            }
            Scope::Transaction(_) => {
                let (old, deadline) = self.get_for_change(key)?;
                let sum = add_to_counter(old.as_deref(), delta)?;
                self.put_until(key, &sum.to_be_bytes(), deadline)?;
                Ok(sum)
            }
            Scope::Snapshot(_) => Err(snapshot_takes_no_writes()),
        }
    }

    /// The value of `key`, and the deadline that a changed value gets.
    fn get_for_change(&self, key: &[u8]) -> Result<(Option<Bytes>, Timestamp)> {
        match self.get_stored(key)? {
            Some(found) => Ok((Some(found.value), found.deadline)),
            None => Ok((None, self.default_deadline()?)),
        }
    }

    fn get_and_write<E: From<Error>>(
        &self,
        key: &[u8],
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<Bytes>, E>,
    ) -> Result<Option<Bytes>, E> {
        let (old, deadline) = self.get_for_change(key)?;
        let new = change(old.as_deref())?;
        match &new {
            Some(value) => self.put_until(key, value, deadline)?,
            None if old.is_some() => self.delete(key)?,
            None => {}
        }
        Ok(new)
    }
}
