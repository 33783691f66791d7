use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sealstone_platform::Result;

use super::store::Store;
use super::{Iter, KeyRange};
use crate::base::limits::check_key;
use crate::base::sequence::Sequence;
use crate::base::span::Span;

/// The store as it was at one moment. While it lives it keeps the store open, and compaction keeps
/// the versions that it sees.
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
#[derive(Clone)]
pub struct Snapshot(Arc<Hold>);

struct Hold {
    store: Arc<Store>,
    sequence: Sequence,
}

impl Snapshot {
    pub(super) fn new(store: &Arc<Store>) -> Self {
        let sequence = store.tree.snapshots.hold(&store.tree.visible);
        Self(Arc::new(Hold { store: store.clone(), sequence }))
    }

    /// Like [`Db::get`](crate::Db::get).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>> {
        let key = key.as_ref();
        check_key(key)?;
        self.0.store.tree.get(key, Some(self.0.sequence))
    }

    /// Like [`Db::contains_key`](crate::Db::contains_key).
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.get(key)?.is_some())
    }

    /// Like [`Db::range`](crate::Db::range).
    pub fn range(&self, range: impl KeyRange) -> Iter {
        self.scan(Span::from_bounds(range.bounds()))
    }

    /// Like [`Db::prefix`](crate::Db::prefix).
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.scan(Span::with_prefix(prefix.as_ref()))
    }

    /// Like [`Db::iter`](crate::Db::iter).
    pub fn iter(&self) -> Iter {
        self.scan(Span::ALL)
    }

    fn scan(&self, span: Span) -> Iter {
        Iter::new(&self.0.store, span, Some(self.0.sequence))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.store.tree.snapshots.release(self.sequence);
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("sequence", &self.0.sequence.0).finish()
    }
}
