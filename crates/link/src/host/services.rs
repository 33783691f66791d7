//! What a host offers its enclave.

use std::io;
use std::sync::Arc;

use sealstone_platform::{Result, Storage};
use zeroize::Zeroizing;

use super::directory::Directory;
use crate::quoter::Quoter;

type Credentials = dyn Fn() -> Result<Zeroizing<Vec<u8>>> + Send + Sync;

type OpenBackup = dyn Fn(&str) -> io::Result<Box<dyn Storage>> + Send + Sync;

/// A storage, and nothing else unless it is added.
#[must_use]
pub struct Services {
    pub(super) store: Arc<Directory>,
    pub(super) open_backup: Option<Box<OpenBackup>>,
    pub(super) has_rings: bool,
    pub(super) quoter: Option<Box<dyn Quoter>>,
    /// `None` allows any.
    pub(super) destinations: Option<Vec<(String, u16)>>,
    pub(super) credentials: Option<Box<Credentials>>,
}

impl Services {
    /// Offers the files of `storage`.
    pub fn new(storage: impl Storage) -> Self {
        Self {
            store: Directory::new(Box::new(storage)).into(),
            open_backup: None,
            has_rings: false,
            quoter: None,
            destinations: Some(Vec::new()),
            credentials: None,
        }
    }

    /// Offers SGX quotes.
    pub fn quoter(self, quoter: impl Quoter) -> Self {
        Self { quoter: Some(Box::new(quoter)), ..self }
    }

    /// Lets the enclave connect to `host`, which is a name or an IP address, under that very spelling.
    pub fn allow(mut self, host: &str, port: u16) -> Self {
        self.destinations.get_or_insert_default().push((host.into(), port));
        self
    }

    /// Lets the enclave connect to anywhere, as an SGX enclave can through its runner anyway.
    pub fn allow_all(self) -> Self {
        Self { destinations: None, ..self }
    }

    /// Offers rings. The enclave must run in this process.
    pub fn rings(self) -> Self {
        Self { has_rings: true, ..self }
    }

    /// Offers a storage for each backup. `open` gets its name, which is a plain name for a directory.
    pub fn backups(
        self,
        open: impl Fn(&str) -> io::Result<Box<dyn Storage>> + Send + Sync + 'static,
    ) -> Self {
        Self { open_backup: Some(Box::new(open)), ..self }
    }

    /// Gives the enclave what `current` returns, whenever it asks for credentials.
    pub fn aws_credentials(
        self,
        current: impl Fn() -> Result<Zeroizing<Vec<u8>>> + Send + Sync + 'static,
    ) -> Self {
        Self { credentials: Some(Box::new(current)), ..self }
    }
}
