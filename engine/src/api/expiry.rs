//! Entries that expire: giving them deadlines, and reading and changing those.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use sealstone_platform::Result;

use super::keyspace::{Keyspace, Scope, snapshot_takes_no_writes};
use super::outer_commits;
use crate::commit::Target;
use crate::types::entry_kind::Stored;
use crate::types::limits::check_key;
use crate::types::timestamp::Timestamp;

/// When an entry expires, by the [store's time](crate::Db::time). From then on it is as if it had been deleted.
///
/// Deadlines are rounded up to milliseconds, and may be up to the year 9999. The first one
/// [raises a store's format](crate::Db::upgrade_format) to 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias("TTL", "Expiration", "Deadline"))]
#[non_exhaustive]
pub enum Expiry {
    /// It does not, even in a keyspace with a [default](crate::KeyspaceOptions::default_ttl).
    Never,
    /// After this time to live, counted from the call that is given it, or in a transaction from
    /// [its time](Keyspace::time).
    After(Duration),
    /// At this deadline. If that has passed, the write acts as a delete.
    At(SystemTime),
}

/// A key with its value and its deadline.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Bytes,
    /// Its value.
    pub value: Bytes,
    /// When it expires, if it does.
    pub deadline: Option<SystemTime>,
}

impl Entry {
    pub(super) fn new(key: &[u8], Stored { value, deadline }: Stored) -> Self {
        Self { key: Bytes::copy_from_slice(key), value, deadline: deadline.to_system_time() }
    }
}

impl Expiry {
    /// The clock is read for a fixed deadline too, so that a store without a usable clock takes none.
    pub(super) fn deadline(self, now: impl FnOnce() -> Result<Timestamp>) -> Result<Timestamp> {
        match self {
            Self::Never => Ok(Timestamp::NEVER),
            Self::After(ttl) => now()?.deadline_after(ttl),
            Self::At(deadline) => now().and(Timestamp::of_deadline(deadline)),
        }
    }
}

impl From<Duration> for Expiry {
    fn from(ttl: Duration) -> Self {
        Self::After(ttl)
    }
}

impl From<SystemTime> for Expiry {
    fn from(deadline: SystemTime) -> Self {
        Self::At(deadline)
    }
}

/// For the deadline of an [`Entry`] or of a [`ChangeKind::Put`](crate::ChangeKind::Put).
impl From<Option<SystemTime>> for Expiry {
    fn from(deadline: Option<SystemTime>) -> Self {
        deadline.map_or(Self::Never, Self::At)
    }
}

impl Keyspace {
    /// Sets the value of `key`, which then expires after `ttl`.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # use std::time::Duration;
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let sessions = db.keyspace("sessions")?;
    /// sessions.put_with_ttl("token", "ada", Duration::from_secs(900))?;
    /// assert!(sessions.ttl("token")?.unwrap() <= Duration::from_secs(900));
    /// assert!(sessions.set_ttl("token", Duration::ZERO)?);
    /// assert_eq!(sessions.get("token")?, None);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Keyspace::put`] and [`Db::time`](crate::Db::time).
    #[doc(alias("setex", "insert_with_ttl"))]
    pub fn put_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.put_with_expiry(key, value, ttl)
    }

    /// Like [`Keyspace::put_with_ttl`], for any [`Expiry`], such as a `SystemTime`.
    #[doc(alias("put_until", "put_with_deadline"))]
    pub fn put_with_expiry(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        expiry: impl Into<Expiry>,
    ) -> Result<()> {
        let deadline = expiry.into().deadline(|| self.now())?;
        self.put_until(key.as_ref(), value.as_ref(), deadline)
    }

    /// The value of `key` with its deadline, if it has a value.
    pub fn get_entry(&self, key: impl AsRef<[u8]>) -> Result<Option<Entry>> {
        let key = key.as_ref();
        Ok(self.get_stored(key)?.map(|found| Entry::new(key, found)))
    }

    /// How long `key` still has to live. It is `None` if the key is absent or does not expire, which
    /// [`Keyspace::get_entry`] tells apart.
    #[doc(alias("time_to_live", "remaining"))]
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Option<Duration>> {
        match self.get_deadline(key.as_ref())? {
            Some(deadline) if !deadline.is_never() => Ok(Some(deadline.since(self.now()?))),
            _ => Ok(None),
        }
    }

    /// Makes `key` expire after `ttl`, and returns whether it had a value. See [`Keyspace::set_expiry`].
    #[doc(alias("expire", "touch"))]
    pub fn set_ttl(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.set_expiry(key, ttl)
    }

    /// Changes when `key` expires, and returns whether it had a value. One that has expired stays so.
    ///
    /// This writes the value again. Like an [update](Keyspace::update) it never conflicts, and has that
    /// call's errors.
    #[doc(alias("expire_at", "persist"))]
    pub fn set_expiry(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Result<bool> {
        let key = key.as_ref();
        check_key(key)?;
        let committer = self.store.committer()?;
        let deadline = expiry.into().deadline(|| self.now())?;
        match self.scope {
            Scope::Latest => {
                outer_commits::check(&self.store)?;
                let target = Target { keyspace: self.id, key };
                committer.set_deadline(target, deadline, &self.store.limits)
            }
            Scope::Snapshot(_) => Err(snapshot_takes_no_writes()),
            Scope::Transaction(_) => {
                let Some(found) = self.get_stored(key)? else { return Ok(false) };
                self.put_until(key, &found.value, deadline)?;
                Ok(true)
            }
        }
    }

    /// The time at which this handle reads: the [store's](crate::Db::time), or that of its snapshot or transaction.
    pub fn time(&self) -> Result<SystemTime> {
        self.store.health().check_open()?;
        let now = self.now()?;
        if self.store.tree.time.is_in_use() {
            self.store.rely_on_time(now)?;
        }
        Ok(now.to_system_time().expect("a time is a reading"))
    }

    /// The deadline that a put through this handle would get from `ttl`.
    ///
    /// Unlike [`Keyspace::time`], this never waits for the anchor, since the put records the time.
    pub fn deadline_after(&self, ttl: Duration) -> Result<SystemTime> {
        let deadline = self.now()?.deadline_after(ttl)?;
        Ok(deadline.to_system_time().expect("a time to live gives a deadline"))
    }

    pub(super) fn now(&self) -> Result<Timestamp> {
        match &self.scope {
            Scope::Latest => self.store.tree.time.now(),
            Scope::Snapshot(snapshot) => snapshot.time(),
            Scope::Transaction(transaction) => transaction.time(),
        }
    }

    /// The deadline of a put that names none.
    #[inline]
    pub(super) fn default_deadline(&self) -> Result<Timestamp> {
        self.store.tree.default_deadline(self.id, || self.now())
    }
}

/// The key and the value are left out.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
