//! The handle of a read-only replica.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sealstone_platform::{Error, ErrorKind, KeyProvider, Result, Storage};

use super::builder::Builder;
use super::db::Db;
use super::keyspace::Keyspace;
use crate::store::ReplicaState;

/// How often [`Replica::read`] starts again on a later state.
const MAX_READ_RETRIES: usize = 3;

/// Follows a store that another process writes, on a shared directory or bucket. It verifies all that it
/// reads, changes nothing, and never goes backwards. With an anchor, it shows commits once they are anchored
/// or flushed.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # use std::time::Duration;
/// # let storage = MemoryStorage::new();
/// # let key = RootKey::generate()?;
/// let builder = Db::builder().replica_lag(Duration::from_secs(60));
/// let writer = builder.clone().open_storage(storage.clone(), &key)?;
/// let replica = builder.open_replica(storage, key)?;
///
/// writer.put("a", "1")?;
/// replica.refresh()?;
/// assert_eq!(replica.get("a")?.unwrap(), "1");
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("Secondary", "Follower"))]
#[derive(Clone)]
pub struct Replica(pub(super) Arc<ReplicaState>);

/// How far a [`Replica`] may be behind its writer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaLag {
    /// The last commit that it shows.
    pub sequence: u64,
    /// How many more it has read, which wait for the anchor.
    pub unanchored: u64,
    /// The age of its last refresh. It shows every commit that was anchored by then, or with no anchor written.
    pub time: Duration,
    /// Why the last refresh failed, if it did.
    pub error: Option<Error>,
}

impl Builder {
    /// Opens a [`Replica`] of the store in `storage`, beside its writer. A thread refreshes it at each
    /// [`upkeep_interval`](Builder::upkeep_interval), unless `background_threads` is 0.
    ///
    /// # Errors
    /// Those of a read-only [`Builder::open`].
    #[doc(alias("open_as_secondary"))]
    pub fn open_replica(
        self,
        storage: impl Storage,
        key: impl KeyProvider + 'static,
    ) -> Result<Replica> {
        self.refuse_volume()?;
        let Self { options, trust, .. } = self.read_only(true);
        trust.validate(&options)?;
        let state = ReplicaState::open(Box::new(storage), Box::new(key), options, trust)?;
        Ok(Replica(state))
    }
}

impl Replica {
    /// The store as of the last refresh, read-only. That handle stays as it is, like a snapshot. Once the
    /// writer has deleted its files, it fails with `Unavailable`.
    ///
    /// # Errors
    /// If the replica is further behind than [`Builder::replica_lag`], the error that has kept it from refreshing.
    pub fn current(&self) -> Result<Db> {
        let latest = self.0.latest_within_lag()?;
        Ok(Db { default: Keyspace::new(latest.store.clone(), &latest.default_keyspace) })
    }

    /// The value of `key` in the default keyspace, as of the last refresh or later.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        self.read(|db| db.get(&key))
    }

    /// Runs `read` on [`Replica::current`], and again on a later state if the writer has deleted a file that it
    /// needed.
    pub fn read<T>(&self, mut read: impl FnMut(&Db) -> Result<T>) -> Result<T> {
        let mut db = self.current()?;
        for _ in 0..MAX_READ_RETRIES {
            let error = match read(&db) {
                Err(error) if error.kind() == ErrorKind::Unavailable => error,
                outcome => return outcome,
            };
            db = match self.current() {
                Ok(later) if !Arc::ptr_eq(later.store(), db.store()) => later,
                _ => return Err(error),
            };
        }
        read(&db)
    }

    /// Catches up with every commit that was anchored before the call, or with no anchor written before it.
    ///
    /// # Errors
    /// `Rollback` if the store is behind its anchor, or behind what the replica has shown. After any error,
    /// the replica stays as it was.
    #[doc(alias("try_catch_up_with_primary"))]
    pub fn refresh(&self) -> Result<()> {
        self.0.refresh()
    }

    /// How far the replica may be behind its writer.
    pub fn lag(&self) -> ReplicaLag {
        let latest = self.0.latest();
        ReplicaLag {
            sequence: latest.store.tree.visible().0,
            unanchored: latest.unanchored,
            time: latest.began.elapsed(),
            error: self.0.last_error(),
        }
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Replica").field(&self.0.location()).finish()
    }
}
