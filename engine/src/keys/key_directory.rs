//! A source of keys that keeps each in a small sealed file, and destroys it by overwriting that file.
//!
//! A missing key means that its data was erased. So every doubt about a file is an error, and never
//! a missing key.

use std::io::ErrorKind::NotFound;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, iter};

use sealstone_crypto::{SecretKey, random};
use sealstone_platform::{
    DataKeyId, DataKeySource, Error, ErrorKind, KeyProvider, Result, SecretSource, StoreId,
};
use sealstone_trust::keys::KeySlots;
use sealstone_trust::local::{Directory, Owner, Publish, printable};

use super::slot_files::{self, ENTRY_SUFFIX, entry_name};

/// Holds the directory's own key, wrapped by each provider. That key seals every entry.
const KEY_FILE: &str = "directory.key";
const ENTRY_KIND: &str = "directory-key";
/// A key slot is bound to a store's id. The slots of the directory's own key are bound to this instead.
const DIRECTORY_ID: StoreId = StoreId(*b"key directory\0\0\0");
/// A retired entry is overwritten with repeats of this. Zeros would not do, since a failing disk
/// leaves those too.
const WIPE_PATTERN: &[u8] = b"retired\n";

/// A [`SecretSource`] in a local directory, with one small sealed file for each key. Any number of
/// stores and processes can share it. Opening it and fetching keys write nothing.
///
/// **Erasure holds only if nobody has kept a copy of this directory, or if whoever has one cannot
/// open it.** A copy from before a key was retired still holds that key. So keep the directory on
/// separate storage that you trust, away from the store, and out of all backups and snapshots.
/// Retiring a key overwrites its file, but an SSD or a copy-on-write file system may keep the old
/// blocks.
///
/// Losing the directory loses all the data that its keys protect.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("secrets");
/// use sealstone::{DataKeySource, KeyDirectory, RootKey, StoreId};
///
/// let secrets = KeyDirectory::create(path, &RootKey::generate()?)?;
/// let store = StoreId([1; 16]);
/// let (id, _secret) = secrets.issue(store, 1)?.remove(0);
/// secrets.retire(store, &[id])?;
/// assert!(secrets.fetch(store, &[id])?[0].is_none());
/// # Ok::<(), sealstone::Error>(())
/// ```
#[doc(alias("keystore", "crypto-shredding"))]
pub struct KeyDirectory {
    directory: Directory,
    path: PathBuf,
    /// The owner of the files that are written while running as root.
    owner: Owner,
    key: SecretKey,
}

impl KeyDirectory {
    /// Opens the key directory at `path`, or creates it there.
    ///
    /// Prefer [`KeyDirectory::open`] once it exists. If its storage is not mounted, this makes an
    /// empty directory, in which every key seems to have been retired.
    ///
    /// # Errors
    /// As for [`KeyDirectory::open`], except that the directory may be missing or empty.
    pub fn create(path: impl AsRef<Path>, provider: &dyn KeyProvider) -> Result<Self> {
        let failed = |cause| failure("create", path.as_ref(), &cause);
        let path = std::path::absolute(&path).map_err(failed)?;
        let directory = Directory::create(&path).map_err(failed)?;
        if has_key_file(&directory, &path)? {
            return Self::unlock(directory, path, provider);
        }

        let key = SecretKey::generate()?;
        let contents = slot_files::wrap_own_key(&key, DIRECTORY_ID, &[provider])?;
        let owner = directory.owner().map_err(failed)?;
        if slot_files::create_once(&directory, KEY_FILE, &contents, owner).map_err(failed)? {
            return Ok(Self { directory, path, owner, key });
        }
        Self::unlock(directory, path, provider)
    }

    /// Opens the key directory at `path`. It never creates one.
    ///
    /// # Errors
    /// `Io` if there is none, `WrongKey` if `provider` does not open it, and `Tampered` if the file
    /// with its own key is malformed or has been removed.
    pub fn open(path: impl AsRef<Path>, provider: &dyn KeyProvider) -> Result<Self> {
        let failed = |cause| failure("open", path.as_ref(), &cause);
        let path = std::path::absolute(&path).map_err(failed)?;
        let directory = Directory::open(&path).map_err(failed)?;
        if !has_key_file(&directory, &path)? {
            return Err(failed(io::Error::new(NotFound, format!("it has no {KEY_FILE}"))));
        }
        Self::unlock(directory, path, provider)
    }

    /// Makes `providers` the only keys that open the directory, in one atomic and durable step.
    /// Handles that are open keep working.
    ///
    /// To rotate a key that also opens a store, pass the old and the new key first. Then rotate the
    /// store's, and then pass only the new one. A crash between the steps then locks nobody out.
    ///
    /// The directory's own key stays the same. So a removed provider, together with an earlier copy
    /// of the file `directory.key`, still opens the entries, and later ones too.
    ///
    /// # Errors
    /// `InvalidInput` unless there are between 1 and 16 providers.
    pub fn rotate_keys(&self, providers: &[&dyn KeyProvider]) -> Result<()> {
        let failed = |cause| failure("change the keys of", &self.path, &cause);
        let contents = slot_files::wrap_own_key(&self.key, DIRECTORY_ID, providers)?;
        self.check_in_place().map_err(failed)?;
        self.directory.publish(KEY_FILE, &contents, Publish::Replace, self.owner).map_err(failed)
    }

