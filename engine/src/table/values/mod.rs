//! Value files, which hold large values apart from their keys (RocksDB calls them blob files).
//!
//! A flush or a bulk load writes a large value to a value file, and gives the table a *pointer* to it:
//! the file, the offset and the length. Compaction then moves only the pointer.
//!
//! ```text
//! value file = header, value..., lengths
//! value      = hash of its key (32 bytes), the value, compressed as in a table
//! lengths    = a varint for each value: the size of its unit
//! ```
//!
//! Each unit is sealed with its offset as the nonce, under the file's own key. A pointer is in a
//! sealed key block, and names only files that the manifest lists with that table. So the host can
//! put no other value behind it, not even an older one of the same key. The hash binds the value to
//! its key, and yet lets `verify` authenticate values whose keys are gone. The lengths say where
//! those are.
//!
//! The sibling modules `value_separator` and `value_writer` write these files.
//!
//! A value file is live while a table points into it. `version::ValueFiles` counts its garbage, and
//! `compaction::picker::value_garbage` has the live values of a wasteful file written anew.

mod meta;
mod reader;

pub(crate) use meta::{ValueFileMeta, ValuePointer, ValueReference};
pub(crate) use reader::ValueFile;
