//! Looking up a typed key whose fields are borrowed, such as a `(&str, u32)` for a `(String, u32)`.
//!
//! `Borrow` cannot express that. These are methods of their own, because a looser bound on `get` would
//! keep the compiler from inferring the fields of a key like `("ada".into(), 7)`.

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keyspace::TypedKeyspace;
use super::{key, value};

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> TypedKeyspace<K, V> {
    /// Like [`get`](Self::get), for any form of the key that has the same fields, owned or borrowed.
    ///
    /// ```
    /// # use sealstone::{Db, MemoryStorage, RootKey};
    /// # let db = Db::builder().open_storage(MemoryStorage::new(), &RootKey::generate()?)?;
    /// let scores = db.keyspace("scores")?.typed::<(String, u32), f64>();
    /// scores.put(&("ada".into(), 7), &0.5)?;
    /// assert_eq!(scores.get_by(&("ada", 7_u32))?, Some(0.5));
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// Also `InvalidInput` if the fields have other types than the key's. A bare `7` is an `i32`.
    #[doc(alias("get_borrowed", "equivalent"))]
    pub fn get_by(&self, key: &(impl Serialize + ?Sized)) -> Result<Option<V>> {
        value::decode_found(self.keyspace.get(key::encode_borrowed::<K, _>(key)?)?)
    }

    /// Like [`contains_key`](Self::contains_key), for a key as [`get_by`](Self::get_by) takes it.
    pub fn contains_key_by(&self, key: &(impl Serialize + ?Sized)) -> Result<bool> {
        self.keyspace.contains_key(key::encode_borrowed::<K, _>(key)?)
    }

    /// Like [`delete`](Self::delete), for a key as [`get_by`](Self::get_by) takes it.
    pub fn delete_by(&self, key: &(impl Serialize + ?Sized)) -> Result<()> {
        self.keyspace.delete(key::encode_borrowed::<K, _>(key)?)
    }
}
