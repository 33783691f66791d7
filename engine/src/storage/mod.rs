//! Where a store's files are, and what they are called.

#[cfg(unix)]
mod directory;
mod files;

mod memory;
mod name;

#[cfg(unix)]
pub use directory::DirectoryStorage;
pub(crate) use files::{FileLabel, Files, InputFile, Listing, LiveFile};
pub use memory::MemoryStorage;
pub(crate) use name::{FileId, FileKind, FileName};
#[cfg(unix)]
pub(crate) use sealstone_trust::local;
