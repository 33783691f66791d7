//! The key of a store or a volume, and the slots that hold it.

#[cfg(unix)]
pub mod key_file;
mod passphrase;
mod recovery_slot;
mod remembering;
mod root_key;
mod slots;
mod store_key;

pub use passphrase::Passphrase;
pub use remembering::Remembering;
pub use root_key::RootKey;
pub use slots::KeySlots;
pub use store_key::StoreKey;
