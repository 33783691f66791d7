//! Where a store's files are, and what they are called.

#[cfg(unix)]
pub(crate) mod directory;
mod files;
mod memory;
mod name;

#[cfg(unix)]
pub use directory::DirectoryStorage;
pub(crate) use files::{FileLabel, Files, InputFile, Listing, LiveFile, closed};
pub use memory::MemoryStorage;
pub(crate) use name::{FileId, FileKind, FileName};
