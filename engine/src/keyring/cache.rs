//! SHIELD's local DEK cache: a directory with one small sealed file for each key. Each file appears
//! whole or not at all, so processes share the directory without a lock.

use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use sealstone_crypto::SecretKey;
use sealstone_platform::{
    DataKeyId, DataKeySource, Error, ErrorKind, KeyProvider, KeySlot, Result, StoreId,
};

use super::KeySlots;
use crate::base::codec::Decoder;
use crate::storage::local::{self, Publish, printable};

const KEY_FILE: &str = "cache.key";
const ENTRY_KIND: &str = "cached-data-key";
/// Stands where a store's id would, in the slot of the cache's own key.
const CACHE_ID: StoreId = StoreId(*b"data key cache\0\0");

/// Keeps another [`DataKeySource`]'s keys in a local directory, so that opening a store does not have
/// to fetch them. Any number of stores and processes can share the directory.
///
/// A key leaves the cache when it is retired. But a host that keeps the cache's files and learns its
/// passphrase has the keys, whatever the source says.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (path, cache_path) = (folder.path().join("data"), folder.path().join("cache"));
/// # let key = sealstone::RootKey::generate()?;
/// # let source = sealstone::InstanceKey::new(&sealstone::RootKey::generate()?);
/// use sealstone::{DataKeyCache, Db, Passphrase};
///
/// let cached = DataKeyCache::open(cache_path, &Passphrase::new("this host's own"), source)?;
/// let db = Db::builder().data_keys(cached).open(path, &key)?;
/// # Ok::<(), sealstone::Error>(())
/// ```
pub struct DataKeyCache {
    directory: PathBuf,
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
        let shown = printable(directory.as_ref());
        let failed = |cause| Error::io(format_args!("open the data key cache {shown}"), &cause);
        let directory = std::path::absolute(directory).map_err(failed)?;
        let path = directory.join(KEY_FILE);
        if !path.exists() {
            let key = SecretKey::generate()?;
            let contents = encode(passphrase.wrap(&key, &CACHE_ID.0)?)?;
            local::create_directory(&directory).map_err(failed)?;
            match local::publish(&path, &contents, Publish::Once) {
                Ok(()) => return Ok(Self { directory, key, source: Box::new(source) }),
                // Another process was quicker.
                Err(cause) if cause.kind() == AlreadyExists => {}
                Err(cause) => return Err(failed(cause)),
            }
        }
        let slots = read(&path).map_err(failed)?;
        let key = slots.map_or(Ok(None), |slots| slots.unwrap(CACHE_ID, passphrase))?;
        let key = key.ok_or_else(|| {
            let message = format!(
                "the passphrase does not open the data key cache {shown}; give the right one, or \
                 delete that directory to start anew"
            );
            Error::new(ErrorKind::WrongKey, message)
        })?;
        Ok(Self { directory, key, source: Box::new(source) })
    }

    fn path(&self, store: StoreId, id: DataKeyId) -> PathBuf {
        self.directory.join(format!("{store}-{id}.dek"))
    }

    /// It names the source. Otherwise a store would take a wrong one for its own, and go on to keep
    /// new keys there.
    fn context(&self, store: StoreId, id: DataKeyId) -> Vec<u8> {
        [&store.0, &id.0, self.source.location().as_bytes()].concat()
    }

    /// A damaged entry is as good as none.
    fn get(&self, store: StoreId, id: DataKeyId) -> Option<SecretKey> {
        let slots = read(&self.path(store, id)).ok()??;
        slots.all()[0].open(&self.key, &self.context(store, id))
    }

    fn put(&self, store: StoreId, id: DataKeyId, key: &SecretKey) -> Result<()> {
        let slot = KeySlot::seal(ENTRY_KIND, &[], &self.key, key, &self.context(store, id))?;
        if let Err(cause) = local::publish(&self.path(store, id), &encode(slot)?, Publish::Lazily) {
            tracing::warn!(cache = printable(&self.directory), %cause, "a data key is not cached");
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
        issued.iter().try_for_each(|(id, key)| self.put(store, *id, key))?;
        Ok(issued)
    }

    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>> {
        let mut keys: Vec<_> = ids.iter().map(|id| self.get(store, *id)).collect();
        let (missing, gaps): (Vec<DataKeyId>, Vec<_>) =
            ids.iter().zip(&mut keys).filter(|(_, key)| key.is_none()).unzip();
        if !missing.is_empty() {
            let fetched = self.source.fetch(store, &missing)?;
            for ((id, gap), key) in missing.into_iter().zip(gaps).zip(fetched) {
                key.iter().try_for_each(|key| self.put(store, id, key))?;
                *gap = key;
            }
        }
        Ok(keys)
    }

    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        let removed =
            ids.iter().try_for_each(|id| match std::fs::remove_file(self.path(store, *id)) {
                Err(cause) if cause.kind() != NotFound => Err(Error::io(
                    format_args!("remove a key from {}", printable(&self.directory)),
                    &cause,
                )),
                _ => Ok(()),
            });
        self.source.retire(store, ids).and(removed)
    }
}

impl fmt::Debug for DataKeyCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataKeyCache").field("directory", &self.directory).finish_non_exhaustive()
    }
}

fn encode(slot: KeySlot) -> Result<Vec<u8>> {
    let mut contents = Vec::new();
    KeySlots::new(vec![slot])?.encode(&mut contents);
    Ok(contents)
}

fn read(path: &Path) -> io::Result<Option<KeySlots>> {
    let contents = local::read_regular(path, KeySlots::MAX_ENCODED_BYTES)?;
    Ok(KeySlots::decode(&mut Decoder::new(&contents)).ok())
}
