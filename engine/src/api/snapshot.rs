//! The handle of a snapshot.

use std::fmt;
use std::sync::Arc;

use sealstone_platform::Result;

use super::forward::forward_reads;
use super::keyspace::{Keyspace, Scope};
use super::readable::{Readable, Sealed};

/// All keyspaces as they were at one moment. While it lives it keeps the store open, and compaction
/// keeps the versions that it sees. It has one time, so nothing expires in it.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// db.put("a", "old")?;
/// let snapshot = db.snapshot();
/// db.put("a", "new")?;
/// assert_eq!(snapshot.get("a")?.unwrap(), "old");
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("ReadTransaction"))]
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) default: Keyspace,
}

impl Snapshot {
    pub(super) fn new(default: &Keyspace) -> Self {
        let snapshot = Arc::new(default.store.snapshot());
        Self { default: default.with_scope(Scope::Snapshot(snapshot)) }
    }

    forward_reads!(pub);

    /// A handle through which `keyspace` is read as of this snapshot. One that was created later
    /// is empty.
    ///
    /// # Errors
    /// `InvalidInput` if the keyspace is of another store.
    pub fn keyspace(&self, keyspace: &impl AsRef<Keyspace>) -> Result<Keyspace> {
        self.default.in_same_scope(keyspace.as_ref())
    }
}

impl Readable for Snapshot {}

impl Sealed for Snapshot {
    #[inline]
    fn keyspace_to_read(&self) -> &Keyspace {
        &self.default
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
