//! The asynchronous handle of a keyspace whose keys and values are serde types.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::typed::{key, update, value};
use crate::{AsyncKeyspace, AsyncSnapshot, AsyncTransaction, Keyspace, TypedKeyspace};

/// A [`TypedKeyspace`] for async code. Each method does the same as the method of that name there. Get
/// one from [`AsyncKeyspace::typed`].
///
/// ```
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
/// # let folder = tempfile::tempdir().unwrap();
/// # let db = sealstone::Db::builder().open_async(folder.path(), sealstone::RootKey::generate()?).await?;
/// let scores = db.keyspace("scores").await?.typed::<(String, u32), f64>();
/// scores.put(&("ada".into(), 7), &0.5).await?;
/// let mut of_ada = scores.prefix(&("ada",));
/// while let Some(((_, round), score)) = of_ada.try_next().await? {
///     println!("{score} in round {round}");
/// }
/// # db.close().await
/// # }).unwrap();
/// ```
pub struct AsyncTypedKeyspace<K, V> {
    pub(super) keyspace: AsyncKeyspace,
    types: PhantomData<fn() -> (K, V)>,
}

impl AsyncKeyspace {
    /// Returns a handle with keys of type `K` and values of type `V`. See [`Keyspace::typed`].
    #[doc(alias("serde", "codec"))]
    pub fn typed<K, V>(&self) -> AsyncTypedKeyspace<K, V> {
        AsyncTypedKeyspace { keyspace: self.clone(), types: PhantomData }
    }
}

impl<K, V> AsyncTypedKeyspace<K, V> {
    /// Returns a blocking handle. Use it to fill a batch, or in a closure that
    /// [`AsyncDb`](crate::AsyncDb) runs.
    pub fn blocking(&self) -> TypedKeyspace<K, V> {
        self.keyspace.blocking().typed()
    }

    /// Returns the same keyspace with bytes for keys and values, as its change feed has them.
    pub fn untyped(&self) -> &AsyncKeyspace {
        &self.keyspace
    }

    /// Returns this keyspace as it was when `snapshot` was taken.
    #[doc(alias = "snapshot")]
    pub fn at(&self, snapshot: &AsyncSnapshot) -> Result<Self> {
        Ok(snapshot.keyspace(self)?.typed())
    }

    /// Returns a handle that reads and writes this keyspace inside `transaction`.
    #[doc(alias = "transaction")]
    pub fn within(&self, transaction: &AsyncTransaction) -> Result<Self> {
        Ok(transaction.keyspace(self)?.typed())
    }
}

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> AsyncTypedKeyspace<K, V> {
    /// Returns the value of `key`, or `None` if it has none.
    #[doc(alias = "lookup")]
    pub async fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        value::decode_found(self.keyspace.get(key::encode::<K, Q>(key)?).await?)
    }

    /// Like [`get`](Self::get), for a key with borrowed fields. See [`TypedKeyspace::get_by`].
    pub async fn get_by(&self, key: &(impl Serialize + ?Sized)) -> Result<Option<V>> {
        value::decode_found(self.keyspace.get(key::encode_borrowed::<K, _>(key)?).await?)
    }

    /// Returns whether `key` has a value.
    #[doc(alias = "exists")]
    pub async fn contains_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.keyspace.contains_key(key::encode::<K, Q>(key)?).await
    }

    /// Like [`contains_key`](Self::contains_key), for a key with borrowed fields.
    pub async fn contains_key_by(&self, key: &(impl Serialize + ?Sized)) -> Result<bool> {
        self.keyspace.contains_key(key::encode_borrowed::<K, _>(key)?).await
    }

    /// Sets the value of `key`, replacing any value that it had.
    #[doc(alias("insert", "set", "upsert"))]
    pub async fn put<Q: Serialize + ?Sized>(&self, key: &Q, value: &V) -> Result<()>
    where
        K: Borrow<Q>,
    {
        let key = key::encode_to_store::<K, Q>(key)?;
        let value = value::encode(value)?;
        self.keyspace.write(move |keyspace| keyspace.put(key, value)).await
    }

    /// Removes `key`, if it is there.
    #[doc(alias = "remove")]
    pub async fn delete<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<()>
    where
        K: Borrow<Q>,
    {
        self.keyspace.delete(key::encode::<K, Q>(key)?).await
    }

    /// Like [`delete`](Self::delete), for a key with borrowed fields.
    pub async fn delete_by(&self, key: &(impl Serialize + ?Sized)) -> Result<()> {
        self.keyspace.delete(key::encode_borrowed::<K, _>(key)?).await
    }

    /// Replaces the value of `key` with what `change` makes of it, and returns the new value. `change`
    /// runs on the blocking pool.
    #[doc(alias("update_and_fetch", "fetch_update", "merge"))]
    pub async fn update<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        change: impl FnOnce(Option<V>) -> Option<V> + Send + 'static,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
        V: Send + 'static,
    {
        let key = key::encode_to_store::<K, Q>(key)?;
        self.keyspace.write(move |keyspace| update::update(keyspace, &key, change)).await
    }

    /// Removes `key`, and returns the value that it had.
    #[doc(alias("getdel", "pop"))]
    pub async fn take<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
        V: Send + 'static,
    {
        let key = key::encode::<K, Q>(key)?;
        self.keyspace.write(move |keyspace| update::take(keyspace, &key)).await
    }

    /// Removes every key in `range`.
    #[doc(alias = "remove_range")]
    pub async fn delete_range(&self, range: impl RangeBounds<K>) -> Result<()> {
        let bounds = key::encode_range(range)?;
        self.keyspace.delete_range(bounds).await
    }

    /// Removes every key that begins with `fields`, as [`TypedKeyspace::prefix`] takes them.
    #[doc(alias = "remove_prefix")]
    pub async fn delete_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<()> {
        self.keyspace.delete_prefix(key::encode_prefix::<K, _>(fields)?).await
    }

    /// Removes every key.
    pub async fn clear(&self) -> Result<()> {
        self.keyspace.clear().await
    }

    /// Encodes a key as it is stored, for a call that takes bytes, such as a batch's requirement.
    pub fn encode_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<u8>>
    where
        K: Borrow<Q>,
    {
        key::encode::<K, Q>(key)
    }

    /// Encodes a key's first `fields`, as for [`ChangeStream::prefix`](crate::ChangeStream::prefix).
    pub fn encode_prefix(&self, fields: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
        key::encode_prefix::<K, _>(fields)
    }

    /// Decodes a stored key, such as one from the [change feed](crate::ChangeStream).
    pub fn decode_key(&self, bytes: &[u8]) -> Result<K> {
        key::decode(bytes)
    }

    /// Decodes a stored value, such as one from the [change feed](crate::ChangeStream).
    pub fn decode_value(&self, bytes: &[u8]) -> Result<V> {
        value::decode(bytes)
    }
}

impl<K, V> AsRef<Keyspace> for AsyncTypedKeyspace<K, V> {
    fn as_ref(&self) -> &Keyspace {
        self.keyspace.blocking()
    }
}

impl<K, V> Clone for AsyncTypedKeyspace<K, V> {
    fn clone(&self) -> Self {
        self.keyspace.typed()
    }
}

impl<K, V> fmt::Debug for AsyncTypedKeyspace<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncTypedKeyspace").field(self.keyspace.blocking()).finish()
    }
}
