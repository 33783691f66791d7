//! A keyspace's reads of many keys: scans, its two ends, counts and estimates.

use bytes::Bytes;
use sealstone_platform::Result;

use super::cursor::Cursor;
use super::iter::{Iter, Keys};
use super::keyspace::{Keyspace, Scope};
use super::range::KeyRange;
use crate::read::Estimate;
use crate::types::span::Span;

impl Keyspace {
    /// The entries whose keys are in `range`.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.batch().put("a", "1").put("b", "2").put("c", "3").commit()?;
    /// let (key, value) = db.range("a".."c").next_back().unwrap()?;
    /// assert_eq!((key, value), ("b".into(), "2".into()));
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    #[doc(alias("scan", "seek"))]
    pub fn range(&self, range: impl KeyRange) -> Iter {
        self.scan(Span::from_bounds(range.bounds()))
    }

    /// The entries whose keys begin with `prefix`. To read them in pages, use [`Iter::after`].
    #[doc(alias("scan_prefix", "prefix_iterator"))]
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.scan(Span::with_prefix(prefix.as_ref()))
    }

    /// All entries.
    pub fn iter(&self) -> Iter {
        self.scan(Span::ALL)
    }

    /// All keys, without their values. [`Iter::keys`] does the same for a range or a prefix.
    pub fn keys(&self) -> Keys {
        self.iter().keys()
    }

    /// A cursor over all entries as they are now.
    pub fn cursor(&self) -> Cursor {
        self.iter().cursor()
    }

    /// The entry with the lowest key, if there is any.
    #[doc(alias("first_key_value", "min"))]
    pub fn first(&self) -> Result<Option<(Bytes, Bytes)>> {
        self.iter().next().transpose()
    }

    /// The entry with the highest key, if there is any.
    #[doc(alias("last_key_value", "max"))]
    pub fn last(&self) -> Result<Option<(Bytes, Bytes)>> {
        self.iter().next_back().transpose()
    }

    /// How many keys have a value. **It scans all the keys**, though no value. For a quick answer, use
    /// [`Keyspace::estimate_range`].
    #[doc(alias("count"))]
    pub fn len(&self) -> Result<u64> {
        self.keys().try_count()
    }

    /// Whether no key has a value. It stops at the first that has.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.keys().next().transpose()?.is_none())
    }

    /// About how many keys are in `range`, and how large their entries are. It reads no block of entries,
    /// only the indexes of the tables at the two ends.
    ///
    /// Until compaction drops them, it also counts overwritten and expired entries, and some under a range
    /// delete. In a transaction it does not count as a read, so no commit should depend on it.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// db.batch().put("a", "1").put("b", "2").put("c", "3").commit()?;
    /// assert_eq!(db.estimate_range("b"..)?.keys, 2);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    #[doc(alias("approximate_len", "approximate_size", "get_approximate_sizes"))]
    pub fn estimate_range(&self, range: impl KeyRange) -> Result<Estimate> {
        self.read_view()?.estimate(&Span::from_bounds(range.bounds()))
    }

    /// Like [`Keyspace::estimate_range`], for the keys that begin with `prefix`.
    pub fn estimate_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<Estimate> {
        self.read_view()?.estimate(&Span::with_prefix(prefix.as_ref()))
    }

    fn scan(&self, span: Span) -> Iter {
        let transaction = match &self.scope {
            Scope::Transaction(transaction) => Some(transaction),
            Scope::Latest | Scope::Snapshot(_) => None,
        };
        Iter::new(&self.store, self.read_view(), span, transaction)
    }
}
