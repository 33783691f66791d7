//! The methods that `Db`, `Snapshot` and `Transaction` pass on to their default keyspace. The reads are
//! also those of `Readable`.

macro_rules! forward_reads {
    ($($visibility:ident)?) => {
        /// The value of `key`. See [`Keyspace::get`](crate::Keyspace::get).
        $($visibility)? fn get(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<$crate::Bytes>> {
            self.keyspace_to_read().get(key)
        }

        /// The values of `keys`. See [`Keyspace::get_many`](crate::Keyspace::get_many).
        #[doc(alias("multi_get"))]
        $($visibility)? fn get_many(
            &self,
            keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        ) -> $crate::Result<Vec<Option<$crate::Bytes>>> {
            self.keyspace_to_read().get_many(keys)
        }

        /// The value of `key` with its deadline, if it has a value.
        $($visibility)? fn get_entry(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<$crate::Entry>> {
            self.keyspace_to_read().get_entry(key)
        }

        /// How long `key` still has to live. See [`Keyspace::ttl`](crate::Keyspace::ttl).
        $($visibility)? fn ttl(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<std::time::Duration>> {
            self.keyspace_to_read().ttl(key)
        }

        /// Whether `key` has a value.
        $($visibility)? fn contains_key(&self, key: impl AsRef<[u8]>) -> $crate::Result<bool> {
            self.keyspace_to_read().contains_key(key)
        }

        /// The entries whose keys are in `range`. See [`Keyspace::range`](crate::Keyspace::range).
        #[doc(alias("scan", "seek"))]
        $($visibility)? fn range(&self, range: impl $crate::KeyRange) -> $crate::Iter {
            self.keyspace_to_read().range(range)
        }

        /// The entries whose keys begin with `prefix`.
        #[doc(alias("scan_prefix", "prefix_iterator"))]
        $($visibility)? fn prefix(&self, prefix: impl AsRef<[u8]>) -> $crate::Iter {
            self.keyspace_to_read().prefix(prefix)
        }

        /// All entries of this handle's keyspace.
        $($visibility)? fn iter(&self) -> $crate::Iter {
            self.keyspace_to_read().iter()
        }

        /// All keys, without their values. See [`Iter::keys`](crate::Iter::keys).
        $($visibility)? fn keys(&self) -> $crate::Keys {
            self.keyspace_to_read().keys()
        }

        /// A cursor over all entries as they are now.
        $($visibility)? fn cursor(&self) -> $crate::Cursor {
            self.keyspace_to_read().cursor()
        }

        /// The entry with the lowest key, if there is any.
        #[doc(alias("first_key_value", "min"))]
        $($visibility)? fn first(&self) -> $crate::Result<Option<($crate::Bytes, $crate::Bytes)>> {
            self.keyspace_to_read().first()
        }

        /// The entry with the highest key, if there is any.
        #[doc(alias("last_key_value", "max"))]
        $($visibility)? fn last(&self) -> $crate::Result<Option<($crate::Bytes, $crate::Bytes)>> {
            self.keyspace_to_read().last()
        }

        /// How many keys have a value. **It scans them all.** See [`Keyspace::len`](crate::Keyspace::len).
        #[doc(alias("count"))]
        $($visibility)? fn len(&self) -> $crate::Result<u64> {
            self.keyspace_to_read().len()
        }

        /// Whether no key has a value.
        $($visibility)? fn is_empty(&self) -> $crate::Result<bool> {
            self.keyspace_to_read().is_empty()
        }

        /// About how much `range` holds. See [`Keyspace::estimate_range`](crate::Keyspace::estimate_range).
        #[doc(alias("approximate_len", "approximate_size"))]
        $($visibility)? fn estimate_range(
            &self,
            range: impl $crate::KeyRange,
        ) -> $crate::Result<$crate::Estimate> {
            self.keyspace_to_read().estimate_range(range)
        }

        /// Like `estimate_range`, for the keys that begin with `prefix`.
        $($visibility)? fn estimate_prefix(
            &self,
            prefix: impl AsRef<[u8]>,
        ) -> $crate::Result<$crate::Estimate> {
            self.keyspace_to_read().estimate_prefix(prefix)
        }
    };
}

macro_rules! forward_writes {
    ($($mutable:ident)?) => {
        /// Sets the value of `key`. See [`Keyspace::put`](crate::Keyspace::put).
        #[doc(alias("insert", "set"))]
        pub fn put(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
        ) -> $crate::Result<()> {
            self.default.put(key, value)
        }

        /// Sets the value of `key`, which then expires after `ttl`. See
        /// [`Keyspace::put_with_ttl`](crate::Keyspace::put_with_ttl).
        #[doc(alias("setex", "insert_with_ttl"))]
        pub fn put_with_ttl(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
            ttl: std::time::Duration,
        ) -> $crate::Result<()> {
            self.default.put_with_ttl(key, value, ttl)
        }

        /// Like `put_with_ttl`, for any [`Expiry`](crate::Expiry), such as a `SystemTime`.
        #[doc(alias("put_until", "put_with_deadline"))]
        pub fn put_with_expiry(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
            expiry: impl Into<$crate::Expiry>,
        ) -> $crate::Result<()> {
            self.default.put_with_expiry(key, value, expiry)
        }

        /// Makes `key` expire after `ttl`, and returns whether it had a value.
        #[doc(alias("expire", "touch"))]
        pub fn set_ttl(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            ttl: std::time::Duration,
        ) -> $crate::Result<bool> {
            self.default.set_ttl(key, ttl)
        }

        /// Changes when `key` expires. See [`Keyspace::set_expiry`](crate::Keyspace::set_expiry).
        #[doc(alias("expire_at", "persist"))]
        pub fn set_expiry(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            expiry: impl Into<$crate::Expiry>,
        ) -> $crate::Result<bool> {
            self.default.set_expiry(key, expiry)
        }

        /// Removes `key`. See [`Keyspace::delete`](crate::Keyspace::delete).
        #[doc(alias("remove"))]
        pub fn delete(&$($mutable)? self, key: impl AsRef<[u8]>) -> $crate::Result<()> {
            self.default.delete(key)
        }

        /// Removes every key in `range`. See [`Keyspace::delete_range`](crate::Keyspace::delete_range).
        #[doc(alias("remove_range"))]
        pub fn delete_range(&$($mutable)? self, range: impl $crate::KeyRange) -> $crate::Result<()> {
            self.default.delete_range(range)
        }

        /// Removes every key that begins with `prefix`, at the cost of one write.
        #[doc(alias("remove_prefix"))]
        pub fn delete_prefix(&$($mutable)? self, prefix: impl AsRef<[u8]>) -> $crate::Result<()> {
            self.default.delete_prefix(prefix)
        }

        /// Removes every key of the default keyspace. Other keyspaces stay as they are.
        #[doc(alias("truncate"))]
        pub fn clear(&$($mutable)? self) -> $crate::Result<()> {
            self.default.clear()
        }

        /// Removes `key`, and returns the value that it had. See [`Keyspace::take`](crate::Keyspace::take).
        #[doc(alias("getdel", "pop"))]
        pub fn take(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
        ) -> $crate::Result<Option<$crate::Bytes>> {
            self.default.take(key)
        }

        /// Replaces the value of `key` with what `change` makes of it, and returns the new value. See
        /// [`Keyspace::update`](crate::Keyspace::update).
        #[doc(alias("update_and_fetch", "fetch_update", "merge"))]
        pub fn update<V: AsRef<[u8]>>(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            change: impl FnOnce(Option<&[u8]>) -> Option<V>,
        ) -> $crate::Result<Option<$crate::Bytes>> {
            self.default.update(key, change)
        }

        /// Like `update`, for a change that can fail. See
        /// [`Keyspace::try_update`](crate::Keyspace::try_update).
        pub fn try_update<V: AsRef<[u8]>, E: From<$crate::Error>>(
            &$($mutable)? self,
            key: impl AsRef<[u8]>,
            change: impl FnOnce(Option<&[u8]>) -> Result<Option<V>, E>,
        ) -> Result<Option<$crate::Bytes>, E> {
            self.default.try_update(key, change)
        }

        /// Adds `delta` to the counter at `key`, and returns the sum. See
        /// [`Keyspace::increment`](crate::Keyspace::increment).
        #[doc(alias("incr", "decrement", "fetch_add"))]
        pub fn increment(&$($mutable)? self, key: impl AsRef<[u8]>, delta: i64) -> $crate::Result<i64> {
            self.default.increment(key, delta)
        }
    };
}

pub(super) use forward_reads;
pub(super) use forward_writes;
