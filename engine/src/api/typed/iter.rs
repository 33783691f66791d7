//! The iterators over a typed keyspace.

use std::borrow::Borrow;
use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{key, value};
use crate::{Iter, Keys};

/// An iterator over the entries of a [`TypedKeyspace`](crate::TypedKeyspace), in key order. It can
/// be read from either end.
///
/// It yields an `Undecodable` error for an entry whose key is not a `K` or whose value is not a
/// `V`. After any error it ends.
#[doc(alias("cursor", "scan", "typed iterator"))]
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct TypedIter<K, V> {
    entries: Undecoded<Iter>,
    /// Decoding needs `V: Serialize`. Keeping the function here spares `Iterator` that bound.
    decode_value: fn(&[u8]) -> Result<V>,
    key_type: PhantomData<fn() -> K>,
}

/// The keys of a [`TypedIter`], without their values. [`TypedIter::keys`] makes one.
#[must_use = "an iterator reads nothing until it is asked to"]
pub struct TypedKeys<K> {
    keys: Undecoded<Keys>,
    key_type: PhantomData<fn() -> K>,
}

/// `Err` if a range, a prefix or a key did not encode. `None` once an error has been yielded.
struct Undecoded<I>(Option<Result<I>>);

impl<I> Undecoded<I> {
    fn and_then<J>(self, change: impl FnOnce(I) -> Result<J>) -> Undecoded<J> {
        Undecoded(self.0.map(|items| items.and_then(change)))
    }

    /// Takes an item from one end with `advance`, and decodes it.
    fn next_with<Raw, T>(
        &mut self,
        advance: fn(&mut I) -> Option<Result<Raw>>,
        decode: impl FnOnce(Raw) -> Result<T>,
    ) -> Option<Result<T>> {
        let item = match self.0.as_mut()? {
            Ok(items) => advance(items)?,
            Err(error) => Err(error.clone()),
        };
        let decoded = item.and_then(decode);
        if decoded.is_err() {
            self.0 = None;
        }
        Some(decoded)
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> TypedIter<K, V> {
    pub(super) fn new(entries: Result<Iter>) -> Self
    where
        V: Serialize,
    {
        let entries = Undecoded(Some(entries));
        Self { entries, decode_value: value::decode, key_type: PhantomData }
    }

    /// Yields only the keys. See [`Iter::keys`].
    pub fn keys(self) -> TypedKeys<K> {
        TypedKeys { keys: self.entries.and_then(|iter| Ok(iter.keys())), key_type: PhantomData }
    }

    /// Leaves out `key` and all keys before it. See [`Iter::after`].
    #[doc(alias("start_after", "paginate", "page"))]
    pub fn after<Q: Serialize + ?Sized>(self, key: &Q) -> Self
    where
        K: Serialize + Borrow<Q>,
    {
        let entries = self.entries.and_then(|iter| Ok(iter.after(key::encode::<K, Q>(key)?)));
        Self { entries, ..self }
    }

    /// Leaves out `key` and all keys after it. See [`Iter::before`].
    pub fn before<Q: Serialize + ?Sized>(self, key: &Q) -> Self
    where
        K: Serialize + Borrow<Q>,
    {
        let entries = self.entries.and_then(|iter| Ok(iter.before(key::encode::<K, Q>(key)?)));
        Self { entries, ..self }
    }

    fn next_with(
        &mut self,
        advance: fn(&mut Iter) -> Option<<Iter as Iterator>::Item>,
    ) -> Option<Result<(K, V)>> {
        self.entries.next_with(advance, |(key, value)| {
            Ok((key::decode(&key)?, (self.decode_value)(&value)?))
        })
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> Iterator for TypedIter<K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with(Iter::next)
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> DoubleEndedIterator for TypedIter<K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.next_with(Iter::next_back)
    }
}

impl<K: DeserializeOwned, V: DeserializeOwned> FusedIterator for TypedIter<K, V> {}

impl<K, V> fmt::Debug for TypedIter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedIter").finish_non_exhaustive()
    }
}

impl<K: DeserializeOwned> TypedKeys<K> {
    /// How many keys are left. Unlike `count`, which takes an error for one more item, it fails with that.
    pub fn try_count(mut self) -> Result<u64> {
        self.try_fold(0, |count, key| key.map(|_| count + 1))
    }
}

impl<K: DeserializeOwned> Iterator for TypedKeys<K> {
    type Item = Result<K>;

    fn next(&mut self) -> Option<Self::Item> {
        self.keys.next_with(Keys::next, |key| key::decode(&key))
    }
}

impl<K: DeserializeOwned> DoubleEndedIterator for TypedKeys<K> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.keys.next_with(Keys::next_back, |key| key::decode(&key))
    }
}

impl<K: DeserializeOwned> FusedIterator for TypedKeys<K> {}

impl<K> fmt::Debug for TypedKeys<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedKeys").finish_non_exhaustive()
    }
}
