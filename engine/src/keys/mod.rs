//! The keys of a store and of its files.
//!
//! | Key | Seals | Is kept |
//! |---|---|---|
//! | Store key | The manifest | In the manifest's key slots, wrapped once by each key provider |
//! | Backup key | A backup's manifest | Nowhere while it is current: it is derived from the store key |
//! | Data key (DEK) | One table or WAL | In the manifest, or in a data key source |
//! | Keyspace secret | An erasable keyspace's part of the manifest and the WALs | Only in a source of secrets |
//!
//! A DEK that a data key source keeps is called *external*. The manifest then holds only its id and
//! a check value. The source destroys ("retires") the key once its file has been dropped.
//!
//! A file's AES key is derived from its secret, a random salt and its whole header. So a file opens
//! only in its own store, under its own name and in its own format version.

mod backup_key;
#[cfg(unix)]
mod cache;
mod data_key_client;
mod external_key;
mod file_key;
mod format_version;
mod header;
mod instance_key;
#[cfg(unix)]
mod key_directory;
mod keyring;
mod keyspace_secret;
mod manifest_key;
mod secret_client;
#[cfg(unix)]
mod slot_files;

pub(crate) use backup_key::BackupKey;
#[cfg(unix)]
pub use cache::DataKeyCache;
pub(crate) use data_key_client::DataKeyClient;
pub(crate) use external_key::ExternalKey;
pub(crate) use file_key::FileKey;
pub(crate) use format_version::FormatVersion;
pub(crate) use header::{FileHeader, HEADER_BYTES, HeaderError};
pub use instance_key::InstanceKey;
#[cfg(unix)]
pub use key_directory::KeyDirectory;
pub(crate) use keyring::Keyring;
pub(crate) use keyspace_secret::{KeyspaceSecret, SecretState, no_secret_source};
pub(crate) use manifest_key::ManifestKeySource;
pub(crate) use sealstone_platform::StoreId;
pub(crate) use sealstone_trust::keys::{CachingKeyProvider, KeySlots, StoreKey};
pub use sealstone_trust::keys::{Passphrase, RootKey};
pub(crate) use secret_client::SecretClient;
