//! The trait of everything that can be read like a keyspace.

use sealstone_platform::Result;

use super::forward::forward_reads;
use super::keyspace::Keyspace;

/// A [`Db`](crate::Db), a [`Keyspace`], a [`Snapshot`](crate::Snapshot) or a
/// [`Transaction`](crate::Transaction), for code that reads from any of them.
///
/// Each has these reads as methods of its own too, so only generic code needs the trait. It cannot be
/// implemented outside this crate.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// use sealstone::{Readable, Result};
///
/// fn seats_taken(source: &impl Readable) -> Result<u64> {
///     source.prefix("seat/").keys().try_count()
/// }
///
/// let before = db.snapshot();
/// db.put("seat/1", "ada")?;
/// assert_eq!((seats_taken(&before)?, seats_taken(&db)?), (0, 1));
/// assert_eq!(db.atomically(|tx| seats_taken(tx))?, 1);
/// # Ok::<(), sealstone::Error>(())
/// ```
pub trait Readable: Sealed {
    forward_reads!();

    /// A handle to `keyspace` that reads as this one does: in the same snapshot or transaction, or else
    /// at the latest commit.
    ///
    /// # Errors
    /// `InvalidInput` if the keyspace is of another store.
    fn view_of(&self, keyspace: &impl AsRef<Keyspace>) -> Result<Keyspace> {
        self.keyspace_to_read().in_same_scope(keyspace.as_ref())
    }
}

/// Nobody outside can name this, so `Readable` is free to grow.
pub trait Sealed {
    #[doc(hidden)]
    fn keyspace_to_read(&self) -> &Keyspace;
}

impl Readable for Keyspace {}

impl Sealed for Keyspace {
    fn keyspace_to_read(&self) -> &Keyspace {
        self
    }
}
