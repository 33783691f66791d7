//! The options that name the source of erasable keyspaces' secrets, and the key of a key directory.
//!
//! A key directory has a key of its own. If the store's opened it, then a rotation of that would
//! lock the directory, and neither the recovery key nor another store's key could open it.

use std::path::{Path, PathBuf};

use clap::Args;
use sealstone::{Builder, ErrorKind, KeyDirectory, KeyProvider};

use super::urls::{self, SecretsPlace};
use crate::failure::Failure;
use crate::input::{read_key, read_passphrase};

#[derive(Args)]
#[command(next_help_heading = "The secrets of erasable keyspaces")]
pub struct SecretOptions {
    /// Where they are kept: vault://MOUNT/PATH, or file:DIR for a key directory from `secrets init`
    #[arg(
        long = "secrets",
        global = true,
        value_name = "URL",
        env = "SEALSTONE_SECRETS",
        hide_env_values = true
    )]
    secrets_url: Option<String>,
    /// The file that holds the key directory's key
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_SECRETS_KEY_FILE")]
    secrets_key_file: Option<PathBuf>,
    /// The file that holds the key directory's passphrase
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_SECRETS_PASSPHRASE_FILE")]
    secrets_passphrase_file: Option<PathBuf>,
}

impl SecretOptions {
    pub fn has_source(&self) -> bool {
        self.secrets_url.is_some()
    }

    /// Adds the source to `builder`, if one is named.
    pub(super) fn apply(&self, builder: Builder) -> Result<Builder, Failure> {
        let Some(url) = &self.secrets_url else { return Ok(builder) };
        Ok(match urls::secrets(url)? {
            SecretsPlace::Vault(source) => builder.keyspace_secrets(source),
            SecretsPlace::Directory(path) => {
                builder.keyspace_secrets(Self::open_directory(path, &self.directory_key()?)?)
            }
        })
    }

    pub fn directory_key(&self) -> Result<Box<dyn KeyProvider>, Failure> {
        match (&self.secrets_key_file, &self.secrets_passphrase_file) {
            (Some(path), None) => Ok(Box::new(read_key(path)?)),
            (None, Some(path)) => Ok(Box::new(read_passphrase(path)?)),
            (None, None) => Err(Failure::bad_input(
                "a key directory has a key of its own; pass --secrets-key-file or \
                 --secrets-passphrase-file. `sealstone keygen FILE` makes a key for a new directory",
            )),
            (Some(_), Some(_)) => Err(Failure::bad_input(
                "a key directory is opened with one key; pass just one of --secrets-key-file and \
                 --secrets-passphrase-file",
            )),
        }
    }

    /// It never creates one, so that a mistyped or unmounted path cannot pass for the real directory.
    pub fn open_directory(path: &Path, key: &dyn KeyProvider) -> Result<KeyDirectory, Failure> {
        KeyDirectory::open(path, key).map_err(|error| match error.kind() {
            ErrorKind::Io => Failure::bad_file(error).map_message(|cause| {
                format!("{cause}. Only `sealstone secrets init DIR` creates a key directory")
            }),
            _ => error.into(),
        })
    }
}
