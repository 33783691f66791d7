//! The calls that change the keys of an open store.

use std::time::Duration;

use sealstone_platform::{Error, ErrorKind, KeyProvider, KeySlot, Result};

use super::db::Db;
use crate::keys::RootKey;
use crate::scheduler::key_cutoff;
use crate::storage::FileName;
use crate::store::RecoveryKeys;

impl Db {
    /// The slots through which the store can be opened.
    pub fn key_slots(&self) -> Result<Vec<KeySlot>> {
        Ok(self.store().key()?.slots.all().to_vec())
    }

    /// Lets `provider` open the store too, unless it does already.
    ///
    /// # Errors
    /// Those of [`Db::rotate_keys`].
    pub fn add_key(&self, provider: &dyn KeyProvider) -> Result<()> {
        self.store().add_key(provider)
    }

    /// Makes `key` a recovery key. It opens the store like any other key, and a rotation keeps it without
    /// needing it, so it can stay offline. The errors are those of [`Db::rotate_keys`].
    pub fn add_recovery_key(&self, key: &RootKey) -> Result<()> {
        self.store().add_recovery_key(&key.recipient())
    }

    /// Replaces the store key. From then on only `providers` and the recovery keys open the store.
    /// It flushes, but rewrites no table. Writers wait only while the last few commits are flushed.
    ///
    /// A removed key opens nothing that is written afterwards. But with an old manifest that the host has
    /// kept, it can read and forge the earlier tables, until [`Db::reencrypt`] has replaced them.
    ///
    /// ```
    /// # use sealstone::{Db, ErrorKind, MemoryStorage, RootKey};
    /// # let storage = MemoryStorage::new();
    /// # let old = RootKey::generate()?;
    /// # let db = Db::builder().open_storage(storage.clone(), &old)?;
    /// let new = RootKey::generate()?;
    /// db.rotate_keys(&[&new])?;
    /// db.reencrypt()?;
    /// # db.close()?;
    /// let refused = Db::builder().open_storage(storage, &old);
    /// assert_eq!(refused.unwrap_err().kind(), ErrorKind::WrongKey);
    /// # Ok::<(), sealstone::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` for no provider, or over 16 keys in all. After `Indeterminate` or a crash,
    /// either the old keys or the new open the store; after any other error, the old.
    #[doc(alias("rekey", "change_password", "revoke"))]
    pub fn rotate_keys(&self, providers: &[&dyn KeyProvider]) -> Result<()> {
        self.store().rotate_keys(providers, RecoveryKeys::Keep)
    }

    /// Like [`Db::rotate_keys`], and removes every recovery key too.
    pub fn rotate_keys_dropping_recovery(&self, providers: &[&dyn KeyProvider]) -> Result<()> {
        self.store().rotate_keys(providers, RecoveryKeys::Drop)
    }

    /// Gives all data new data keys, by rewriting every table and starting a new WAL. Other threads
    /// go on meanwhile, and [`Builder::reencryption_rate`](crate::Builder::reencryption_rate) limits
    /// the pace. The old keys have been retired when this returns.
    ///
    /// It ends by beginning an epoch. So the anchor, or a heartbeat that is taken afterwards, refuses
    /// any copy of the store that still uses an old key.
    #[doc(alias("rotate_data_keys"))]
    pub fn reencrypt(&self) -> Result<()> {
        self.store().check_secrets_at_hand()?;
        self.store().reencrypt()
    }

    /// Like [`Db::reencrypt`], for the keys that are older than `age` by the host's clock. If the
    /// store has used no such key in this epoch, it changes nothing.
    pub fn reencrypt_older_than(&self, age: Duration) -> Result<()> {
        self.store().check_secrets_at_hand()?;
        self.store().reencrypt_older_than(key_cutoff(age))
    }

    /// Like [`Db::reencrypt`], for one table, value file or WAL, given by its name or its data key's id
    /// in hexadecimal. Returns false if that is not in use, as after a compaction.
    ///
    /// # Errors
    /// `InvalidInput` if `file` is neither.
    pub fn reencrypt_file(&self, file: impl AsRef<str>) -> Result<bool> {
        let text = file.as_ref().rsplit('/').next().unwrap_or_default().trim();
        let name = FileName::parse(text).filter(|name| name.kind.has_data_key());
        let id: Option<[u8; 16]> = hex::FromHex::from_hex(text).ok();
        if name.is_none() && id.is_none() {
            let message = "this names no data key; give a table's or WAL's file name, or the 32 \
                           hexadecimal digits of its key's id. For a manifest, rotate the keys";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.store().check_secrets_at_hand()?;
        self.store()
            .reencrypt_files(&|key| Some(key.name()) == name || Some(key.header.dek_id.0) == id)
    }
}
