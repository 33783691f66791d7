//! Opening a store by its path.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;

use sealstone_platform::{Error, ErrorKind, KeyProvider, Result};

use super::{Builder, Db};
use crate::storage::directory::{DirectoryStorage, printable};
use crate::{freshness, recovery};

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
}

impl Builder {
    /// Opens the store in a directory.
    ///
    /// # Errors
    /// As for [`Db::open`], and also `Rollback` against an expected heartbeat, and `InvalidInput`
    /// for an option that is out of range.
    pub fn open(self, path: impl AsRef<Path>, key: &dyn KeyProvider) -> Result<Db> {
        self.options.validate()?;
        let (path, expects_heartbeat) = (path.as_ref(), self.expected.is_some());
        let may_create = self.options.create && !self.options.read_only && !expects_heartbeat;
        let storage =
            if may_create { DirectoryStorage::create(path) } else { DirectoryStorage::open(path) };
        let storage = storage.map_err(|cause| {
            let location = printable(path);
            match cause.kind() {
                _ if location.is_empty() => Error::new(
                    ErrorKind::InvalidInput,
                    "the store's path is empty; name a directory",
                ),
                NotFound | NotADirectory if expects_heartbeat => freshness::no_store(&location),
                NotFound if !may_create => recovery::not_a_store(&location),
                NotADirectory => Error::new(
                    ErrorKind::NotAStore,
                    format!(
                        "{location} is not a directory, so it cannot be a store; check the path"
                    ),
                ),
                _ => Error::io(format_args!("open the directory {location}"), &cause),
            }
        })?;
        self.open_storage(storage, key)
    }
}
