//! Tables (SSTables): immutable files of sorted entries.
//!
//! # Layout
//!
//! After its header, a table is a sequence of units. Each unit is sealed (encrypted and
//! authenticated) on its own, with its offset as the nonce, so no unit can be changed or moved. The
//! units form a tree, in which each is written after the ones that it describes:
//!
//! ```text
//! table      = header, partition..., tombstone block..., root
//! partition  = block..., index partition
//! block      = value..., key block
//! ```
//!
//! A key block has each entry's key, sequence, kind and value length. An index partition lists its
//! blocks, and has the Bloom filter of their keys. The root lists the partitions. It holds the range
//! tombstones, or in format 2 lists their blocks if there are many. A large value may be in a value
//! file instead ([`values`]), and then the key block has a pointer to it.
//!
//! The manifest's [`TableMeta`] has the table's key and says where the root is. With per-block
//! sealing, small values are inside the key block. With proofs on, each unit of the index also
//! holds the Merkle roots of its children.
//!
//! # Reading
//!
//! A point read goes from the root to one index partition, its filter, one key block and one value.
//! Each unit is copied into trusted memory, verified, and only then parsed. The parser checks that
//! the unit's keys are in order and inside the bounds that its parent gives, and that its children
//! fill their part of the file exactly. Roots and index partitions are cached once they are
//! verified. Blocks are cached sealed, and verified on every use.
//!
//! | Job | Modules |
//! |---|---|
//! | The formats | `meta`, `index`, `index_block`, `filter`, `key_block`, `block_deadlines`, `long_keys`, `value_field`, `block_pointer`, `tombstone_blocks`, `compression`, `aad` |
//! | Writing | `builder`, `block_size`, `file_writer` |
//! | Reading | `reader`, `point_read`, `cursor`, `window`, `tombstones`, `pointers`, `estimate`, `sample`, `verify`, `salvage` |
//! | Value files | `values`, `value_separator`, `value_writer` |
//! | Merkle trees and proofs | `merkle`, `block_leaves`, `prover` |
//! | Caches and buffers | `context`, `scratch`, `buffer` |
//! | Hostile tables for tests | `handmade`, `forgery`, `fuzzing` |

mod aad;
mod block_deadlines;
mod block_leaves;
mod block_pointer;
mod block_size;
mod buffer;
mod builder;
mod compression;
mod context;
mod cursor;
mod estimate;
mod file_writer;
mod filter;
#[cfg(feature = "forgery")]
mod forgery;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
#[cfg(any(test, feature = "fuzzing"))]
mod handmade;
mod index;
mod index_block;
mod key_block;
mod long_keys;
mod merkle;
mod meta;
mod point_read;
mod pointers;
mod prover;
mod reader;
mod salvage;
mod sample;
mod scratch;
#[cfg(test)]
mod tests;
mod tombstone_blocks;
mod tombstones;
mod value_field;
mod value_separator;
mod value_writer;
mod values;
mod verify;
mod window;

pub(crate) use builder::{TableBuilder, TableFactory};
pub(crate) use context::TableContext;
pub(crate) use cursor::TableCursor;
pub(crate) use file_writer::WRITE_BYTES;
#[cfg(feature = "forgery")]
pub(crate) use forgery::{TableForgery, forge_value_file};
pub(crate) use meta::TableMeta;
pub(crate) use prover::TableProver;
pub(crate) use reader::Table;
pub(crate) use salvage::{TableDamage, is_damage};
pub(crate) use sample::Sampled;
pub(crate) use tombstones::TombstonePage;
pub(crate) use value_separator::ValueSeparator;
pub(crate) use values::{ValueFile, ValueFileMeta, ValuePointer};