    fn unlock(directory: Directory, path: PathBuf, provider: &dyn KeyProvider) -> Result<Self> {
        let failed = |cause| failure("open", &path, &cause);
        let owner = directory.owner_for(KEY_FILE).map_err(failed)?;
        let contents = slot_files::read(&directory, KEY_FILE).map_err(failed)?;
        let slots = slot_files::decode(&contents).ok_or_else(|| damaged(&path, KEY_FILE))?;

        let Some(key) = slots.unwrap(DIRECTORY_ID, provider)? else {
            let message = format!(
                "the key does not open the key directory {}; give the one that it was created \
                 with, or last rotated to",
                printable(&path)
            );
            return Err(Error::new(ErrorKind::WrongKey, message));
        };
        Ok(Self { directory, path, owner, key })
    }

    /// Fails if the directory was removed, emptied or replaced. Its descriptor stays valid then, and
    /// would show every entry as missing.
    fn check_in_place(&self) -> io::Result<()> {
        if self.directory.is_at(&self.path)? && self.directory.contains(KEY_FILE)? {
            return Ok(());
        }
        Err(io::Error::new(NotFound, "it has been emptied or replaced"))
    }

    fn read_entry(&self, store: StoreId, id: DataKeyId) -> Result<Option<SecretKey>> {
        let name = entry_name(store, id);
        let failed = |cause| failure(&format!("read {name} in"), &self.path, &cause);
        let contents = match slot_files::read(&self.directory, &name) {
            Ok(contents) => contents,
            Err(cause) if cause.kind() != NotFound => return Err(failed(cause)),
            // The name belongs to something that is no regular file.
            Err(_) if self.directory.contains(&name).map_err(failed)? => {
                return Err(damaged(&self.path, &name));
            }
            Err(_) => return Ok(None),
        };

        if !contents.is_empty() && contents == wiped(contents.len()) {
            return Ok(None);
        }
        let key = slot_files::open_entry(&contents, &self.key, &entry_context(store, id));
        key.map(Some).ok_or_else(|| damaged(&self.path, &name))
    }

    /// Overwrites an entry durably, and then unlinks it. The caller syncs the directory.
    fn destroy_entry(&self, name: &str) -> io::Result<()> {
        let mut file = match self.directory.open_to_overwrite(name) {
            Err(cause) if cause.kind() == NotFound && !self.directory.contains(name)? => {
                return Ok(());
            }
            opened => opened?,
        };
        // An entry is shorter than a sector, so a power cut leaves it either whole or wiped.
        let length = file.metadata()?.len().min(KeySlots::MAX_ENCODED_BYTES as u64);
        file.write_all(&wiped(length as usize))?;
        file.sync_all()?;

        match self.directory.remove(name) {
            // Another process is retiring the same key.
            Err(cause) if cause.kind() == NotFound => Ok(()),
            removed => removed,
        }
    }
}

impl DataKeySource for KeyDirectory {
    fn location(&self) -> String {
        printable(&self.path)
    }

    fn issue(&self, store: StoreId, count: usize) -> Result<Vec<(DataKeyId, SecretKey)>> {
        let failed = |cause| failure("add a key to", &self.path, &cause);
        self.check_in_place().map_err(failed)?;

        let mut issued = Vec::new();
        for _ in 0..count {
            let id = DataKeyId(random()?);
            let key = SecretKey::generate()?;
            let context = entry_context(store, id);
            let contents = slot_files::seal_entry(ENTRY_KIND, &self.key, &key, &context)?;
            let name = entry_name(store, id);
            // A draft that a crash leaves behind is a hard link, so the wipe reaches it too.
            self.directory
                .publish(name, &contents, Publish::IfAbsent, self.owner)
                .map_err(failed)?;
            issued.push((id, key));
        }
        Ok(issued)
    }

    fn fetch(&self, store: StoreId, ids: &[DataKeyId]) -> Result<Vec<Option<SecretKey>>> {
        let keys = ids.iter().map(|id| self.read_entry(store, *id)).collect::<Result<_>>()?;
        // This comes last, so that it also catches a directory that vanished during the reads.
        self.check_in_place().map_err(|cause| failure("read", &self.path, &cause))?;
        Ok(keys)
    }

    fn retire(&self, store: StoreId, ids: &[DataKeyId]) -> Result<()> {
        let failed = |cause| failure("destroy a key in", &self.path, &cause);
        self.check_in_place().map_err(failed)?;
        for id in ids {
            self.destroy_entry(&entry_name(store, *id)).map_err(failed)?;
        }
        // Even if no entry was left, since an earlier attempt may have stopped just before this.
        self.directory.sync().map_err(failed)
    }
}

impl SecretSource for KeyDirectory {}

impl fmt::Debug for KeyDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyDirectory").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Entries without a key file are an error, since a new key file would open none of them.
fn has_key_file(directory: &Directory, path: &Path) -> Result<bool> {
    let failed = |cause| failure("open", path, &cause);
    // The entries are listed first, because another process may be creating the key file, and
    // entries after it.
    let names = directory.names().map_err(failed)?;
    if directory.contains(KEY_FILE).map_err(failed)? {
        return Ok(true);
    }
    if names.iter().any(|name| name.as_encoded_bytes().ends_with(ENTRY_SUFFIX.as_bytes())) {
        return Err(damaged(path, KEY_FILE));
    }
    Ok(false)
}

fn entry_context(store: StoreId, id: DataKeyId) -> Vec<u8> {
    [store.0, id.0].concat()
}

/// What a file of `length` bytes holds once it has been wiped.
fn wiped(length: usize) -> Vec<u8> {
    iter::repeat(WIPE_PATTERN).flatten().copied().take(length).collect()
}

fn failure(action: &str, path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("{action} the key directory {}", printable(path)), cause)
}

fn damaged(path: &Path, name: &str) -> Error {
    let message = format!(
        "{name} in the key directory {} is damaged or lost; check the storage, and put the file back",
        printable(path)
    );
    Error::new(ErrorKind::Tampered, message)
}
