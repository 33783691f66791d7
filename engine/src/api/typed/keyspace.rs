//! The handle of a keyspace whose keys and values are serde types.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{key, update, value};
use crate::{Batch, Keyspace, Snapshot, Transaction};

/// A keyspace whose keys are `K` and whose values are `V`, both serde types. Get one from
/// [`Keyspace::typed`].
///
/// Keys are sorted as a derived `Ord` sorts integers, strings, tuples, structs, enums, options and
/// sequences. Floats are sorted by `total_cmp`. A key is stored without names, so reordering the
/// fields or variants of `K` changes what stored keys mean.
///
/// Values are stored as CBOR, with their fields' names. So you can add a field to `V` later, if you
/// mark it `#[serde(default)]`.
///
/// ```
/// # use sealstone::{Db, MemoryStorage, RootKey};
/// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
/// let scores = db.keyspace("scores")?.typed::<(String, i32), f64>();
/// for (round, score) in [(10, 0.5), (-1, 2.0), (9, 1.5)] {
///     scores.put(&("ada".into(), round), &score)?;
/// }
/// let ((_, round), score) = scores.prefix(&("ada",)).next().unwrap()?;
/// assert_eq!((round, score), (-1, 2.0));
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("typed table", "typed tree", "column family", "serde"))]
pub struct TypedKeyspace<K, V> {
    pub(super) keyspace: Keyspace,
    types: PhantomData<fn() -> (K, V)>,
}

