//! Changing the store key and its slots, and giving files new data keys.
//!
//! None of these changes is a commit, so none takes a sequence. Each ends by beginning an epoch instead,
//! which is what lets the anchor and later heartbeats refuse the files from before it.

use std::time::SystemTime;

use sealstone_crypto::Recipient;
use sealstone_platform::{KeyProvider, Result};

use super::shared::Store;
use crate::keys::{FileKey, StoreKey};
use crate::storage::FileKind;

/// What a rotation does with the store's recovery keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecoveryKeys {
    Keep,
    Drop,
}

impl Store {
    pub fn add_key(&self, provider: &dyn KeyProvider) -> Result<()> {
        let _exclusive = self.begin_key_change()?;
        let new_key = self.key()?.with_provider(provider)?;
        #[cfg(feature = "volume")]
        self.add_keys_to_volume(&[provider])?;
        match new_key {
            Some(new_key) => self.replace_store_key(new_key),
            None => Ok(()),
        }
    }

    pub fn add_recovery_key(&self, recipient: &Recipient) -> Result<()> {
        let _exclusive = self.begin_key_change()?;
        let new_key = self.key()?.with_recovery(recipient)?;
        #[cfg(feature = "volume")]
        if let Some(volume) = &self.volume {
            volume.add_store_recovery_key(recipient)?;
        }
        match new_key {
            Some(new_key) => self.replace_store_key(new_key),
            None => Ok(()),
        }
    }

    pub fn rotate_keys(
        &self,
        providers: &[&dyn KeyProvider],
        recovery: RecoveryKeys,
    ) -> Result<()> {
        let _exclusive = self.begin_key_change()?;
        let new_key = self.key()?.rotated(providers, recovery == RecoveryKeys::Keep)?;
        #[cfg(feature = "volume")]
        self.add_keys_to_volume(providers)?;
        self.replace_store_key(new_key)?;
        #[cfg(feature = "volume")]
        self.rotate_volume(providers, recovery)?;
        Ok(())
    }

    pub fn reencrypt(&self) -> Result<()> {
        self.rewrite_files(&|_| true)?;
        #[cfg(feature = "volume")]
        if let Some(volume) = &self.volume {
            volume.reencrypt()?;
        }
        self.end_epoch_and_delete_files()
    }

    pub fn reencrypt_older_than(&self, cutoff: SystemTime) -> Result<()> {
        self.rewrite_files(&|key| key.is_older_than(cutoff))?;
        let scheduler = self.scheduler()?;
        scheduler.end_epoch_with_keys_before(cutoff)?;
        scheduler.delete_obsolete_files()
    }

    /// Re-encrypts the live files that are chosen, and returns whether there were any.
    pub fn reencrypt_files(&self, is_chosen: &dyn Fn(&FileKey) -> bool) -> Result<bool> {
        let was_live = self.rewrite_files(is_chosen)?;
        // Even for a file that was not live: the host could undo the compaction that dropped it.
        let scheduler = self.scheduler()?;
        if scheduler.versions.epoch_has_dropped_files() {
            scheduler.committer().begin_epoch(None)?;
        }
        scheduler.committer().anchor_epoch()?;
        scheduler.delete_obsolete_files()?;
        Ok(was_live)
    }

    /// Begins an epoch, and then deletes the files and retires the keys that it no longer needs.
    pub(super) fn end_epoch_and_delete_files(&self) -> Result<()> {
        let scheduler = self.scheduler()?;
        scheduler.committer().begin_epoch(None)?;
        scheduler.delete_obsolete_files()
    }

    /// Replaces the live files that are chosen, and returns whether there were any.
    fn rewrite_files(&self, is_chosen: &dyn Fn(&FileKey) -> bool) -> Result<bool> {
        let scheduler = self.scheduler()?;
        // Files that are written from now on have new keys, and must not be rewritten again.
        let first_new = scheduler.versions.keyring.next_id();
        let is_due =
            |key: &FileKey| key.name().id < first_new && !key.is_concealed() && is_chosen(key);
        let due = scheduler.versions.live_files_where(is_due)?;

        // The WALs come before the tables, so that no commit goes into an old WAL meanwhile.
        for kind in FileKind::ALL {
            match kind {
                // It has no data key.
                FileKind::Manifest => {}
                FileKind::Wal => {
                    if scheduler.versions.has_wal_where(is_due)? {
                        scheduler.committer().begin_epoch(None)?;
                    }
                }
                FileKind::Table => scheduler.rekey_files(&is_due)?,
                // The arm above rewrites them, with the tables that point into them, even if no
                // table is due.
                FileKind::Values => {}
                // They include the WALs that the new epoch has just ended.
                FileKind::Changes => {
                    for log in scheduler.versions.change_logs_where(is_due)? {
                        scheduler.versions.rekey_change_log(&log)?;
                    }
                }
            }
        }
        Ok(!due.is_empty())
    }

    /// The result is held from reading the store key until it has been replaced. Making the new key may
    /// be slow, so writers go on meanwhile.
    fn begin_key_change(&self) -> Result<impl Sized> {
        self.committer()?.check_outside_update()?;
        let exclusive = self.changing_keys.lock();
        self.check_writable()?;
        Ok(exclusive)
    }

    fn replace_store_key(&self, new_key: StoreKey) -> Result<()> {
        let scheduler = self.scheduler()?;
        let slots = new_key.slots.all().len();
        scheduler.committer().begin_epoch(Some(new_key))?;
        tracing::info!(store = self.tree.location(), slots, "changed the keys");
        scheduler.log_and_continue(scheduler.delete_obsolete_files());
        Ok(())
    }
}
