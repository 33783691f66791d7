//! The catalog's part in changing the store key and in retiring data keys.

use sealstone_platform::{ErrorKind, Result};

use super::{Catalog, Journal};
use crate::base::sequence::Sequence;
use crate::keyring::{BackupKey, FileKey, StoreKey};
use crate::manifest::{Change, Manifest};
use crate::storage::FileKind;
use crate::wal::WalWriter;

impl Catalog {
    pub fn store_key(&self) -> Result<StoreKey> {
        self.read_journal(|journal| Ok(journal.manifest.key().clone()))
    }

    pub fn signer(&self) -> Result<sealstone_prover::Signer> {
        self.read_journal(|Journal { manifest, .. }| Ok(manifest.state().signer(manifest.key())))
    }

    pub fn wal_keys(&self) -> Result<Vec<FileKey>> {
        self.read_journal(|journal| Ok(journal.wals.iter().map(|wal| wal.key.clone()).collect()))
    }

    /// Starts a manifest under `key`, with a new epoch and a WAL that no earlier manifest names. The
    /// commits end at `last`, are synced, and must go on in that WAL.
    pub fn change_key(&self, key: StoreKey, last: Sequence) -> Result<WalWriter> {
        let writer = self.create_unnamed_wal()?;
        self.with_journal(|Journal { manifest, wals }| {
            let mut state = manifest.state().clone();
            let epoch = state.lineage.successor(last)?;
            let named = Change::AddWal(writer.wal().key.clone());
            state.apply_own(&[Change::BeginEpoch(epoch.clone()), named]);
            let former = BackupKey::of(manifest.key());
            if former.id() != BackupKey::of(&key).id() {
                state.apply_own(&[Change::FormerKey(former)]);
            }
            let (files, header) = (self.files(), self.keyring.next_header(FileKind::Manifest));
            let changed = Manifest::draft(files, header, key, state)?.confirm().map_err(|cause| {
                files.delete(header.name);
                let message = format!(
                    "the key change has failed, but a power cut could yet bring it about; keep the \
                     old keys and the new until the store has been reopened. The cause: {cause}"
                );
                cause.leading_to(ErrorKind::Indeterminate, message)
            })?;
            files.discard(std::mem::replace(manifest, changed).seal().name());
            wals.push(writer.wal().clone());
            *self.epoch.lock() = epoch;
            Ok(())
        })?;
        Ok(writer)
    }

    /// Starts a manifest that lacks the keys of dropped files.
    pub fn forget_dropped_keys(&self) -> Result<()> {
        self.with_journal(|journal| self.renew(&mut journal.manifest))
    }

    /// Deletes the discarded files and retires the keys of dropped ones. If there are any, `confirm`
    /// is called first, and so after the edits that dropped them were durable. One thread at a time
    /// may call this.
    pub fn dispose(&self, confirm: impl FnOnce() -> Result<()>) -> Result<()> {
        let retiring =
            |journal: &Journal| Ok(Vec::from_iter(journal.manifest.state().retiring.clone()));
        // A replica has fetched the keys of its files, so only the files wait for it.
        let (ids, files) = (self.read_journal(retiring)?, self.files());
        let names = files.take_discarded(self.options.replica_lag);
        if names.is_empty() && ids.is_empty() {
            return Ok(());
        }
        confirm().inspect_err(|_| names.iter().for_each(|name| files.discard(*name)))?;
        names.iter().for_each(|name| _ = files.delete(*name));
        if let Some(custodian) = &self.keyring.custodian {
            custodian.retire(&ids)?;
            self.journal.lock().iter_mut().for_each(|journal| journal.manifest.note_retired(&ids));
        }
        Ok(())
    }

    /// Retires the keys that were issued and never came to be named. No edit may follow.
    pub fn retire_unused_keys(&self) -> Result<()> {
        let Some(custodian) = &self.keyring.custodian else { return Ok(()) };
        let named = self.read_journal(|journal| Ok(journal.manifest.state().known_data_keys()))?;
        custodian.retire_unused(&named)
    }
}
