//! A local cache of data keys, as in SHIELD: a directory with one small sealed file for each key.
//!
//! Each file appears whole or not at all, so processes can share the directory without a lock.

use std::fmt;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use sealstone_crypto::SecretKey;
use sealstone_platform::{
    DataKeyId, DataKeySource, Error, ErrorKind, KeyProvider, Result, StoreId,
};
use sealstone_trust::local::{Directory, Owner, Publish, printable};

use super::slot_files::{self, entry_name};

/// Holds the cache's own key, wrapped by the passphrase. That key seals every entry.
const KEY_FILE: &str = "cache.key";
const ENTRY_KIND: &str = "cached-data-key";
/// A key slot is bound to a store's id. The slot of the cache's own key is bound to this instead.
const CACHE_ID: StoreId = StoreId(*b"data key cache\0\0");

/// Keeps another [`DataKeySource`]'s keys in a local directory, so that opening a store does not
/// have to fetch them. Any number of stores and processes can share the directory.
///
/// Retiring a key deletes it from the cache. But a host that has kept a copy of the cache's files,
/// and learns the passphrase, can still read the key.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data");
/// # let cache_path = folder.path().join("cache");
/// # let key = sealstone::RootKey::generate()?;
/// # let source = sealstone::InstanceKey::new(&sealstone::RootKey::generate()?);
/// use sealstone::{DataKeyCache, Db, Passphrase};
///
/// let cached = DataKeyCache::open(cache_path, &Passphrase::new("this host's own"), source)?;
/// let db = Db::builder().data_keys(cached).open(path, &key)?;
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias = "DEK cache")]
pub struct DataKeyCache {
    directory: Directory,
    location: String,
    /// The owner of the entries that are written while running as root.
    owner: Owner,
    key: SecretKey,
    source: Box<dyn DataKeySource>,
}

impl DataKeyCache {
    /// Opens the cache in `directory`, or creates it there.
    ///
    /// # Errors
    /// `WrongKey` if it was made with another passphrase. It is always safe to delete a cache.
    pub fn open(
        directory: impl AsRef<Path>,
        passphrase: &dyn KeyProvider,
        source: impl DataKeySource,
    ) -> Result<Self> {
        let location = printable(directory.as_ref());
        let failed = |cause| Error::io(format_args!("open the data key cache {location}"), &cause);
        let path = std::path::absolute(directory).map_err(failed)?;
        let directory = Directory::create(&path).map_err(failed)?;
        let owner = directory.owner_for(KEY_FILE).map_err(failed)?;

        if directory.size(KEY_FILE).is_err() {
            let key = SecretKey::generate()?;
            let contents = slot_files::wrap_own_key(&key, CACHE_ID, &[passphrase])?;
            // If another process has created the cache meanwhile, its key is the one to use.
            if slot_files::create_once(&directory, KEY_FILE, &contents, owner).map_err(failed)? {
                return Ok(Self { directory, location, owner, key, source: Box::new(source) });
            }
        }

        let contents = slot_files::read(&directory, KEY_FILE).map_err(failed)?;
        let slots = slot_files::decode(&contents).ok_or_else(|| wrong_passphrase(&location))?;
        let key = slots.unwrap(CACHE_ID, passphrase)?.ok_or_else(|| wrong_passphrase(&location))?;
        Ok(Self { directory, location, owner, key, source: Box::new(source) })
    }

    /// What an entry is bound to. That includes the source's location. Otherwise cached keys would
    /// let a store open with the wrong source, and it would go on to keep its new keys there.
    fn entry_context(&self, store: StoreId, id: DataKeyId) -> Vec<u8> {
        [&store.0, &id.0, self.source.location().as_bytes()].concat()
    }

    /// An entry that is damaged or unreadable counts as a miss.
    fn get(&self, store: StoreId, id: DataKeyId) -> Option<SecretKey> {
        let contents = slot_files::read(&self.directory, &entry_name(store, id)).ok()?;
        slot_files::open_entry(&contents, &self.key, &self.entry_context(store, id))
    }

    /// A failed write is only logged, since the source still has the key.
    fn put(&self, store: StoreId, id: DataKeyId, key: &SecretKey) -> Result<()> {
        let context = self.entry_context(store, id);
        let contents = slot_files::seal_entry(ENTRY_KIND, &self.key, key, &context)?;
        let name = entry_name(store, id);
        let written = self.directory.publish(name, &contents, Publish::ReplaceUnsynced, self.owner);
        if let Err(cause) = written {
            // The module's own target would fall under `sealstone::keys`, which means a key change.
            tracing::warn!(target: "sealstone::data_key_cache", cache = self.location, %cause, "a data key is not cached");
        }
        Ok(())
    }

    fn remove(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        for id in ids {
            if let Err(cause) = self.directory.remove(entry_name(store, *id))
                && cause.kind() != NotFound
            {
                return Err(Error::io(format_args!("remove a key from {}", self.location), &cause));
            }
        }
        Ok(())
    }
}

impl DataKeySource for DataKeyCache {
    fn location(&self) -> String {
        self.source.location()
    }

    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>> {
        let issued = self.source.issue(store, count)?;
        for (id, key) in &issued {
            self.put(store, *id, key)?;
        }
        Ok(issued)
    }

    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>> {
        let mut keys: Vec<_> = ids.iter().map(|id| self.get(store, *id)).collect();
        let misses: Vec<usize> = (0..ids.len()).filter(|index| keys[*index].is_none()).collect();
        if misses.is_empty() {
            return Ok(keys);
        }

        let missed_ids: Vec<_> = misses.iter().map(|index| ids[*index]).collect();
        let fetched = self.source.fetch(store, &missed_ids)?;
        for (index, key) in misses.into_iter().zip(fetched) {
            if let Some(key) = &key {
                self.put(store, ids[index], key)?;
            }
            keys[index] = key;
        }
        Ok(keys)
    }

    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        // The source retires the keys even if the cache cannot remove them.
        let removed = self.remove(store, ids);
        self.source.retire(store, ids)?;
        removed
    }
}

impl fmt::Debug for DataKeyCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataKeyCache").field("directory", &self.location).finish_non_exhaustive()
    }
}

fn wrong_passphrase(location: &str) -> Error {
    let message = format!(
        "the passphrase does not open the data key cache {location}; give the right one, or \
         delete that directory to start anew"
    );
    Error::new(ErrorKind::WrongKey, message)
}
