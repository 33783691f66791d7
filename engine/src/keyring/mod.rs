//! The keys of a store and of its files.

mod file_key;
mod header;
#[cfg(unix)]
pub(crate) mod key_file;
mod root_key;
mod slots;

pub(crate) use file_key::{FileKey, Keyring};
pub(crate) use header::{FileHeader, HEADER_BYTES, HeaderFault, StoreId};
pub use root_key::RootKey;
pub(crate) use slots::{KeySlots, StoreKey};
