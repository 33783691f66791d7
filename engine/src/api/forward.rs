//! The methods that `Db`, `Snapshot` and `Transaction` pass on to their default keyspace.

macro_rules! forward_reads {
    () => {
        /// The value of `key`. See [`Keyspace::get`](crate::Keyspace::get).
        pub fn get(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<$crate::Bytes>> {
            self.default.get(key)
        }

        /// The values of `keys`. See [`Keyspace::get_many`](crate::Keyspace::get_many).
        #[doc(alias("multi_get"))]
        pub fn get_many(
            &self,
            keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        ) -> $crate::Result<Vec<Option<$crate::Bytes>>> {
            self.default.get_many(keys)
        }

        /// The value of `key` with its deadline, if it has a value.
        pub fn get_entry(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<$crate::Entry>> {
            self.default.get_entry(key)
        }

        /// How long `key` still has to live. See [`Keyspace::ttl`](crate::Keyspace::ttl).
        pub fn ttl(&self, key: impl AsRef<[u8]>) -> $crate::Result<Option<std::time::Duration>> {
            self.default.ttl(key)
        }

        /// Whether `key` has a value.
        pub fn contains_key(&self, key: impl AsRef<[u8]>) -> $crate::Result<bool> {
            self.default.contains_key(key)
        }

        /// The entries whose keys are in `range`. See [`Keyspace::range`](crate::Keyspace::range).
        #[doc(alias("scan", "seek"))]
        pub fn range(&self, range: impl $crate::KeyRange) -> $crate::Iter {
            self.default.range(range)
        }

        /// The entries whose keys begin with `prefix`.
        #[doc(alias("scan_prefix", "prefix_iterator"))]
        pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> $crate::Iter {
            self.default.prefix(prefix)
        }

        /// All entries of the default keyspace.
        pub fn iter(&self) -> $crate::Iter {
            self.default.iter()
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