impl Keyspace {
    /// Returns a handle that reads and writes this keyspace with keys of type `K` and values of
    /// type `V`. The store does not record the types, so use the same ones each time.
    #[doc(alias("serde", "codec"))]
    pub fn typed<K, V>(&self) -> TypedKeyspace<K, V> {
        TypedKeyspace { keyspace: self.clone(), types: PhantomData }
    }
}

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> TypedKeyspace<K, V> {
    /// Returns this keyspace as it was when `snapshot` was taken. See [`Snapshot::keyspace`].
    #[doc(alias = "snapshot")]
    pub fn at(&self, snapshot: &Snapshot) -> Result<Self> {
        Ok(snapshot.keyspace(self)?.typed())
    }

    /// Returns a handle that reads and writes this keyspace inside `transaction`. See
    /// [`Transaction::keyspace`].
    #[doc(alias = "transaction")]
    pub fn within(&self, transaction: &Transaction) -> Result<Self> {
        Ok(transaction.keyspace(self)?.typed())
    }

    /// Returns the value of `key`, or `None` if it has none. For a key with borrowed fields, use
    /// [`get_by`](Self::get_by).
    ///
    /// # Errors
    /// `Undecodable` if what is stored is not a `V`.
    #[doc(alias = "lookup")]
    pub fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        value::decode_found(self.keyspace.get(key::encode::<K, Q>(key)?)?)
    }

    /// Returns whether `key` has a value.
    #[doc(alias = "exists")]
    pub fn contains_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.keyspace.contains_key(key::encode::<K, Q>(key)?)
    }

    /// Sets the value of `key`, replacing any value that it had.
    ///
    /// # Errors
    /// `InvalidInput` for a key or value that does not encode or would not be read back, such as a
    /// value that holds `Some(None)`.
    #[doc(alias("insert", "set", "upsert"))]
    pub fn put<Q: Serialize + ?Sized>(&self, key: &Q, value: &V) -> Result<()>
    where
        K: Borrow<Q>,
    {
        let key = key::encode_to_store::<K, Q>(key)?;
        let value = value::encode(value)?;
        self.keyspace.put(key, value)
    }

    /// Removes `key`, if it is there.
    #[doc(alias = "remove")]
    pub fn delete<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.keyspace.delete(key::encode::<K, Q>(key)?)
    }

    /// Replaces the value of `key` with what `change` makes of it, and returns the new value. On both
    /// sides, `None` means that the key is absent. [`Keyspace::update`] says what `change` may do.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let best = db.keyspace("best")?.typed::<String, u32>();
    /// best.put("ada", &7)?;
    /// assert_eq!(best.update("ada", |old| old.max(Some(5)))?, Some(7));
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`get`](Self::get), [`put`](Self::put) and [`Keyspace::update`].
    #[doc(alias("update_and_fetch", "fetch_update", "merge"))]
    pub fn update<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        change: impl FnOnce(Option<V>) -> Option<V>,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        update::update(&self.keyspace, &key::encode_to_store::<K, Q>(key)?, change)
    }

    /// Removes `key`, and returns the value that it had. See [`Keyspace::take`].
    ///
    /// # Errors
    /// `Undecodable` if what is stored is not a `V`. It is not removed then.
    #[doc(alias("getdel", "pop"))]
    pub fn take<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        update::take(&self.keyspace, &key::encode::<K, Q>(key)?)
    }

    /// Removes every key in `range`.
    #[doc(alias("remove_range", "range tombstone"))]
    pub fn delete_range(&self, range: impl RangeBounds<K>) -> Result<()> {
        self.keyspace.delete_range(key::encode_range(range)?)
    }

    /// Removes every key that begins with `fields`, as [`prefix`](Self::prefix) takes them.
    #[doc(alias = "remove_prefix")]
    pub fn delete_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<()> {
        self.keyspace.delete_prefix(key::encode_prefix::<K, _>(fields)?)
    }

    /// Removes every key.
    pub fn clear(&self) -> Result<()> {
        self.keyspace.clear()
    }

    /// Encodes a key as it is stored, for a call that takes bytes, such as a batch's requirement.
    pub fn encode_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<u8>>
    where
        K: Borrow<Q>,
    {
        key::encode::<K, Q>(key)
    }

    /// Encodes a key's first `fields`, as for [`Changes::prefix`](crate::Changes::prefix).
    pub fn encode_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
        key::encode_prefix::<K, _>(fields)
    }

    /// Decodes a stored key, such as one from the [change feed](crate::Changes).
    pub fn decode_key(&self, bytes: &[u8]) -> Result<K> {
        key::decode(bytes)
    }

    /// Decodes a stored value, such as one from the [change feed](crate::Changes).
    pub fn decode_value(&self, bytes: &[u8]) -> Result<V> {
        value::decode(bytes)
    }

    /// Adds a put to `batch`. If the key or value does not encode, the batch's commit fails.
    #[doc(alias = "batch_insert")]
    pub fn batch_put<'a, Q: Serialize + ?Sized>(
        &self,
        batch: &'a mut Batch,
        key: &Q,
        value: &V,
    ) -> &'a mut Batch
    where
        K: Borrow<Q>,
    {
        match (key::encode_to_store::<K, Q>(key), value::encode(value)) {
            (Ok(key), Ok(value)) => batch.put_in(&self.keyspace, key, value),
            (Err(error), _) | (_, Err(error)) => batch.refuse(error),
        }
    }

    /// Adds a delete to `batch`. If the key does not encode, the batch's commit fails.
    #[doc(alias = "batch_remove")]
    pub fn batch_delete<'a, Q: Serialize + ?Sized>(
        &self,
        batch: &'a mut Batch,
        key: &Q,
    ) -> &'a mut Batch
    where
        K: Borrow<Q>,
    {
        match key::encode::<K, Q>(key) {
            Ok(key) => batch.delete_in(&self.keyspace, key),
            Err(error) => batch.refuse(error),
        }
    }
}

impl<K, V> AsRef<Keyspace> for TypedKeyspace<K, V> {
    fn as_ref(&self) -> &Keyspace {
        &self.keyspace
    }
}

impl<K, V> Clone for TypedKeyspace<K, V> {
    fn clone(&self) -> Self {
        self.keyspace.typed()
    }
}

impl<K, V> fmt::Debug for TypedKeyspace<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TypedKeyspace").field(&self.keyspace).finish()
    }
}
