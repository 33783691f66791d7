//! Backup, restore and salvage between any storages.

use sealstone_platform::{Error, ErrorKind, KeyProvider, Result, Storage};
use sealstone_trust::freshness::Heartbeat;

use super::builder::Builder;
use super::db::Db;
use crate::backup::{self, SalvageReport};
use crate::options::ClockOptions;
use crate::recovery::Enrolment;
use crate::storage::Backend;

impl Db {
    /// Like [`Db::backup`], into any [`Storage`].
    pub fn backup_storage(&self, target: impl Storage) -> Result<Heartbeat> {
        self.store().backup(Box::new(target))
    }
}

impl Builder {
    /// Like [`Builder::restore`], between any [`Storage`]s.
    pub fn restore_storage(
        self,
        backup: impl Storage,
        target: impl Storage,
        key: &dyn KeyProvider,
    ) -> Result<Db> {
        self.refuse_volume()?;
        self.restore_with(backup, || Ok(Backend::new(target)), key)
    }

    /// Like [`Builder::salvage`], between any [`Storage`]s.
    pub fn salvage_storage(
        self,
        damaged: impl Storage,
        target: impl Storage,
        key: &dyn KeyProvider,
    ) -> Result<SalvageReport> {
        self.refuse_volume()?;
        self.salvage_with(Box::new(damaged), || Ok(Backend::new(target)), key)
    }

    /// `make_target` is called only once the backup has opened.
    pub(super) fn restore_with(
        mut self,
        backup: impl Storage,
        make_target: impl FnOnce() -> Result<Backend>,
        key: &dyn KeyProvider,
    ) -> Result<Db> {
        self.trust.validate(&self.options)?;
        self.trust.is_restore = true;

        // The backup is opened with the anchor only to learn, before anything is copied, that the anchor
        // can be reached and is this store's.
        let mut backup_builder = self.clone().read_only(true);
        // The copy's open checks or resets the time.
        backup_builder.options.clock = ClockOptions::default();
        if backup_builder.trust.enrolment.take() == Some(Enrolment::Replace) {
            backup_builder.trust.anchor = None;
        }
        let backup =
            backup_builder.open_backend(Backend::new(backup), key).map_err(advise_on_keys)?;
        backup.store().check_secrets_at_hand().map_err(|cause| {
            let message = format!("{cause}. If that source is lost, salvage the backup");
            cause.leading_to(cause.kind(), message)
        })?;
        let target = make_target()?;
        let heartbeat = backup.store().restore(target.storage())?;
        drop(backup);

        // A backup's manifest holds its data keys. Re-encrypting moves them to the data key source.
        let must_reencrypt = self.trust.data_keys.is_some() && !self.options.read_only;
        let db = self.expect_heartbeat(heartbeat).open_backend(target, key)?;
        if must_reencrypt {
            db.store().reencrypt()?;
        }
        Ok(db)
    }

    pub(super) fn salvage_with(
        self,
        damaged: Box<dyn Storage>,
        make_target: impl FnOnce() -> Result<Backend>,
        key: &dyn KeyProvider,
    ) -> Result<SalvageReport> {
        self.options.validate()?;
        backup::salvage(damaged, make_target, key, &self.options, &self.trust)
    }
}

/// A user who gets `WrongKey` will look for an older key, and the restore would bring that back into use.
fn advise_on_keys(error: Error) -> Error {
    if error.kind() != ErrorKind::WrongKey {
        return error;
    }
    let message =
        format!("{error}. A restored store has its backup's keys, so rotate them afterwards");
    error.leading_to(ErrorKind::WrongKey, message)
}
