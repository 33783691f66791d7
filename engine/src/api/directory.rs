//! Opening, backing up, restoring and salvaging a store by its path.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;

use sealstone_platform::{Error, ErrorKind, KeyProvider, Result};
use sealstone_trust::freshness::{Heartbeat, Reference};

use super::builder::Builder;
use super::db::Db;
use super::open::OpenMode;
use crate::backup::SalvageReport;
use crate::recovery;
use crate::storage::local::printable;
use crate::storage::{Backend, DirectoryStorage};

impl Db {
    /// Opens the store in a directory with default options, creating it if the directory is
    /// missing or empty.
    ///
    /// # Errors
    /// `WrongKey`, `Tampered`, `Locked` if it is open elsewhere, `NotAStore` if the directory holds
    /// other things, `UnsupportedVersion` or `Io`. A failed open changes no existing file.
    pub fn open(path: impl AsRef<Path>, key: &dyn KeyProvider) -> Result<Self> {
        Self::builder().open(path, key)
    }

    /// Copies the store into a directory while it stays in use, and returns the copy's heartbeat.
    ///
    /// The copy holds every commit made before the call, and opens with the keys that the store
    /// has now. It needs no data key source, and read-only it needs no anchor. All of it has
    /// been authenticated when this returns. Backing up to the same directory again writes only the
    /// tables that it lacks, and leaves the earlier backup whole until the new one is.
    ///
    /// # Errors
    /// `InvalidInput` if the directory holds another store, or a copy that has commits of its own.
    #[doc(alias("checkpoint"))]
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<Heartbeat> {
        // These refusals come before the directory is created, which could pass for a backup.
        self.store().scheduler()?;
        self.store().check_secrets_at_hand()?;
        self.backup_storage(open_directory(path.as_ref(), OpenMode::CREATE)?)
    }
}

impl Builder {
    /// Opens the store in a directory.
    ///
    /// # Errors
    /// As for [`Db::open`], and also `Rollback` against an anchor or an expected heartbeat,
    /// `Unavailable` if a service is, and `InvalidInput` for an option that is out of range or an
    /// anchor or data key source that is missing.
    pub fn open(self, path: impl AsRef<Path>, key: &dyn KeyProvider) -> Result<Db> {
        self.trust.validate(&self.options)?;
        let path = path.as_ref();
        // In a directory that exists, recovery decides whether a store may be created.
        let required_by = if path.is_dir() { None } else { self.store_required_by()? };
        let backend = self.backend_at(path, key, self.open_mode(required_by))?;
        self.open_backend(backend, key)
    }

    /// Copies a backup into a directory that holds no store, verifies it, and opens it there. The
    /// backup stays as it is. Give its heartbeat to [`Builder::expect_heartbeat`], so that no older
    /// backup can pass for it.
    ///
    /// `key` is one that the store had when the backup was made. The restored store has the backup's
    /// keys, so rotate them if any has been removed since.
    ///
    /// Heartbeats from after the backup are refused by the restored store; take a new one. With the
    /// store's anchor or an empty one, the restored store takes that over and every other copy is
    /// refused. Without one, it is not anchored.
    pub fn restore(
        self,
        backup: impl AsRef<Path>,
        path: impl AsRef<Path>,
        key: &dyn KeyProvider,
    ) -> Result<Db> {
        let required_by = self.trust.expected.first().map(|_| Reference::Heartbeat);
        let backup = open_directory(backup.as_ref(), OpenMode { required_by, ..OpenMode::READ })?;
        let make_target = || self.backend_at(path.as_ref(), key, OpenMode::CREATE);
        self.clone().restore_with(backup, make_target, key)
    }

    /// Copies what still verifies from a damaged store into a new one in an empty directory, and
    /// reports the key ranges that it cannot vouch for. The damaged store stays as it is.
    ///
    /// The new store opens with the same key, but no earlier heartbeat applies to it. Give the latest
    /// to [`Builder::expect_heartbeat`]; without it, commits that were cut off a log go unnoticed.
    /// An anchor serves as well. It is only read, and the new store is not anchored.
    ///
    /// # Errors
    /// `Tampered` if the manifest is missing or its key slots are damaged.
    #[doc(alias("repair"))]
    pub fn salvage(
        self,
        damaged: impl AsRef<Path>,
        path: impl AsRef<Path>,
        key: &dyn KeyProvider,
    ) -> Result<SalvageReport> {
        let damaged = self.backend_at(damaged.as_ref(), key, OpenMode::READ)?.storage();
        let make_target = || self.backend_at(path.as_ref(), key, OpenMode::CREATE);
        self.clone().salvage_with(damaged, make_target, key)
    }

    /// The directory at `path`, or with [`Builder::volume`] the volume there.
    #[cfg_attr(not(feature = "volume"), allow(unused_variables))]
    fn backend_at(&self, path: &Path, key: &dyn KeyProvider, mode: OpenMode) -> Result<Backend> {
        #[cfg(feature = "volume")]
        if self.volume.is_some() {
            return self.mount_volume(open_device(path, mode)?, key, mode);
        }
        Ok(Backend::new(open_directory(path, mode)?))
    }
}

#[cfg(feature = "volume")]
fn open_device(path: &Path, mode: OpenMode) -> Result<sealstone_volume::FileDevice> {
    if let Some(reference) = mode.required_by
        && !path.exists()
    {
        return Err(reference.no_store(&printable(path)));
    }
    if mode.may_create {
        sealstone_volume::FileDevice::create(path)
    } else {
        sealstone_volume::FileDevice::open(path, mode.read_only)
    }
}

fn open_directory(path: &Path, mode: OpenMode) -> Result<DirectoryStorage> {
    let opened =
        if mode.may_create { DirectoryStorage::create(path) } else { DirectoryStorage::open(path) };
    opened.map_err(|cause| explain_directory_error(cause, &printable(path), mode))
}

fn explain_directory_error(cause: Error, location: &str, mode: OpenMode) -> Error {
    if location.is_empty() {
        return Error::new(ErrorKind::InvalidInput, "the store's path is empty; name a directory");
    }
    match (cause.io_kind(), mode.required_by) {
        (Some(NotFound | NotADirectory), Some(reference)) => reference.no_store(location),
        (Some(NotFound), None) if !mode.may_create => recovery::not_a_store(location),
        (Some(NotADirectory), None) => {
            let message =
                format!("{location} is not a directory, so it cannot be a store; check the path");
            Error::new(ErrorKind::NotAStore, message)
        }
        _ => cause,
    }
}
