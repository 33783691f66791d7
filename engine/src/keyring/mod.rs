//! The keys of a store and of its files.

#[cfg(unix)]
mod cache;
mod custodian;
mod file_key;
mod header;
mod instance_key;
#[cfg(unix)]
pub(crate) mod key_file;
mod passphrase;
mod recovery_slot;
mod remembering;
mod root_key;
mod slots;
mod store_key;

#[cfg(unix)]
pub use cache::DataKeyCache;
pub(crate) use custodian::{Custodian, Deposit};
pub(crate) use file_key::{FileKey, Keyring};
pub(crate) use header::{FileHeader, HEADER_BYTES, HeaderFault};
pub use instance_key::InstanceKey;
pub use passphrase::Passphrase;
pub(crate) use remembering::Remembering;
pub use root_key::RootKey;
pub(crate) use sealstone_platform::StoreId;
pub(crate) use slots::KeySlots;
pub(crate) use store_key::{BackupKey, StoreKey, Unlock};
