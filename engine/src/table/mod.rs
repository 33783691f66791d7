//! Immutable sorted files.
//!
//! A table is a tree of sealed units, each written after the ones it describes: values and their
//! key block, key blocks and their index partition, partitions and the root. The manifest says
//! where the root is.

mod builder;
mod cursor;
mod directory;
mod filter;
mod index;
mod key_block;
mod meta;
mod reader;
#[cfg(test)]
mod tests;

pub(crate) use builder::{MAX_BLOCK_BYTES, TableBuilder};
pub(crate) use cursor::TableCursor;
pub(crate) use meta::TableMeta;
pub(crate) use reader::{Table, TableContext};

// The associated data of each kind of unit. That of a value is its key.
const KEY_BLOCK: &[u8] = b"key block";
const PARTITION: &[u8] = b"partition";
const ROOT: &[u8] = b"root";
